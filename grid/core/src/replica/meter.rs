//! Counts the requests that a primary serves, and their bytes, for the load reports that guide balancing.

use filbert_protocol::{ListOp, Load, MapOp, MultiMapOp, QueueOp, Reply, Request, Result, SetOp, UpkeepOp, codec};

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
        self.operations += u64::from(!only_surveys(request));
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

/// Sizes, listings, scans and backups ask all partitions alike, so they say nothing of which is busy. As operations, one
/// call would count 271 times, and a console that is left open would look like load.
#[inline]
fn only_surveys(request: &Request) -> bool {
    matches!(
        request,
        Request::Map(_, MapOp::Size | MapOp::Scan { .. } | MapOp::ScanKeys { .. })
            | Request::Set(_, SetOp::Size | SetOp::Scan { .. })
            | Request::MultiMap(_, MultiMapOp::Size)
            | Request::List(_, ListOp::Size)
            | Request::Queue(_, QueueOp::Size)
            | Request::Upkeep(_, UpkeepOp::List | UpkeepOp::Locks { .. })
            | Request::Backup(_)
    )
}
