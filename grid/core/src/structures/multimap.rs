//! Multimaps, in which a key has a set of values.
//!
//! Each pair of a key and a value is stored on its own, so a write costs the same however many values the key has.

use std::collections::BTreeMap;

use filbert_protocol::{Change, Data, Kind, Moment, MultiMapOp, Name, Reply};
use imbl::OrdSet;
use serde::{Deserialize, Serialize};

use super::{
    Amount, Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId, footprint,
};

#[derive(Clone, Default)]
pub(super) struct MultiMaps {
    /// A multimap is removed when it becomes empty.
    pub(super) all: BTreeMap<Name, MultiMap>,
    /// The sum of their footprints.
    bytes: usize,
}

#[derive(Clone, Default)]
pub(super) struct MultiMap {
    pub(super) pairs: OrdSet<(Data, Data)>,
    /// The bytes of all pairs.
    size: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Put(Data, Data),
    Remove(Data, Data),
    /// Removes all but these keys, which are locked.
    Clear {
        kept: Vec<Data>,
    },
    /// Removes all of a key's values.
    RemoveKey(Data),
}

impl Planner<MultiMapOp> for MultiMaps {
    fn plan(&self, name: &Name, op: &MultiMapOp, _: Context, locks: &KeyLocks) -> Plan<Effect> {
        let locks = locks.of(Kind::MultiMap, name);
        if op.guarded().is_some_and(|(key, by)| locks.excludes(key, by)) {
            return Plan::blocked(Reply::KeyIsLocked);
        }
        let empty = OrdSet::new();
        let pairs = self.all.get(name).map_or(&empty, |multimap| &multimap.pairs);
        let has = |key: &Data, value: &Data| pairs.contains(&(key.clone(), value.clone()));
        let put = |key: &Data, value: &Data| (!has(key, value)).then(|| Effect::Put(key.clone(), value.clone()));
        let remove = |key: &Data, value: &Data| Effect::Remove(key.clone(), value.clone());
        let remove_key = |key: &Data| values_of(pairs, key).next().map(|_| Effect::RemoveKey(key.clone()));
        let answer_whether = |effect: Option<Effect>| Plan::write(Reply::Flag(effect.is_some()), effect);
        let values = |key| Reply::Values(values_of(pairs, key).cloned().collect());
        match op {
            MultiMapOp::Put { key, value, .. } => answer_whether(put(key, value)),
            MultiMapOp::PutAll { entries } => {
                let puts = entries.iter().flat_map(|(key, values)| values.iter().filter_map(|value| put(key, value)));
                Plan::write(Reply::Done, puts)
            }
            MultiMapOp::Remove { key, value, .. } => answer_whether(has(key, value).then(|| remove(key, value))),
            MultiMapOp::RemoveKey { key, .. } => Plan::write(values(key), remove_key(key)),
            MultiMapOp::DeleteKey { key, .. } => Plan::write(Reply::Done, remove_key(key)),
            MultiMapOp::Get { key } => Plan::read(values(key)),
            MultiMapOp::Count { key } => Plan::read(Reply::Count(values_of(pairs, key).count() as u64)),
            MultiMapOp::ContainsKey { key } => Plan::read(Reply::Flag(values_of(pairs, key).next().is_some())),
            MultiMapOp::ContainsEntry { key, value } => Plan::read(Reply::Flag(has(key, value))),
            MultiMapOp::ContainsValue { value } => Plan::read(Reply::Flag(pairs.iter().any(|(_, it)| it == value))),
            MultiMapOp::Keys => Plan::read(Reply::Values(keys_of(pairs).cloned().collect())),
            MultiMapOp::Values => Plan::read(Reply::Values(pairs.iter().map(|(_, value)| value.clone()).collect())),
            MultiMapOp::Entries => Plan::read(Reply::Entries(pairs.iter().cloned().collect())),
            MultiMapOp::Size => Plan::read(Reply::Count(pairs.len() as u64)),
            MultiMapOp::Clear => {
                let kept = Vec::from_iter(locks.keys().cloned());
                let count = keys_of(pairs).filter(|key| !locks.has(key)).count();
                Plan::write(Reply::Count(count as u64), (count > 0).then_some(Effect::Clear { kept }))
            }
        }
    }
}

