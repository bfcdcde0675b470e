//! Who may send this member a full report. It is a plain state machine.
//!
//! A report costs its reader memory and a walk of its entries, and after a restart of the whole
//! cluster every keeper may have one. So a keeper first asks for a lease, and the rest wait their turn.
//!
//! ```text
//!           request              first part              each part
//!   none ------------> granted -------------> processing <---------> between parts
//!     ^----- expiry -----'                        '--- last part, failure, discard ---> none
//! ```

use std::{collections::BTreeMap, num::NonZeroU64, time::Duration};

use filbert_protocol::{MemberId, Moment, Name};
use serde::{Deserialize, Serialize};

/// How long a grant waits for its report.
const GRANT_LASTS: Duration = Duration::from_secs(5);
/// A report whose next part is this late is discarded.
const NEXT_PART_WITHIN: Duration = Duration::from_secs(10);
/// A waiter that has stopped asking loses its place.
const ASK_AGAIN_WITHIN: Duration = Duration::from_secs(2);

/// A keeper of one catalog.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reporter {
    pub(crate) catalog: Name,
    pub(crate) keeper: MemberId,
}

/// Means something only to the member that granted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseId(NonZeroU64);

/// The answer to a request for a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    Granted(LeaseId),
    AskAgain,
    /// This owner has leases off.
    NotNeeded,
}

pub(crate) struct Leases {
    /// `None` if leases are off.
    pub(crate) limit: Option<usize>,
    last_id: u64,
    /// All of these count against the limit, also reports that came without a lease.
    held: BTreeMap<Reporter, Lease>,
    /// The longest waiter first, each with when it last asked.
    waiting: Vec<(Reporter, Moment)>,
    /// The most reports that have been in flight at once.
    pub(crate) peak: usize,
}

struct Lease {
    id: Option<LeaseId>,
    state: State,
    since: Moment,
    /// The lease ends as soon as the part at hand has been read.
    is_released: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Granted,
    BetweenParts,
    Processing,
}

impl Leases {
    /// Ids count up from `seed`, so that one of an earlier run is not mistaken for one of this.
    pub(crate) fn new(limit: Option<usize>, seed: u64) -> Self {
        Self { limit, last_id: seed, held: BTreeMap::new(), waiting: Vec::new(), peak: 0 }
    }

    /// Whether this member asks for leases too.
    pub(crate) fn are_on(&self) -> bool {
        self.limit.is_some()
    }

    pub(crate) fn request(&mut self, reporter: &Reporter, now: Moment) -> Grant {
        let Some(limit) = self.limit else { return Grant::NotNeeded };
        self.expire(now);
        match self.held.get(reporter).map(|lease| lease.state) {
            Some(State::Granted) => return self.grant(reporter, now),
            // The reporter has given up the report that it had begun.
            Some(State::BetweenParts) => drop(self.held.remove(reporter)),
            Some(State::Processing) | None => {}
        }
        let place = self.waiting.iter().position(|(waiter, _)| waiter == reporter).unwrap_or_else(|| {
            self.waiting.push((reporter.clone(), now));
            self.waiting.len() - 1
        });
        if self.held.len() + place >= limit || self.held.contains_key(reporter) {
            self.waiting[place].1 = now;
            return Grant::AskAgain;
        }
        self.waiting.remove(place);
        self.grant(reporter, now)
    }

    /// A part of a report has come, and is about to be read. `false` refuses it.
    pub(crate) fn begin_part(&mut self, reporter: &Reporter, id: Option<LeaseId>, now: Moment) -> bool {
        self.expire(now);
        let held = self.held.get(reporter);
        if held.is_some_and(|lease| lease.state == State::Processing)
            || id.is_some() && held.and_then(|lease| lease.id) != id
        {
            return false;
        }
        self.held.insert(reporter.clone(), Lease { id, state: State::Processing, since: now, is_released: false });
        self.peak = self.peak.max(self.held.values().filter(|lease| lease.state != State::Granted).count());
        true
    }

    /// The lease is kept only if the part was read, and `more` are to come.
    pub(crate) fn end_part(&mut self, reporter: &Reporter, id: Option<LeaseId>, more: bool, now: Moment) {
        match self.held.get_mut(reporter).filter(|lease| lease.id == id && lease.state == State::Processing) {
            Some(lease) if more && !lease.is_released => {
                lease.state = State::BetweenParts;
                lease.since = now;
            }
            Some(_) => drop(self.held.remove(reporter)),
            None => {}
        }
    }

    /// Ends the leases of some reporters. That is done at each new round, and for a keeper that starts its merge again.
    pub(crate) fn release(&mut self, whose: impl Fn(&Reporter) -> bool) {
        // A part that is being read keeps its place until that ends, since it takes the memory until then.
        self.held.retain(|reporter, lease| !whose(reporter) || lease.state == State::Processing);
        self.held.iter_mut().filter(|(reporter, _)| whose(reporter)).for_each(|(_, lease)| lease.is_released = true);
        self.waiting.retain(|(reporter, _)| !whose(reporter));
    }

