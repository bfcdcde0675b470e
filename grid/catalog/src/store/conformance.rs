//! Tests that a [`LocalStore`] behaves as Filbert needs.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{Batch, LocalStore, Result, Row, StoreError};

/// Ids that databases like to fold, trim, convert or sort in their own way.
const IDS: [&str; 13] = ["a", "A", "a ", "ab", "a%", "a_", "007", "7", "1e3", "é", "e\u{301}", "\u{ffff}", "😀'\"; --"];
const KEYS: [&[u8]; 7] = [b"\0", b"\0\0", b"k", b"k\0", b"k\x7f", b"k\x80", b"\xff\xff"];
const CONTENTS: [&[u8]; 7] =
    [br#"{"z": 1,  "a": 1.50}"#, b"1.50", b" 007 ", b"", b"a\0b", b"\xff\xfe", "héllo".as_bytes()];
const VERSIONS: [Option<i64>; 5] = [None, Some(0), Some(7), Some(i64::MAX), Some(i64::MIN)];

/// Checks a store's order, exactness, atomic commits and memory across a reopening. The error says
/// which rule was broken. It cannot check that a commit survives a loss of power.
///
/// `open` is called several times. It must give an empty store first, and the same one after that.
///
/// ```
/// # use filbert_catalog as filbert;
/// use filbert::store::{MemoryStore, conformance};
///
/// let store = MemoryStore::new();
/// conformance::check(|| Ok(store.clone())).unwrap();
/// ```
pub fn check<S: LocalStore>(mut open: impl FnMut() -> Result<S>) -> Result<()> {
    let mut trial = Trial { store: open()?, records: BTreeMap::new(), notes: BTreeMap::new() };
    trial.expect("a new store is empty")?;
    for turn in 0..CONTENTS.len() {
        let content = |index: usize| CONTENTS[(index + turn) % CONTENTS.len()];
        let row = |index: usize| Row::new(content(index), VERSIONS[(index + turn) % VERSIONS.len()]);
        trial.commit(Batch {
            records: IDS.iter().enumerate().map(|(index, &id)| (id.into(), Some(row(index)))).collect(),
            notes: KEYS.iter().enumerate().map(|(index, &key)| (key.into(), Some(content(index).into()))).collect(),
            taken: Vec::new(),
        })?;
        trial.expect("what is written comes back exactly")?;
    }
    trial.commit(Batch {
        records: vec![("a".into(), None), ("7".into(), None), ("never written".into(), None)],
        notes: vec![(b"k".into(), None), (b"never written".into(), None)],
        taken: Vec::new(),
    })?;
    trial.expect("a delete removes its own key and no other")?;
    trial.commit(Batch {
        records: vec![("x".repeat(4096), Some(Row::new(vec![b'x'; 2 << 20], None)))],
        notes: vec![(vec![b'x'; 4200], Some(vec![0xff; 2 << 20]))],
        taken: Vec::new(),
    })?;
    trial.commit(Batch::default())?;
    trial.expect("long keys and large values are whole")?;

    let Trial { store, records, notes } = trial;
    drop(store);
    let trial = Trial { store: open()?, records, notes };
    trial.expect("everything is there after opening the store again")?;
    commits_are_atomic(&trial.store)
}

/// A store, and what it should hold.
struct Trial<S> {
    store: S,
    records: BTreeMap<String, Option<Row>>,
    notes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<S: LocalStore> Trial<S> {
    fn commit(&mut self, batch: Batch) -> Result<()> {
        self.store.commit(&batch)?;
        self.records.extend(batch.records);
        self.notes.extend(batch.notes);
        Ok(())
    }

    fn expect(&self, rule: &str) -> Result<()> {
        let require = |holds: bool, call: String| if holds { Ok(()) } else { Err(broken(rule, &call)) };
        for from in self.records.keys().map(String::as_str).chain([""]) {
            let expected = self.records.get(from).cloned().flatten();
            require(self.store.record(from)? == expected, format!("record({from:.40})"))?;
            for limit in [2, usize::MAX] {
                let mut seen = Vec::new();
                self.store.records(from, &mut |id, row| take(&mut seen, (id.to_owned(), row), limit))?;
                require(seen == following(&self.records, &from.into(), limit), format!("records({from:.40})"))?;
            }
        }
        for from in self.notes.keys().map(Vec::as_slice).chain([&[][..]]) {
            let expected = self.notes.get(from).cloned().flatten();
            let shown = from.escape_ascii().to_string();
            require(self.store.note(from)? == expected, format!("note({shown:.40})"))?;
            for limit in [2, usize::MAX] {
                let mut seen = Vec::new();
                self.store.notes(from, &mut |key, note| take(&mut seen, (key.to_vec(), note.to_vec()), limit))?;
                require(seen == following(&self.notes, &from.into(), limit), format!("notes({shown:.40})"))?;
            }
        }
        let ids = Vec::from_iter(self.records.keys().rev().map(String::as_str));
        for limit in [2, usize::MAX] {
            let mut seen = Vec::new();
            self.store.records_by_id(&ids, &mut |row| take(&mut seen, row, limit))?;
            require(seen.iter().eq(self.records.values().rev().take(limit)), "records_by_id".into())?;
        }
        let notes = self.store.notes_by_key(&Vec::from_iter(self.notes.keys().rev().cloned()))?;
        require(notes.iter().eq(self.notes.values().rev()), "notes_by_key".into())
    }
}

fn take<T>(seen: &mut Vec<T>, item: T, limit: usize) -> bool {
    seen.push(item);
    seen.len() < limit
}

fn following<K: Clone + Ord, V: Clone>(table: &BTreeMap<K, Option<V>>, from: &K, limit: usize) -> Vec<(K, V)> {
    table.range(from..).filter_map(|(key, value)| Some((key.clone(), value.clone()?))).take(limit).collect()
}

/// Each commit raises a record and a note together. So whichever is read second is never behind.
fn commits_are_atomic(store: &impl LocalStore) -> Result<()> {
    let done = AtomicBool::new(false);
    let write = || {
        let written = (0..100_u8).try_for_each(|count| {
            let records = vec![("count".into(), Some(Row::new([count], None)))];
            store.commit(&Batch { records, notes: vec![(b"count".into(), Some(vec![count]))], taken: Vec::new() })
        });
        done.store(true, SeqCst);
        written
    };
    let watch = || {
        while !done.load(SeqCst) {
            let record = || Ok::<_, StoreError>(store.record("count")?.map(|row| row.record));
            if ![record()?, store.note(b"count")?, record()?].is_sorted() {
                return Err(broken("a reader sees all of a commit or none", "record(count) or note(count)"));
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(watch);
        write().and(watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn broken(rule: &str, call: &str) -> StoreError {
    StoreError::Failed(format!("the store breaks the rule that {rule}: {call} gave something else"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::MemoryStore;

    /// A store with a flaw in how it writes.
    struct Flawed(MemoryStore, fn(&mut Batch));

    impl LocalStore for Flawed {
        fn record(&self, id: &str) -> Result<Option<Row>> {
            self.0.record(id)
        }

        fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
            self.0.records(from, visit)
        }

        fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
            self.0.note(key)
        }

        fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
            self.0.notes(from, visit)
        }

        fn commit(&self, batch: &Batch) -> Result<()> {
            let mut batch = batch.clone();
            self.1(&mut batch);
            self.0.commit(&batch)
        }
    }

    #[test]
    fn a_flawed_store_fails_and_is_told_why() {
        let complaint = |flaw| {
            let store = MemoryStore::new();
            check(|| Ok(Flawed(store.clone(), flaw))).unwrap_err().to_string()
        };
        let folds_case = complaint(|batch| batch.records.iter_mut().for_each(|(id, _)| id.make_ascii_lowercase()));
        assert!(folds_case.contains("comes back exactly"), "{folds_case}");
        assert!(complaint(|batch| batch.notes.retain(|(_, note)| note.is_some())).contains("a delete removes"));
        assert!(check(|| Ok(MemoryStore::new())).unwrap_err().to_string().contains("opening the store again"));
    }
}
