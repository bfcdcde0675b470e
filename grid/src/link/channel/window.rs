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
const SAMPLES_IF_LONG: u32 = 32;
/// A link counts as slow if it is this long, or for `SLOW_FOR` after it was last full.
const LONG: Duration = Duration::from_millis(30);
const SLOW_FOR: Duration = Duration::from_secs(30);
/// A busy member delays its acknowledgements too. So a link is not thin for `FAST_FOR` after it has carried this many
/// bytes a second, which is more than compression could keep up with.
const FAST: f64 = 20e6;
const FAST_FOR: Duration = Duration::from_secs(5);

pub(super) struct Window {
    pub(super) bytes: usize,
    least_round_trip: Duration,
    pub(super) samples: u32,
    last_full: Option<Instant>,
    last_fast: Option<Instant>,
}

impl Window {
    pub(super) fn new() -> Self {
        Self { bytes: *BYTES.start(), least_round_trip: Duration::MAX, samples: 0, last_full: None, last_fast: None }
    }

    /// Notes that a piece was acknowledged after `took`, while so many bytes were on their way.
    pub(super) fn note(&mut self, piece_bytes: usize, took: Duration, in_flight: usize, now: Instant) {
        self.least_round_trip = self.least_round_trip.min(took);
        self.samples = self.samples.saturating_add(1);
        if in_flight >= *BYTES.start() && in_flight as f64 > FAST * took.as_secs_f64() {
            self.last_fast = Some(now);
        }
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

    pub(super) fn may_be_shorter(&self) -> bool {
        self.samples < SAMPLES_IF_LONG && self.round_trip() > Some(LONG)
    }

    /// Whether the link's time is dearer than the processor's, so that compression pays.
    pub(super) fn is_slow(&self, now: Instant) -> bool {
        let is_thin = self.last_full.is_some_and(|full| now - full < SLOW_FOR)
            && self.last_fast.is_none_or(|fast| now - fast >= FAST_FOR);
        is_thin || self.round_trip() > Some(LONG)
    }
}

#[cfg(test)]
#[test]
fn a_pause_does_not_make_a_fast_link_count_as_thin() {
    let (mut window, now) = (Window::new(), Instant::now());
    for millis in [1, 1, 500] {
        window.note(32 << 10, Duration::from_millis(millis), 1 << 20, now);
    }
    assert!(!window.is_slow(now) && window.is_slow(now + FAST_FOR));
}
