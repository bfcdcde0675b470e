//! The limits on what one request may hold, besides its length on the wire.

use super::Request;
use crate::{Data, Error, Name, PartitionId, Result, Structure};

const MAX_NAME: usize = 1024;
const MAX_KEY: usize = 1 << 20;
const MAX_BATCH: usize = 1_000_000;

/// The part of a request whose size is limited.
#[derive(Clone, Copy, Debug)]
pub enum Payload<'a> {
    /// Nothing but the name of its structure.
    None,
    /// One key.
    Key(&'a Data),
    /// A batch of keys.
    Keys(&'a [Data]),
    /// A batch of a map's entries.
    Entries(&'a [(Data, Data)]),
    /// A batch of a multimap's keys, each with its values.
    MultiEntries(&'a [(Data, Vec<Data>)]),
    /// A batch of this many items or records.
    Items(usize),
    /// The name of a lock or a group.
    Name(&'a Name),
    /// Structures, with their names.
    Structures(&'a [Structure]),
}

impl<'a> Payload<'a> {
    /// The key, if there is exactly one.
    #[inline(always)]
    pub fn key(self) -> Option<&'a Data> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }

    /// The partition of a batch's keys, if they all have the same one. That is usual, since clients that know
    /// the partition table send each partition its own part of a batch.
    pub(super) fn shared_partition(self) -> Option<PartitionId> {
        fn shared<'a>(keys: impl Iterator<Item = &'a Data>) -> Option<PartitionId> {
            let mut partitions = keys.map(PartitionId::of);
            partitions.next().filter(|&first| partitions.all(|other| other == first))
        }
        match self {
            Self::Keys(keys) => shared(keys.iter()),
            Self::Entries(entries) => shared(entries.iter().map(|(key, _)| key)),
            Self::MultiEntries(entries) => shared(entries.iter().map(|(key, _)| key)),
            Self::None | Self::Key(_) | Self::Items(_) | Self::Name(_) | Self::Structures(_) => None,
        }
    }
}

impl Request {
    /// Refuses a request that is past a limit, with an error that names the limit.
    pub fn check_limits(&self) -> Result<()> {
        let description = self.describe();
        description.structure.map_or(Ok(()), |(_, name)| check_name(name))?;
        match description.payload {
            Payload::None => Ok(()),
            Payload::Key(key) => check_key(key),
            Payload::Keys(keys) => check_keys(keys.iter()),
            Payload::Entries(entries) => check_keys(entries.iter().map(|(key, _)| key)),
            Payload::MultiEntries(entries) => {
                check_keys(entries.iter().map(|(key, _)| key))?;
                check_batch(entries.iter().map(|(_, values)| values.len()).sum())
            }
            Payload::Items(count) => check_batch(count),
            Payload::Name(name) => check_name(name),
            Payload::Structures(structures) => structures.iter().try_for_each(|structure| check_name(&structure.name)),
        }
    }
}

/// Refuses a structure's name that is too long.
#[inline]
pub fn check_name(name: &str) -> Result<()> {
    check(name.len(), MAX_NAME, "a name", "bytes")
}

/// Refuses a key that is too long.
#[inline]
pub fn check_key(key: &Data) -> Result<()> {
    check(key.size(), MAX_KEY, "a key", "bytes")
}

fn check_keys<'a>(mut keys: impl ExactSizeIterator<Item = &'a Data>) -> Result<()> {
    check_batch(keys.len()).and_then(|()| keys.try_for_each(check_key))
}

fn check_batch(items: usize) -> Result<()> {
    check(items, MAX_BATCH, "a batch", "items")
}

#[inline]
fn check(size: usize, limit: usize, what: &str, unit: &str) -> Result<()> {
    if size <= limit {
        Ok(())
    } else {
        Err(Error::invalid(format!("{what} has {size} {unit}, and the limit is {limit}")))
    }
}
