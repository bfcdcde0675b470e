//! Maps: their state, and the effects on it.
//!
//! The entries and their deadlines are replicated. A map's indexes (`search.rs`) and its record of which keys are in use
//! (`usage.rs`) are only the primary's, and can be rebuilt. `plan.rs` has the operations, `parking.rs` the steps of a job, and `eviction.rs` the limits.

mod eviction;
mod parking;
mod plan;
mod search;
mod usage;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{Change, Data, FencingToken, Kind, MapOp, Moment, Name};
pub(super) use plan::{put, timers};
use search::Indexes;
pub use search::{Search, WantedIndex};
use serde::{Deserialize, Serialize};
use usage::Usage;

use super::{
    Amount, Effects, Events, Footprint, Stored, Structure, StructureId,
    events::EventEmitter,
    footprint,
    keyed::{Entry, Garbage, Keyed, Metadata, Run, Timers},
};

#[derive(Default)]
pub(super) struct Maps {
    /// A map is removed when it becomes empty.
    maps: BTreeMap<Name, Map>,
    /// Has exactly one row for each entry that has a deadline.
    deadlines: BTreeSet<(Moment, Name, Data)>,
    pub(super) garbage: Garbage,
    /// The sum of what the maps' entries and indexes take.
    allocated: usize,
}

#[derive(Default)]
struct Map {
    entries: Keyed,
    indexes: Indexes,
    usage: Usage,
    /// When this partition's part of the map was begun or, if the map evicts, was last used.
    last_used: Moment,
}

impl Map {
    #[inline]
    fn allocated(&self) -> usize {
        self.entries.allocated() + self.indexes.footprint()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// With no `version`, the entry gets the one after its last.
    Put {
        key: Data,
        value: Data,
        version: Option<u32>,
        timers: Option<Box<Timers>>,
    },
    /// Changes only the timers, and gives no event.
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
    /// Removes all but these keys, which are locked.
    Clear {
        kept: Vec<Data>,
    },
    /// Many puts at once, as part of a snapshot.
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
    pub(super) fn puts(run: &Run) -> impl Iterator<Item = Self> {
        run.entries().map(|entry| Self::copy_of(entry, Moment::default()))
    }

    pub(super) fn copy_of(entry: Entry<'_>, now: Moment) -> Self {
        let timers = entry.timers().map(|timers| Box::new(timers.left(now)));
        Self::Put { key: entry.key(), value: entry.value(), version: Some(entry.version()), timers }
    }
}

impl Structure for Maps {
    type Key = Name;
    type Effect = Effect;

    const EXPIRES_LAZILY: bool = true;

    #[inline]
    fn apply(&mut self, name: &Name, effect: &Effect, now: Moment, events: Events<'_>) {
        self.change(name, effect, now, &mut events.of(Kind::Map, name));
    }

    /// Everything here travels as [`Items`](super::Items).
    fn snapshot(&self, _: Moment) -> Effects<Self> {
        Box::new(std::iter::empty())
    }

    fn items_in(_: &Name, effect: &Effect) -> Option<(Kind, u64)> {
        Some((Kind::Map, if let Effect::Load(run) = effect { run.entries().count() as u64 } else { 1 }))
    }

    fn destroy(&self, id: &StructureId) -> Vec<Effect> {
        Vec::from_iter(self.maps.contains_key(&id.name).then_some(Effect::Clear { kept: Vec::new() }))
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        self.entries().map(|(name, entries)| Stored { kind: Kind::Map, name, bytes: entries.size() })
    }

    #[inline]
    fn footprint(&self) -> Footprint {
        Footprint { structures: self.maps.len(), bytes: self.allocated + self.deadlines.len() * footprint::ROW }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Put { key, value, .. } => key.size() + value.size(),
            Effect::Retime { key, .. } | Effect::Touch { key, .. } | Effect::Remove { key, .. } => key.size(),
            Effect::Clear { kept } => kept.iter().map(Data::size).sum(),
            Effect::Load(run) => run.size(),
        }
    }

