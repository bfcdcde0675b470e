//! This member's last quarter of an hour, for the console's charts.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime},
};

use filbert::{Client, Traffic};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(2);
const MAX_SAMPLES: usize = 450;

#[derive(Clone, Default)]
pub(super) struct History(Arc<Mutex<VecDeque<Sample>>>);

#[derive(Clone, Serialize)]
pub(super) struct Sample {
    /// In seconds since 1970.
    at: u64,
    /// Operations a second, on this member and in the whole cluster. The cluster's rate is unknown without a leader.
    operations: u64,
    cluster_operations: Option<u64>,
    /// Upper bounds on the median and the 99th percentile of the latency.
    p50_micros: Option<u64>,
    p99_micros: Option<u64>,
    memory: u64,
}

impl History {
    pub(super) fn start(client: Client) -> Self {
        let history = Self::default();
        tokio::spawn(history.clone().record(client));
        history
    }

    pub(super) fn samples(&self) -> Vec<Sample> {
        self.0.lock().iter().cloned().collect()
    }

    async fn record(self, client: Client) {
        let mut before = Traffic::default();
        loop {
            let next = Instant::now() + SAMPLE_INTERVAL;
            let loads = timeout(SAMPLE_INTERVAL / 2, client.load()).await.ok().and_then(Result::ok);
            let Ok(status) = client.status().await else { return };
            let own = loads.iter().flatten().find(|member| member.id == status.member);
            let sample = Sample {
                at: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
                operations: own.map_or(0, |member| member.total.operations),
                cluster_operations: loads.map(|all| all.iter().map(|member| member.total.operations).sum()),
                p50_micros: quantile(&before, &status.traffic, 50),
                p99_micros: quantile(&before, &status.traffic, 99),
                memory: status.memory.stored + status.memory.overhead,
            };
            before = status.traffic;
            self.add(sample);
            sleep_until(next).await;
        }
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.0.lock();
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }
}

/// The bound of the histogram's bucket that holds this percentile of the requests between two samples.
fn quantile(before: &Traffic, now: &Traffic, percent: u64) -> Option<u64> {
    let timed = Some(now.timed.saturating_sub(before.timed)).filter(|&timed| timed > 0)?;
    let earlier = before.timed_within.iter().map(|&(_, count)| count).chain(std::iter::repeat(0));
    let mut within = now.timed_within.iter().zip(earlier);
    let found = within.find(|&(&(_, count), earlier)| count.saturating_sub(earlier) * 100 >= timed * percent);
    found.map(|(bucket, _)| bucket).or(now.timed_within.last()).map(|&(bound, _)| bound)
}
