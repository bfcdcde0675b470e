//! Both ends of a session's lease.
//!
//! A member serves only while its [`Lease`] lasts, and the leader ends a session only once its [`Grants`] show that
//! the lease has run out. The member's view always ends first, so a partition never has two serving primaries.
//!
//! The first part of each lease is the *read lease*. After it, a primary answers nothing that its backups have not
//! confirmed, and one that has been promoted confirms nothing. So a member whose connections have closed can be *deposed*
//! as soon as its read lease is over. If it turns out to be alive, it has answered nothing wrongly.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use crossbeam_utils::atomic::AtomicCell;
use filbert_protocol::{MemberId, Moment};

use super::{ClusterState, SessionId};

/// The share of a lease that its holder trusts. The rest allows for clocks that drift apart.
const TRUSTED: f64 = 0.9;

/// What a lease has left after its read lease, if that leaves the read lease this share of it.
const AFTER_READS: Duration = Duration::from_millis(1400);
const LEAST_FOR_READS: f64 = 0.3;

/// What a session may do at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    None,
    /// Only what its backups confirm.
    Confirmed,
    /// It may also read alone.
    Reads,
}

fn read_lease(length: Duration) -> Duration {
    length.saturating_sub(AFTER_READS).max(length.mul_f64(LEAST_FOR_READS))
}

/// For how long this member may serve. Every request reads it, so reading takes no lock.
#[derive(Default)]
pub struct Lease(AtomicCell<Option<Renewal>>);

#[derive(Clone, Copy)]
struct Renewal {
    session: SessionId,
    reads_until: Moment,
    until: Moment,
}

impl Lease {
    /// Whether the session cannot have expired by `now`.
    pub fn covers(&self, session: SessionId, now: Moment) -> bool {
        self.cover(session, now) != Cover::None
    }

    #[inline]
    pub fn cover(&self, session: SessionId, now: Moment) -> Cover {
        match self.0.load().filter(|renewal| renewal.session == session) {
            Some(renewal) if now < renewal.reads_until => Cover::Reads,
            Some(renewal) if now < renewal.until => Cover::Confirmed,
            _ => Cover::None,
        }
    }

    pub fn is_held(&self, now: Moment) -> bool {
        self.0.load().is_some_and(|renewal| now < renewal.until)
    }

    /// Counts from when we asked: a slow answer must not stretch the lease past the leader's view.
    pub fn renew(&self, session: SessionId, asked: Moment, length: Duration) {
        let [reads_until, until] = [read_lease(length), length].map(|length| asked + length.mul_f64(TRUSTED));
        self.0.store(Some(Renewal { session, reads_until, until }));
    }

    pub fn give_up(&self) {
        self.0.store(None);
    }
}

/// The leases that may be outstanding, as the leader of one term knows them.
#[derive(Default)]
pub struct Grants {
    term: u64,
    grants: BTreeMap<SessionId, Grant>,
}

struct Grant {
    /// The session has asked no leader for a lease later than this.
    heard: Moment,
    /// Since when heartbeats have come without a gap.
    steady_since: Option<Moment>,
    /// The session's expiry has been proposed, so its lease is not renewed again.
    expiring: bool,
    /// The same goes for a session that is being deposed. If that comes to nothing, it expires in the usual time.
    is_being_deposed: bool,
}

impl Grants {
    /// Forgets what was known in another term. Returns `false` if `term` is already past.
    pub fn enter(&mut self, term: u64) -> bool {
        if term > self.term {
            *self = Self { term, grants: BTreeMap::new() };
        }
        term == self.term
    }

    /// Notes a heartbeat, and says whether it may be granted. A member that has not `caught_up`
    /// with the log does not count as healthy.
    pub fn note_heartbeat(&mut self, session: SessionId, length: Duration, caught_up: bool, now: Moment) -> bool {
        let grant = self.grant(session, now);
        if !caught_up || now - grant.heard > length / 2 {
            grant.steady_since = None;
        }
        grant.steady_since.get_or_insert(now);
        grant.heard = now;
        !grant.expiring && !grant.is_being_deposed
    }

