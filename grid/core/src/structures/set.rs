use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, Name, Reply, SetOp};
use serde::{Deserialize, Serialize};

use super::{
    Herald, Plan,
    keyed::{Entry, Keyed, Marks},
};

/// No set here is empty. An item is a key with an empty value.
#[derive(Clone, Default)]
pub(super) struct Sets {
    sets: BTreeMap<Name, Keyed>,
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Add(Data),
    Remove(Data),
    Clear,
}

impl Effect {
    pub fn size(&self) -> usize {
        match self {
            Self::Add(item) | Self::Remove(item) => item.size(),
            Self::Clear => 0,
        }
    }
}

impl Sets {
    pub(super) fn plan(&self, name: &Name, op: &SetOp, page_bytes: u64) -> Plan<Effect> {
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
                let (next, page) = set.page(*cursor, *limit, page_bytes);
                Plan::read(Reply::ItemPage(next, page.into_iter().map(Entry::key).collect()))
            }
            SetOp::Items => Plan::read(Reply::Values(items().collect())),
            SetOp::Size => Plan::read(Reply::Count(set.len() as u64)),
            SetOp::IsEmpty => Plan::read(Reply::Flag(set.is_empty())),
            SetOp::Clear => Plan::write(Reply::Done, (!set.is_empty()).then_some(Effect::Clear)),
        }
    }

    pub(super) fn apply(&mut self, name: &Name, effect: &Effect, mut herald: Herald<'_>) {
        let set = self.sets.entry(name.clone()).or_default();
        self.bytes -= set.allocated();
        match effect {
            Effect::Add(item) if set.insert((item, &Data::from_bytes(&[])), Marks::default(), |_| ()).is_none() => {
                herald.tell(|| Change::ItemAdded { item: item.clone() });
            }
            Effect::Remove(item) if set.remove(item, |_| ()).is_some() => {
                herald.tell(|| Change::ItemRemoved { item: item.clone() });
            }
            // A batch named the item twice.
            Effect::Add(_) | Effect::Remove(_) => {}
            Effect::Clear => {
                let all = std::mem::take(set);
                herald.tell_each(all.len(), all.iter().map(|entry| Change::ItemRemoved { item: entry.key() }));
            }
        }
        self.bytes += set.allocated();
        if set.is_empty() {
            self.sets.remove(name);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.sets.len()
    }

    pub(super) fn has(&self, name: &Name) -> bool {
        self.sets.contains_key(name)
    }

    pub(super) fn len_of(&self, name: &Name) -> usize {
        self.sets.get(name).map_or(0, Keyed::len)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &Name> {
        self.sets.keys()
    }

    pub(super) fn items(&self, name: &Name) -> impl Iterator<Item = Data> + use<'_> {
        self.sets.get(name).into_iter().flat_map(Keyed::iter).map(Entry::key)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Name, &Keyed)> {
        self.sets.iter()
    }
}
