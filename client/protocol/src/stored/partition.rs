//! The 271 partitions, and the hash that assigns a key or a name to one. Clients compute the same hash.

use std::{fmt, iter};

use serde::{Deserialize, Serialize};

use crate::{Data, Error};

/// One of the slices that keys are hashed into. Always in range, also when read from a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16", into = "u16")]
pub struct PartitionId(u16);

impl PartitionId {
    /// How many partitions a cluster has. Clients rely on this never changing.
    pub const COUNT: usize = 271;

    /// Every partition, in order.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The partition of a key, as every Hazelcast client computes it.
    #[inline]
    pub fn of(key: &Data) -> Self {
        let magnitude = key.partition_hash().checked_abs().unwrap_or(0);
        Self((magnitude as usize % Self::COUNT) as u16)
    }

    /// The partition of a name or a catalog id.
    pub fn of_text(text: &str) -> Self {
        Self::of(&Data::from(text))
    }

    /// The partition of a topic or a lock. `orders@eu` lives where the key `eu` does.
    pub fn of_name(name: &str) -> Self {
        Self::of_text(name.split_once('@').map_or(name, |(_, key)| key))
    }

    /// Groups items by the partitions of their keys. Items of one partition keep their order.
    pub fn group<T>(items: Vec<T>, key: fn(&T) -> &Data) -> impl Iterator<Item = (Self, Vec<T>)> {
        let mut items = Vec::from_iter(items.into_iter().map(|item| (Self::of(key(&item)), item)));
        items.sort_by_key(|&(partition, _)| partition);
        let mut items = items.into_iter().peekable();
        iter::from_fn(move || {
            let &(partition, _) = items.peek()?;
            let group = iter::from_fn(|| items.next_if(|(of, _)| *of == partition)).map(|(_, item)| item);
            Some((partition, group.collect()))
        })
    }

    /// The position in a table of [`COUNT`](Self::COUNT) entries.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl TryFrom<u16> for PartitionId {
    type Error = Error;

    fn try_from(number: u16) -> Result<Self, Error> {
        if usize::from(number) < Self::COUNT {
            Ok(Self(number))
        } else {
            Err(Error::invalid(format!("there is no partition {number}")))
        }
    }
}

impl From<PartitionId> for u16 {
    fn from(partition: PartitionId) -> u16 {
        partition.0
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plain;

    #[test]
    fn keys_land_where_the_official_clients_put_them() {
        let cases = [
            (Plain::Text(""), 11),
            (Plain::Text("a"), 73),
            (Plain::Text("abc"), 13),
            (Plain::Text("héllo"), 219),
            (Plain::I32(1), 31),
            (Plain::I64(1), 110),
            (Plain::F64(1.0), 136),
        ];
        for (key, partition) in cases {
            assert_eq!(PartitionId::of(&key.into()).index(), partition, "{key:?}");
        }
    }

    #[test]
    fn a_hash_in_the_header_overrides_the_payload() {
        let with_hash = |hash: i32| {
            let bytes = [&hash.to_be_bytes()[..], &Data::from("x").as_bytes()[4..]].concat();
            PartitionId::of(&Data::from_bytes(&bytes)).index()
        };
        assert_eq!(with_hash(1_476_017_569), 80);
        assert_eq!(with_hash(i32::MIN), 0);
    }
}
