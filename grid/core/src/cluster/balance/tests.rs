use filbert_protocol::{Load, Moment, PartitionId};

use super::*;
use crate::{
    cluster::{
        ClusterState, Command, placement,
        state::tests::{profile, started_with},
    },
    settings::Settings,
};

/// A cluster in which moves take no time, and each partition's rate is off by up to a tenth each second.
struct Story {
    state: ClusterState,
    rates: Vec<u64>,
    balancer: Balancer,
    now: Moment,
    rng: fastrand::Rng,
}

impl Story {
    /// `rate` is given a partition's number and its primary's.
    fn new(state: ClusterState, rate: impl Fn(usize, u64) -> u64) -> Self {
        let rates = state.table.iter().enumerate().map(|(at, row)| rate(at, row.target[0].member.0)).collect();
        Self { state, rates, balancer: Balancer::default(), now: Moment::default(), rng: fastrand::Rng::with_seed(1) }
    }

    fn led_by(&self, host: SessionId) -> Vec<PartitionId> {
        PartitionId::all().filter(|&at| self.state.assignment(at).target[0] == host).collect()
    }

    fn run(&mut self, seconds: u32) -> Vec<Shift> {
        let (settings, mut all) = (Settings::default(), Vec::new());
        for _ in 0..seconds {
            self.now = self.now + WINDOW;
            let mut reports = Reports::new();
            for (host, _) in self.state.hosts() {
                let loads = self.led_by(host).into_iter().map(|partition| {
                    let mut load = Load::default();
                    load.operations = self.rates[partition.index()] * self.rng.u64(90..=110) / 100;
                    (partition, load)
                });
                reports.insert(host, Report { epochs: self.state.epochs(), ..Report::of(loads.collect(), &settings) });
            }
            let shifts = self.balancer.decide(Survey::of(&self.state, &reports).ok(), &settings, self.now);
            if !shifts.is_empty() {
                self.balancer.note_moves(&shifts, self.now);
                self.state
                    .apply(Command::Shift { placement: self.state.placement.unwrap(), shifts: shifts.clone() }, 1);
                self.state.settle();
                all.extend(shifts);
            }
        }
        all
    }

    /// How many percent the furthest host is from the mean.
    fn spread(&self) -> u64 {
        let sum = |(host, _)| self.led_by(host).iter().map(|at| self.rates[at.index()]).sum();
        let totals: Vec<u64> = self.state.hosts().map(sum).collect();
        let mean = totals.iter().sum::<u64>() / totals.len() as u64;
        totals.iter().map(|total| total.abs_diff(mean) * 100 / mean).max().unwrap()
    }
}

fn lopsided(size: u64) -> Story {
    Story::new(ClusterState::of(size), |_, primary| if primary == 1 { 2800 } else { 600 })
}

#[test]
fn a_lasting_imbalance_is_evened_out_by_swaps_first_and_then_nothing_moves() {
    let mut story = lopsided(3);
    assert_eq!(story.run(10), []);
    // A member is given copies only once those that back up the hot partitions have their share.
    let by_swap = Vec::from_iter(story.run(120).iter().map(|shift| shift.is_swap));
    assert!(by_swap.iter().take_while(|&&is_swap| is_swap).count() >= 20, "{by_swap:?}");
    assert!(story.spread() <= 8, "{}", story.spread());
    assert_eq!(story.run(3600), []);
}

#[test]
fn a_burst_that_goes_from_member_to_member_moves_nothing() {
    let mut story = lopsided(3);
    for turn in 0..30 {
        let rate = |_, primary| [3000, 2000, 1000][(primary + turn) as usize % 3];
        story.rates = Story::new(story.state.clone(), rate).rates;
        assert_eq!(story.run(8), []);
    }
}

#[test]
fn one_very_hot_key_stays_while_its_neighbours_go_once() {
    let mut story = Story::new(ClusterState::of(3), |partition, _| if partition == 7 { 900_000 } else { 1000 });
    let moved = Vec::from_iter(story.run(3600).iter().map(|shift| shift.partition.index()));
    let distinct = std::collections::BTreeSet::from_iter(&moved);
    assert!(!moved.contains(&7) && !moved.is_empty() && distinct.len() == moved.len(), "{moved:?}");
    assert_eq!(story.run(3600), []);
}

#[test]
fn a_partition_is_copied_where_no_backup_helps_but_never_into_its_backups_zone() {
    let mut state = ClusterState::default();
    (1..=6).for_each(|member| state.start(member, 1, started_with(member, &[("zone", &(member % 3).to_string())])));
    state.settle();
    let pair = state.table[0].target.clone();
    let is_hot = Vec::from_iter(state.table.iter().map(|row| row.target.iter().all(|host| pair.contains(host))));
    let mut story = Story::new(state, |partition, _| if is_hot[partition] { 10_000 } else { 100 });
    let before = story.spread();
    assert!(story.run(300).iter().any(|shift| !shift.is_swap));
    assert!(story.spread() < before / 3, "{} from {before}", story.spread());
    assert!(story.state.table.iter().all(|row| row.target[0].member.0 % 3 != row.target[1].member.0 % 3));
}

#[test]
fn placement_keeps_a_shift_until_it_has_its_own_reason_to_move_the_partition() {
    let mut story = lopsided(4);
    story.run(200);
    let state = &mut story.state;
    assert!(placement::place(state).iter().eq(state.table.iter().map(|row| &row.target)));
    state.start(5, 1, profile(5));
    state.settle();
    assert!(state.table.iter().any(|row| !row.home.is_empty()));
    state.expire(&[1]);
    state.settle();
    let is_live = |session: &SessionId| state.is_live(*session);
    assert!(state.table.iter().all(|row| row.is_settled() && row.home.iter().all(is_live)));
}
