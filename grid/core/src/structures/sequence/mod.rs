//! Queues, lists and ringbuffers: three sets of rules for the same state, a sequence of items.
//!
//! The items are in a persistent tree, so a write anywhere is cheap, and a snapshot shares them without copying.

mod blocks;
mod event_journal;
mod list;
mod queue;
mod ring;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    time::Duration,
};

pub use blocks::{Block, Retained, SequenceItems};
use filbert_protocol::{Change, Data, Kind, Moment, Name, Reply};
use imbl::Vector;
use serde::{Deserialize, Serialize};

use super::{
    Amount, Effects, Events, Footprint, MAX_COUNT, Plan, Stored, Structure, StructureId, events::EventEmitter,
    footprint, structure::copied,
};

#[derive(Default)]
pub(super) struct Sequences {
    /// A sequence is removed when it is as good as new: with no items and the default frame.
    all: BTreeMap<StructureId, Sequence>,
    /// The sum of their footprints.
    bytes: usize,
}

#[derive(Clone, Default)]
struct Sequence {
    items: Vector<Data>,
    /// The bytes of all items.
    size: usize,
    frame: Frame,
    /// For a ringbuffer with a TTL, in order: a sequence, and when the items before it expire.
    deadlines: Vector<(i64, Moment)>,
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
    Insert {
        at: usize,
        item: Data,
    },
    Replace {
        at: usize,
        item: Data,
    },
    Remove {
        at: usize,
        count: usize,
    },
    Reframe(Frame),
    /// Inserts many items.
    Splice {
        at: usize,
        items: Vec<Data>,
    },
    /// Removes all but these ranges, which are in order.
    Retain(Vec<Range<usize>>),
    /// The items of a ringbuffer up to this sequence expire after this long, unless they already have a time.
    Expire {
        before: i64,
        after: Duration,
    },
}

impl Sequences {
    /// Calls `read` with the sequence, or with an empty one if there is none.
    fn with<T>(&self, kind: Kind, name: &Name, read: impl FnOnce(&Sequence) -> T) -> T {
        read(self.all.get(&StructureId::new(kind, name)).unwrap_or(&Sequence::default()))
    }

    pub(super) fn iter(&self, kind: Kind, name: &Name) -> impl Iterator<Item = &Data> {
        self.all.get(&StructureId::new(kind, name)).into_iter().flat_map(|sequence| &sequence.items)
    }

    /// A copy of the items of just those sequences that these effects concern.
    pub(super) fn share(&self, effects: &[super::Effect]) -> Self {
        let shared = effects.iter().filter_map(|effect| {
            let super::Effect::Sequence(id, _) = effect else { return None };
            Some((
                id.clone(),
                Sequence { frame: Frame::default(), deadlines: Vector::new(), ..self.all.get(id)?.clone() },
            ))
        });
        let all = BTreeMap::from_iter(shared);
        Self { bytes: all.values().map(Sequence::footprint).sum(), all }
    }
}

impl Structure for Sequences {
    type Key = StructureId;
    type Effect = Effect;

    fn apply(&mut self, id: &StructureId, effect: &Effect, now: Moment, events: Events<'_>) {
        let sequence = self.all.entry(id.clone()).or_default();
        self.bytes -= sequence.footprint();
        sequence.apply(effect, now, &mut events.of(id.kind, &id.name));
        self.bytes += sequence.footprint();
        if sequence.items.is_empty() && sequence.frame == Frame::default() {
            self.all.remove(id);
        }
    }

    /// The items travel as [`SequenceItems`].
    fn snapshot(&self, now: Moment) -> Effects<Self> {
        let each = self.all.iter().map(|(id, sequence)| (id.clone(), sequence.frame, sequence.deadlines.clone()));
        Box::new(copied(each).flat_map(move |(id, frame, deadlines)| {
            let expiries = deadlines.into_iter().map(move |(before, at)| Effect::Expire { before, after: at - now });
            [Effect::Reframe(frame)].into_iter().chain(expiries).map(move |effect| (id.clone(), effect))
        }))
    }

    fn items_in(id: &StructureId, effect: &Effect) -> Option<(Kind, u64)> {
        let is_item = !matches!(effect, Effect::Reframe(_) | Effect::Expire { .. });
        (is_item && !StructureId::is_event_journal(&id.name)).then_some((id.kind, 1))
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
            bytes: sequence.size + sequence.items.len() * (id.name.len() + footprint::STORED_ITEM),
        })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.all.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        match effect {
            Effect::Append(item) | Effect::Insert { item, .. } | Effect::Replace { item, .. } => item.size(),
            Effect::Splice { items, .. } => items.iter().map(Data::size_in_list).sum(),
            Effect::Retain(ranges) => size_of_val(&ranges[..]),
            Effect::Remove { .. } | Effect::Reframe(_) | Effect::Expire { .. } => 0,
        }
    }

    fn is_removal(effect: &Effect) -> bool {
        matches!(effect, Effect::Remove { .. } | Effect::Retain(_))
    }

    fn creates(&self, id: &StructureId, effect: &Effect) -> bool {
        !matches!(effect, Effect::Reframe(_)) && !self.all.contains_key(id)
    }

    fn growth(&self, _: &StructureId, effect: &Effect) -> Amount {
        Amount::bytes(if Self::is_removal(effect) { 0 } else { Self::effect_size(effect) })
    }

    fn age(effect: &mut Effect, age: Duration) {
        if let Effect::Expire { after, .. } = effect {
            *after = after.saturating_sub(age);
        }
    }
}

