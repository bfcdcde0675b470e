//! Queues, lists and ringbuffers: three sets of rules for the same state, a sequence of items.
//!
//! The items are in a persistent tree, so a write anywhere is cheap, and a snapshot shares them without copying.

mod list;
mod queue;
mod ring;

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, Kind, Moment, Name, Reply};
use imbl::Vector;
use serde::{Deserialize, Serialize};

use super::{
    Amount, Effects, Events, Footprint, MAX_COUNT, Plan, Stored, Structure, StructureId, footprint, snapshot::estimate,
};

#[derive(Default)]
pub(super) struct Sequences {
    /// A sequence is removed when it is as good as new: with no items and the default frame.
    all: BTreeMap<StructureId, Sequence>,
    bytes: usize,
}

#[derive(Clone, Default)]
struct Sequence {
    items: Vector<Data>,
    frame: Frame,
}

/// What a sequence has besides its items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// How many items a ringbuffer has dropped.
    head: i64,
    /// The bound that a client gave the structure, which overrides the setting `capacity`.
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

impl Sequences {
    /// Calls `read` with the sequence, or with an empty one if there is none.
    fn with<T>(&self, kind: Kind, name: &Name, read: impl FnOnce(&Sequence) -> T) -> T {
        read(self.all.get(&StructureId::new(kind, name)).unwrap_or(&Sequence::default()))
    }
}

impl Structure for Sequences {
    type Key = StructureId;
    type Effect = Effect;

    fn apply(&mut self, id: &StructureId, effect: &Effect, _: Moment, events: Events<'_>) {
        let mut events = events.of(id.kind, &id.name);
        let Sequence { items, frame } = self.all.entry(id.clone()).or_default();
        let added = |item: &Data| Change::ItemAdded { item: item.clone() };
        match effect {
            Effect::Append(item) => {
                self.bytes += footprint::of(item);
                items.push_back(item.clone());
                events.emit(|| added(item));
            }
            Effect::Insert { at, item } => {
                self.bytes += footprint::of(item);
                items.insert((*at).min(items.len()), item.clone());
                events.emit(|| added(item));
            }
            Effect::Replace { at, item } => {
                if let Some(old) = items.get_mut(*at).map(|slot| std::mem::replace(slot, item.clone())) {
                    self.bytes = self.bytes + footprint::of(item) - footprint::of(&old);
                    events.emit(|| Change::ItemRemoved { item: old });
                    events.emit(|| added(item));
                }
            }
            &Effect::Remove { at: 0, count } if count >= items.len() => {
                let all = std::mem::take(items);
                self.bytes -= all.iter().map(footprint::of).sum::<usize>();
                events.emit_each(all.len(), all.into_iter().map(|item| Change::ItemRemoved { item }));
            }
            &Effect::Remove { at, count } => {
                for _ in 0..count.min(items.len().saturating_sub(at)) {
                    let item = items.remove(at);
                    self.bytes -= footprint::of(&item);
                    events.emit(|| Change::ItemRemoved { item });
                }
            }
            Effect::Reframe(new) => *frame = Frame { head: new.head.clamp(0, MAX_COUNT as i64), ..*new },
        }
        if items.is_empty() && *frame == Frame::default() {
            self.all.remove(id);
        }
    }

    fn snapshot(&self, _: Moment) -> Effects<Self> {
        Box::new(self.all.clone().into_iter().flat_map(|(id, Sequence { items, frame })| {
            let effects = items.into_iter().map(Effect::Append).chain([Effect::Reframe(frame)]);
            effects.map(move |effect| (id.clone(), effect))
        }))
    }

    fn items_in(id: &StructureId, effect: &Effect) -> Option<(Kind, u64)> {
        (!matches!(effect, Effect::Reframe(_))).then_some((id.kind, 1))
    }

    /// The capacity is configuration, so it outlasts the structure.
    fn destroy(&self, id: &StructureId) -> Vec<Effect> {
        self.with(id.kind, &id.name, |sequence| {
            let reset = Effect::Reframe(Frame { head: 0, ..sequence.frame });
            sequence.removal_of_first(usize::MAX).into_iter().chain([reset]).collect()
        })
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        self.all.iter().filter(|(_, sequence)| !sequence.items.is_empty()).map(|(id, sequence)| Stored {
            kind: id.kind,
            name: &id.name,
            bytes: estimate(sequence.items.iter().map(Data::size)),
        })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.all.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Append(item) | Effect::Insert { item, .. } | Effect::Replace { item, .. } => item.size(),
            Effect::Remove { .. } | Effect::Reframe(_) => 0,
        }
    }

    fn creates(&self, id: &StructureId, effect: &Effect) -> bool {
        !matches!(effect, Effect::Reframe(_)) && !self.all.contains_key(id)
    }

    fn growth(&self, _: &StructureId, effect: &Effect) -> Amount {
        Amount::bytes(Self::effect_size(effect))
    }
}

// The operations that queues and lists have in common.
impl Sequence {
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
    fn remove_or_retain(&self, named: &[Data], keep: bool) -> Plan<Effect> {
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

    /// The range must be within the items.
    fn slice(&self, range: std::ops::Range<usize>) -> Vec<Data> {
        let mut items = self.items.focus();
        range.map(|at| items.index(at).clone()).collect()
    }

    fn all(&self) -> Plan<Effect> {
        Plan::read(Reply::Values(self.items.iter().cloned().collect()))
    }
}