    /// The sessions whose leases have surely run out.
    pub fn overdue(&mut self, state: &ClusterState, now: Moment) -> Vec<SessionId> {
        self.grants.retain(|session, _| state.is_live(*session) || session.opened > state.revision);
        let overdue = state.sessions().filter(|(session, profile)| {
            let grant = self.grant(session.id, now);
            grant.expiring || now - grant.heard > profile.config.lease
        });
        overdue.map(|(session, _)| session.id).collect()
    }

    /// Whether to end the overdue sessions now. While another session has fallen silent too, they wait up to a
    /// lease for it. Members that fail together then end together, and all count as holders of what they had.
    pub fn is_expiry_due(&mut self, state: &ClusterState, now: Moment) -> bool {
        let overdue = self.overdue(state, now);
        let mut is_late = false;
        let mut is_another_silent = false;
        for (session, profile) in state.sessions() {
            let silence = now - self.grant(session.id, now).heard;
            is_late |= silence > profile.config.lease * 2;
            is_another_silent |= silence > profile.config.lease / 2 && !overdue.contains(&session.id);
        }
        !overdue.is_empty() && (is_late || !is_another_silent)
    }

    /// Stops renewing the overdue sessions, so that their expiry can be proposed.
    pub fn begin_expiry(&mut self, state: &ClusterState, now: Moment) -> Vec<SessionId> {
        let overdue = self.overdue(state, now);
        overdue.iter().for_each(|&session| self.grant(session, now).expiring = true);
        overdue
    }

    /// The sessions to depose now. They are all whose read leases have run out, if those are just the members that seem
    /// `gone`, and each of their partitions has a backup to take over.
    pub fn deposable(&mut self, state: &ClusterState, now: Moment, gone: impl Fn(MemberId) -> bool) -> Vec<SessionId> {
        let mut lapsed = Vec::new();
        for (session, profile) in state.sessions() {
            let has_lapsed = now - self.grant(session.id, now).heard > read_lease(profile.config.lease);
            if has_lapsed != gone(session.id.member) {
                return Vec::new();
            }
            lapsed.extend(has_lapsed.then_some(session.id));
        }
        if state.can_fence(&lapsed) { lapsed } else { Vec::new() }
    }

    /// Stops renewing these sessions, so that it can be proposed to depose them.
    pub fn begin_deposing(&mut self, sessions: &[SessionId], now: Moment) {
        sessions.iter().for_each(|&session| self.grant(session, now).is_being_deposed = true);
    }

    /// Starts every lease afresh, after a time in which this leader could not have heard anyone.
    pub fn extend_all(&mut self, now: Moment) {
        for grant in self.grants.values_mut() {
            grant.heard = now;
            grant.steady_since = None;
        }
    }

    pub fn is_expiring(&self, session: SessionId) -> bool {
        self.grants.get(&session).is_some_and(|grant| grant.expiring || grant.is_being_deposed)
    }

    /// Whether the session has missed a few heartbeats, though its lease may not have run out.
    pub fn is_silent(&self, session: SessionId, length: Duration, now: Moment) -> bool {
        self.grants.get(&session).is_none_or(|grant| grant.steady_since.is_none() || now - grant.heard > length / 2)
    }

    /// Whether the session has been healthy for a full lease, and still is.
    pub fn is_proven(&self, session: SessionId, length: Duration, now: Moment) -> bool {
        let steady = |grant: &Grant| grant.steady_since.is_some_and(|since| grant.heard - since >= length);
        self.grants.get(&session).is_some_and(steady) && !self.is_silent(session, length, now)
    }

