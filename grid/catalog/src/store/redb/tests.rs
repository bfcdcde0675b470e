//! A tree against a map in memory, with sizes so small that a few commits fill several tiers.

use std::collections::BTreeMap;

use filbert_io::database::File;
use proptest::{collection, option, prelude::*};
use redb::{ReadableTable, TableDefinition};

use super::*;

const TINY: Sizes = Sizes { block: 100, segment: 250, large_commit: 4, head: 12, fanout: 3 };

type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

struct Trial {
    file: Arc<File>,
    tree: Tree,
    model: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Trial {
    fn new(sizes: Sizes) -> Self {
        Self { file: File::new(None, LAYOUT), tree: Tree::new("t".into(), sizes), model: BTreeMap::new() }
    }

    fn commit(&mut self, changes: Changes) {
        let entries = changes.iter().rev().map(|(key, value)| (&key[..], value.as_deref())).collect();
        let write =
            self.file.update(|before, transaction| self.tree.write(&self.tree.snapshot(before)?, transaction, entries));
        write.unwrap();
        for (key, value) in changes {
            _ = match value {
                Some(value) => self.model.insert(key, value),
                None => self.model.remove(&key),
            };
        }
    }

    fn load(&mut self, keys: impl IntoIterator<Item = u32>, value: Option<&[u8]>) {
        let changes = Vec::from_iter(keys.into_iter().map(|key| (format!("key {key}").into(), value.map(Vec::from))));
        changes.chunks(20).for_each(|chunk| self.commit(chunk.iter().cloned().collect()));
    }

    fn snapshot(&self) -> Snapshot {
        self.file.read(|transaction| self.tree.snapshot(transaction)).unwrap()
    }

    fn check(&self, keys: &[Vec<u8>]) {
        let snapshot = self.snapshot();
        for key in keys {
            assert_eq!(snapshot.get(key, <[u8]>::to_vec).unwrap().as_ref(), self.model.get(key));
        }
        for from in keys.iter().take(3).chain([&Vec::new()]) {
            let mut seen = BTreeMap::new();
            let mut visit = |key: &[u8], value: &[u8]| {
                assert!(seen.last_key_value().is_none_or(|(last, _): (&Vec<u8>, _)| &last[..] < key));
                seen.insert(key.to_vec(), value.to_vec()).is_none()
            };
            snapshot.scan(from, &mut visit).unwrap();
            assert_eq!(Vec::from_iter(&seen), Vec::from_iter(self.model.range(from.clone()..)));
        }
    }

    /// Changes the rows of one of the tree's tables, as damage would, and forgets all that was read.
    fn rot(&mut self, table: &str, change: impl Fn(u128, &mut [u8])) {
        let write = self.file.write(|transaction| {
            let mut table = transaction.open_table(TableDefinition::<u128, Raw>::new(table))?;
            let rows = Vec::from_iter(table.iter()?.flatten().map(|(key, row)| (key.value(), row.value().to_vec())));
            for (address, mut row) in rows {
                change(address, &mut row);
                table.insert(address, &*row)?;
            }
            Ok(())
        });
        write.unwrap();
        self.tree = Tree::new("t".into(), TINY);
    }

    fn stored_bytes(&self) -> usize {
        self.snapshot().blocks.unwrap().iter().unwrap().map(|row| row.unwrap().1.value().len()).sum()
    }
}

fn commits() -> impl Strategy<Value = Vec<Changes>> {
    let value = option::weighted(0.7, collection::vec(any::<u8>(), 0..150));
    let commit = |most| collection::btree_map(collection::vec(0..4_u8, 0..5), value.clone(), 0..most);
    collection::vec(prop_oneof![4 => commit(4), 4 => commit(8), 1 => commit(60)], 1..120)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// The first commits all go to the head, as those of format 1 did.
    #[test]
    fn a_tree_is_an_ordered_map(commits in commits(), in_format_1 in 0..20_usize) {
        let mut trial = Trial::new(Sizes { large_commit: usize::MAX, head: u64::MAX, ..TINY });
        let keys = Vec::from_iter(commits.iter().flat_map(Changes::keys).take(150).cloned());
        for (number, changes) in commits.into_iter().enumerate() {
            if number == in_format_1 {
                trial.tree = Tree::new("t".into(), TINY);
            }
            trial.commit(changes);
            trial.check(&keys);
        }
    }
}

#[test]
fn runs_stay_few_and_what_was_replaced_or_deleted_is_freed() {
    let mut trial = Trial::new(Sizes { block: 1000, segment: 4000, fanout: 8, ..TINY });
    trial.load(0..5000, Some(&[0; 100]));
    let loaded = trial.stored_bytes();
    for edition in 1..8 {
        trial.load(0..5000, Some(&[edition; 100]));
        assert!(trial.stored_bytes() < loaded * 3 / 2 && trial.snapshot().runs.manifest.layers.len() < 24);
    }
    trial.load(0..4900, None);
    assert!(trial.stored_bytes() < loaded / 5);
    trial.check(&[b"key 1".into(), b"key 4999".into()]);
}

#[test]
fn a_damaged_summary_or_manifest_costs_nothing_and_a_damaged_key_costs_only_its_entry() {
    let mut trial = Trial::new(TINY);
    trial.load(100..400, Some(b"value"));
    let keys = Vec::from_iter(trial.model.keys().cloned());
    trial.rot("summaries:t", |address, summary| summary[5] ^= u8::from(address != tree::MANIFESTS[1]));
    trial.check(&keys);

    trial.rot("blocks:t", |_, block| {
        block.windows(7).position(|key| key == b"key 150").inspect(|&place| block[place + 4] = b'9');
    });
    trial.model.remove(&b"key 150"[..]);
    trial.check(&keys);
    trial.load(400..1000, Some(b"merged with the damage"));
    trial.check(&keys);
}

#[test]
fn it_conforms() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("catalog.redb");
    crate::store::conformance::check(|| RedbStore::open(&path)).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
}
