//! The record map: a cache of the records that passed through the owner lately.
//!
//! A keeper that asks a little after the others then needs no second put. The cache is never the only copy of a
//! record, and the oldest go first.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use crate::record::{Id, Record};

const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct RecordMap {
    /// Each with its key in `by_age`.
    records: IndexMap<Id, (Record, u64)>,
    by_age: BTreeMap<u64, Id>,
    bytes: usize,
}

impl RecordMap {
    pub(super) fn get(&self, id: &str) -> Option<&Record> {
        self.records.get(id).map(|(record, _)| record)
    }

    pub(super) fn insert(&mut self, record: Record) {
        if self.get(&record.id).is_some_and(|known| known.version.stamp > record.version.stamp) {
            return;
        }
        self.remove(&record.id);
        let age = self.by_age.last_key_value().map_or(0, |(youngest, _)| youngest + 1);
        self.bytes += record.size();
        self.by_age.insert(age, record.id.clone());
        self.records.insert(record.id.clone(), (record, age));
        while self.bytes > MAX_BYTES
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.remove(&oldest);
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        Vec::from_iter(self.records.keys().filter(|id| !keep(id)).cloned()).iter().for_each(|id| self.remove(id));
    }

    fn remove(&mut self, id: &str) {
        if let Some((record, age)) = self.records.swap_remove(id) {
            self.bytes -= record.size();
            self.by_age.remove(&age);
        }
    }
}
