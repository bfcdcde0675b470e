//! A keeper never answers that a record is absent because it has not yet been sent it.
//!
//! The *inventory* is a catalog whose history is simple enough to judge each read by. Its ids are
//! numbers. Each is added once, with its own number as its record, and is then edited or deleted at
//! most once. The first of them, the *stock*, are on every keeper before any fault.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use anyhow::{Result, ensure};

use super::Time;

/// The record of every id that has been edited.
pub const EDITED: u64 = u64::MAX;

/// All that was done to the inventory, and read from it.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The ids below this are the stock.
    pub stock: u32,
    /// In any order.
    pub writes: Vec<Write>,
    /// Those that were answered.
    pub reads: Vec<Read>,
    /// Ids that were imported again by a keeper which may have had their edit or delete by then.
    /// Such an import is a change, and stands.
    pub overwritten: Vec<u32>,
    /// When every whole copy may have been destroyed. Later reads are not judged.
    pub destroyed: Option<Time>,
    /// With a wrong wall clock, a change may lose to the record that it was meant to replace.
    pub has_had_a_wrong_clock: bool,
}

/// A write that was begun.
#[derive(Clone, Debug)]
pub struct Write {
    /// Whose records it changes.
    pub ids: Range<u32>,
    /// What it does to them.
    pub change: Change,
    /// When it was called.
    pub called: Time,
    /// When it was acknowledged, if a store that it was promised to still exists.
    pub lasts_from: Option<Time>,
    /// It lasts by its receipt of `shared`, and not just on its own keeper.
    pub is_shared: bool,
    /// It was made while members were cut off from each other, so a new keeper may fill from a side that lacks it.
    pub is_during_a_split: bool,
}

/// What a write does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Gives each id its own number.
    Add,
    /// Gives each [`EDITED`].
    Edit,
    /// Deletes each.
    Delete,
}

/// A read that was answered.
#[derive(Clone, Debug)]
pub struct Read {
    /// Who asked, and by which call.
    pub by: String,
    /// When the store of the keeper that answered was first used, if it is known which that was.
    pub keeper_began: Option<Time>,
    /// From the call to the answer.
    pub during: Range<Time>,
    /// What it said.
    pub answer: Answer,
}

/// What a keeper said.
#[derive(Clone, Debug)]
pub enum Answer {
    /// It has no record for these ids.
    Absent(Vec<u32>),
    /// It has this many records.
    Size(u64),
    /// It has records for these ids, and no others.
    Scan(BTreeSet<u32>),
    /// It has converged, as every other keeper has, and holds this.
    Converged {
        /// By id.
        records: BTreeMap<u32, u64>,
        /// The ids that have one.
        conflicts: BTreeSet<u32>,
    },
}

impl Inventory {
    /// Checks every read.
    pub fn check(&self) -> Result<()> {
        let is_judged = |read: &&Read| self.destroyed.is_none_or(|destroyed| read.during.end < destroyed);
        self.reads.iter().filter(is_judged).try_for_each(|read| self.check_read(read))
    }

    fn check_read(&self, read: &Read) -> Result<()> {
        let Read { by, during: Range { start: asked, .. }, answer, .. } = read;
        let absent = match answer {
            Answer::Absent(ids) => Vec::from_iter(self.due(read).filter(|id| ids.contains(id))),
            Answer::Scan(ids) => Vec::from_iter(self.due(read).filter(|id| !ids.contains(id))),
            Answer::Size(size) => {
                let due = self.due(read).count() as u64;
                ensure!(*size >= due, "answered absent, but present: {by} at {asked} counted {size} of {due} records");
                return Ok(());
            }
            Answer::Converged { records, conflicts } => return self.check_converged(read, records, conflicts),
        };
        ensure!(absent.is_empty(), "answered absent, but present: {by} at {asked} missed {}", some_of(&absent));
        Ok(())
    }

    fn check_converged(&self, read: &Read, records: &BTreeMap<u32, u64>, conflicts: &BTreeSet<u32>) -> Result<()> {
        let Read { by, during: Range { start: asked, .. }, .. } = read;
        let lacking = Vec::from_iter(self.due(read).filter(|id| !records.contains_key(id)));
        ensure!(lacking.is_empty(), "all said `converged`, but {by} at {asked} lacked {}", some_of(&lacking));
        for write in self.writes.iter().filter(|write| write.lasts_from.is_some_and(|from| from < *asked)) {
            let expected = match write.change {
                Change::Add => continue,
                Change::Edit => Some(&EDITED),
                Change::Delete => None,
            };
            for id in write.ids.clone().filter(|id| !self.overwritten.contains(id)) {
                ensure!(
                    records.get(&id) == expected || self.has_had_a_wrong_clock && conflicts.contains(&id),
                    "an acknowledged change did nothing or was undone: {by} at {asked} has {:?} after {write:?}",
                    records.get(&id)
                );
            }
        }
        Ok(())
    }

    /// The ids that the keeper must have known of, and that nobody had begun to delete.
    fn due(&self, read: &Read) -> impl Iterator<Item = u32> {
        let is_known = |write: &&Write| match (write.lasts_from, &read.answer) {
            (None, _) => false,
            (Some(from), Answer::Converged { .. }) => from < read.during.start,
            (Some(from), _) => {
                write.is_shared && !write.is_during_a_split && read.keeper_began.is_some_and(|began| from < began)
            }
        };
        let ids = |write: &Write| write.ids.clone();
        let added = self.writes.iter().filter(|write| write.change == Change::Add).filter(is_known).flat_map(ids);
        let deletes = self.writes.iter().filter(|it| it.change == Change::Delete && it.called < read.during.end);
        let deleted = BTreeSet::from_iter(deletes.flat_map(ids));
        Vec::from_iter((0..self.stock).chain(added).filter(|id| !deleted.contains(id))).into_iter()
    }
}

fn some_of(ids: &[u32]) -> String {
    format!("{} records, such as {:?}", ids.len(), &ids[..ids.len().min(3)])
}