impl MultiMaps {
    pub(super) fn values(&self, name: &Name, key: &Data) -> Vec<Data> {
        self.all.get(name).into_iter().flat_map(|multimap| values_of(&multimap.pairs, key)).cloned().collect()
    }
}

impl Structure for MultiMaps {
    type Key = Name;
    type Effect = Effect;

    fn apply(&mut self, name: &Name, effect: &Effect, _: Moment, events: Events<'_>) {
        let mut events = events.of(Kind::MultiMap, name);
        let multimap = self.all.entry(name.clone()).or_default();
        self.bytes -= multimap.footprint();
        let mut remove = |multimap: &mut MultiMap, pair| {
            multimap.remove(&pair).into_iter().for_each(|(key, old)| events.emit(|| Change::Removed { key, old }));
        };
        match effect.clone() {
            Effect::Put(key, value) => {
                if multimap.insert(key.clone(), value.clone()) {
                    events.emit(|| Change::Added { key, value });
                }
            }
            Effect::Remove(key, value) => remove(multimap, (key, value)),
            Effect::RemoveKey(key) => {
                let values = Vec::from_iter(values_of(&multimap.pairs, &key).cloned());
                values.into_iter().for_each(|value| remove(multimap, (key.clone(), value)));
            }
            Effect::Clear { kept } => {
                let all = std::mem::take(multimap).pairs;
                for key in &kept {
                    values_of(&all, key).for_each(|value| _ = multimap.insert(key.clone(), value.clone()));
                }
                let count = u32::try_from(all.len() - multimap.pairs.len()).unwrap_or(u32::MAX);
                events.emit(|| Change::Cleared { count });
            }
        }
        self.bytes += multimap.footprint();
        if multimap.pairs.is_empty() {
            self.all.remove(name);
        }
    }

    /// Everything here travels as [`Items`](super::Items).
    fn snapshot(&self, _: Moment) -> Effects<Self> {
        Box::new(std::iter::empty())
    }

    fn items_in(_: &Name, _: &Effect) -> Option<(Kind, u64)> {
        Some((Kind::MultiMap, 1))
    }

    fn destroy(&self, id: &StructureId) -> Vec<Effect> {
        Vec::from_iter(self.all.contains_key(&id.name).then_some(Effect::Clear { kept: Vec::new() }))
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        self.all.iter().map(|(name, MultiMap { pairs, size })| {
            let bytes = size + pairs.len() * (name.len() + footprint::STORED_ITEM);
            Stored { kind: Kind::MultiMap, name, bytes }
        })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.all.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Put(key, value) | Effect::Remove(key, value) => key.size() + value.size(),
            Effect::Clear { kept } => kept.iter().map(Data::size).sum(),
            Effect::RemoveKey(key) => key.size(),
        }
    }

    fn is_removal(effect: &Effect) -> bool {
        !matches!(effect, Effect::Put(..))
    }

    fn creates(&self, name: &Name, _: &Effect) -> bool {
        !self.all.contains_key(name)
    }

    fn growth(&self, _: &Name, effect: &Effect) -> Amount {
        Amount::bytes(if let Effect::Put(..) = effect { Self::effect_size(effect) } else { 0 })
    }
}

impl MultiMap {
    /// Says whether the pair is new.
    fn insert(&mut self, key: Data, value: Data) -> bool {
        let size = key.size() + value.size();
        let is_new = self.pairs.insert((key, value)).is_none();
        self.size += if is_new { size } else { 0 };
        is_new
    }

    fn remove(&mut self, pair: &(Data, Data)) -> Option<(Data, Data)> {
        self.pairs.remove(pair).inspect(|(key, value)| self.size -= key.size() + value.size())
    }

    fn footprint(&self) -> usize {
        footprint::of_items(self.pairs.len() * 2, self.size)
    }
}

fn keys_of(pairs: &OrdSet<(Data, Data)>) -> impl Iterator<Item = &Data> {
    let mut last = None;
    pairs.iter().map(|(key, _)| key).filter(move |key| last.replace(*key) != Some(key))
}

fn values_of<'a>(pairs: &'a OrdSet<(Data, Data)>, key: &'a Data) -> impl Iterator<Item = &'a Data> {
    let from_first = pairs.range((key.clone(), Data::from_bytes(&[]))..);
    from_first.take_while(move |(of, _)| of == key).map(|(_, value)| value)
}
