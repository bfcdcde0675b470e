//! Slows what a member sends and receives to catch up, rebalance and heal.
//!
//! Each direction has one token bucket, which the copies of partitions and the merges of catalogs share.

use std::{sync::Arc, time::Duration};

use filbert_core::settings::{Limit, Settings};
use filbert_io::Host;
use filbert_protocol::Moment;
use tokio::{
    sync::{Mutex, watch},
    time::timeout,
};

/// A throttle that was idle lets this much time's worth through at once, which makes up for the pauses of its users.
const BURST: Duration = Duration::from_millis(100);

pub(crate) struct Throttles {
    pub(crate) sending: Throttle,
    pub(crate) receiving: Throttle,
}

pub(crate) struct Throttle {
    host: Host,
    settings: watch::Receiver<Arc<Settings>>,
    limit: fn(&Settings) -> Limit<'_>,
    /// The lock is fair, so its users go in turn.
    bucket: Mutex<Bucket>,
}

#[derive(Default)]
struct Bucket {
    /// How many bytes may pass without a wait.
    bytes: f64,
    as_of: Moment,
}

impl Throttles {
    pub(crate) fn new(host: Host, settings: watch::Receiver<Arc<Settings>>) -> Self {
        let throttle =
            |limit| Throttle { host: host.clone(), settings: settings.clone(), limit, bucket: Mutex::default() };
        Self { sending: throttle(Settings::sending), receiving: throttle(Settings::receiving) }
    }
}

impl Throttle {
    /// Waits until these bytes of named structures may pass. A change of the settings takes effect at once.
    pub(crate) async fn pass(&self, load: &[(impl AsRef<str>, usize)]) {
        let mut settings = self.settings.clone();
        let mut read = || {
            let settings = settings.borrow_and_update().clone();
            let Limit { is_throttled, rate } = (self.limit)(&settings);
            let throttled = load.iter().filter(|(name, _)| is_throttled.of(name.as_ref()));
            (throttled.map(|(_, bytes)| *bytes).sum::<usize>() as f64, rate as f64)
        };
        if read().0 == 0.0 {
            return;
        }
        let mut bucket = self.bucket.lock().await;
        let (_, mut rate) = read();
        bucket.refill(rate, self.host.now());
        bucket.bytes = bucket.bytes.min(rate * BURST.as_secs_f64());
        let mut changes = self.settings.clone();
        loop {
            changes.mark_unchanged();
            let bytes;
            (bytes, rate) = read();
            if bytes <= bucket.bytes {
                bucket.bytes -= bytes;
                return;
            }
            let wait = Duration::from_secs_f64((bytes - bucket.bytes) / rate).max(Duration::from_millis(1));
            if let Ok(Err(_closed)) = timeout(wait, changes.changed()).await {
                return;
            }
            bucket.refill(rate, self.host.now());
        }
    }
}

impl Bucket {
    fn refill(&mut self, rate: f64, now: Moment) {
        self.bytes += rate * (now - std::mem::replace(&mut self.as_of, now)).as_secs_f64();
    }
}
