//! The state of the maps, and the effects on it.

mod eviction;
mod plan;
mod search;
mod usage;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use eviction::Amount;
use filbert_protocol::{Change, Data, FencingToken, MapOp, Moment, Name};
use search::Indexes;
pub use search::{Search, Wanted};
use serde::{Deserialize, Serialize};
use usage::Usage;

use super::{
    Herald, footprint,
    keyed::{Entry, Keyed, Marks, Run, Scrap, Timers},
};

#[derive(Default)]
pub(super) struct Maps {
    /// No map here is empty.
    maps: BTreeMap<Name, Map>,
    /// Exactly the entries that have a deadline.
    deadlines: BTreeSet<(Moment, Name, Data)>,
    pub(super) scrap: Scrap,
    /// The sum of what the maps' entries take.
    allocated: usize,
}

#[derive(Default)]
struct Map {
    entries: Keyed,
    indexes: Indexes,
    usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// With no `version`, the entry gets the next.
    Put {
        key: Data,
        value: Data,
        version: Option<u32>,
        timers: Option<Box<Timers>>,
    },
    /// A put of the same value, which is no event.
    Retime {
        key: Data,
        timers: Option<Box<Timers>>,
    },
    /// The entry was read, so its idle time begins again.
    Touch {
        key: Data,
        token: FencingToken,
    },
    Remove {
        key: Data,
        cause: Cause,
    },
    Clear {
        kept: Vec<Data>,
    },
    /// Many puts, of a whole copy.
    Load(Run),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Removed,
    Deleted,
    Expired,
    Evicted,
}

impl Effect {
    pub fn size(&self) -> usize {
        match self {
            Self::Put { key, value, .. } => key.size() + value.size(),
            Self::Retime { key, .. } | Self::Touch { key, .. } | Self::Remove { key, .. } => key.size(),
            Self::Clear { kept } => kept.iter().map(Data::size).sum(),
            Self::Load(run) => run.size(),
        }
    }

    pub(super) fn puts(run: &Run) -> impl Iterator<Item = Self> {
        run.entries().map(|entry| Self::copy_of(entry, Moment::default()))
    }

    pub(super) fn copy_of(entry: Entry<'_>, now: Moment) -> Self {
        let timers = entry.timers().map(|timers| Box::new(timers.left(now)));
        Self::Put { key: entry.key(), value: entry.value(), version: Some(entry.version()), timers }
    }
}

impl Maps {
    pub(super) fn apply(&mut self, name: &Name, effect: &Effect, now: Moment, herald: &mut Herald<'_>) {
        match effect {
            Effect::Put { key, value, version, timers } => {
                let marks = Marks { version: *version, timers: timers.as_ref().map(|timers| timers.started(now)) };
                let old = self.put(name, (key, value), marks, herald.is_heard());
                herald.tell(|| match old {
                    Some(old) => Change::Updated { key: key.clone(), old, value: value.clone() },
                    None => Change::Added { key: key.clone(), value: value.clone() },
                });
            }
            Effect::Retime { key, timers } => {
                let Some(value) = self.get(name).and_then(|map| map.get(key)).map(Entry::value) else { return };
                let marks = Marks { version: None, timers: timers.as_ref().map(|timers| timers.started(now)) };
                self.put(name, (key, &value), marks, false);
            }
            Effect::Touch { key, token } => {
                let Some(entry) = self.get(name).and_then(|map| map.get(key)) else { return };
                let marks = Marks { timers: entry.timers().map(|timers| timers.touched(now, *token)), ..entry.marks() };
                self.put(name, (key, &entry.value()), marks, false);
            }
            Effect::Remove { key, cause } => {
                let Some(old) = self.remove(name, key) else { return };
                herald.tell(|| match (cause, key.clone()) {
                    (Cause::Removed, key) => Change::Removed { key, old },
                    (Cause::Deleted, key) => Change::Deleted { key, old },
                    (Cause::Expired, key) => Change::Expired { key, old },
                    (Cause::Evicted, key) => Change::Evicted { key, old },
                });
            }
            Effect::Clear { kept } => {
                let Some(Map { entries, .. }) = self.maps.remove(name) else { return };
                self.allocated -= entries.allocated();
                self.deadlines.retain(|(_, of, _)| of != name);
                for entry in kept.iter().filter_map(|key| entries.get(key)) {
                    self.put(name, (&entry.key(), &entry.value()), entry.marks(), false);
                }
                let count = entries.len() - self.get(name).map_or(0, Keyed::len);
                herald.tell(|| Change::Cleared { count: u32::try_from(count).unwrap_or(u32::MAX) });
                self.scrap.add(entries);
            }
            Effect::Load(run) => {
                let map = self.maps.entry(name.clone()).or_default();
                map.indexes = Indexes::default();
                let before = map.entries.allocated();
                if map.entries.append(run) {
                    self.allocated += map.entries.allocated() - before;
                    // A subscriber to a map that is being restored gets a gap.
                    herald.skip();
                } else {
                    Effect::puts(run).for_each(|put| self.apply(name, &put, now, herald));
                }
            }
        }
    }

