//! Records the latency of each operation in a histogram, and sums up a run.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

/// What one run measured.
#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    /// From the first operation's start to the last one's end.
    pub seconds: f64,
    /// How many operations ended. A batch counts as one.
    pub operations: u64,
    /// Operations a second.
    pub per_second: f64,
    /// The median latency, in microseconds.
    pub p50_us: f64,
    /// The 99th percentile.
    pub p99_us: f64,
    /// The 99.9th percentile.
    pub p999_us: f64,
    /// The longest latency.
    pub max_us: f64,
    /// How many operations ended in each whole second.
    pub each_second: Vec<u64>,
}

/// The latencies of one run.
pub(super) struct Recorder {
    began: Instant,
    nanoseconds: Histogram<u64>,
    each_second: Vec<u64>,
}

impl Recorder {
    pub(super) fn new(began: Instant) -> Self {
        let longest = Duration::from_secs(2 * 86_400).as_nanos() as u64;
        let nanoseconds = Histogram::new_with_max(longest, 3).expect("the bounds are in order");
        Self { began, nanoseconds, each_second: Vec::new() }
    }

    pub(super) fn record(&mut self, due: Instant, ended: Instant) {
        self.nanoseconds.saturating_record((ended - due).as_nanos() as u64);
        let second = (ended - self.began).as_secs() as usize;
        if self.each_second.len() <= second {
            self.each_second.resize(second + 1, 0);
        }
        self.each_second[second] += 1;
    }

    pub(super) fn measured(&self) -> Measured {
        let seconds = self.began.elapsed().as_secs_f64();
        let operations = self.nanoseconds.len();
        let [p50_us, p99_us, p999_us, max_us] =
            [0.5, 0.99, 0.999, 1.0].map(|quantile| self.nanoseconds.value_at_quantile(quantile) as f64 / 1e3);
        let mut each_second = self.each_second.clone();
        each_second.resize(seconds as usize, 0);
        let per_second = operations as f64 / seconds;
        Measured { seconds, operations, per_second, p50_us, p99_us, p999_us, max_us, each_second }
    }
}
