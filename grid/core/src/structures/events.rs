//! The events that effects give rise to.
//!
//! Each structure's events in a partition are numbered, so that a subscriber can tell when it has missed one. Every
//! copy counts them, but only a primary with subscribers builds them.

use std::collections::BTreeMap;

use filbert_protocol::{Change, Kind, Name};

use super::StructureId;

/// A structure's event, with its number among that structure's events in this partition.
pub struct NumberedEvent {
    pub source: StructureId,
    pub number: u64,
    pub change: Change,
}

/// Where the events of one effect go.
pub(super) struct Events<'a> {
    pub counts: &'a mut BTreeMap<StructureId, u64>,
    /// `None` if the events are only to be counted.
    pub wanted: Option<&'a mut Vec<NumberedEvent>>,
}

/// Numbers and collects the events of one structure.
pub(super) struct EventEmitter<'a> {
    source: StructureId,
    events: Events<'a>,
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
        let Self { source, events: Events { counts, wanted } } = self;
        let count = match counts.get_mut(source) {
            Some(count) => count,
            None => counts.entry(source.clone()).or_default(),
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
