//! The two timers that an entry may have: its time to live, and how long it may go unread.

use std::time::Duration;

use filbert_protocol::{FencingToken, Moment, Ttl};
use serde::{Deserialize, Serialize};

/// A timer of more than a century is taken as none, so that every end fits in 64 bits of nanoseconds.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);

/// When an entry expires. In an effect the ends count from when it is applied, and in a copy they are
/// readings of its clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timers {
    ttl: Timer,
    idle: Timer,
    /// The token of the write that last set the timers. The clocks of copies differ, so they compare this instead.
    token: FencingToken,
}

/// In nanoseconds. A timer of length zero is off.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Timer {
    length: u64,
    end: u64,
}

pub(super) type StoredTimers = [u8; 40];

impl Timers {
    pub fn new(ttl: Ttl, max_idle: Ttl, token: FencingToken) -> Option<Self> {
        let timer = |length: Ttl| {
            let length = length.filter(|&length| length <= LONGEST).map_or(0, |length| nanos(length).max(1));
            Timer { length, end: length }
        };
        Some(Self { ttl: timer(ttl), idle: timer(max_idle), token })
            .filter(|it| it.ttl.length > 0 || it.idle.length > 0)
    }

    /// An effect's timers, as a copy stores them.
    pub fn started(self, now: Moment) -> Self {
        self.moved(|end| end.saturating_add(nanos(now.0)))
    }

    /// A copy's timers, as an effect carries them.
    pub fn left(self, now: Moment) -> Self {
        self.moved(|end| end.saturating_sub(nanos(now.0)))
    }

    pub(in crate::structures) fn touched(self, now: Moment, token: FencingToken) -> Self {
        Self { idle: Timer { end: nanos(now.0).saturating_add(self.idle.length), ..self.idle }, token, ..self }
    }

    pub fn token(self) -> FencingToken {
        self.token
    }

    pub fn deadline(self) -> Moment {
        let ends = [self.ttl, self.idle].into_iter().filter(|timer| timer.length > 0).map(|timer| timer.end);
        Moment(Duration::from_nanos(ends.min().unwrap_or(u64::MAX)))
    }

    pub fn ttl(self) -> Ttl {
        (self.ttl.length > 0).then(|| Duration::from_nanos(self.ttl.length))
    }

    pub fn max_idle(self) -> Ttl {
        (self.idle.length > 0).then(|| Duration::from_nanos(self.idle.length))
    }

    pub fn store(self) -> StoredTimers {
        let numbers =
            [self.ttl.length, self.ttl.end, self.idle.length, self.idle.end, self.token.0].map(u64::to_le_bytes);
        std::array::from_fn(|at| numbers[at / 8][at % 8])
    }

    pub fn load(stored: &StoredTimers) -> Self {
        let number = |at: usize| u64::from_le_bytes(stored.as_chunks().0[at]);
        Self {
            ttl: Timer { length: number(0), end: number(1) },
            idle: Timer { length: number(2), end: number(3) },
            token: FencingToken(number(4)),
        }
    }

    fn moved(self, to: impl Fn(u64) -> u64) -> Self {
        let [ttl, idle] = [self.ttl, self.idle].map(|timer| Timer { end: to(timer.end), ..timer });
        Self { ttl, idle, ..self }
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}
