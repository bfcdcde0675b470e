//! The one place that knows bincode, which encodes peer messages, files and backups.
//!
//! Fields have no tags: a released struct is frozen, and an enum grows only at its end.

use bincode::{
    config::{self, Config},
    enc::write::Writer,
    error::EncodeError,
};
use bytes::BytesMut;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Data, Error};

/// Bytes that are not what they should be.
#[derive(Debug, thiserror::Error)]
#[error("malformed data: {0}")]
pub struct Malformed(String);

impl From<Malformed> for std::io::Error {
    fn from(malformed: Malformed) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, malformed)
    }
}

struct Appender<'a>(&'a mut BytesMut);

impl Writer for Appender<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

/// Appends a value to `out`.
pub fn encode_into(out: &mut BytesMut, value: &impl Serialize) {
    bincode::serde::encode_into_writer(value, Appender(out), config::standard())
        .expect("our types have known lengths, and memory takes every write");
}

/// A value's bytes.
pub fn encode(value: &impl Serialize) -> BytesMut {
    let mut out = BytesMut::new();
    encode_into(&mut out, value);
    out
}

/// The length of what [`encode`] would give.
pub fn size(value: &impl Serialize) -> usize {
    let mut counter = bincode::enc::write::SizeWriter::default();
    bincode::serde::encode_into_writer(value, &mut counter, config::standard()).expect("our types have known lengths");
    counter.bytes_written
}

/// Reads a value that takes up all of `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    // Without a limit, a few bytes can claim gigabytes. The limit counts each integer at its full
    // width, so it must be well above the input's length, and it must be a constant.
    match bytes.len() {
        ..0x1_0000 => decode_within(bytes, config::standard().with_limit::<0x10_0000>()),
        0x1_0000..0x40_0000 => decode_within(bytes, config::standard().with_limit::<0x400_0000>()),
        _ => decode_within(bytes, config::standard().with_limit::<0x4000_0000>()),
    }
}

/// The format of the pages in a backup.
const SEALED: u8 = 1;

/// For a client to keep, and hand back to this or a later release.
pub fn seal(value: &impl Serialize) -> Data {
    Data::from_bytes(&encode(&(SEALED, value)))
}

/// Reads what [`seal`] made.
pub fn unseal<T: DeserializeOwned>(sealed: &Data) -> crate::Result<T> {
    match sealed.as_bytes() {
        [SEALED, body @ ..] => decode(body).map_err(|error| Error::invalid(format!("the backup has {error}"))),
        _ => Err(Error::invalid(format!("this member reads backups of format {SEALED} only; use a newer release"))),
    }
}

fn decode_within<T: DeserializeOwned>(bytes: &[u8], config: impl Config) -> Result<T, Malformed> {
    match bincode::serde::borrow_decode_from_slice(bytes, config) {
        Ok((value, read)) if read == bytes.len() => Ok(value),
        Ok((_, read)) => Err(Malformed(format!("{} bytes are left over", bytes.len() - read))),
        Err(error) => Err(Malformed(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_length_is_not_believed() {
        assert!(decode::<String>(&encode(&u64::MAX)).is_err());
        assert!(decode::<bytes::Bytes>(&encode(&(256_u64 << 20))).is_err());
    }

    #[test]
    fn trailing_bytes_are_refused() {
        assert!(decode::<u8>(&[1]).is_ok());
        assert!(decode::<u8>(&[1, 2]).is_err());
    }
}
