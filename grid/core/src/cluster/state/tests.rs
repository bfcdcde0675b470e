use filbert_protocol::codec;

use super::*;
use crate::{
    cluster::{Epoch, Fidelity, Position, Sequence, placement},
    features::Versions,
};

const TERM: u64 = 1;

pub(crate) fn profile(member: u64) -> Profile {
    started_with(member, &[("persistence", "none")])
}

pub(crate) fn started_with(member: u64, settings: &[(&str, &str)]) -> Profile {
    Profile::new(format!("m{member}:1"), true, settings.iter().map(|&(key, text)| (key.into(), text.into())).collect())
}

impl ClusterState {
    /// A settled cluster of members 1 to `size`.
    pub(crate) fn of(size: u64) -> Self {
        Self::all(size, profile)
    }

    pub(crate) fn start(&mut self, member: u64, count: u64, profile: Profile) {
        self.start_with(member, count, profile, Vec::new());
    }

    fn start_with(&mut self, member: u64, count: u64, profile: Profile, holdings: Vec<(PartitionId, Holding)>) {
        let start = Start { count, nonce: 0 };
        self.apply(Command::Open { member: MemberId(member), start, profile: profile.into(), holdings }, TERM);
    }

    /// The copies that a member has now, as it would offer them later.
    fn holdings(&self, member: u64, sequence: u64, fidelity: Fidelity) -> Vec<(PartitionId, Holding)> {
        let held = PartitionId::all().filter(|&at| self.assignment(at).seat_of(self.id(member)).is_some());
        let position = |at| Position { epoch: self.assignment(at).epoch, sequence: Sequence(sequence) };
        held.map(|at| (at, Holding { position: position(at), fidelity })).collect()
    }

    fn all(size: u64, profile: impl Fn(u64) -> Profile) -> Self {
        let mut state = Self::default();
        (1..=size).for_each(|member| state.start(member, 1, profile(member)));
        state.settle();
        state
    }

    pub(crate) fn expire(&mut self, members: &[u64]) {
        let sessions = members.iter().map(|&member| self.id(member)).collect();
        self.apply(Command::Expire { sessions, term: TERM }, TERM);
    }

    pub(crate) fn id(&self, member: u64) -> SessionId {
        self.session_of(MemberId(member)).unwrap().id
    }

    fn replace(&mut self) {
        self.apply(Command::Place { roster: self.roster, targets: placement::place(self) }, TERM);
    }

    /// Places, and then plays every primary until nothing moves.
    pub(crate) fn settle(&mut self) {
        self.replace();
        for _ in 0..3 {
            let amendments = PartitionId::all().flat_map(|partition| {
                let Assignment { epoch, joining, successor, .. } = self.assignment(partition).clone();
                let admissions = joining.into_iter().map(move |seat| Amendment::Admit { epoch, seat });
                admissions
                    .chain(successor.map(|_| Amendment::HandOver { epoch }))
                    .map(move |change| (partition, change))
            });
            self.apply(Command::Amend(amendments.collect()), TERM);
        }
    }

    fn lost(&self) -> usize {
        self.table.iter().filter(|assignment| assignment.is_lost()).count()
    }
}

#[test]
fn a_dead_primarys_in_sync_backup_takes_over_in_a_new_epoch() {
    let mut state = ClusterState::of(3);
    let (before, dead) = (state.clone(), state.id(1));
    state.expire(&[1]);
    for (old, new) in before.table.iter().zip(&state.table) {
        let promoted = old.primary.unwrap().session == dead;
        assert_eq!(new.primary, if promoted { Some(old.backups[0]) } else { old.primary });
        assert_eq!(new.epoch > old.epoch, promoted);
    }
}

#[test]
fn a_copy_that_is_still_catching_up_is_never_promoted() {
    let mut state = ClusterState::of(1);
    state.start(2, 1, profile(2));
    state.replace();
    state.expire(&[1]);
    state.settle();
    assert_eq!(state.lost(), PartitionId::COUNT);
}

