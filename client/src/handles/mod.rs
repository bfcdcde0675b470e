//! The typed handles, written once over [`Backend`].

mod catalog;
mod conflict;
mod lock;
mod map;
mod set;
mod streams;
mod topic;

use std::{fmt, sync::Arc};

pub use catalog::{Catalog, CatalogEvent, Verified};
pub use conflict::{Conflict, Keep};
use filbert_protocol::{
    CatalogStatus, Cursor, Data, Error, FencingToken, Imported, Name, Receipt, Reply, Request, Result, Status,
    StoredConflict, Sweep,
};
use futures_util::{FutureExt, future};
pub use lock::{Lock, LockGuard};
pub use map::{Map, MapEvent, Write};
pub use set::{Set, SetEvent};
pub use streams::{Events, Iter};
pub use topic::Topic;

use crate::{
    Value,
    encoding::decode,
    internal::{Answer, Backend},
};

/// How many entries a stream asks for at a time.
const PAGE: u32 = 1000;
/// A batch goes out in requests of about this many bytes.
const BATCH_BYTES: usize = 1 << 20;

/// What every handle is: a name, and a way to reach the structure that has it.
#[derive(Clone)]
pub(crate) struct Named {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) name: Name,
}

impl Named {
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

/// The part of a reply that a caller expects.
pub(crate) trait FromReply: Sized {
    fn from_reply(reply: Reply) -> Result<Self>;
}

macro_rules! from_reply {
    ($($pattern:pat => $output:ty = $value:expr;)*) => {$(
        impl FromReply for $output {
            fn from_reply(reply: Reply) -> Result<Self> {
                match reply {
                    $pattern => Ok($value),
                    _ => Err(Error::outcome_unknown("the reply does not fit the request")),
                }
            }
        }
    )*};
}

from_reply! {
    Reply::Done => () = ();
    Reply::Flag(flag) => bool = flag;
    Reply::Count(count) => u64 = count;
    Reply::Value(value) => Option<Data> = value;
    Reply::Entries(entries) => Vec<(Data, Data)> = entries;
    Reply::EntryPage(next, entries) => (Option<Cursor>, Vec<(Data, Data)>) = (next, entries);
    Reply::ItemPage(next, items) => (Option<Cursor>, Vec<Data>) = (next, items);
    Reply::Token(token) => Option<FencingToken> = token;
    Reply::Receipt(receipt) => Receipt = receipt;
    Reply::Records(records) => Vec<(String, Data)> = records;
    Reply::Imported(imported) => Imported = imported;
    Reply::Conflicts(conflicts) => Vec<StoredConflict> = conflicts;
    Reply::Sweep(sweep) => Sweep = sweep;
    Reply::CatalogStatus(status) => CatalogStatus = *status;
    Reply::Status(status) => Status = *status;
}

fn decode_optional<T: Value>(data: Option<Data>) -> Result<Option<T>> {
    data.as_ref().map(decode).transpose()
}

/// Sends `items` in requests of bounded size, one after another, and returns what each answered.
async fn in_batches<T, R, F: Future<Output = Result<R>>>(
    items: Vec<T>,
    size: impl Fn(&T) -> usize,
    send: impl Fn(Vec<T>) -> F,
) -> Result<Vec<R>> {
    let (mut items, mut replies) = (items.into_iter().peekable(), Vec::new());
    while items.peek().is_some() {
        let (mut batch, mut bytes) = (Vec::new(), 0);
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