    fn creates(&self, name: &Name, _: &Effect) -> bool {
        !self.maps.contains_key(name)
    }

    fn growth(&self, name: &Name, effect: &Effect) -> Amount {
        match effect {
            Effect::Put { key, value, .. } => {
                let old = self.get(name).and_then(|map| map.get(key)).map(Entry::size);
                let bytes = Entry::size_for(key, value).saturating_sub(old.unwrap_or(0));
                Amount { entries: old.is_none().into(), bytes }
            }
            Effect::Load(run) => Amount { entries: run.entries().count(), bytes: run.size() },
            Effect::Retime { .. } | Effect::Touch { .. } | Effect::Remove { .. } | Effect::Clear { .. } => Amount::NONE,
        }
    }

    fn is_renewal(&self, _: &Name, effect: &Effect) -> bool {
        matches!(effect, Effect::Touch { .. })
    }

    fn is_removal(effect: &Effect) -> bool {
        matches!(effect, Effect::Remove { .. } | Effect::Clear { .. })
    }

    fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, ..)| deadline)
    }

    fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, ..)| *deadline <= now);
        due.map(|(_, name, key)| (name.clone(), Effect::Remove { key: key.clone(), cause: Cause::Expired }))
    }

    fn age(effect: &mut Effect, age: Duration) {
        if let Effect::Put { timers: Some(timers), .. } = effect {
            **timers = timers.left(Moment(age));
        }
    }
}

impl Maps {
    fn change(&mut self, name: &Name, effect: &Effect, now: Moment, events: &mut EventEmitter<'_>) {
        match effect {
            Effect::Put { key, value, version, timers } => {
                let metadata =
                    Metadata { version: *version, timers: timers.as_ref().map(|timers| timers.started(now)) };
                let old = self.put(name, key, value, metadata, events.has_subscribers(), now);
                events.emit(|| match old {
                    Some(old) => Change::Updated { key: key.clone(), old, value: value.clone() },
                    None => Change::Added { key: key.clone(), value: value.clone() },
                });
            }
            Effect::Retime { key, timers } => {
                let Some(value) = self.get(name).and_then(|map| map.get(key)).map(Entry::value) else { return };
                let metadata = Metadata { version: None, timers: timers.as_ref().map(|timers| timers.started(now)) };
                self.put(name, key, &value, metadata, false, now);
            }
            Effect::Touch { key, token } => {
                let Some(entry) = self.get(name).and_then(|map| map.get(key)) else { return };
                let metadata =
                    Metadata { timers: entry.timers().map(|timers| timers.touched(now, *token)), ..entry.metadata() };
                self.put(name, key, &entry.value(), metadata, false, now);
            }
            Effect::Remove { key, cause } => {
                let Some(old) = self.remove(name, key) else { return };
                events.emit(|| match (cause, key.clone()) {
                    (Cause::Removed, key) => Change::Removed { key, old },
                    (Cause::Deleted, key) => Change::Deleted { key, old },
                    (Cause::Expired, key) => Change::Expired { key, old },
                    (Cause::Evicted, key) => Change::Evicted { key, old },
                });
            }
            Effect::Clear { kept } => {
                let Some(map) = self.maps.remove(name) else { return };
                self.allocated -= map.allocated();
                let entries = map.entries;
                self.forget_deadlines(name, &entries);
                for entry in kept.iter().filter_map(|key| entries.get(key)) {
                    self.put(name, &entry.key(), &entry.value(), entry.metadata(), false, now);
                }
                let count = entries.len() - self.get(name).map_or(0, Keyed::len);
                events.emit(|| Change::Cleared { count: u32::try_from(count).unwrap_or(u32::MAX) });
                self.garbage.add(entries);
            }
            Effect::Load(run) => {
                let map = self.maps.entry(name.clone()).or_default();
                self.allocated -= std::mem::take(&mut map.indexes).footprint();
                let before = map.entries.allocated();
                if map.entries.append(run) {
                    self.allocated += map.entries.allocated() - before;
                    // A subscriber to a map that is being restored gets a gap.
                    events.skip();
                } else {
                    Effect::puts(run).for_each(|put| self.change(name, &put, now, events));
                }
            }
        }
    }

