//! A stored value with a checksum. A flipped bit in a stamp could otherwise beat every honest version.

use filbert_protocol::codec;
use serde::{Serialize, de::DeserializeOwned};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) fn seal(value: &impl Serialize) -> Vec<u8> {
    let bytes = codec::encode(value);
    [&(xxh3_64(&bytes) as u32).to_le_bytes(), &bytes[..]].concat()
}

pub(crate) fn unseal<T: DeserializeOwned>(sealed: &[u8]) -> Option<T> {
    let (checksum, bytes) = sealed.split_first_chunk()?;
    codec::decode(bytes).ok().filter(|_| u32::from_le_bytes(*checksum) == xxh3_64(bytes) as u32)
}
