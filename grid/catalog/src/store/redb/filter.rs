//! A split block Bloom filter (Putze, Sanders and Singler, 2007). It is stored, so its hashing is frozen.

use serde::{Deserialize, Serialize};

/// With this, one key in about 200 that are not there passes.
const BITS_PER_KEY: usize = 12;

/// Each key sets one bit in each word of one bucket, so a test reads one cache line.
#[derive(Serialize, Deserialize)]
pub(super) struct Filter(Box<[[u32; 8]]>);

#[derive(Clone, Copy)]
pub(super) struct KeyHash(pub(super) u64);

impl KeyHash {
    pub(super) fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(key))
    }

    fn bucket(self, buckets: usize) -> usize {
        (((self.0 >> 40) * buckets as u64) >> 24) as usize
    }

    fn bits(self) -> [u32; 8] {
        std::array::from_fn(|word| 1 << (self.0 >> (word * 5) & 31))
    }
}

impl Filter {
    pub(super) fn of(keys: &[KeyHash]) -> Self {
        let count = keys.len() * BITS_PER_KEY / 256 + 1;
        let mut buckets = vec![[0; 8]; count];
        for key in keys {
            buckets[key.bucket(count)].iter_mut().zip(key.bits()).for_each(|(word, bit)| *word |= bit);
        }
        Self(buckets.into())
    }

    pub(super) fn may_contain(&self, key: KeyHash) -> bool {
        let has_bits =
            |bucket: &[u32; 8]| bucket.iter().zip(key.bits()).fold(0, |unset, (word, bit)| unset | bit & !word) == 0;
        self.0.get(key.bucket(self.0.len())).is_none_or(has_bits)
    }
}
