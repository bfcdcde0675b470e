//! The limits on what one request may hold, besides its length on the wire.

use super::*;
use crate::{Error, Result};

const MAX_NAME: usize = 1024;
const MAX_KEY: usize = 1 << 20;
const MAX_BATCH: usize = 1_000_000;

impl Request {
    /// Refuses a request that is past a limit, and names that.
    #[inline]
    pub fn check_limits(&self) -> Result<()> {
        self.structure().map_or(Ok(()), |(_, name)| check_name(name))?;
        match self {
            Self::Map(_, MapOp::PutAll { entries }) => check_keys(entries.iter().map(|(key, _)| key)),
            Self::Map(_, MapOp::GetAll { keys }) => check_keys(keys.iter()),
            Self::Map(_, op) => op.key().map_or(Ok(()), check_key),
            _ => self.check_other_limits(),
        }
    }

    fn check_other_limits(&self) -> Result<()> {
        use {DirectoryOp as D, ListOp as L, QueueOp as Q, SetOp as S};
        match self {
            Self::MultiMap(_, MultiMapOp::PutAll { entries }) => {
                check_keys(entries.iter().map(|(key, _)| key))?;
                check_batch(entries.iter().map(|(_, values)| values.len()).sum())
            }
            Self::MultiMap(_, op) => op.guarded().map_or(Ok(()), |(key, _)| check_key(key)),
            Self::KeyLock(_, op) => check_key(op.key()),
            Self::Set(_, S::AddAll { items } | S::RemoveAll { items } | S::RetainAll { items })
            | Self::Queue(_, Q::AddAll { items } | Q::RemoveAll { items } | Q::RetainAll { items })
            | Self::List(_, L::AddAll { items } | L::RemoveAll { items } | L::RetainAll { items })
            | Self::Set(_, S::ContainsAll { items })
            | Self::Queue(_, Q::ContainsAll { items })
            | Self::List(_, L::ContainsAll { items } | L::InsertAll { items, .. })
            | Self::Ring(_, RingOp::AddAll { items, .. })
            | Self::Topic(_, TopicOp::PublishAll { messages: items }) => check_batch(items.len()),
            Self::Catalog(_, CatalogOp::Write { changes }) => check_batch(changes.len()),
            Self::Catalog(_, CatalogOp::Give { records, .. } | CatalogOp::Import { records }) => {
                check_batch(records.len())
            }
            Self::Directory(D::Create { structure } | D::Destroy { structure } | D::FreeLock { structure, .. }) => {
                check_name(&structure.name)
            }
            Self::Directory(D::Locks { name: Some(name) }) => check_name(name),
            Self::Directory(D::CreateAll { structures }) => structures.iter().try_for_each(|it| check_name(&it.name)),
            Self::Tenancy(group, _) => check_name(group),
            _ => Ok(()),
        }
    }
}

/// Refuses a structure's name that is too long.
#[inline]
pub fn check_name(name: &str) -> Result<()> {
    check(name.len(), MAX_NAME, "a name", "bytes")
}

#[inline]
fn check_key(key: &Data) -> Result<()> {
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