    /// A session not yet heard from may hold a lease that the last leader granted just before
    /// the change of leader, so its time starts now.
    fn grant(&mut self, session: SessionId, now: Moment) -> &mut Grant {
        match self.grants.entry(session) {
            Entry::Occupied(grant) => grant.into_mut(),
            Entry::Vacant(place) => {
                place.insert(Grant { heard: now, steady_since: None, expiring: false, is_being_deposed: false })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENGTH: Duration = Duration::from_secs(2);

    fn at(millis: u64) -> Moment {
        Moment(Duration::from_millis(millis))
    }

    #[test]
    fn a_lease_ends_early_and_covers_only_its_own_session() {
        let (state, lease) = (ClusterState::of(2), Lease::default());
        lease.renew(state.id(1), at(1000), LENGTH);
        assert!(lease.covers(state.id(1), at(2799)));
        assert!(!lease.covers(state.id(1), at(2800)));
        assert!(!lease.covers(state.id(2), at(1000)));
    }

    #[test]
    fn a_member_that_seems_gone_is_deposed_once_it_no_longer_reads_alone() {
        let (state, lease, mut grants) = (ClusterState::of(3), Lease::default(), Grants::default());
        let gone = |member| member == MemberId(1);
        lease.renew(state.id(1), at(0), LENGTH);
        grants.note_heartbeat(state.id(1), LENGTH, true, at(0));
        (2..=3).for_each(|other| _ = grants.note_heartbeat(state.id(other), LENGTH, true, at(500)));
        assert_eq!([539, 540].map(|millis| lease.cover(state.id(1), at(millis))), [Cover::Reads, Cover::Confirmed]);
        assert_eq!(grants.deposable(&state, at(600), gone), []);
        assert_eq!(grants.deposable(&state, at(601), |_| false), [], "it may only be slow");
        assert_eq!(grants.deposable(&state, at(601), gone), [state.id(1)]);
        assert_eq!(
            grants.deposable(&state, at(1101), |member| member != MemberId(3)),
            [],
            "some copies are all theirs"
        );

        grants.begin_deposing(&[state.id(1)], at(601));
        assert!(!grants.note_heartbeat(state.id(1), LENGTH, true, at(700)));
        assert_eq!(grants.overdue(&state, at(2000)), [], "its whole lease must still run out");
    }

    #[test]
    fn a_new_leader_waits_out_a_full_lease() {
        let (state, mut grants) = (ClusterState::of(1), Grants::default());
        grants.note_heartbeat(state.id(1), LENGTH, true, at(0));
        grants.enter(3);
        assert_eq!(grants.overdue(&state, at(9000)), []);
        assert_eq!(grants.overdue(&state, at(11_000)), []);
        assert_eq!(grants.overdue(&state, at(11_001)), [state.id(1)]);
    }

    #[test]
    fn members_that_fall_silent_moments_apart_expire_together() {
        let (state, mut grants) = (ClusterState::of(2), Grants::default());
        grants.note_heartbeat(state.id(1), LENGTH, true, at(0));
        grants.note_heartbeat(state.id(2), LENGTH, true, at(300));
        assert!(!grants.is_expiry_due(&state, at(2100)));
        assert!(grants.is_expiry_due(&state, at(2400)));
        grants.note_heartbeat(state.id(2), LENGTH, true, at(2000));
        assert!(grants.is_expiry_due(&state, at(2400)), "one that is heard again holds nothing up");
    }

    #[test]
    fn a_session_whose_expiry_is_proposed_is_not_renewed() {
        let (state, mut grants) = (ClusterState::of(1), Grants::default());
        assert!(grants.note_heartbeat(state.id(1), LENGTH, true, at(0)));
        assert_eq!(grants.begin_expiry(&state, at(3000)), [state.id(1)]);
        grants.extend_all(at(3001));
        assert!(!grants.note_heartbeat(state.id(1), LENGTH, true, at(3002)));
    }

    #[test]
    fn only_a_full_lease_without_a_gap_proves_a_member() {
        let (session, mut grants) = (ClusterState::of(1).id(1), Grants::default());
        let proven = [0, 500, 2000, 2500, 3400, 4000].map(|millis| {
            grants.note_heartbeat(session, LENGTH, true, at(millis));
            grants.is_proven(session, LENGTH, at(millis))
        });
        assert_eq!(proven, [false, false, false, false, false, true]);
    }
}
