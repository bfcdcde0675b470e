//! Entries that are written once, with a TTL, and then read again and again.

use std::time::Duration;

use filbert::Map;

use super::{Worker, push};
use crate::check::history::{Call, Outcome, TimedEntry, Value};

const MAP: &str = "checked-timed";
/// The last outlives every story, but not a clock that is an hour ahead.
const TTLS: [Duration; 4] = [Duration::from_millis(300), SHORT_TTL, Duration::from_secs(12), Duration::from_secs(1800)];

/// A TTL that runs out before the final reads.
pub const SHORT_TTL: Duration = Duration::from_secs(1);

impl Worker {
    pub(super) async fn use_a_ttl(&mut self) {
        let written = self.timed_keys();
        if written.is_empty() || self.rng.bool() {
            let ttl = TTLS[self.rng.usize(..TTLS.len())];
            return self.write_timed(TimedEntry { key: self.history.fresh_value(), ttl }).await;
        }
        // The latest are the likeliest to be near their end.
        let mut keys = written[written.len().saturating_sub(3)..].to_vec();
        keys.push(written[self.rng.usize(..written.len())]);
        self.read_timed(keys).await;
    }

    /// Says whether it worked.
    pub(super) async fn sweep_timed(&self) -> bool {
        self.read_timed(self.timed_keys()).await
    }

    async fn write_timed(&self, entry: TimedEntry) {
        let call = Call { asked: entry, at: self.history.now(), outcome: Outcome::Unknown };
        let index = push(&mut self.history.log().timed_writes, call);
        let outcome = self.history.outcome(self.timed().set(&entry.key, &true).ttl(entry.ttl).await);
        self.history.log().timed_writes[index].outcome = outcome;
    }

    async fn read_timed(&self, keys: Vec<Value>) -> bool {
        let at = self.history.now();
        let Outcome::Done(found, answered) = self.history.outcome(self.timed().get_all(&keys).await) else {
            return false;
        };
        let read =
            |(key, found): (_, Option<_>)| Call { asked: key, at, outcome: Outcome::Done(found.is_some(), answered) };
        self.history.log().timed_reads.extend(keys.into_iter().zip(found).map(read));
        true
    }

    fn timed_keys(&self) -> Vec<Value> {
        self.history.log().timed_writes.iter().map(|write| write.asked.key).collect()
    }

    fn timed(&self) -> Map<Value, bool> {
        self.client.map(MAP)
    }
}
