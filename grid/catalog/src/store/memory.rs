//! The store of a member that has no data directory.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Bound::{Included, Unbounded},
    sync::Arc,
};

use parking_lot::RwLock;

use super::{Batch, LocalStore, Result, Row};

/// A store that lasts as long as its process. Its clones share their contents.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<RwLock<Tables>>);

#[derive(Default)]
struct Tables {
    records: BTreeMap<String, Row>,
    notes: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }
}

impl LocalStore for MemoryStore {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        Ok(self.0.read().records.get(id).cloned())
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        self.0.read().records.range::<str, _>((Included(from), Unbounded)).all(|(id, row)| visit(id, row.clone()));
        Ok(())
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.read().notes.get(key).cloned())
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.0.read().notes.range::<[u8], _>((Included(from), Unbounded)).all(|(key, note)| visit(key, note));
        Ok(())
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let mut tables = self.0.write();
        change(&mut tables.records, &batch.records);
        change(&mut tables.notes, &batch.notes);
        Ok(())
    }
}

fn change<K: Clone + Ord, V: Clone>(table: &mut BTreeMap<K, V>, changes: &[(K, Option<V>)]) {
    for (key, value) in changes {
        match value {
            Some(value) => table.insert(key.clone(), value.clone()),
            None => table.remove(key),
        };
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[cfg(test)]
#[test]
fn it_conforms() {
    let store = MemoryStore::new();
    super::conformance::check(|| Ok(store.clone())).unwrap();
}
