//! Decides which members should vote in Raft.
//!
//! There are one, three or five voters, since an even number survives no more failures than the odd number below it.
//! Members with a data directory come first, and a voter that is fit keeps its vote. Lite members, which may be at
//! the edge, vote only to make up three, witnesses before the rest, and one with `voter = false` never does.

use filbert_protocol::MemberId;

use super::{ClusterState, Members, SessionId};

/// The voters that the cluster should have. A member that is not a voter yet must be `proven`
/// healthy, since a voter that fails at once can take the quorum with it.
pub fn wanted(state: &ClusterState, leader: Option<MemberId>, proven: impl Fn(SessionId) -> bool) -> Members {
    let current = state.voters.last().cloned().unwrap_or_default();
    let staying = state.sessions().filter(|(session, profile)| !session.leaving && profile.may_vote());
    let mut fit: Vec<_> = staying
        .filter(|(session, _)| current.contains(&session.id.member) || proven(session.id))
        .map(|(session, profile)| (session.id.member, profile))
        .collect();
    fit.sort_by_key(|&(member, it)| {
        (it.config.lite, !it.is_witness(), !it.durable, !current.contains(&member), Some(member) != leader)
    });
    let fit_and_full = fit.iter().filter(|(_, profile)| !profile.config.lite).count();
    fit.truncate(fit_and_full + votes_for_lite_members(state));
    let fit = fit.iter().map(|&(member, _)| member);
    let is_departing = |voter: &MemberId| {
        state.retired.contains(voter)
            || state.session_of(*voter).is_some_and(|session| session.leaving)
            || state.members.get(voter).is_some_and(|member| !member.profile.may_vote())
    };
    let absent = current.iter().copied().find(|voter| state.session_of(*voter).is_none() && !is_departing(voter));
    match (fit.len(), absent) {
        (0, _) => current,
        // An absent voter keeps its vote while nobody can replace it. It may come back, and after a
        // restart of all members it may be voting before it has a session.
        (1 | 2, _) if current.len() > 1 && !current.iter().any(is_departing) => current,
        (2, Some(absent)) => fit.chain([absent]).collect(),
        (1 | 2, _) => fit.take(1).collect(),
        (3 | 4, _) => fit.take(3).collect(),
        _ => fit.take(5).collect(),
    }
}

/// Members that are away count too, or lite members would take the votes whenever those restart.
pub fn votes_for_lite_members(state: &ClusterState) -> usize {
    3_usize.saturating_sub(state.members.values().filter(|it| it.profile.may_vote() && !it.profile.config.lite).count())
}

/// Whether the voters are as good as the live members allow.
pub fn are_settled(state: &ClusterState) -> bool {
    matches!(&state.voters[..], [voters] if *voters == wanted(state, None, |_| true))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Command, Profile, state::tests::profile};

    fn cluster(size: u64, voters: &[u64]) -> ClusterState {
        ClusterState { voters: vec![voters.iter().copied().map(MemberId).collect()], ..ClusterState::of(size) }
    }

    fn chosen(state: &ClusterState) -> Vec<u64> {
        wanted(state, None, |_| true).into_iter().map(|member| member.0).collect()
    }

    #[test]
    fn there_are_one_three_or_five() {
        let counts = (1..=7).map(|size| chosen(&cluster(size, &[1])).len());
        assert_eq!(Vec::from_iter(counts), [1, 1, 3, 3, 5, 5, 5]);
    }

    #[test]
    fn a_member_must_prove_itself_first() {
        assert_eq!(wanted(&cluster(3, &[1]), None, |session| session.member != MemberId(3)), [MemberId(1)].into());
    }

    #[test]
    fn a_dead_voter_is_replaced_only_if_someone_can_replace_it() {
        let mut state = cluster(3, &[1, 2, 3]);
        state.expire(&[2]);
        assert_eq!(chosen(&state), [1, 2, 3]);
        state.start(4, 1, profile(4));
        assert_eq!(chosen(&state), [1, 3, 4]);
    }

    #[test]
    fn the_first_session_after_a_full_restart_does_not_become_the_only_voter() {
        let mut state = cluster(3, &[1, 2, 3]);
        state.expire(&[1, 2, 3]);
        state.start(2, 2, profile(2));
        assert_eq!(chosen(&state), [1, 2, 3]);
    }

    #[test]
    fn a_leaving_voter_gives_up_its_vote() {
        let mut state = cluster(3, &[1, 2, 3]);
        state.apply(Command::Leave(state.id(1)), 1);
        assert_eq!(chosen(&state), [2]);
    }

    #[test]
    fn lite_members_vote_only_to_make_up_three_and_others_may_decline() {
        let with = |key: &str, value: &str, number| {
            Profile::new(profile(number).address, true, [(key.into(), value.into())].into())
        };
        let mut state = cluster(2, &[1]);
        state.start(3, 1, with("voter", "off", 3));
        assert_eq!(chosen(&state), [1]);
        (4..8).for_each(|number| state.start(number, 1, with("lite", "true", number)));
        assert_eq!(chosen(&state), [1, 2, 4]);
        state.voters = vec![[1, 2, 4].map(MemberId).into()];
        state.start(8, 1, profile(8));
        assert_eq!(chosen(&state), [1, 2, 8]);
        state.voters = vec![[1, 2, 8].map(MemberId).into()];
        state.expire(&[2]);
        assert_eq!(chosen(&state), [1, 2, 8], "a member that is restarting is waited for");
        state.expire(&[1, 8]);
        assert_eq!(chosen(&state), [1, 2, 8], "and so are all of them");
    }

    #[test]
    fn durable_members_come_first() {
        let mut state = cluster(0, &[1]);
        state.start(1, 1, Profile { durable: false, ..profile(1) });
        state.start(2, 1, profile(2));
        assert_eq!(chosen(&state), [2]);
    }
}
