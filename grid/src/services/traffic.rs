//! Totals of what this member has served, and a histogram of how long requests took.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use filbert_protocol::{Load, MemberLoad, PartitionId, Traffic};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The histogram's upper bounds, in microseconds: from a read in place to a write that outlasts a failover.
const BOUNDS: [u64; 17] =
    [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 5_000_000];

/// What this member has served since it started, and in its latest window.
#[derive(Default)]
pub(crate) struct TrafficStats {
    totals: Mutex<Traffic>,
    latest: Mutex<MemberLoad>,
    /// A count for each bound, and one for the requests that took longer.
    buckets: [AtomicU64; BOUNDS.len() + 1],
    nanos: AtomicU64,
}

/// Times a request until it is dropped.
pub(crate) struct RequestTimer {
    stats: Arc<TrafficStats>,
    began: Instant,
}

impl TrafficStats {
    pub(crate) fn time_request(self: &Arc<Self>) -> RequestTimer {
        RequestTimer { stats: self.clone(), began: Instant::now() }
    }

    pub(super) fn add(&self, counted: &Load) {
        let Traffic { operations, bytes_in, bytes_out, .. } = &mut *self.totals.lock();
        *operations += counted.operations;
        *bytes_in += counted.bytes_in;
        *bytes_out += counted.bytes_out;
    }

    pub(super) fn set_latest(&self, rates: &[(PartitionId, Load)]) {
        self.latest.lock().hot = rates.iter().map(|&(partition, load)| (partition.into(), load)).collect();
    }

    /// The load of every partition that the member served in the latest window, without totals.
    pub(crate) fn latest(&self) -> MemberLoad {
        self.latest.lock().clone()
    }

    pub(crate) fn totals(&self) -> Traffic {
        let mut traffic = self.totals.lock().clone();
        for (bucket, count) in self.buckets.iter().enumerate() {
            traffic.timed += count.load(Relaxed);
            traffic.timed_within.extend(BOUNDS.get(bucket).map(|&bound| (bound, traffic.timed)));
        }
        traffic.timed_micros = self.nanos.load(Relaxed) / 1000;
        traffic
    }
}

impl Drop for RequestTimer {
    fn drop(&mut self) {
        let nanos = self.began.elapsed().as_nanos() as u64;
        self.stats.buckets[BOUNDS.partition_point(|bound| bound * 1000 < nanos)].fetch_add(1, Relaxed);
        self.stats.nanos.fetch_add(nanos, Relaxed);
    }
}