#[test]
fn a_quick_restart_does_not_inherit_its_old_seats() {
    let mut state = ClusterState::of(3);
    let old = state.id(1);
    state.start(1, 2, profile(1));
    assert_eq!(state.members[&MemberId(1)].start.count, 1, "the old session must expire first");
    state.expire(&[1]);
    state.start(1, 2, profile(1));
    state.replace();
    assert_ne!(state.id(1), old);
    assert!(state.table.iter().flat_map(Assignment::in_sync).all(|seat| seat.session.member != MemberId(1)));
}

#[test]
fn a_lost_partition_waits_for_a_holder_that_was_only_cut_off() {
    let mut state = ClusterState::of(3);
    state.expire(&[1, 2]);
    state.settle();
    let lost = state.lost();
    assert!(lost > 0);
    state.start(1, 2, profile(1));
    assert_eq!(state.lost(), lost, "member 1 restarted empty, but member 2 may still have the data");
    state.start(2, 1, profile(2));
    assert_eq!((state.lost(), state.losses_accepted), (0, 0));
}

#[test]
fn a_loss_is_accepted_and_counted_once_every_holder_has_restarted() {
    let mut state = ClusterState::of(2);
    state.expire(&[1, 2]);
    state.start(1, 2, profile(1));
    state.start(3, 1, profile(2));
    state.settle();
    assert_eq!((state.lost(), state.losses_accepted), (0, PartitionId::COUNT as u64));
    assert!(state.table.iter().all(Assignment::is_settled));
}

#[test]
fn an_expiry_seen_in_an_earlier_term_does_nothing() {
    let mut state = ClusterState::of(2);
    state.apply(Command::Expire { sessions: vec![state.id(1)], term: TERM }, TERM + 2);
    assert_eq!(state.sessions().count(), 2);
}

#[test]
fn a_late_admission_does_not_fit_a_new_seat() {
    let mut state = ClusterState::of(1);
    state.start(2, 1, profile(2));
    state.replace();
    let partition = PartitionId::of_text("any");
    let (epoch, seat) = (state.assignment(partition).epoch, state.assignment(partition).joining[0]);
    for change in [Amendment::Evict { epoch, seat }, Amendment::Admit { epoch, seat }] {
        state.apply(Command::Amend(vec![(partition, change)]), TERM);
    }
    assert_eq!(state.assignment(partition).joining[0].session, seat.session);
    assert_eq!(state.assignment(partition).backups, []);
}

#[test]
fn a_restored_directory_or_a_removed_member_is_disowned() {
    let mut state = ClusterState::of(2);
    state.expire(&[1, 2]);
    state.apply(Command::Retire(MemberId(2)), TERM);
    assert!(state.disowns(MemberId(1), Start { count: 1, nonce: 7 }));
    assert!(!state.disowns(MemberId(1), Start { count: 2, nonce: 7 }));
    assert!(state.disowns(MemberId(2), Start { count: 2, nonce: 7 }));
}

fn persistent(mode: &'static str) -> impl Fn(u64) -> Profile + Copy {
    move |member| started_with(member, &[("persistence", mode)])
}

fn partitions_of(holdings: &[(PartitionId, Holding)]) -> Vec<PartitionId> {
    holdings.iter().map(|&(partition, _)| partition).collect()
}

#[test]
fn a_returning_member_gets_the_partitions_that_it_offers_and_is_pending_until_admitted() {
    for size in 3..=6 {
        let mut state = ClusterState::of(size);
        let held = state.holdings(2, 5, Fidelity::Exact);
        state.expire(&[2]);
        state.settle();
        state.start_with(2, 1, profile(2), held.clone());
        state.replace();
        assert!(state.table.iter().flat_map(Assignment::in_sync).all(|seat| seat.session != state.id(2)));
        state.settle();
        let new = partitions_of(&state.holdings(2, 5, Fidelity::Exact));
        let strangers = new.iter().filter(|partition| !partitions_of(&held).contains(partition)).count();
        assert!(
            strangers <= new.len() / 30 && new.len() + 1 >= held.len(),
            "{strangers} of {} among {size}",
            new.len()
        );
        assert!(state.table.iter().all(|row| row.offers.is_empty()));
    }
}

