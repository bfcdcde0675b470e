use std::collections::BTreeMap;

use filbert_protocol::{Change, Structure};

/// A structure's event, with its number among that structure's events in this partition.
pub struct Numbered {
    pub source: Structure,
    pub number: u64,
    pub change: Change,
}

/// Counts one structure's events, and makes them only if they are wanted.
pub(super) struct Herald<'a> {
    pub source: Structure,
    pub counts: &'a mut BTreeMap<Structure, u64>,
    pub events: Option<&'a mut Vec<Numbered>>,
}

impl Herald<'_> {
    pub(super) fn is_heard(&self) -> bool {
        self.events.is_some()
    }

    pub(super) fn tell(&mut self, change: impl FnOnce() -> Change) {
        self.tell_each(1, std::iter::once_with(change));
    }

    /// Counts an event that nobody is told.
    pub(super) fn skip(&mut self) {
        *self.counts.entry(self.source.clone()).or_default() += 1;
    }

    /// There must be `how_many` changes.
    #[inline]
    pub(super) fn tell_each(&mut self, how_many: usize, changes: impl Iterator<Item = Change>) {
        let count = match self.counts.get_mut(&self.source) {
            Some(count) => count,
            None => self.counts.entry(self.source.clone()).or_default(),
        };
        let numbers = *count + 1..;
        *count += how_many as u64;
        if let Some(events) = &mut self.events {
            events.extend(changes.zip(numbers).map(|(change, number)| Numbered {
                source: self.source.clone(),
                number,
                change,
            }));
        }
    }
}
