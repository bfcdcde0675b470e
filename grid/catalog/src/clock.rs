//! The time with which writes are stamped.
//!
//! A stamp from a clock that is far out would beat, or lose to, every write that it had not seen. So each
//! member notes the others' wall clocks as it hears from them, and goes by theirs if most of them agree that
//! its own is wrong. The readings run on by the monotonic clock, so they still hold while it is cut off.

use std::{collections::BTreeMap, time::Duration};

use filbert_io::Host;
use filbert_protocol::{MemberId, Moment};
use parking_lot::Mutex;

/// Wall clocks that are this close count as agreeing.
pub(crate) const MAX_SKEW: Duration = Duration::from_secs(60);

pub(crate) struct StampClock {
    host: Host,
    peers: Mutex<BTreeMap<MemberId, Reading>>,
}

/// What another member's wall clock showed, and when by this member's monotonic clock.
struct Reading {
    wall: Duration,
    taken: Moment,
}

impl StampClock {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, peers: Mutex::default() }
    }

    /// The time since 1970, as the members agree on it.
    pub(crate) fn now(&self) -> Duration {
        let now = self.host.now();
        let peers = Vec::from_iter(self.peers.lock().values().map(|it| it.wall.saturating_add(now - it.taken)));
        agreed(self.host.wall(), peers)
    }

    /// Notes what another member's wall clock shows.
    pub(crate) fn hear(&self, peer: MemberId, wall: Duration) {
        self.peers.lock().insert(peer, Reading { wall, taken: self.host.now() });
    }

    pub(crate) fn retain(&self, is_member: impl Fn(&MemberId) -> bool) {
        self.peers.lock().retain(|peer, _| is_member(peer));
    }
}

/// `own`, unless more than half of all the clocks agree on another time.
fn agreed(own: Duration, mut clocks: Vec<Duration>) -> Duration {
    clocks.push(own);
    clocks.sort_unstable();
    let median = clocks[clocks.len() / 2];
    let agrees = |clock: &Duration| clock.abs_diff(median) <= MAX_SKEW;
    let is_outvoted = !agrees(&own) && clocks.iter().filter(|clock| agrees(clock)).count() * 2 > clocks.len();
    if is_outvoted { median } else { own }
}

#[cfg(test)]
#[test]
fn only_a_majority_overrules_a_clock() {
    let time = |own, peers: &[u64]| {
        agreed(Duration::from_secs(own), peers.iter().copied().map(Duration::from_secs).collect()).as_secs()
    };
    assert_eq!([time(9000, &[1000, 1001]), time(5, &[1000, 1001])], [1001, 1000]);
    assert_eq!([time(1030, &[1000, 1001]), time(1000, &[9000]), time(1000, &[5000, 9000])], [1030, 1000, 1000]);
}
