//! Decides where each partition should be, as a pure function of the members and the current table.
//!
//! Placement starts from where the copies are, and moves as few as it takes to even them out.
//!
//! - No member gets two copies of a partition, and no zone does while there is another zone.
//! - A member that has come with older copies gets those partitions.
//! - Members that cannot reach each other share no partition, if there is any other way.
//! - The places of a member that is awaited stay empty.
//! - A partition that was moved for its load is placed as if it were still at its home. The move stands as long as
//!   that home does not change.
//! - While anything persists, a partition whose members all lack a data directory gets one more backup, on a member
//!   that has a directory.

use std::cmp::Reverse;

use super::{Assignment, ClusterState, SessionId};

/// For each partition, the sessions that should hold it, its primary first.
pub fn place(state: &ClusterState) -> Vec<Vec<SessionId>> {
    let (sessions, zones): (Vec<_>, Vec<_>) =
        state.hosts().map(|(session, profile)| (session, profile.config.zone.as_deref())).unzip();
    let is_shifted = |row: &Assignment| {
        state.broken_links.is_empty()
            && !row.home.is_empty()
            && row.home.iter().chain(&row.target).all(|session| sessions.contains(session))
    };
    let host_of = |session| sessions.iter().position(|&host| host == session);
    let most = state.backups() + 1;
    let mut layout = Layout { load: vec![0; sessions.len()], zones, ..Layout::default() };
    for assignment in &state.table {
        let vacant = assignment.vacancies.iter().filter(|&&member| state.awaits(member)).count();
        let in_sync = assignment.in_sync().filter_map(|seat| host_of(seat.session)).count();
        layout.copies.push(most.saturating_sub(vacant).max(in_sync).clamp(1, most).min(sessions.len()));
        layout.offers.push(assignment.copies_on_offer().filter_map(|(session, _)| host_of(session)).collect());
        let home = assignment.home.iter().copied().filter(|_| is_shifted(assignment));
        layout.keep(Vec::from_iter(home.chain(claims(assignment)).filter_map(host_of)));
    }
    layout.fill();
    // Evening out the copies while a member is awaited would only be undone at its return.
    if !state.members.keys().any(|&member| state.awaits(member)) {
        while layout.move_a_copy(true) || layout.move_a_copy(false) {}
    }
    layout.even_out_primaries();
    let broken = Vec::from_iter(state.broken_links.iter().filter_map(|&(one, other)| host_of(one).zip(host_of(other))));
    for (partition, row) in state.table.iter().enumerate().filter(|_| !broken.is_empty()) {
        let are_linked = |one, other| !broken.contains(&(one, other)) && !broken.contains(&(other, one));
        layout.go_round_broken_links(partition, row.primary.and_then(|seat| host_of(seat.session)), are_linked);
    }
    let persists = !state.policy().is_empty();
    let with_disks = Vec::from_iter(sessions.iter().copied().filter(|&session| persists && state.has_disk(session)));
    let target = |(partition, (hosts, row)): (usize, (&Vec<usize>, &Assignment))| {
        let mut target = Vec::from_iter(hosts.iter().map(|&host| sessions[host]));
        let has_disk = |hosts: &[SessionId]| with_disks.is_empty() || hosts.iter().any(|it| with_disks.contains(it));
        // An awaited member's disk still has its copy.
        if !has_disk(&target) && !row.vacancies.iter().any(|&member| state.awaits(member)) {
            let present = row.home.iter().copied().chain(claims(row)).find(|session| with_disks.contains(session));
            target.push(present.unwrap_or(with_disks[partition % with_disks.len()]));
        }
        if is_shifted(row) && target == row.home && has_disk(&row.target) { row.target.clone() } else { target }
    };
    layout.rows.iter().zip(&state.table).enumerate().map(target).collect()
}

/// Who might keep a partition, the best claim first. A move that is under way goes on, unless its
/// destination has nothing yet and a member has since come with an older copy.
fn claims(assignment: &Assignment) -> impl Iterator<Item = SessionId> {
    let target = assignment.target.iter().copied();
    let in_sync = assignment.in_sync().map(|seat| seat.session);
    let offers = assignment.copies_on_offer().map(|(session, _)| session);
    let with_copies = Vec::from_iter(in_sync.chain(offers.clone()));
    let has_new_offer = offers.clone().any(|session| !assignment.target.contains(&session));
    let (first, later): (Vec<_>, Vec<_>) = target.partition(|session| !has_new_offer || with_copies.contains(session));
    first.into_iter().chain(with_copies).chain(later)
}