    fn grant(&mut self, reporter: &Reporter, now: Moment) -> Grant {
        let id = NonZeroU64::new(self.last_id.wrapping_add(1)).unwrap_or(NonZeroU64::MIN);
        self.last_id = id.get();
        self.held.insert(
            reporter.clone(),
            Lease { id: Some(LeaseId(id)), state: State::Granted, since: now, is_released: false },
        );
        Grant::Granted(LeaseId(id))
    }

    fn expire(&mut self, now: Moment) {
        self.waiting.retain(|&(_, asked)| now - asked < ASK_AGAIN_WITHIN);
        self.held.retain(|_, lease| match lease.state {
            State::Granted => now - lease.since < GRANT_LASTS,
            State::BetweenParts => now - lease.since < NEXT_PART_WITHIN,
            State::Processing => true,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keeper(number: u64) -> Reporter {
        Reporter { catalog: "c".into(), keeper: MemberId(number) }
    }

    fn at(seconds: u64) -> Moment {
        Moment(Duration::from_secs(seconds))
    }

    impl Leases {
        fn asks(&mut self, number: u64, seconds: u64) -> Option<LeaseId> {
            if let Grant::Granted(id) = self.request(&keeper(number), at(seconds)) { Some(id) } else { None }
        }

        fn sends(&mut self, number: u64, id: Option<LeaseId>, seconds: u64) -> bool {
            self.begin_part(&keeper(number), id, at(seconds))
        }
    }

    #[test]
    fn a_report_holds_its_lease_to_the_end_and_the_longest_waiter_is_next() {
        let mut leases = Leases::new(Some(1), 0);
        let lease = leases.asks(1, 0);
        assert_eq!([leases.asks(2, 0), leases.asks(3, 0)], [None, None], "granted counts");
        assert!(leases.sends(1, lease, 0));
        assert_eq!(leases.asks(2, 1), None, "processing counts");
        leases.end_part(&keeper(1), lease, true, at(1));
        assert_eq!(leases.asks(3, 1), None, "a lease counts between its parts");
        assert!(leases.sends(1, lease, 1));
        leases.end_part(&keeper(1), lease, false, at(1));
        assert!(!leases.sends(1, lease, 1), "the lease has ended");
        assert_eq!([leases.asks(1, 1), leases.asks(3, 1)], [None, None]);
        assert!(leases.asks(2, 1).is_some());
        assert_eq!(leases.peak, 1);
    }

    #[test]
    fn only_a_grant_expires_and_its_late_report_is_refused() {
        let mut leases = Leases::new(Some(2), 0);
        let (idle, busy) = (leases.asks(1, 0), leases.asks(2, 0));
        assert!(leases.sends(2, busy, 0));
        assert!(!leases.sends(1, idle, 600));
        assert!(leases.asks(3, 600).is_some() && leases.asks(4, 600).is_none());
    }

    #[test]
    fn a_new_request_replaces_an_old_grant_and_no_id_is_zero() {
        let mut leases = Leases::new(Some(1), u64::MAX - 1);
        let (old, new) = (leases.asks(1, 0), leases.asks(1, 0));
        assert_eq!(new, Some(LeaseId(NonZeroU64::MIN)));
        assert!(!leases.sends(1, old, 0) && leases.sends(1, new, 0));
        assert_eq!(leases.asks(1, 0), None, "its part is still being read");
    }

    #[test]
    fn a_report_that_is_given_up_frees_its_place() {
        let ways: [fn(&mut Leases) -> u64; 3] = [
            |leases| (leases.release(|reporter| *reporter == keeper(1)), 1).1,
            |leases| (leases.asks(1, 1), 1).1,
            |_| 11,
        ];
        for give_up in ways {
            let mut leases = Leases::new(Some(1), 0);
            let lease = leases.asks(1, 0);
            assert!(leases.sends(1, lease, 0) && leases.asks(2, 0).is_none());
            leases.end_part(&keeper(1), lease, true, at(0));
            let now = give_up(&mut leases);
            assert!(leases.asks(2, now).is_some() && !leases.sends(1, lease, now));
        }
    }

    #[test]
    fn a_release_takes_effect_once_the_part_at_hand_is_read() {
        let mut leases = Leases::new(Some(1), 0);
        let lease = leases.asks(1, 0);
        assert!(leases.sends(1, lease, 0));
        leases.release(|_| true);
        assert_eq!(leases.asks(2, 0), None);
        leases.end_part(&keeper(1), lease, true, at(0));
        assert!(!leases.sends(1, lease, 0) && leases.asks(2, 0).is_some());
    }

    #[test]
    fn a_waiter_that_has_gone_holds_nobody_up() {
        let mut leases = Leases::new(Some(1), 0);
        assert!(leases.asks(1, 0).is_some() && leases.asks(2, 0).is_none());
        assert!(leases.asks(3, 5).is_some());
    }

    #[test]
    fn a_keeper_or_an_owner_with_leases_off_needs_none() {
        let mut leases = Leases::new(Some(1), 0);
        assert!(leases.asks(1, 0).is_some() && leases.sends(2, None, 0));
        assert_eq!(Leases::new(None, 0).request(&keeper(1), at(0)), Grant::NotNeeded);
    }
}