#[test]
fn the_places_of_an_awaited_member_stay_empty_until_it_returns_or_is_given_up() {
    let patient = |member| started_with(member, &[("rebalance.delay", "1m")]);
    let mut state = ClusterState::all(4, patient);
    let (gone, held) = (state.id(2), state.holdings(2, 5, Fidelity::Partial));
    let short = |state: &ClusterState| state.table.iter().filter(|row| row.in_sync().count() < 2).count();
    state.apply(Command::Leave(gone), TERM);
    state.settle();
    state.apply(Command::Close(gone), TERM);
    state.settle();
    assert_eq!(short(&state), held.len());

    let mut returned = state.clone();
    returned.start_with(2, 2, patient(2), held.clone());
    returned.settle();
    assert_eq!(partitions_of(&returned.holdings(2, 5, Fidelity::Partial)), partitions_of(&held));
    state.apply(Command::GiveUp(gone), TERM);
    state.settle();
    assert_eq!((short(&returned), short(&state)), (0, 0));
}

#[test]
fn a_restart_waits_for_every_holder_and_takes_the_newest_copy() {
    let profile = persistent("async");
    let mut state = ClusterState::all(2, profile);
    let (older, newer) = (state.holdings(1, 5, Fidelity::Partial), state.holdings(2, 6, Fidelity::Partial));
    state.expire(&[1, 2]);
    state.start_with(1, 2, profile(1), older);
    state.settle();
    assert_eq!(state.lost(), PartitionId::COUNT);

    let mut impatient = state.clone();
    impatient.apply(Command::AcceptLoss, TERM);
    state.start_with(2, 2, profile(2), newer);
    for (state, member, counts) in [(&state, 2, (271, 0)), (&impatient, 1, (0, 271))] {
        assert!(
            state.table.iter().all(|row| row.primary.unwrap().session == state.id(member) && row.revival == row.epoch)
        );
        assert_eq!((state.restorations, state.losses_accepted), counts);
    }
}

#[test]
fn even_if_all_is_sync_no_first_stale_damaged_or_missing_copy_will_do() {
    let profile = persistent("sync");
    let mut state = ClusterState::all(2, profile);
    let [sound, damaged] = [Fidelity::Complete, Fidelity::Damaged].map(|fidelity| state.holdings(1, 5, fidelity));
    let after = |mut state: ClusterState, member, holdings: &Vec<_>| {
        state.start_with(member, 2, profile(member), holdings.clone());
        state.lost()
    };
    let mut together = state.clone();
    together.expire(&[1, 2]);
    assert_eq!(after(together, 1, &sound), 271, "its disk may have been restored");

    state.expire(&[1]);
    state.expire(&[2]);
    assert_eq!(after(state.clone(), 1, &sound), 271, "member 2 went on without it");
    assert_eq!(after(state.clone(), 2, &damaged), 271);
    assert_eq!(after(state.clone(), 2, &Vec::new()), 271);
    state.start(3, 1, profile(2));
    assert_eq!(after(state, 2, &sound), 0, "a start with the wrong directory discards nothing");
}

#[test]
fn a_copy_that_is_ahead_wins_though_it_is_damaged_or_no_holders() {
    let profile = persistent("sync");
    for (expiries, fidelity) in [(&[&[1, 2][..]][..], Fidelity::Damaged), (&[&[2], &[1]], Fidelity::Complete)] {
        let mut state = ClusterState::all(2, profile);
        let (behind, ahead) = (state.holdings(1, 5, Fidelity::Complete), state.holdings(2, 6, fidelity));
        expiries.iter().for_each(|members| state.expire(members));
        state.start_with(2, 2, profile(2), ahead);
        assert_eq!(state.lost(), PartitionId::COUNT);
        state.start_with(1, 2, profile(1), behind);
        assert!(state.table.iter().all(|row| row.primary.unwrap().session == state.id(2)));
    }
}

