//! Brings a store in line with its catalog's metadata: under its key, and past any purge or drop that it has missed.

use filbert_core::reconcile::report::Slice;
use filbert_protocol::PartitionId;

use super::{
    blocking::BlockingLedger,
    change::Change,
    log::Origin,
    notes::{Entry, Fill, Header},
};
use crate::{
    conflict,
    metadata::{Dropped, Metadata},
    record::Id,
    store::Result,
    version::Version,
};

const QUARANTINED_PER_COMMIT: usize = 256;
/// Sound clocks differ by up to this many microseconds. A stamp that is no further ahead is not taken for a wrong one.
const CLOCK_SKEW: u64 = 250_000;

impl Header {
    pub(super) fn conforms_to(self, metadata: Metadata) -> bool {
        self.key == metadata.key
            && self.fill != Fill::New
            && self.last_purge >= metadata.last_purge
            && self.last_drop >= metadata.last_drop
    }
}

impl BlockingLedger {
    pub(super) fn conform_to(&self, metadata: Metadata) -> Result<()> {
        let before = self.index()?.header;
        if before.key == metadata.key && before.last_drop < metadata.last_drop {
            self.drop_up_to(metadata.last_drop, metadata.last_drop.time)?;
        }
        let header = self.index()?.header;
        let is_younger_than_purge = header.fill == Fill::New && header.born >= metadata.last_purge.number;
        let has_missed_a_purge = header.purge < metadata.last_purge.number && !is_younger_than_purge;
        let fill = match header.fill {
            _ if has_missed_a_purge => Fill::Filling,
            // Keys are drawn at random, so it was this store that told the cluster of the catalog.
            Fill::New if header.key == metadata.key => Fill::Whole,
            Fill::New | Fill::Filling => Fill::Filling,
            Fill::Whole => Fill::Whole,
        };
        if has_missed_a_purge {
            // This comes first, since the store is about to hide some of its records.
            self.index()?.header.fill = fill;
            PartitionId::all().try_for_each(|partition| self.doubt(partition, metadata.last_purge.horizon))?;
        }
        let Metadata { key, last_purge, last_drop, .. } =
            if header.key == metadata.key { metadata.join(header.metadata()) } else { metadata };
        let purge = header.purge.max(metadata.last_purge.number);
        let conforming = Header { key, purge, fill, last_purge, last_drop, ..header };
        let remade = PartitionId::all().filter(|_| header.key != key).collect();
        if conforming == header { Ok(()) } else { self.checkpoint(conforming, remade) }
    }

    /// Notes that this store holds every tombstone of a purge.
    pub(super) fn take_part_in(&self, purge: u64) -> Result<()> {
        let header = self.index()?.header;
        self.checkpoint(Header { purge: header.purge.max(purge), ..header }, Vec::new())
    }

    /// Drops all that the store has.
    pub(super) fn drop_all(&self) -> Result<Dropped> {
        let now = self.now();
        let logged_since = self.index()?.log.extent.complete_since;
        let mut horizon = now.max(logged_since).max(self.index()?.header.last_drop.horizon + 1);
        for partition in PartitionId::all() {
            let entries = self.reader().walk(partition, Slice::ALL)?;
            horizon = entries.iter().map(|(_, entry)| entry.version.stamp.time).fold(horizon, u64::max);
        }
        let dropped = Dropped { horizon, time: if horizon - now <= CLOCK_SKEW { horizon } else { now } };
        self.drop_up_to(dropped, horizon).map(|()| dropped)
    }

    /// Forgets all that was written by `time`, and the log. What a user wrote later, on a keeper that had not heard of
    /// the drop, stays. A record of which neither its stamp nor the log tells which it is becomes a conflict.
    fn drop_up_to(&self, dropped: Dropped, time: u64) -> Result<()> {
        let log = self.index()?.log.clone();
        let place = log.place_at(self.reader(), time)?;
        let is_trimmed_past_it = log.extent.complete_since > time;
        let is_later = |id: &Id, entry: &Entry| -> Result<Option<bool>> {
            let may_be_later = entry.change > place || is_trimmed_past_it;
            Ok(Some(match entry.version.time_of_writing() {
                Some(written) if written > dropped.horizon => true,
                Some(written) if written <= time => false,
                None if entry.change > place => {
                    self.reader().item(entry.change, id)?.is_none_or(|item| item.origin == Origin::Here)
                }
                _ if may_be_later && entry.is_sound() && !conflict::is_conflict(id) => return Ok(None),
                _ => false,
            }))
        };
        let mut kept = 0;
        let mut doubtful = Vec::new();
        for partition in PartitionId::all() {
            let mut changes = Vec::new();
            for (id, entry) in self.reader().walk(partition, Slice::ALL)? {
                match is_later(&id, &entry)? {
                    Some(true) => kept += 1,
                    Some(false) => changes.push(Change::Forget(id)),
                    None => doubtful.push(id),
                }
            }
            if !changes.is_empty() {
                self.apply(vec![changes])?;
            }
        }
        // These come after the walk, which would forget their conflicts.
        for ids in doubtful.chunks(QUARANTINED_PER_COMMIT) {
            self.apply(vec![
                ids.iter().flat_map(|id| [Change::Doubt(id.clone()), Change::Quarantine(id.clone())]).collect(),
            ])?;
            kept += ids.len() as u64;
        }
        self.trim(0, u64::MAX)?;
        // This comes last, so that a drop that is cut short is made again.
        let header = self.index()?.header;
        self.checkpoint(Header { last_drop: dropped, unshared: header.unshared.min(kept), ..header }, Vec::new())
    }

    /// Sets aside each record that a tombstone up to `horizon` may have deleted, and those tombstones
    /// themselves, since their ids may have been written anew.
    fn doubt(&self, partition: PartitionId, horizon: u64) -> Result<()> {
        let is_suspect = |(_, Entry { version: Version { stamp, .. }, .. }): &(Id, Entry)| {
            stamp.own.is_some() || stamp.time <= horizon
        };
        let suspects = self.reader().walk(partition, Slice::ALL)?.into_iter().filter(is_suspect);
        self.apply(vec![suspects.map(|(id, _)| Change::Doubt(id)).collect()]).map(drop)
    }
}