/// A placement in the making. A host is a session that can hold partitions, and hosts are numbered from zero.
#[derive(Default)]
struct Layout<'a> {
    zones: Vec<Option<&'a str>>,
    /// How many copies each host has.
    load: Vec<usize>,
    /// The hosts of each partition.
    rows: Vec<Vec<usize>>,
    /// How many hosts each partition should have.
    copies: Vec<usize>,
    /// The hosts that have an older copy of each partition.
    offers: Vec<Vec<usize>>,
}

impl Layout<'_> {
    fn hosts(&self) -> std::ops::Range<usize> {
        0..self.load.len()
    }

    /// How many of these hosts are in the zone of `host`. A host without a zone is a zone of its own.
    fn crowding(&self, row: &[usize], host: usize) -> usize {
        row.iter()
            .filter(|&&other| other != host && self.zones[other].is_some() && self.zones[other] == self.zones[host])
            .count()
    }

    /// The hosts outside `row` that would spread it over zones the most.
    fn best_additions(&self, row: &[usize]) -> Vec<usize> {
        let outside = || self.hosts().filter(|host| !row.contains(host));
        let least = outside().map(|host| self.crowding(row, host)).min();
        outside().filter(|&host| Some(self.crowding(row, host)) == least).collect()
    }

    /// Starts a row with those of its present hosts that the zones allow.
    fn keep(&mut self, present: Vec<usize>) {
        let copies = self.copies[self.rows.len()];
        let present = present.into_iter();
        let mut row = Vec::new();
        while row.len() < copies {
            let allowed = self.best_additions(&row);
            let Some(host) = present.clone().find(|host| allowed.contains(host)) else { break };
            self.load[host] += 1;
            row.push(host);
        }
        row.sort_by_key(|&host| present.clone().position(|other| other == host));
        self.rows.push(row);
    }

    fn fill(&mut self) {
        for partition in 0..self.rows.len() {
            while self.rows[partition].len() < self.copies[partition] {
                // Ties go to a different host each time, so that no two hosts back up only each other.
                let rank = |&host: &usize| (self.load[host], (host + partition / self.load.len()) % self.load.len());
                let Some(host) = self.best_additions(&self.rows[partition]).into_iter().min_by_key(rank) else { break };
                self.load[host] += 1;
                self.rows[partition].push(host);
            }
        }
    }

    /// Moves one copy from a host to another with at least two fewer, if the zones allow such a move.
    fn move_a_copy(&mut self, only_if_offered: bool) -> bool {
        let mut by_load = Vec::from_iter(self.hosts());
        by_load.sort_by_key(|&host| self.load[host]);
        let pairs = by_load.iter().flat_map(|&to| by_load.iter().rev().map(move |&from| (from, to)));
        let found = pairs.filter(|&(from, to)| self.load[from] > self.load[to] + 1).find_map(|(from, to)| {
            let movable = self.rows.iter().enumerate().filter_map(|(partition, row)| {
                let place = row.iter().position(|&host| host == from)?;
                let to_crowding = self.crowding(row, to) - self.crowding(&[from], to);
                let may_go = !row.contains(&to) && (!only_if_offered || self.offers[partition].contains(&to));
                (may_go && to_crowding <= self.crowding(row, from)).then_some((partition, place))
            });
            // A backup is preferred, since it moves without a hand-over.
            movable.min_by_key(|&(_, place)| Reverse(place)).map(|(partition, place)| (partition, place, from, to))
        });
        let Some((partition, place, from, to)) = found else { return false };
        self.rows[partition][place] = to;
        self.load[from] -= 1;
        self.load[to] += 1;
        true
    }

    /// The present primary must fill the new copies, so it stays, with hosts that all reach each other. If there are
    /// too few of those, a host that reaches all the others leads.
    fn go_round_broken_links(
        &mut self,
        partition: usize,
        primary: Option<usize>,
        are_linked: impl Fn(usize, usize) -> bool,
    ) {
        let row = self.rows[partition].clone();
        let reaches_all = |host: usize, others: &[usize]| others.iter().all(|&other| are_linked(host, other));
        if row.iter().chain(&primary).all(|&host| reaches_all(host, &row)) {
            return;
        }
        let mut linked = vec![primary.unwrap_or(row[0])];
        while linked.len() < row.len()
            && let Some(host) = (self.hosts().filter(|host| !linked.contains(host) && reaches_all(*host, &linked)))
                .min_by_key(|&host| (self.crowding(&linked, host), !row.contains(&host), self.load[host]))
        {
            linked.push(host);
        }
        if linked.len() == row.len() {
            row.iter().for_each(|&host| self.load[host] -= 1);
            linked.iter().for_each(|&host| self.load[host] += 1);
            self.rows[partition] = linked;
        } else if let Some(hub) = row.iter().position(|&host| reaches_all(host, &row)) {
            self.rows[partition].swap(0, hub);
        }
    }

    /// Swaps primaries with their backups, which copies nothing, until no swap helps.
    fn even_out_primaries(&mut self) {
        let mut led = vec![0_usize; self.load.len()];
        self.rows.iter().filter_map(|row| row.first()).for_each(|&primary| led[primary] += 1);
        loop {
            let swaps = self.rows.iter().enumerate().flat_map(|(partition, row)| {
                let led = &led;
                (1..row.len()).map(move |place| (led[row[0]].saturating_sub(led[row[place]]), partition, place))
            });
            let Some((2.., partition, place)) = swaps.max() else { return };
            let row = &mut self.rows[partition];
            row.swap(0, place);
            led[row[0]] += 1;
            led[row[place]] -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::cluster::state::tests::{profile, started_with};

    fn spread(state: &ClusterState, count: impl Fn(&Assignment, SessionId) -> bool) -> usize {
        let counts =
            state.sessions().map(|(session, _)| state.table.iter().filter(|row| count(row, session.id)).count());
        let counts: BTreeSet<usize> = counts.collect();
        counts.last().unwrap() - counts.first().unwrap()
    }

    #[test]
    fn a_newcomer_takes_its_share_and_nothing_else_moves() {
        let mut state = ClusterState::of(3);
        let before = state.clone();
        state.start(4, 1, profile(4));
        state.settle();
        for (old, new) in before.table.iter().zip(&state.table) {
            assert!(new.target.iter().all(|session| old.target.contains(session) || *session == state.id(4)));
        }
        assert!(spread(&state, |row, session| row.target.contains(&session)) <= 1);
    }

    #[test]
    fn no_primary_has_a_backup_behind_a_broken_link() {
        for backups in ["1", "2"] {
            let mut state = ClusterState::default();
            (1..=3).for_each(|member| state.start(member, 1, started_with(member, &[("backups", backups)])));
            state.settle();
            let apart = [state.id(1), state.id(2)];
            state.apply(crate::cluster::Command::Sever([apart.into()].into()), 1);
            state.settle();
            for Assignment { target, .. } in &state.table {
                assert_eq!(target.len(), state.backups() + 1);
                assert!(!apart.contains(&target[0]) || target[1..].iter().all(|backup| !apart.contains(backup)));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(24))]

        #[test]
        fn copies_are_even_and_apart_after_any_comings_and_goings(
            backups in 0..=3_u8,
            zones in 0..4_u64,
            steps in prop::collection::vec(2..8_u64, 1..8),
        ) {
            let zone = |member: u64| member.checked_rem(zones).map(|zone| zone.to_string()).unwrap_or_default();
            let profile = |member| started_with(member, &[("backups", &backups.to_string()), ("zone", &zone(member))]);
            let mut state = ClusterState::default();
            state.start(1, 1, profile(1));
            for (count, member) in (1..).zip(steps) {
                match state.session_of(filbert_protocol::MemberId(member)) {
                    Some(_) => state.expire(&[member]),
                    None => state.start(member, count, profile(member)),
                }
                state.apply(crate::cluster::Command::AcceptLoss, 1);
                state.settle();
                let zone = |session: &SessionId| state.members[&session.member].profile.config.zone.clone().ok_or(*session);
                let all_zones = BTreeSet::from_iter(state.sessions().map(|(session, _)| zone(&session.id))).len();
                let copies = state.sessions().count().min(usize::from(backups) + 1);
                for row in &state.table {
                    prop_assert!(row.is_settled());
                    prop_assert_eq!(BTreeSet::from_iter(&row.target).len(), copies);
                    prop_assert_eq!(BTreeSet::from_iter(row.target.iter().map(zone)).len(), copies.min(all_zones));
                }
                prop_assert!(place(&state).iter().eq(state.table.iter().map(|row| &row.target)), "placing again moved something");
                if zones == 0 {
                    prop_assert!(spread(&state, |row, session| row.target.contains(&session)) <= 1);
                    prop_assert!(spread(&state, |row, session| row.target[0] == session) <= 4);
                }
            }
        }
    }
}