/// Whether every partition counts these copies as having writes that it went on without, or else none does.
fn are_given_up(state: &ClusterState, holdings: &[(PartitionId, Holding)]) -> bool {
    let count = holdings.iter().filter(|&&(at, holding)| state.has_given_up(at, holding.position)).count();
    assert!(!holdings.is_empty() && [0, holdings.len()].contains(&count));
    count > 0
}

#[test]
fn writes_are_given_up_whenever_a_holders_copy_may_have_been_passed_over() {
    let profile = persistent("sync");
    let mut lost = ClusterState::all(2, profile);
    let older = lost.holdings(1, 5, Fidelity::Complete);
    let newer = lost.holdings(2, 6, Fidelity::Complete);
    let damaged = lost.holdings(2, 4, Fidelity::Damaged);
    lost.expire(&[1, 2]);
    lost.start_with(1, 2, profile(1), older.clone());
    let gives_up_after = |step: &dyn Fn(&mut ClusterState)| {
        let mut state = lost.clone();
        step(&mut state);
        state.settle();
        assert_eq!(state.lost(), 0);
        assert!(!are_given_up(&state, &older) && !are_given_up(&state, &state.holdings(1, 9, Fidelity::Exact)));
        are_given_up(&state, &newer)
    };
    assert!(gives_up_after(&|state| state.apply(Command::AcceptLoss, TERM)));
    assert!(gives_up_after(&|state| state.apply(Command::Retire(MemberId(2)), TERM)));
    assert!(gives_up_after(&|state| state.start_with(2, 2, profile(2), damaged.clone())));
    assert!(gives_up_after(&|state| state.start(2, 2, profile(2))));
    assert!(!gives_up_after(&|state| state.start_with(2, 2, profile(2), older.clone())));
}

#[test]
fn a_recovery_gives_up_whatever_the_old_cluster_wrote_after_the_survivors_copy() {
    let profile = persistent("sync");
    let old = ClusterState::all(1, profile);
    for (start, fidelity) in [(1, Fidelity::Exact), (2, Fidelity::Complete)] {
        let survivors = old.holdings(1, 5, fidelity);
        let mut state = ClusterState::default();
        state.apply(Command::Refound(old.clone().into()), TERM);
        state.start_with(1, start, profile(1), survivors.clone());
        state.settle();
        assert_eq!(state.lost(), 0);
        assert!(are_given_up(&state, &old.holdings(1, 6, Fidelity::Complete)) && !are_given_up(&state, &survivors));
    }
}

#[test]
fn a_partition_that_starts_again_empty_gives_up_every_earlier_write_if_it_persists() {
    for mode in ["async", "none"] {
        let profile = persistent(mode);
        let mut state = ClusterState::all(1, profile);
        let held = state.holdings(1, 1, Fidelity::Partial);
        state.expire(&[1]);
        state.start(2, 1, profile(2));
        state.apply(Command::AcceptLoss, TERM);
        state.settle();
        assert_eq!(are_given_up(&state, &held), mode == "async");
        assert!(!are_given_up(&state, &state.holdings(2, 1, Fidelity::Exact)));

        let mut recovered = ClusterState::default();
        recovered.apply(codec::decode(&codec::encode(&Command::Refound(state.into()))).unwrap(), TERM);
        assert_eq!(are_given_up(&recovered, &held), mode == "async");
    }
}

