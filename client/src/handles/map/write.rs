//! A write to a map that takes a TTL or a max-idle before it is awaited.

use std::{fmt, time::Duration};

use filbert_protocol::{Data, MapOp, Reply, Request, Result, Thread, Ttl};
use futures_util::future::BoxFuture;

use crate::handles::Named;

/// Makes the operation from a key, a value, the writer, a TTL and a max-idle.
pub(super) type Make = fn(Data, Data, Thread, Ttl, Ttl) -> MapOp;

/// A write to a [`Map`](super::Map), which can take options before it is awaited.
#[must_use = "a write does nothing until it is awaited"]
pub struct Write<T> {
    named: Named,
    entry: Result<(Data, Data)>,
    ttl: Ttl,
    max_idle: Ttl,
    op: Make,
    read: fn(Reply) -> Result<T>,
}

impl<T> Write<T> {
    pub(super) fn new(named: Named, entry: Result<(Data, Data)>, op: Make, read: fn(Reply) -> Result<T>) -> Self {
        Self { named, entry, ttl: None, max_idle: None, op, read }
    }

    /// Lets the entry expire after this long, unless it is written again.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Lets the entry expire once nobody has read it for this long. Each read of it then costs as a write does.
    pub fn max_idle(self, max_idle: Duration) -> Self {
        Self { max_idle: Some(max_idle), ..self }
    }
}

impl<T: 'static> IntoFuture for Write<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let by = self.named.thread();
        let Self { named: Named { backend, name, .. }, entry, ttl, max_idle, op, read } = self;
        Box::pin(async move {
            let (key, value) = entry?;
            read(backend.call(Request::Map(name, op(key, value, by, ttl, max_idle))).await?)
        })
    }
}

impl<T> fmt::Debug for Write<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("map", &self.named).field("ttl", &self.ttl).finish_non_exhaustive()
    }
}
