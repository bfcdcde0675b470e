//! Decides which hot partitions to move, and when.
//!
//! Three rules keep partitions from moving back and forth. A member must stay uneven for the whole of `balance.patience`. A move must
//! narrow the gap between its two members by a margin, so the way back never looks better, and a partition that is
//! hotter than the gap stays. And a partition that has moved is left alone for `balance.cool-down`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use filbert_protocol::{Error, Load, Moment, PartitionId, Result};

use super::{Reports, Shift};
use crate::{
    cluster::{Assignment, ClusterState, SessionId},
    settings::Settings,
};

/// To move this many bytes costs a member about as much as one small operation.
const BYTES_PER_OPERATION: u64 = 2048;

#[derive(Default)]
pub struct Balancer {
    imbalance: Option<Imbalance>,
    /// The balancer has begun to move partitions, and goes on until the load is within half the tolerance.
    is_at_work: bool,
    moved: BTreeMap<PartitionId, Moment>,
}

/// The hosts that have been too far from the mean, on the same side, in every survey for some time.
struct Imbalance {
    since: Moment,
    hosts: BTreeSet<Outlier>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Outlier {
    host: SessionId,
    is_above_mean: bool,
}

/// Every host's load, all measured under the present table.
pub struct Survey<'a> {
    state: &'a ClusterState,
    reports: &'a Reports,
    work: BTreeMap<SessionId, u64>,
}

impl Balancer {
    /// Returns the moves to make now. Without a survey, the wait for `balance.patience` begins again.
    pub fn decide(&mut self, survey: Option<Survey<'_>>, settings: &Settings, now: Moment) -> Vec<Shift> {
        let earlier = self.imbalance.take();
        let Some(survey) = survey else { return Vec::new() };
        let uneven = survey.uneven(if self.is_at_work { settings.tolerance / 2 } else { settings.tolerance });
        if uneven.is_empty() {
            self.is_at_work = false;
            return Vec::new();
        }
        let lasting = earlier.map(|Imbalance { since, hosts }| Imbalance { since, hosts: &hosts & &uneven });
        let imbalance = lasting.filter(|it| !it.hosts.is_empty()).unwrap_or(Imbalance { since: now, hosts: uneven });
        if now - imbalance.since < settings.patience {
            self.imbalance = Some(imbalance);
            return Vec::new();
        }
        self.moved.retain(|_, at| now - *at < settings.cool_down);
        let shifts = survey.plan(settings.tolerance, |partition| !self.moved.contains_key(&partition));
        self.is_at_work = !shifts.is_empty();
        shifts
    }

    pub fn note_moves(&mut self, shifts: &[Shift], now: Moment) {
        self.moved.extend(shifts.iter().map(|shift| (shift.partition, now)));
    }
}

impl<'a> Survey<'a> {
    pub fn of(state: &'a ClusterState, reports: &'a Reports) -> Result<Self> {
        let is_at_rest = |row: &Assignment| row.is_settled() && row.vacancies.is_empty();
        if state.placement.is_none() || !state.table.iter().all(is_at_rest) {
            return Err(Error::unavailable("partitions are moving, lost or short of copies"));
        }
        let epochs = state.epochs();
        let work_of = |(host, _): (SessionId, _)| match reports.get(&host).filter(|report| report.epochs == epochs) {
            Some(report) => Ok((host, work(report.total))),
            None => Err(Error::unavailable(format!("member {} has not reported; is `load.metering` on?", host.member))),
        };
        Ok(Self { state, reports, work: state.hosts().map(work_of).collect::<Result<_>>()? })
    }

    /// The moves that bring every host within half the tolerance, as far as the reported partitions can.
    pub fn plan(mut self, tolerance: u32, may_move: impl Fn(PartitionId) -> bool) -> Vec<Shift> {
        let mut shifts = Vec::<Shift>::new();
        while !self.uneven(tolerance / 2).is_empty()
            && let Some((shift, work)) = self.best(|it| may_move(it) && shifts.iter().all(|made| made.partition != it))
        {
            self.work.entry(shift.from).and_modify(|total| *total -= work);
            self.work.entry(shift.to).and_modify(|total| *total += work);
            shifts.push(shift);
        }
        shifts
    }

    /// The hottest partition that would help, of the busiest host that has one. Any swap comes before a copy.
    fn best(&self, may_move: impl Fn(PartitionId) -> bool) -> Option<(Shift, u64)> {
        let mut hosts = Vec::from_iter(self.work.iter().map(|(&host, &work)| (work, host)));
        hosts.sort();
        let (idle, busy) = hosts.split_at(hosts.partition_point(|&(work, _)| work < self.mean()));
        busy.iter().rev().find_map(|&(total, from)| {
            let mut hot =
                Vec::from_iter(self.reports[&from].hot.iter().map(|&(partition, load)| (work(load), partition)));
            hot.sort_by_key(|&(work, _)| Reverse(work));
            hot.retain(|&(work, partition)| work > 0 && may_move(partition));
            let to_idlest = |&(work, partition): &(u64, PartitionId)| {
                let helped = idle.iter().filter(move |(other, _)| work <= (total - other) / 4 * 3);
                helped.filter_map(move |&(_, to)| Some((Shift::new(self.state, partition, to)?, work)))
            };
            let possible = hot.iter().flat_map(to_idlest).filter(|(it, _)| it.from == from);
            possible.filter(|(it, _)| it.is_swap || !self.reports[&it.to].is_full).min_by_key(|(it, _)| !it.is_swap)
        })
    }

    /// The hosts that are further than this from the mean.
    fn uneven(&self, percent: u32) -> BTreeSet<Outlier> {
        let mean = self.mean();
        let is_far = |work: u64| u128::from(work.abs_diff(mean)) * 100 > u128::from(mean) * u128::from(percent);
        self.work
            .iter()
            .filter(|&(_, &work)| is_far(work))
            .map(|(&host, &work)| Outlier { host, is_above_mean: work > mean })
            .collect()
    }

    fn mean(&self) -> u64 {
        self.work.values().map(|work| work / self.work.len() as u64).sum()
    }
}

fn work(load: Load) -> u64 {
    load.operations.saturating_add(load.bytes_in.saturating_add(load.bytes_out) / BYTES_PER_OPERATION)
}
