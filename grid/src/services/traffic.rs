//! Totals of what this member has served, and a histogram of how long requests took.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use crossbeam_utils::CachePadded;
use filbert_protocol::{Load, MemberLoad, PartitionId, Traffic};
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::time::Instant;

/// The histogram's upper bounds, in microseconds: from a read in place to a write that outlasts a failover.
const BOUNDS: [u64; 17] =
    [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 5_000_000];

/// What this member has served since it started, and in its latest window.
#[derive(Default)]
pub(crate) struct TrafficStats {
    totals: Mutex<Traffic>,
    latest: Mutex<MemberLoad>,
    /// One for each thread, so that threads share no counter.
    histograms: ThreadLocal<Arc<CachePadded<Histogram>>>,
}

#[derive(Default)]
struct Histogram {
    /// A count for each bound, and one for the requests that took longer.
    buckets: [AtomicU64; BOUNDS.len() + 1],
    nanos: AtomicU64,
}

/// Times a request until it is dropped.
pub(crate) struct RequestTimer {
    histogram: Arc<CachePadded<Histogram>>,
    began: Instant,
}

impl TrafficStats {
    pub(crate) fn time_request(&self) -> RequestTimer {
        RequestTimer { histogram: self.histograms.get_or_default().clone(), began: Instant::now() }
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
        for bucket in 0..=BOUNDS.len() {
            traffic.timed += self.histograms.iter().map(|it| it.buckets[bucket].load(Relaxed)).sum::<u64>();
            traffic.timed_within.extend(BOUNDS.get(bucket).map(|&bound| (bound, traffic.timed)));
        }
        traffic.timed_micros = self.histograms.iter().map(|it| it.nanos.load(Relaxed) / 1000).sum();
        traffic
    }
}

impl Drop for RequestTimer {
    fn drop(&mut self) {
        let nanos = self.began.elapsed().as_nanos() as u64;
        self.histogram.buckets[BOUNDS.partition_point(|bound| bound * 1000 < nanos)].fetch_add(1, Relaxed);
        self.histogram.nanos.fetch_add(nanos, Relaxed);
    }
}
