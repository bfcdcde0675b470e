//! A partition's change of primary for the sake of its load.

use filbert_protocol::{Error, MemberId, Move, PartitionId, Result};
use serde::{Deserialize, Serialize};

use crate::cluster::{ClusterState, Revision, SessionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shift {
    pub partition: PartitionId,
    pub from: SessionId,
    pub to: SessionId,
    /// Whether `to` is a backup already. Otherwise `to` gets a copy, and `from` gives up its own.
    pub(super) is_swap: bool,
}

impl Shift {
    /// `None` if `to` is the primary already, or a copy there would be less well spread over the zones, or would
    /// replace the only one on a disk.
    pub fn new(state: &ClusterState, partition: PartitionId, to: SessionId) -> Option<Self> {
        let (&from, backups) = state.assignment(partition).target.split_first()?;
        let zone = |session: &SessionId| state.members.get(&session.member)?.profile.config.zone.as_ref();
        let crowding =
            |host| backups.iter().filter(|backup| zone(backup).is_some() && zone(backup) == zone(host)).count();
        let is_swap = backups.contains(&to);
        let stays_on_disk = || {
            !state.has_disk(from)
                || backups.iter().chain([&to]).any(|&it| state.has_disk(it))
                || state.policy().is_empty()
        };
        (to != from && (is_swap || crowding(&to) <= crowding(&from) && stays_on_disk())).then_some(Self {
            partition,
            from,
            to,
            is_swap,
        })
    }

    /// The move that an operator asks for, or `None` if `to` is the primary already.
    pub fn by_hand(state: &ClusterState, partition: PartitionId, to: MemberId) -> Result<Option<Self>> {
        let host = state.hosts().map(|(session, _)| session).find(|session| session.member == to);
        let host = host.ok_or_else(|| Error::invalid(format!("{to} is no live member that can hold partitions")))?;
        let row = state.assignment(partition);
        if state.placement.is_none() || !row.is_settled() {
            return Err(Error::unavailable(format!("partition {partition} is moving, or lost")));
        }
        match Self::new(state, partition, host) {
            None if row.target[0] != host => Err(Error::invalid(format!(
                "the zone of {to} has a copy already, or the partition would be on no disk"
            ))),
            shift => Ok(shift),
        }
    }

    pub fn describe(&self) -> Move {
        let mut it = Move::default();
        it.partition = self.partition.into();
        it.from = self.from.member;
        it.to = self.to.member;
        it.is_swap = self.is_swap;
        it
    }
}

impl ClusterState {
    pub fn shift(&mut self, placement: Revision, shifts: Vec<Shift>) {
        for Shift { partition, from, to, .. } in shifts {
            let is_due = self.placement == Some(placement) && self.is_live(to);
            let row = &mut self.table[partition.index()];
            if !is_due || row.target.first() != Some(&from) {
                continue;
            }
            if row.home.is_empty() {
                row.home.clone_from(&row.target);
            }
            match row.target.iter().position(|&host| host == to) {
                Some(place) => row.target.swap(0, place),
                None => row.target[0] = to,
            }
        }
    }
}
