//! Counts the requests that a primary serves, and their bytes, for the load reports that guide balancing.

use filbert_protocol::{Load, MapOp, Reply, Request, Result, codec};

/// Plain counters, since the partition's lock is held anyway.
#[derive(Default)]
pub(crate) struct Meter {
    bytes_in: u64,
    bytes_out: u64,
    operations: u64,
}

impl Meter {
    #[inline]
    pub(crate) fn count(&mut self, request: &Request, reply: &Result<Reply>) {
        self.operations += 1;
        // The commonest requests and replies are sized directly, which is quicker than encoding them.
        self.bytes_in += match request {
            Request::Map(_, MapOp::Get { key }) => key.size(),
            Request::Map(_, MapOp::Set { key, value, .. } | MapOp::Put { key, value, .. }) => key.size() + value.size(),
            other => codec::size(other),
        } as u64;
        self.bytes_out += match reply {
            Ok(Reply::Value(Some(value))) => value.size(),
            Ok(Reply::Done | Reply::Value(None)) | Err(_) => 0,
            Ok(other) => codec::size(other),
        } as u64;
    }

    /// Counts one step of a query.
    pub(crate) fn count_search(&mut self) {
        self.operations += 1;
    }

    /// Returns the counts, and begins again from zero.
    pub(crate) fn read(&mut self) -> Load {
        let mut load = Load::default();
        Self { bytes_in: load.bytes_in, bytes_out: load.bytes_out, operations: load.operations } = std::mem::take(self);
        load
    }
}
