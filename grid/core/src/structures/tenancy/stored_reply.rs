//! The reply that a tenancy keeps for a repeated request.
//!
//! These replies reach the journal, so they have a type of their own, and the API's `Reply` is free to change.

use std::fmt;

use filbert_protocol::{FencingToken, Reply};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, EnumAccess, VariantAccess, Visitor},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoredReply {
    Flag(bool),
    Int(i32),
    Token(Option<FencingToken>),
}

// Format 1 stored a whole `Reply`, in which the variants had these numbers. A derived form cannot leave gaps.
const FLAG: u32 = 1;
const INT: u32 = 3;
const TOKEN: u32 = 22;

impl StoredReply {
    /// `None` for a reply that no write to a fenced lock or a semaphore gives.
    pub(super) fn of(reply: &Reply) -> Option<Self> {
        match *reply {
            Reply::Flag(flag) => Some(Self::Flag(flag)),
            Reply::Int(number) => Some(Self::Int(number)),
            Reply::Token(token) => Some(Self::Token(token)),
            _ => None,
        }
    }

    pub(super) fn reply(self) -> Reply {
        match self {
            Self::Flag(flag) => Reply::Flag(flag),
            Self::Int(number) => Reply::Int(number),
            Self::Token(token) => Reply::Token(token),
        }
    }
}

impl Serialize for StoredReply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Flag(flag) => (FLAG, flag).serialize(serializer),
            Self::Int(number) => (INT, number).serialize(serializer),
            Self::Token(token) => (TOKEN, token).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for StoredReply {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_enum("StoredReply", &["1", "3", "22"], ByNumber)
    }
}

struct ByNumber;

impl<'de> Visitor<'de> for ByNumber {
    type Value = StoredReply;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a stored reply")
    }

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<StoredReply, A::Error> {
        match access.variant()? {
            (FLAG, value) => value.newtype_variant().map(StoredReply::Flag),
            (INT, value) => value.newtype_variant().map(StoredReply::Int),
            (TOKEN, value) => value.newtype_variant().map(StoredReply::Token),
            (other, _) => Err(de::Error::custom(format!("no stored reply has the number {other}"))),
        }
    }
}

#[test]
fn the_bytes_are_those_of_format_1() {
    use filbert_protocol::codec;
    let cases: [(_, &[u8]); 3] = [
        (StoredReply::Flag(true), &[1, 1]),
        (StoredReply::Int(-2), &[3, 3]),
        (StoredReply::Token(Some(FencingToken(9))), &[22, 1, 9]),
    ];
    for (reply, bytes) in cases {
        assert_eq!(&codec::encode(&reply)[..], bytes);
        assert_eq!(codec::decode::<StoredReply>(bytes).unwrap(), reply);
    }
    assert!(codec::decode::<StoredReply>(&[0]).is_err());
}
