use super::*;
use crate::cluster::placement;

const TERM: u64 = 1;

pub(in crate::cluster) fn profile(member: u64) -> Profile {
    Profile {
        address: format!("m{member}:1"),
        zone: None,
        durable: true,
        lite: false,
        lease: Duration::from_secs(2),
        backups: 1,
        reset_on_loss: false,
    }
}

impl ClusterState {
    /// A settled cluster of members 1 to `size`.
    pub(in crate::cluster) fn of(size: u64) -> Self {
        let mut state = Self::default();
        (1..=size).for_each(|member| state.start(member, 1, profile(member)));
        state.settle();
        state
    }

    pub(in crate::cluster) fn start(&mut self, member: u64, count: u64, profile: Profile) {
        self.apply(Command::Open { member: MemberId(member), start: Start { count, nonce: 0 }, profile }, TERM);
    }

    pub(in crate::cluster) fn expire(&mut self, members: &[u64]) {
        let sessions = members.iter().map(|&member| self.id(member)).collect();
        self.apply(Command::Expire { sessions, term: TERM }, TERM);
    }

    pub(in crate::cluster) fn id(&self, member: u64) -> SessionId {
        self.session_of(MemberId(member)).unwrap().id
    }

    fn replace(&mut self) {
        self.apply(Command::Place { roster: self.roster, targets: placement::place(self) }, TERM);
    }

    /// Places, and then plays every primary until nothing moves.
    pub(in crate::cluster) fn settle(&mut self) {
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
