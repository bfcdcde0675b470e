//! The events that effects give rise to.
//!
//! Each structure's events in a partition are numbered, so that a subscriber can tell when it has missed one. Every
//! copy counts them, but only a primary with subscribers builds them.
//!
//! The counts of structures that nobody follows are forgotten, or each name ever used would keep one. Such a structure goes
//! on from a *floor* that is above all forgotten counts, so no number ever falls.

use std::collections::BTreeMap;

use filbert_protocol::{Change, Kind, Name};

use super::{Effect, StructureId, Structures};

/// To set the count of this source is to forget all counts, and to set the floor. Locks have no events, so it cannot be
/// mistaken for a user's structure.
const FLOOR: StructureId = StructureId { kind: Kind::Lock, name: Name::new_inline("\0floor") };

#[derive(Clone, Default)]
pub(super) struct EventCounts {
    counts: BTreeMap<StructureId, u64>,
    /// The count of every other structure.
    floor: u64,
}

/// A structure's event, with its number among that structure's events in this partition.
pub struct NumberedEvent {
    pub source: StructureId,
    pub number: u64,
    pub change: Change,
}

/// Where the events of one effect go.
pub(super) struct Events<'a> {
    pub counts: &'a mut EventCounts,
    /// `None` if the events are only to be counted.
    pub wanted: Option<&'a mut Vec<NumberedEvent>>,
}

/// Numbers and collects the events of one structure.
pub(super) struct EventEmitter<'a> {
    source: StructureId,
    events: Events<'a>,
}

impl EventCounts {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.counts.len()
    }

    pub(super) fn set(&mut self, source: &StructureId, count: u64) {
        if *source == FLOOR {
            *self = Self { counts: BTreeMap::new(), floor: count };
        } else {
            self.counts.insert(source.clone(), count);
        }
    }

    /// The counts after one more event of every structure.
    pub(super) fn skipping_one(&self) -> Self {
        Self { counts: self.counts.iter().map(|(id, count)| (id.clone(), count + 1)).collect(), floor: self.floor + 1 }
    }

    /// The effects that replace any counts with these.
    pub(super) fn into_effects(self) -> impl Iterator<Item = Effect> {
        [(FLOOR, self.floor)].into_iter().chain(self.counts).map(|(id, count)| Effect::EventCount(id, count))
    }
}

impl Structures {
    /// How many events a structure has had in this partition, or is taken to have had.
    pub(crate) fn event_count(&self, source: &StructureId) -> u64 {
        self.event_counts.counts.get(source).copied().unwrap_or(self.event_counts.floor)
    }

    /// How many more counts there are than structures.
    #[inline]
    pub(crate) fn spare_event_counts(&self) -> usize {
        self.event_counts.len().saturating_sub(self.count())
    }

    /// The effects that forget every count but those of these sources, which stay as they are.
    pub(crate) fn forgetting_event_counts(&self, kept: impl Iterator<Item = StructureId>) -> Vec<Effect> {
        let EventCounts { counts, floor } = &self.event_counts;
        let floor = counts.values().copied().fold(*floor, u64::max);
        let counts = kept.map(|source| (source.clone(), self.event_count(&source))).collect();
        EventCounts { counts, floor }.into_effects().collect()
    }
}

impl<'a> Events<'a> {
    #[inline]
    pub(super) fn of(self, kind: Kind, name: &Name) -> EventEmitter<'a> {
        EventEmitter { source: StructureId::new(kind, name), events: self }
    }
}

impl EventEmitter<'_> {
    pub(super) fn has_subscribers(&self) -> bool {
        self.events.wanted.is_some()
    }

    pub(super) fn emit(&mut self, change: impl FnOnce() -> Change) {
        self.emit_each(1, std::iter::once_with(change));
    }

    /// Counts an event without building it, so that every subscriber gets a gap.
    pub(super) fn skip(&mut self) {
        self.emit_each(1, std::iter::empty());
    }

    /// Counts `how_many` events, and reads `changes` only if there are subscribers.
    #[inline]
    pub(super) fn emit_each(&mut self, how_many: usize, changes: impl Iterator<Item = Change>) {
        let Self { source, events: Events { counts: EventCounts { counts, floor }, wanted } } = self;
        let count = match counts.get_mut(source) {
            Some(count) => count,
            None => counts.entry(source.clone()).or_insert(*floor),
        };
        let numbers = *count + 1..;
        *count += how_many as u64;
        if let Some(events) = wanted {
            events.extend(changes.zip(numbers).map(|(change, number)| NumberedEvent {
                source: source.clone(),
                number,
                change,
            }));
        }
    }
}