    #[inline]
    pub(super) fn get(&self, name: &Name) -> Option<&Keyed> {
        self.maps.get(name).map(|map| &map.entries)
    }

    /// Returns the old value only if the caller wants it, since that takes a copy.
    fn put(
        &mut self,
        name: &Name,
        key: &Data,
        value: &Data,
        metadata: Metadata,
        wants_old: bool,
        now: Moment,
    ) -> Option<Data> {
        let map = match self.maps.get_mut(name) {
            Some(map) => map,
            None => self.maps.entry(name.clone()).or_insert(Map { last_used: now, ..Map::default() }),
        };
        self.allocated -= map.allocated();
        let Map { entries, indexes, .. } = map;
        let look = |old: Entry<'_>| {
            indexes.remove(old.row());
            (old.deadline(), wants_old.then(|| old.value()))
        };
        let (old_deadline, old) = entries.insert(key, value, metadata, look).unwrap_or_default();
        indexes.insert(key, value);
        self.allocated += map.allocated();
        self.move_deadline(name, key, old_deadline, metadata.timers.map(Timers::deadline));
        old
    }

    fn remove(&mut self, name: &Name, key: &Data) -> Option<Data> {
        let map = self.maps.get_mut(name)?;
        let before = map.allocated();
        let (deadline, old) = map.entries.remove(key, |old| {
            map.indexes.remove(old.row());
            (old.deadline(), old.value())
        })?;
        self.allocated -= before;
        if map.entries.is_empty() {
            self.maps.remove(name);
        } else {
            self.allocated += map.allocated();
        }
        self.move_deadline(name, key, deadline, None);
        Some(old)
    }

    /// It goes through the entries or through all deadlines, whichever is less work.
    fn forget_deadlines(&mut self, name: &Name, entries: &Keyed) {
        if entries.len() > self.deadlines.len() / 16 {
            return self.deadlines.retain(|(_, of, _)| of != name);
        }
        entries.iter().for_each(|entry| self.move_deadline(name, &entry.key(), entry.deadline(), None));
    }

    fn move_deadline(&mut self, name: &Name, key: &Data, from: Option<Moment>, to: Option<Moment>) {
        if let Some(deadline) = from {
            self.deadlines.remove(&(deadline, name.clone(), key.clone()));
        }
        if let Some(deadline) = to {
            self.deadlines.insert((deadline, name.clone(), key.clone()));
        }
    }

    /// The removals of those of an operation's keys that have run out. `None` if the operation concerns the whole map.
    pub(super) fn expired_among(&self, name: &Name, op: &MapOp, now: Moment) -> Option<Vec<Effect>> {
        let expire = |key: &Data| self.expiry_of(name, key, now);
        Some(match op {
            MapOp::GetAll { keys } => keys.iter().filter_map(expire).collect(),
            MapOp::PutAll { entries } => entries.iter().filter_map(|(key, _)| expire(key)).collect(),
            op => Vec::from_iter(expire(op.key()?)),
        })
    }

    /// The removal of an entry that has run out.
    pub(super) fn expiry_of(&self, name: &Name, key: &Data, now: Moment) -> Option<Effect> {
        (self.get(name)?.get(key)?.deadline()? <= now)
            .then(|| Effect::Remove { key: key.clone(), cause: Cause::Expired })
    }

    /// Each map with its entries.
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
            garbage: Garbage::default(),
            allocated: self.entries().map(|(_, entries)| entries.allocated()).sum(),
        }
    }
}
