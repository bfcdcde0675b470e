//! The clock by which the journal's times are told: a machine's monotonic one, which begins again at each boot.

use std::time::Duration;

use filbert_protocol::Moment;
use serde::{Deserialize, Serialize};

/// A machine's monotonic clock, from one boot to the next. The default is what format 1 used: the wall clock itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    pub boot: u64,
    /// The wall time at which the clock read zero, in milliseconds. It may be a little late, but not early.
    pub origin: u64,
}

/// The timeline of a copy whose timers were set before this boot.
#[derive(Clone, Copy, Debug)]
pub struct EarlierBoot {
    pub timeline: Timeline,
    /// The last reading of that timeline which the journal has.
    pub last: Moment,
}

impl EarlierBoot {
    /// What that boot's clock would read at this wall time. If the wall time is unknown, no time is taken to have passed.
    pub(super) fn reading_at(self, wall: Option<Duration>) -> Moment {
        let since_origin = wall.unwrap_or_default().saturating_sub(Duration::from_millis(self.timeline.origin));
        self.last.max(Moment(since_origin))
    }
}
