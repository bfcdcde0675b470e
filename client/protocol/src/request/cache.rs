//! JCache. A cache is the map of its full name, such as `/hz/prices`, and a configuration in the cluster's state.

use serde::{Deserialize, Serialize};

use super::{Description, Family, Payload, Route};
use crate::{Data, PartitionId};

/// An operation that follows a cache's configuration. A `policy` overrides its expiry policy. A `completion` is the
/// number by which the caller's synchronous listeners learn that they have had the operation's events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CacheOp {
    /// Defines the cache, unless it exists. The configuration is a [`CacheConfig`](crate::wire::CacheConfig).
    Create { config: Data },
    /// Answers the configuration, if the cache exists.
    Describe,
    /// Answers the key's value.
    Get { key: Data, policy: Option<Data> },
    /// Answers the entries of those keys that have one.
    GetAll { keys: Vec<Data>, policy: Option<Data> },
    /// Stores a value, and answers the previous one if asked to.
    Put { key: Data, value: Data, policy: Option<Data>, answers_old: bool, completion: i32 },
    /// Stores the entries.
    PutAll { entries: Vec<(Data, Data)>, policy: Option<Data>, completion: i32 },
    /// Stores a value unless there is one, and answers whether it did.
    PutIfAbsent { key: Data, value: Data, policy: Option<Data>, completion: i32 },
    /// Stores a value over the expected one, or else over any. Answers whether it did, as a value.
    Replace { key: Data, expected: Option<Data>, value: Data, policy: Option<Data>, completion: i32 },
    /// Stores a value only if there is one already, and answers that.
    GetAndReplace { key: Data, value: Data, policy: Option<Data>, completion: i32 },
    /// Removes an entry if it has the expected value, or else any, and answers whether it did.
    Remove { key: Data, expected: Option<Data>, completion: i32 },
    /// Removes an entry, and answers its value.
    GetAndRemove { key: Data, completion: i32 },
    /// Removes these keys.
    RemoveKeys { keys: Vec<Data>, completion: i32 },
    /// Removes every key, one by one.
    RemoveAll { completion: i32 },
    /// Asks the loader for these keys: all of them if it `replaces`, and else those without a value.
    Load { keys: Vec<Data>, replaces: bool },
    /// Runs an entry processor on one key, and answers its result.
    Invoke { key: Data, processor: Data, arguments: Vec<Data>, completion: i32 },
}

impl CacheOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let service = Route::Service(Family::Work);
        match self {
            Self::Create { .. } => Description::write(service).idempotent().needing_leader(),
            Self::Describe => Description::read(service),
            Self::Get { key, .. } => Description::read(Route::Work(key)).carrying(Payload::Key(key)),
            Self::GetAll { keys, .. } => Description::read(service).carrying(Payload::Keys(keys)),
            Self::Put { key, .. }
            | Self::PutIfAbsent { key, .. }
            | Self::Replace { key, .. }
            | Self::GetAndReplace { key, .. }
            | Self::Remove { key, .. }
            | Self::GetAndRemove { key, .. }
            | Self::Invoke { key, .. } => Description::write(Route::Work(key)).carrying(Payload::Key(key)),
            Self::PutAll { entries, .. } => Description::write(service).carrying(Payload::Entries(entries)),
            Self::RemoveKeys { keys, .. } | Self::Load { keys, .. } => {
                Description::write(service).carrying(Payload::Keys(keys))
            }
            Self::RemoveAll { .. } => Description::write(service).fanning_out(),
        }
    }

    /// The operation's own expiry policy.
    pub fn policy(&self) -> Option<&Data> {
        match self {
            Self::Get { policy, .. }
            | Self::GetAll { policy, .. }
            | Self::Put { policy, .. }
            | Self::PutAll { policy, .. }
            | Self::PutIfAbsent { policy, .. }
            | Self::Replace { policy, .. }
            | Self::GetAndReplace { policy, .. } => policy.as_ref(),
            Self::Create { .. } | Self::Describe | Self::Load { .. } | Self::Invoke { .. } => None,
            Self::Remove { .. } | Self::GetAndRemove { .. } | Self::RemoveKeys { .. } | Self::RemoveAll { .. } => None,
        }
    }

    /// The operation's completion, and the one partition for which the client awaits it, unless it does for all.
    pub fn completion(&self) -> Option<(i32, Option<PartitionId>)> {
        match self {
            Self::Create { .. } | Self::Describe | Self::Get { .. } | Self::GetAll { .. } | Self::Load { .. } => None,
            Self::Put { key, completion, .. }
            | Self::PutIfAbsent { key, completion, .. }
            | Self::Replace { key, completion, .. }
            | Self::GetAndReplace { key, completion, .. }
            | Self::Remove { key, completion, .. }
            | Self::GetAndRemove { key, completion }
            | Self::Invoke { key, completion, .. } => Some((*completion, Some(PartitionId::of(key)))),
            Self::PutAll { entries, completion, .. } => {
                entries.first().map(|(key, _)| (*completion, Some(PartitionId::of(key))))
            }
            Self::RemoveKeys { completion, .. } | Self::RemoveAll { completion } => Some((*completion, None)),
        }
    }
}
