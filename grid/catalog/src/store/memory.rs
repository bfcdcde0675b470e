//! The store of a member that has no data directory.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Bound::{Included, Unbounded},
    sync::Arc,
};

use filbert_io::Charge;
use parking_lot::RwLock;

use super::{Batch, LocalStore, Result, Row};

/// What a row costs besides its key and its value.
const ROW_BYTES: usize = 128;

/// A store that lasts as long as its process. Its clones share their contents.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<RwLock<Tables>>);

#[derive(Default)]
struct Tables {
    records: BTreeMap<String, Row>,
    notes: BTreeMap<Vec<u8>, Vec<u8>>,
    /// For the memory that they take.
    charge: Option<Charge>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with_charge(charge: Charge) -> Self {
        Self(Arc::new(Tables { charge: Some(charge), ..Tables::default() }.into()))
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
        let Tables { records, notes, charge } = &mut *self.0.write();
        let growth = change(records, &batch.records, |id, row| id.len() + row.record.len())
            + change(notes, &batch.notes, |key, note| key.len() + note.len());
        charge.iter_mut().for_each(|charge| charge.set(charge.amount().saturating_add_signed(growth)));
        Ok(())
    }
}

/// Returns by how many bytes the table has grown.
fn change<K: Clone + Ord, V: Clone>(
    table: &mut BTreeMap<K, V>,
    changes: &[(K, Option<V>)],
    size: impl Fn(&K, &V) -> usize,
) -> isize {
    let apply = |(key, new): &(K, Option<V>)| {
        let old = match new {
            Some(value) => table.insert(key.clone(), value.clone()),
            None => table.remove(key),
        };
        let cost = |value: &Option<V>| value.as_ref().map_or(0, |value| ROW_BYTES + size(key, value)).cast_signed();
        cost(new) - cost(&old)
    };
    changes.iter().map(apply).sum()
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