    #[inline]
    pub(super) fn get(&self, name: &Name) -> Option<&Keyed> {
        self.maps.get(name).map(|map| &map.entries)
    }

    pub(super) fn count(&self) -> usize {
        self.maps.len()
    }

    pub(super) fn has(&self, name: &Name) -> bool {
        self.maps.contains_key(name)
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.allocated + self.deadlines.len() * footprint::NOTE
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Name> {
        self.maps.keys()
    }

    /// Returns the old value if it is wanted, since that takes a copy.
    fn put(&mut self, name: &Name, (key, value): (&Data, &Data), marks: Marks, wants_old: bool) -> Option<Data> {
        let Map { entries, indexes, .. } = match self.maps.get_mut(name) {
            Some(map) => map,
            None => self.maps.entry(name.clone()).or_default(),
        };
        let look = |old: Entry<'_>| {
            indexes.remove(old.row());
            (old.deadline(), wants_old.then(|| old.value()))
        };
        let before = entries.allocated();
        let (old_deadline, old) = entries.insert((key, value), marks, look).unwrap_or_default();
        self.allocated = self.allocated + entries.allocated() - before;
        indexes.insert(key, value);
        self.move_deadline(name, key, old_deadline, marks.timers.map(Timers::deadline));
        old
    }

    fn remove(&mut self, name: &Name, key: &Data) -> Option<Data> {
        let Map { entries, indexes, .. } = self.maps.get_mut(name)?;
        let before = entries.allocated();
        let (deadline, old) = entries.remove(key, |old| {
            indexes.remove(old.row());
            (old.deadline(), old.value())
        })?;
        self.allocated = self.allocated + entries.allocated() - before;
        if entries.is_empty() {
            self.maps.remove(name);
        }
        self.move_deadline(name, key, deadline, None);
        Some(old)
    }

    fn move_deadline(&mut self, name: &Name, key: &Data, from: Option<Moment>, to: Option<Moment>) {
        if let Some(deadline) = from {
            self.deadlines.remove(&(deadline, name.clone(), key.clone()));
        }
        if let Some(deadline) = to {
            self.deadlines.insert((deadline, name.clone(), key.clone()));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, ..)| deadline)
    }

    pub(super) fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, ..)| *deadline <= now);
        due.map(|(_, name, key)| (name.clone(), Effect::Remove { key: key.clone(), cause: Cause::Expired }))
    }

    /// Those of the operation's own keys that have run out. `None` if it concerns the whole map.
    pub(super) fn expired_among(&self, name: &Name, op: &MapOp, now: Moment) -> Option<Vec<Effect>> {
        let deadline = |key: &Data| self.get(name)?.get(key)?.deadline();
        let expire =
            |key: &Data| (deadline(key)? <= now).then(|| Effect::Remove { key: key.clone(), cause: Cause::Expired });
        Some(match op {
            MapOp::GetAll { keys } => keys.iter().filter_map(expire).collect(),
            MapOp::PutAll { entries } => entries.iter().filter_map(|(key, _)| expire(key)).collect(),
            op => Vec::from_iter(expire(op.key()?)),
        })
    }

    /// The entries as they are now.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&Name, &Keyed)> {
        self.maps.iter().map(|(name, map)| (name, &map.entries))
    }

    /// A copy without the indexes. It shares the entries until either is written.
    pub(super) fn share(&self) -> Self {
        let share =
            |(name, entries): (&Name, &Keyed)| (name.clone(), Map { entries: entries.clone(), ..Map::default() });
        Self {
            maps: self.entries().map(share).collect(),
            deadlines: self.deadlines.clone(),
            scrap: Scrap::default(),
            allocated: self.allocated,
        }
    }
}
