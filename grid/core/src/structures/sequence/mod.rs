//! Queues, lists and ringbuffers: three sets of rules for one state, a run of items.
//!
//! The items are in a tree, so a write anywhere is cheap, and a snapshot shares them.

mod list;
mod queue;
mod ring;

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, Kind, Name, Reply, Structure};
use imbl::Vector;
use serde::{Deserialize, Serialize};

use super::{Herald, MAX_COUNT, Plan, footprint};

/// None here is as it would be if nobody had used it.
#[derive(Default)]
pub(super) struct Sequences {
    all: BTreeMap<Structure, Sequence>,
    pub bytes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Sequence {
    items: Vector<Data>,
    frame: Frame,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// How many items a ringbuffer has dropped.
    head: i64,
    capacity: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Append(Data),
    Insert { at: usize, item: Data },
    Replace { at: usize, item: Data },
    Remove { at: usize, count: usize },
    Reframe(Frame),
}

impl Effect {
    pub fn size(&self) -> usize {
        match self {
            Self::Append(item) | Self::Insert { item, .. } | Self::Replace { item, .. } => item.size(),
            Self::Remove { .. } | Self::Reframe(_) => 0,
        }
    }
}

impl Sequences {
    pub(super) fn plan(&self, kind: Kind, name: &Name, plan: impl FnOnce(&Sequence) -> Plan<Effect>) -> Plan<Effect> {
        plan(self.all.get(&Structure::new(kind, name)).unwrap_or(&Sequence::default()))
    }

    pub(super) fn apply(&mut self, structure: &Structure, effect: &Effect, herald: &mut Herald<'_>) {
        let Sequence { items, frame } = self.all.entry(structure.clone()).or_default();
        let added = |item: &Data| Change::ItemAdded { item: item.clone() };
        match effect {
            Effect::Append(item) => {
                self.bytes += footprint::of(item);
                items.push_back(item.clone());
                herald.tell(|| added(item));
            }
            Effect::Insert { at, item } => {
                self.bytes += footprint::of(item);
                items.insert((*at).min(items.len()), item.clone());
                herald.tell(|| added(item));
            }
            Effect::Replace { at, item } => {
                if let Some(old) = items.get_mut(*at).map(|slot| std::mem::replace(slot, item.clone())) {
                    self.bytes = self.bytes + footprint::of(item) - footprint::of(&old);
                    herald.tell(|| Change::ItemRemoved { item: old });
                    herald.tell(|| added(item));
                }
            }
            &Effect::Remove { at: 0, count } if count >= items.len() => {
                let all = std::mem::take(items);
                self.bytes -= all.iter().map(footprint::of).sum::<usize>();
                herald.tell_each(all.len(), all.into_iter().map(|item| Change::ItemRemoved { item }));
            }
            &Effect::Remove { at, count } => {
                for _ in 0..count.min(items.len().saturating_sub(at)) {
                    let item = items.remove(at);
                    self.bytes -= footprint::of(&item);
                    herald.tell(|| Change::ItemRemoved { item });
                }
            }
            Effect::Reframe(new) => *frame = Frame { head: new.head.clamp(0, MAX_COUNT as i64), ..*new },
        }
        if items.is_empty() && *frame == Frame::default() {
            self.all.remove(structure);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn has(&self, structure: &Structure) -> bool {
        self.all.contains_key(structure)
    }

    /// Those that have items.
    pub(super) fn structures(&self) -> impl Iterator<Item = &Structure> {
        self.all.iter().filter(|(_, sequence)| !sequence.items.is_empty()).map(|(structure, _)| structure)
    }

    pub(super) fn sizes(&self) -> impl Iterator<Item = (&Name, usize)> {
        self.all.iter().map(|(of, Sequence { items, .. })| (&of.name, super::estimate(items.iter().map(Data::size))))
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = (Structure, Effect)> + use<> {
        self.all.clone().into_iter().flat_map(|(structure, Sequence { items, frame })| {
            let effects = items.into_iter().map(Effect::Append).chain([Effect::Reframe(frame)]);
            effects.map(move |effect| (structure.clone(), effect))
        })
    }
}

// What queues and lists have in common.
impl Sequence {
    /// Its capacity is a setting, and stays.
    pub(super) fn destroy(&self) -> Plan<Effect> {
        Plan::write(
            Reply::Done,
            self.removal_of_first(usize::MAX).into_iter().chain([Effect::Reframe(Frame { head: 0, ..self.frame })]),
        )
    }

    fn clear(&self) -> Plan<Effect> {
        Plan::write(Reply::Done, self.removal_of_first(usize::MAX))
    }

    fn removal_of_first(&self, count: usize) -> Option<Effect> {
        let count = count.min(self.items.len());
        (count > 0).then_some(Effect::Remove { at: 0, count })
    }

    fn remove(&self, item: &Data) -> Plan<Effect> {
        let removal = self.items.index_of(item).map(|at| Effect::Remove { at, count: 1 });
        Plan::write(Reply::Flag(removal.is_some()), removal)
    }

    /// Removes the items that are among these, or with `keep` those that are not.
    fn sift(&self, named: &[Data], keep: bool) -> Plan<Effect> {
        let named = BTreeSet::from_iter(named);
        let going = self.items.iter().enumerate().filter(|(_, item)| named.contains(item) != keep);
        // Each removal moves the later items up.
        let removals =
            Vec::from_iter(going.enumerate().map(|(gone, (at, _))| Effect::Remove { at: at - gone, count: 1 }));
        Plan::write(Reply::Flag(!removals.is_empty()), removals)
    }

    fn contains_all(&self, wanted: &[Data]) -> Plan<Effect> {
        let mut missing = BTreeSet::from_iter(wanted);
        Plan::read(Reply::Flag(
            missing.is_empty() || self.items.iter().any(|item| missing.remove(item) && missing.is_empty()),
        ))
    }

    /// For a range that is within the items.
    fn stretch(&self, range: std::ops::Range<usize>) -> Vec<Data> {
        let mut items = self.items.focus();
        range.map(|at| items.index(at).clone()).collect()
    }

    fn all(&self) -> Plan<Effect> {
        Plan::read(Reply::Values(self.items.iter().cloned().collect()))
    }
}
