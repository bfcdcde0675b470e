//! How many bytes a channel may have unacknowledged. It is a plain state machine.
//!
//! TCP alone would fill every buffer on the way, and a small message would then wait behind seconds of bulk. So the
//! window follows the delay, as in LEDBAT (RFC 6817): it grows while a piece is acknowledged about as soon as on an empty
//! link, and shrinks once pieces queue.

use std::{ops::RangeInclusive, time::Duration};

use tokio::time::Instant;

const BYTES: RangeInclusive<usize> = 64 << 10..=16 << 20;
/// The queue that is allowed, besides half a round trip.
const TARGET_DELAY: Duration = Duration::from_millis(100);
/// One round trip could be a pause of either member. The least of so many is taken to be the link's.
pub(super) const SAMPLES_NEEDED: u32 = 3;
/// A link counts as slow if it is this long, or for `SLOW_FOR` after it was last full.
const LONG: Duration = Duration::from_millis(30);
const SLOW_FOR: Duration = Duration::from_secs(30);

pub(super) struct Window {
    pub(super) bytes: usize,
    least_round_trip: Duration,
    pub(super) samples: u32,
    last_full: Option<Instant>,
}

impl Window {
    pub(super) fn new() -> Self {
        Self { bytes: *BYTES.start(), least_round_trip: Duration::MAX, samples: 0, last_full: None }
    }

    /// Notes that a piece was acknowledged after `took`, while so many bytes were on their way.
    pub(super) fn note(&mut self, piece_bytes: usize, took: Duration, in_flight: usize, now: Instant) {
        self.least_round_trip = self.least_round_trip.min(took);
        self.samples = self.samples.saturating_add(1);
        // A window that is not being used has shown nothing about the link.
        if in_flight < self.bytes / 2 {
            return;
        }
        if took > self.least_round_trip * 3 / 2 + TARGET_DELAY {
            self.bytes = self.bytes.saturating_sub(piece_bytes / 2).max(*BYTES.start());
            self.last_full = Some(now);
        } else {
            self.bytes = (self.bytes + piece_bytes).min(*BYTES.end());
        }
    }

    pub(super) fn round_trip(&self) -> Option<Duration> {
        (self.samples >= SAMPLES_NEEDED).then_some(self.least_round_trip)
    }

    /// Whether the link's time is dearer than the processor's, so that compression pays.
    pub(super) fn is_slow(&self, now: Instant) -> bool {
        self.round_trip() > Some(LONG) || self.last_full.is_some_and(|full| now - full < SLOW_FOR)
    }
}
