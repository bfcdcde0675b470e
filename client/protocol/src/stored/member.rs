//! A member's id: a number on disk and between members, text in JSON, and a UUID to Hazelcast's clients.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use uuid::Uuid;

use crate::Error;

/// Names a member for as long as its data directory lasts. Never used twice.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(#[doc(hidden)] pub u64);

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[doc(hidden)]
impl From<u64> for MemberId {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl FromStr for MemberId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let not_an_id = |_| Error::invalid(format!("`{text}` is not a member id, which is 16 hexadecimal digits"));
        u64::from_str_radix(text, 16).map(Self).map_err(not_an_id)
    }
}

// Text in JSON, where a 64-bit number would be rounded by many readers.
impl Serialize for MemberId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for MemberId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            u64::deserialize(deserializer).map(Self)
        }
    }
}

#[doc(hidden)]
impl From<MemberId> for Uuid {
    fn from(member: MemberId) -> Self {
        Self::from_u64_pair(member.0, 0)
    }
}

#[doc(hidden)]
impl From<Uuid> for MemberId {
    fn from(uuid: Uuid) -> Self {
        Self(uuid.as_u64_pair().0)
    }
}