impl Sequence {
    fn footprint(&self) -> usize {
        footprint::of_items(self.items.len(), self.size) + self.deadlines.len() * size_of::<(i64, Moment)>()
    }

    fn apply(&mut self, effect: &Effect, now: Moment, events: &mut EventEmitter<'_>) {
        match effect {
            Effect::Append(item) => self.insert(usize::MAX, std::slice::from_ref(item), events),
            Effect::Insert { at, item } => self.insert(*at, std::slice::from_ref(item), events),
            Effect::Splice { at, items } => self.insert(*at, items, events),
            Effect::Replace { at, item } => {
                if let Some(old) = self.items.get_mut(*at).map(|slot| std::mem::replace(slot, item.clone())) {
                    self.note_removed([old].iter(), events);
                    self.note_added(std::slice::from_ref(item), events);
                }
            }
            &Effect::Remove { at: 0, count } if count >= self.items.len() => self.retain(&[], events),
            &Effect::Remove { at, count } => {
                for _ in 0..count.min(self.items.len().saturating_sub(at)) {
                    let item = self.items.remove(at);
                    self.note_removed([item].iter(), events);
                }
            }
            Effect::Retain(ranges) => self.retain(ranges, events),
            Effect::Reframe(new) => self.frame = Frame { head: new.head.clamp(0, MAX_COUNT as i64), ..*new },
            &Effect::Expire { before, after } => {
                if self.deadlines.back().is_none_or(|&(last, _)| last < before) {
                    self.deadlines.push_back((before, now + after));
                }
            }
        }
        while self.deadlines.front().is_some_and(|&(before, _)| before <= self.frame.head || self.items.is_empty()) {
            self.deadlines.pop_front();
        }
    }

    fn insert(&mut self, at: usize, new: &[Data], events: &mut EventEmitter<'_>) {
        match new {
            _ if at >= self.items.len() => self.items.extend(new.iter().cloned()),
            [item] => self.items.insert(at, item.clone()),
            _ => {
                let rest = self.items.split_off(at);
                self.items.extend(new.iter().cloned());
                self.items.append(rest);
            }
        }
        self.note_added(new, events);
    }

    /// One range is cut out of the tree. For more the tree is built anew, since each cut in the middle is slow.
    fn retain(&mut self, ranges: &[Range<usize>], events: &mut EventEmitter<'_>) {
        let mut all = std::mem::take(&mut self.items);
        if let [] | [_] = ranges {
            let Range { start, end } = ranges.first().cloned().unwrap_or_default();
            let after = all.split_off(end.min(all.len()));
            self.items = all.split_off(start.min(all.len()));
            [all, after].iter().for_each(|gone| self.note_removed(gone.iter(), events));
            return;
        }
        let mut ranges = ranges.iter().peekable();
        for (at, item) in all.into_iter().enumerate() {
            while ranges.next_if(|range| range.end <= at).is_some() {}
            match ranges.peek() {
                Some(range) if range.contains(&at) => self.items.push_back(item),
                _ => self.note_removed([item].iter(), events),
            }
        }
    }

    fn note_added(&mut self, items: &[Data], events: &mut EventEmitter<'_>) {
        self.size += items.iter().map(Data::size).sum::<usize>();
        events.emit_each(items.len(), items.iter().map(|item| Change::ItemAdded { item: item.clone() }));
    }

    fn note_removed<'a>(
        &mut self,
        items: impl ExactSizeIterator<Item = &'a Data> + Clone,
        events: &mut EventEmitter<'_>,
    ) {
        self.size -= items.clone().map(Data::size).sum::<usize>();
        events.emit_each(items.len(), items.map(|item| Change::ItemRemoved { item: item.clone() }));
    }
}

// The operations that queues and lists have in common.
impl Sequence {
    fn clear(&self) -> Plan<Effect> {
        Plan::write(Reply::Done, self.removal_of_first(usize::MAX))
    }

    fn appending(&self, items: &[Data]) -> Option<Effect> {
        if let [item] = items { Some(Effect::Append(item.clone())) } else { Self::inserting(self.items.len(), items) }
    }

    fn inserting(at: usize, items: &[Data]) -> Option<Effect> {
        (!items.is_empty()).then(|| Effect::Splice { at, items: items.to_vec() })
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
        let staying = self.items.iter().enumerate().filter(|(_, item)| named.contains(item) == keep);
        let ranges = blocks::joined(staying.map(|(at, _)| at..at + 1));
        let removes = ranges.iter().map(Range::len).sum::<usize>() < self.items.len();
        Plan::write(Reply::Flag(removes), removes.then_some(Effect::Retain(ranges)))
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
