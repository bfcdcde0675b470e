//! Sets, which are spread over all partitions by the hashes of their items.
//!
//! An item is stored as a map's key with an empty value. The directory of structures is a set too, under a name that no
//! user can give.

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, Kind, Moment, Name, Reply, SetOp};
use serde::{Deserialize, Serialize};

use super::{
    Amount, Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId,
    keyed::{Entry, Keyed, Metadata},
};

#[derive(Clone, Default)]
pub(super) struct Sets {
    /// A set is removed when it becomes empty.
    sets: BTreeMap<Name, Keyed>,
    bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Add(Data),
    Remove(Data),
    Clear,
}

impl Planner<SetOp> for Sets {
    fn plan(&self, name: &Name, op: &SetOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        static EMPTY: Keyed = Keyed::new();
        let set = self.sets.get(name).unwrap_or(&EMPTY);
        let has = |item: &Data| set.get(item).is_some();
        let items = || set.iter().map(Entry::key);
        let answer_whether = |effects: Vec<Effect>| Plan::write(Reply::Flag(!effects.is_empty()), effects);
        let add = |new: &[Data]| answer_whether(new.iter().filter(|i| !has(i)).cloned().map(Effect::Add).collect());
        let remove =
            |old: &[Data]| answer_whether(old.iter().filter(|i| has(i)).cloned().map(Effect::Remove).collect());
        match op {
            SetOp::Add { item } => add(std::slice::from_ref(item)),
            SetOp::AddAll { items } => add(items),
            SetOp::Remove { item } => remove(std::slice::from_ref(item)),
            SetOp::RemoveAll { items } => remove(items),
            SetOp::RetainAll { items: kept } => {
                let kept: BTreeSet<&Data> = kept.iter().collect();
                answer_whether(items().filter(|item| !kept.contains(item)).map(Effect::Remove).collect())
            }
            SetOp::Contains { item } => Plan::read(Reply::Flag(has(item))),
            SetOp::ContainsAll { items } => Plan::read(Reply::Flag(items.iter().all(has))),
            SetOp::Scan { cursor, limit, .. } => {
                let (next, page) = set.page(*cursor, *limit, context.settings.fetch_bytes);
                Plan::read(Reply::ItemPage(next, page.into_iter().map(Entry::key).collect()))
            }
            SetOp::Items => Plan::read(Reply::Values(items().collect())),
            SetOp::Size => Plan::read(Reply::Count(set.len() as u64)),
            SetOp::IsEmpty => Plan::read(Reply::Flag(set.is_empty())),
            SetOp::Clear => Plan::write(Reply::Done, (!set.is_empty()).then_some(Effect::Clear)),
        }
    }
}

impl Structure for Sets {
    type Key = Name;
    type Effect = Effect;

    fn apply(&mut self, name: &Name, effect: &Effect, _: Moment, events: Events<'_>) {
        let mut events = events.of(Kind::Set, name);
        let set = self.sets.entry(name.clone()).or_default();
        self.bytes -= set.allocated();
        match effect {
            Effect::Add(item) if set.insert(item, &Data::from_bytes(&[]), Metadata::default(), |_| ()).is_none() => {
                events.emit(|| Change::ItemAdded { item: item.clone() });
            }
            Effect::Remove(item) if set.remove(item, |_| ()).is_some() => {
                events.emit(|| Change::ItemRemoved { item: item.clone() });
            }
            // A batch named the item twice.
            Effect::Add(_) | Effect::Remove(_) => {}
            Effect::Clear => {
                let all = std::mem::take(set);
                events.emit_each(all.len(), all.iter().map(|entry| Change::ItemRemoved { item: entry.key() }));
            }
        }
        self.bytes += set.allocated();
        if set.is_empty() {
            self.sets.remove(name);
        }
    }

    /// Everything here travels as [`Items`](super::Items).
    fn snapshot(&self, _: Moment) -> Effects<Self> {
        Box::new(std::iter::empty())
    }

    fn items_in(name: &Name, _: &Effect) -> Option<(Kind, u64)> {
        (*name != StructureId::DIRECTORY).then_some((Kind::Set, 1))
    }

    fn destroy(&self, id: &StructureId) -> Vec<Effect> {
        Vec::from_iter(self.sets.contains_key(&id.name).then_some(Effect::Clear))
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        let bytes = |name: &Name, set: &Keyed| set.size() + set.len() * (name.len() + super::footprint::STORED_ITEM);
        self.entries().map(move |(name, set)| Stored { kind: Kind::Set, name, bytes: bytes(name, set) })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.sets.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Add(item) | Effect::Remove(item) => item.size(),
            Effect::Clear => 0,
        }
    }

    fn is_removal(effect: &Effect) -> bool {
        !matches!(effect, Effect::Add(_))
    }

    fn creates(&self, name: &Name, _: &Effect) -> bool {
        !self.sets.contains_key(name)
    }

    fn growth(&self, name: &Name, effect: &Effect) -> Amount {
        match effect {
            // A stock client lists a structure before it reads or removes anything, so a full member must allow that.
            Effect::Add(item) if *name != StructureId::DIRECTORY => Amount::bytes(item.size()),
            Effect::Add(_) | Effect::Remove(_) | Effect::Clear => Amount::NONE,
        }
    }
}

impl Sets {
    pub(super) fn has(&self, name: &Name, item: &Data) -> bool {
        self.sets.get(name).is_some_and(|set| set.get(item).is_some())
    }

    pub(super) fn len_of(&self, name: &Name) -> usize {
        self.sets.get(name).map_or(0, Keyed::len)
    }

    pub(super) fn items(&self, name: &Name) -> impl Iterator<Item = Data> + use<'_> {
        self.sets.get(name).into_iter().flat_map(Keyed::iter).map(Entry::key)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Name, &Keyed)> {
        self.sets.iter()
    }
}
