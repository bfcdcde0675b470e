//! Multimaps, in which a key has a set of values.
//!
//! Each pair of a key and a value is stored on its own, so a write costs the same however many values the key has.

use std::collections::BTreeMap;

use filbert_protocol::{Change, Data, Kind, Moment, MultiMapOp, Name, Reply};
use imbl::OrdSet;
use serde::{Deserialize, Serialize};

use super::{
    Amount, Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId, footprint,
    snapshot::estimate,
};

#[derive(Clone, Default)]
pub(super) struct MultiMaps {
    /// A multimap is removed when it becomes empty.
    pub(super) pairs: BTreeMap<Name, OrdSet<(Data, Data)>>,
    bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Put(Data, Data),
    Remove(Data, Data),
    /// Removes all but these keys, which are locked.
    Clear {
        kept: Vec<Data>,
    },
}

impl Planner<MultiMapOp> for MultiMaps {
    fn plan(&self, name: &Name, op: &MultiMapOp, _: Context, locks: &KeyLocks) -> Plan<Effect> {
        let locks = locks.of(Kind::MultiMap, name);
        if op.guarded().is_some_and(|(key, by)| locks.excludes(key, by)) {
            return Plan::blocked(Reply::KeyIsLocked);
        }
        let empty = OrdSet::new();
        let pairs = self.pairs.get(name).unwrap_or(&empty);
        let has = |key: &Data, value: &Data| pairs.contains(&(key.clone(), value.clone()));
        let put = |key: &Data, value: &Data| (!has(key, value)).then(|| Effect::Put(key.clone(), value.clone()));
        let remove = |key: &Data, value: &Data| Effect::Remove(key.clone(), value.clone());
        let answer_whether = |effect: Option<Effect>| Plan::write(Reply::Flag(effect.is_some()), effect);
        let values = |key| Reply::Values(values_of(pairs, key).cloned().collect());
        match op {
            MultiMapOp::Put { key, value, .. } => answer_whether(put(key, value)),
            MultiMapOp::PutAll { entries } => {
                let puts = entries.iter().flat_map(|(key, values)| values.iter().filter_map(|value| put(key, value)));
                Plan::write(Reply::Done, puts)
            }
            MultiMapOp::Remove { key, value, .. } => answer_whether(has(key, value).then(|| remove(key, value))),
            MultiMapOp::RemoveKey { key, .. } => {
                Plan::write(values(key), values_of(pairs, key).map(|value| remove(key, value)))
            }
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

impl Structure for MultiMaps {
    type Key = Name;
    type Effect = Effect;

    fn apply(&mut self, name: &Name, effect: &Effect, _: Moment, events: Events<'_>) {
        let mut events = events.of(Kind::MultiMap, name);
        let pairs = self.pairs.entry(name.clone()).or_default();
        match effect.clone() {
            Effect::Put(key, value) => {
                if pairs.insert((key.clone(), value.clone())).is_none() {
                    self.bytes += footprint_of(&key, &value);
                    events.emit(|| Change::Added { key, value });
                }
            }
            Effect::Remove(key, value) => {
                if let Some((key, old)) = pairs.remove(&(key, value)) {
                    self.bytes -= footprint_of(&key, &old);
                    events.emit(|| Change::Removed { key, old });
                }
            }
            Effect::Clear { kept } => {
                let all = std::mem::take(pairs);
                pairs
                    .extend(kept.iter().flat_map(|key| values_of(&all, key).map(|value| (key.clone(), value.clone()))));
                let sum = |pairs: &OrdSet<(Data, Data)>| {
                    pairs.iter().map(|(key, value)| footprint_of(key, value)).sum::<usize>()
                };
                self.bytes -= sum(&all) - sum(pairs);
                events.emit(|| Change::Cleared { count: u32::try_from(all.len() - pairs.len()).unwrap_or(u32::MAX) });
            }
        }
        if pairs.is_empty() {
            self.pairs.remove(name);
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
        Vec::from_iter(self.pairs.contains_key(&id.name).then_some(Effect::Clear { kept: Vec::new() }))
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        self.pairs.iter().map(|(name, pairs)| {
            let bytes = estimate(pairs.iter().map(|(key, value)| key.size() + value.size()));
            Stored { kind: Kind::MultiMap, name, bytes }
        })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.pairs.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Put(key, value) | Effect::Remove(key, value) => key.size() + value.size(),
            Effect::Clear { kept } => kept.iter().map(Data::size).sum(),
        }
    }

    fn creates(&self, name: &Name, _: &Effect) -> bool {
        !self.pairs.contains_key(name)
    }

    fn growth(&self, _: &Name, effect: &Effect) -> Amount {
        Amount::bytes(if let Effect::Put(..) = effect { Self::effect_size(effect) } else { 0 })
    }
}

fn footprint_of(key: &Data, value: &Data) -> usize {
    footprint::of(key) + footprint::of(value)
}

fn keys_of(pairs: &OrdSet<(Data, Data)>) -> impl Iterator<Item = &Data> {
    let mut last = None;
    pairs.iter().map(|(key, _)| key).filter(move |key| last.replace(*key) != Some(key))
}

fn values_of<'a>(pairs: &'a OrdSet<(Data, Data)>, key: &'a Data) -> impl Iterator<Item = &'a Data> {
    let from_first = pairs.range((key.clone(), Data::from_bytes(&[]))..);
    from_first.take_while(move |(of, _)| of == key).map(|(_, value)| value)
}
