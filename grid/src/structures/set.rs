use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, Name, Reply, SetOp};
use serde::{Deserialize, Serialize};

use super::{Plan, keyed::Keyed};

/// No set here is empty.
#[derive(Default)]
pub(super) struct Sets(BTreeMap<Name, Keyed<()>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Effect {
    Add(Data),
    Remove(Data),
    Clear,
}

impl Effect {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Add(item) | Self::Remove(item) => item.size(),
            Self::Clear => 0,
        }
    }
}

impl Sets {
    pub(super) fn plan(&self, name: &Name, op: &SetOp) -> Plan<Effect> {
        static EMPTY: Keyed<()> = Keyed::new();
        let set = self.0.get(name).unwrap_or(&EMPTY);
        let has = |item: &Data| set.get(item).is_some();
        let items = || set.iter().map(|(item, ())| item.clone());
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
                let (next, page) = set.page(*cursor, *limit, |()| 0);
                Plan::read(Reply::ItemPage(next, page.into_iter().map(|(item, ())| item.clone()).collect()))
            }
            SetOp::Items => Plan::read(Reply::Values(items().collect())),
            SetOp::Size => Plan::read(Reply::Count(set.len() as u64)),
            SetOp::IsEmpty => Plan::read(Reply::Flag(set.is_empty())),
            SetOp::Clear => Plan::write(Reply::Done, (!set.is_empty()).then_some(Effect::Clear)),
        }
    }

    pub(super) fn apply(&mut self, name: &Name, effect: &Effect, mut emit: impl FnMut(Change)) {
        let set = self.0.entry(name.clone()).or_default();
        match effect {
            Effect::Add(item) if set.insert(item, ()).is_none() => emit(Change::ItemAdded { item: item.clone() }),
            Effect::Remove(item) if set.remove(item).is_some() => emit(Change::ItemRemoved { item: item.clone() }),
            // A batch named the item twice.
            Effect::Add(_) | Effect::Remove(_) => {}
            Effect::Clear => {
                std::mem::take(set).iter().for_each(|(item, ())| emit(Change::ItemRemoved { item: item.clone() }));
            }
        }
        if set.is_empty() {
            self.0.remove(name);
        }
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = (Name, Effect)> {
        self.0.iter().flat_map(|(name, set)| set.iter().map(|(item, ())| (name.clone(), Effect::Add(item.clone()))))
    }
}