#[test]
fn a_state_is_encoded_as_in_format_1_and_then_a_list_of_its_parts() {
    let state = ClusterState::of(2);
    let frozen = codec::encode(&WithoutParts(state.clone()));
    assert_eq!(codec::encode(&state), [&frozen[..], &[0]].concat());
    let command = [&[10], &frozen[..]].concat();
    assert_eq!(codec::decode::<Command>(&command).unwrap(), Command::RefoundInFormat1(WithoutParts(state).into()));
}

#[test]
fn a_log_of_format_1_replays_to_the_state_that_it_gave_then() {
    let profile = |member| {
        let mut profile = persistent("sync")(member);
        profile.capabilities.protocols = Versions { oldest: 1, newest: 1 };
        profile
    };
    let mut state = ClusterState::all(2, profile);
    let held = state.holdings(1, 5, Fidelity::Complete);
    state.expire(&[1, 2]);
    state.start_with(1, 2, profile(1), held);
    assert_eq!((state.lost(), state.restorations), (0, 271));
    assert!(state.given_up.is_empty());
}

#[test]
fn a_copy_from_before_a_reset_is_never_revived() {
    let profile = persistent("sync");
    let mut state = ClusterState::all(1, profile);
    let ancient = state.holdings(1, 5, Fidelity::Complete);
    for (gone, new) in [(1, 2), (2, 3)] {
        state.expire(&[gone]);
        state.start_with(new, 1, profile(new), if new == 3 { ancient.clone() } else { Vec::new() });
        state.apply(Command::AcceptLoss, TERM);
        state.settle();
    }
    assert!(state.table.iter().all(|row| row.revival == Epoch(0) && row.origin == row.epoch));
}

#[test]
fn a_feature_counts_only_while_all_members_have_it_and_a_member_needs_a_protocol_in_common() {
    let mut older = profile(1);
    older.capabilities.features.remove("differences");
    let mut state = ClusterState::default();
    state.start(1, 1, older);
    state.start(2, 1, profile(2));
    state.expire(&[1]);
    assert!(!state.features().contains("differences"), "it may return as it was");
    state.start(1, 2, profile(1));
    assert!(state.features().contains("differences"));

    for (member, oldest) in [(3, 2), (4, 3)] {
        let mut newer = profile(member);
        newer.capabilities.protocols = Versions { oldest, newest: 3 };
        state.start(member, 1, newer);
    }
    assert_eq!(Vec::from_iter(state.members.keys().map(|member| member.0)), [1, 2, 3]);
    assert_eq!(state.protocols(), Some(Versions::OURS));
}

#[test]
fn a_revived_partition_goes_on_above_its_copy_even_if_the_table_is_older() {
    let profile = persistent("sync");
    let mut state = ClusterState::all(1, profile);
    let mut held = state.holdings(1, 5, Fidelity::Complete);
    held.iter_mut().for_each(|(_, holding)| holding.position.epoch = Epoch(9));
    state.expire(&[1]);
    state.start_with(1, 2, profile(1), held);
    assert!(state.table.iter().all(|row| row.epoch == Epoch(10)));
}

#[test]
fn a_member_whose_disk_is_failing_has_no_partitions_until_it_is_sound() {
    let mut state = ClusterState::all(3, persistent("sync"));
    let held = [DiskState::Full, DiskState::Failing, DiskState::Sound].map(|disk| {
        state.apply(Command::Disk(state.id(1), disk), TERM);
        state.settle();
        state.holdings(1, 1, Fidelity::Exact).len() / 10
    });
    assert_eq!(held, [18, 0, 18]);
}

#[test]
fn numbers_that_come_at_their_limits_do_not_wrap() {
    let (mut old, mut state) =
        (ClusterState { revision: Revision(u64::MAX), ..ClusterState::default() }, ClusterState::default());
    old.table[0].epoch.0 = u32::MAX;
    state.apply(Command::Refound(old.into()), 1);
    state.apply(Command::CatchUp, 1);
    assert_eq!((state.revision.0, state.table[0].epoch.0), (u64::MAX, u32::MAX));
}
