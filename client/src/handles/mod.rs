//! The typed handles, written once over [`Backend`].
//!
//! A handle is a name and a backend, and keeps no state of its structure. Each method encodes its arguments, sends a
//! request and decodes the reply, so the same code serves a remote client and an embedded peer.

mod atomics;
mod catalog;
mod events;
mod latch;
mod lease;
mod list;
mod lock;
mod map;
mod multimap;
mod queue;
mod reliable_topic;
mod replies;
mod ring;
mod set;
mod settings;
mod sql;
mod streams;
mod tenancy;
mod topic;
mod transaction;

use std::{fmt, sync::Arc};

pub use atomics::{AtomicLong, AtomicReference, Counter, IdGenerator};
pub use catalog::{
    Catalog, CatalogChange, CatalogEvent, Changes, Conflict, Dispute, Expect, Keep, Listing, Resolution, Resolved,
    Revert, Revision, Rule, Verified,
};
pub use events::{ItemEvent, MapEvent};
use filbert_protocol::{Error, Name, Reply, Request, Result, Thread};
use futures_util::{FutureExt, future};
pub use latch::CountDownLatch;
pub use list::List;
pub use lock::{Lock, LockGuard};
pub use map::{EntryView, KeyGuard, Map, Matching, Write};
pub use multimap::MultiMap;
pub use queue::Queue;
pub use reliable_topic::ReliableTopic;
pub(crate) use replies::FromReply;
use replies::{CounterValue, decode_all, decode_entries, decode_optional, decode_present, unexpected_reply};
pub use ring::Ringbuffer;
pub use set::Set;
pub use settings::Settings;
pub use sql::{Row, Rows, Statement};
pub use streams::{Events, Iter};
pub use tenancy::{FencedGuard, FencedLock, Permits, Semaphore};
pub use topic::Topic;
pub(crate) use transaction::transact;
pub use transaction::{TransactedList, TransactedMap, TransactedMultiMap, TransactedQueue, TransactedSet, Transaction};
use uuid::Uuid;

use crate::internal::{Answer, Backend};

/// How many entries a stream asks for at a time.
const PAGE: u32 = 1000;
/// A batch goes out in requests of about this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// What every handle is: a name, and a way to reach the structure that has it.
#[derive(Clone)]
pub(crate) struct Named {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) name: Name,
    /// Zero, unless this handle writes as the holder of a key's lock.
    pub(crate) thread: i64,
}

impl Named {
    fn thread(&self) -> Thread {
        Thread { id: self.thread, ..Thread::NONE }
    }

    fn unique(&self) -> Uuid {
        Uuid::from_u128(self.backend.unique())
    }

    /// Not `async`, which would keep a copy of the operation in each caller's future.
    #[inline]
    fn call<Op, R: FromReply>(&self, structure: fn(Name, Op) -> Request, op: Op) -> Call<'_, R> {
        self.backend.call(structure(self.name.clone(), op)).map(|reply| R::from_reply(reply?))
    }
}

type Call<'a, R> = future::Map<Answer<'a>, fn(Result<Reply>) -> Result<R>>;

impl fmt::Debug for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// Implements `Clone` and `Debug` without asking them of the handle's type parameters.
macro_rules! handle {
    ($handle:ident<$($parameter:ident),*>) => {
        impl<$($parameter),*> $handle<$($parameter),*> {
            pub(crate) fn new(named: Named) -> Self {
                Self { named, types: PhantomData }
            }
        }

        impl<$($parameter),*> Clone for $handle<$($parameter),*> {
            fn clone(&self) -> Self {
                Self::new(self.named.clone())
            }
        }

        impl<$($parameter),*> std::fmt::Debug for $handle<$($parameter),*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($handle)).field(&self.named).finish()
            }
        }
    };
}
use handle;

/// Sends `items` in requests of bounded size, one after another, and returns what each answered.
async fn in_batches<T, R, F: Future<Output = Result<R>>>(
    items: Vec<T>,
    size: impl Fn(&T) -> usize,
    send: impl Fn(Vec<T>) -> F,
) -> Result<Vec<R>> {
    let mut items = items.into_iter().peekable();
    let mut replies = Vec::new();
    while items.peek().is_some() {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while let Some(item) = items.next_if(|item| batch.is_empty() || bytes + size(item) <= BATCH_BYTES) {
            bytes += size(&item);
            batch.push(item);
        }
        match send(batch).await {
            Ok(reply) => replies.push(reply),
            Err(error) if replies.is_empty() => return Err(error),
            Err(error) => return Err(Error::outcome_unknown(format!("part of the batch was done, and then {error}"))),
        }
    }
    Ok(replies)
}
