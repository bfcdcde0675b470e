//! What one transaction has read and written so far.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use filbert_io::{Budget, Charge};
use filbert_protocol::{
    Attempt, Data, Error, ErrorKind, Kind, Mutation, Name, Part, PartitionId, Result, Structure, Ttl,
};

/// What one transaction may read and write.
const MAX_BYTES: usize = 32 << 20;
/// What a transaction, or a key in one, costs besides its data.
const OVERHEAD: usize = 256;

pub(super) struct Draft {
    keys: BTreeMap<Structure, BTreeMap<Data, Key>>,
    sequences: BTreeMap<Structure, Sequence>,
    /// The attempt that each partition offered with its last claim.
    pub(super) attempts: BTreeMap<PartitionId, Attempt>,
    /// The same bytes, to the budgets of the member and of the connection.
    charges: [Charge; 2],
}

/// A key of a map or multimap, or an item of a set or list. Its contents are as in [`Part::reads`].
pub(super) struct Key {
    /// The contents that the partition gave.
    pub(super) seen: Vec<Data>,
    /// The contents that the transaction has given it.
    written: Option<(Vec<Data>, Ttl)>,
    pub(super) is_claimed: bool,
}

/// What a transaction has done to a queue or list.
#[derive(Default)]
pub(super) struct Sequence {
    pub(super) removed: Vec<Data>,
    pub(super) added: VecDeque<Data>,
}

impl Key {
    pub(super) fn contents(&self) -> &[Data] {
        self.written.as_ref().map_or(&self.seen, |(contents, _)| contents)
    }

    fn mutations(&self, kind: Kind, key: &Data) -> Vec<Mutation> {
        let Some((contents, ttl)) = &self.written else { return Vec::new() };
        let put = |value: &Data| Mutation::Put { key: key.clone(), value: value.clone(), ttl: *ttl };
        let key = key.clone();
        match (kind, &self.seen[..], &contents[..]) {
            (Kind::MultiMap, seen, contents) => {
                let gone = seen.iter().filter(|value| contents.binary_search(value).is_err());
                let new = contents.iter().filter(|value| seen.binary_search(value).is_err());
                let remove = |value: &Data| Mutation::RemoveValue { key: key.clone(), value: value.clone() };
                gone.map(remove).chain(new.map(put)).collect()
            }
            (Kind::Map, _, [value]) => vec![put(value)],
            (_, [_], []) => vec![Mutation::Remove { key }],
            (_, [], [_]) => vec![Mutation::Add { key }],
            _ => Vec::new(),
        }
    }
}

impl Draft {
    pub(super) fn new(budgets: [&Arc<Budget>; 2]) -> Self {
        let charges = budgets.map(|budget| budget.charge(OVERHEAD * 8));
        Self { keys: BTreeMap::new(), sequences: BTreeMap::new(), attempts: BTreeMap::new(), charges }
    }

    pub(super) fn key(&self, structure: &Structure, key: &Data) -> Option<&Key> {
        self.keys.get(structure)?.get(key)
    }

    /// Takes in what a partition has said of a key.
    ///
    /// # Errors
    /// It said something else before, so the transaction could never commit.
    pub(super) fn see(&mut self, structure: &Structure, key: &Data, seen: Vec<Data>, is_claimed: bool) -> Result<()> {
        match self.keys.entry(structure.clone()).or_default().get_mut(key) {
            Some(known) if known.seen == seen => known.is_claimed |= is_claimed,
            Some(_) => {
                return Err(Error::conflict(format!(
                    "another caller has changed what the transaction read of {structure}"
                )));
            }
            None => {
                self.count(
                    structure.name.len() + key.size() + seen.iter().map(Data::size_in_list).sum::<usize>() + OVERHEAD,
                );
                let new = Key { seen, written: None, is_claimed };
                self.keys.entry(structure.clone()).or_default().insert(key.clone(), new);
            }
        }
        Ok(())
    }

    /// The key must have been seen. A multimap's values must be in order.
    pub(super) fn write(&mut self, structure: &Structure, key: &Data, contents: Vec<Data>, ttl: Ttl) {
        let Some(known) = self.keys.get_mut(structure).and_then(|keys| keys.get_mut(key)) else { return };
        let size = |contents: &[Data]| contents.iter().map(Data::size_in_list).sum::<usize>();
        let added = size(&contents);
        let replaced = known.written.replace((contents, ttl)).map_or(0, |(old, _)| size(&old));
        self.charges.iter_mut().for_each(|charge| charge.set(charge.amount() + added - replaced));
    }

    pub(super) fn sequence(&mut self, structure: &Structure) -> &mut Sequence {
        if !self.sequences.contains_key(structure) {
            self.count(structure.name.len() + OVERHEAD);
        }
        self.sequences.entry(structure.clone()).or_default()
    }

    pub(super) fn append(&mut self, structure: &Structure, item: Data) {
        self.count(item.size() + size_of::<Mutation>());
        self.sequence(structure).added.push_back(item);
    }

    pub(super) fn remove(&mut self, structure: &Structure, item: Data) {
        self.count(item.size() + size_of::<Mutation>());
        self.sequence(structure).removed.push(item);
    }

    fn count(&mut self, bytes: usize) {
        self.charges.iter_mut().for_each(|charge| charge.set(charge.amount() + bytes));
    }

    pub(super) fn check_size(&self) -> Result<()> {
        // One that is too large for a budget by itself would conflict however often it was tried.
        let limit = self.charges.iter().map(|charge| charge.budget().limit()).fold(MAX_BYTES, usize::min);
        if self.charges[0].amount() > limit {
            let limit = limit >> 20;
            return Err(Error::new(
                ErrorKind::Full,
                format!("a transaction may read and write {limit} MiB, so it is rolled back"),
            ));
        }
        match self.charges.iter().any(|charge| charge.budget().is_spent()) {
            true => Err(Error::conflict("the open transactions of this member or connection hold too much")),
            false => Ok(()),
        }
    }

    /// By how many entries or items the transaction changes a structure's size.
    pub(super) fn growth(&self, structure: &Structure) -> i64 {
        let keys = self.keys.get(structure).into_iter().flat_map(BTreeMap::values);
        let of_keys = keys.map(|key| key.contents().len() as i64 - key.seen.len() as i64).sum::<i64>();
        of_keys + self.sequences.get(structure).map_or(0, |it| it.added.len() as i64 - it.removed.len() as i64)
    }

    pub(super) fn written_entries(&self, map: &Name) -> BTreeMap<Data, Option<Data>> {
        let keys = self.keys.get(&Structure::new(Kind::Map, map)).into_iter().flatten();
        keys.filter_map(|(key, it)| Some((key.clone(), it.written.as_ref()?.0.first().cloned()))).collect()
    }

    /// What each partition must check, and apply if the transaction `writes`.
    pub(super) fn parts(&self, writes: bool) -> BTreeMap<PartitionId, Vec<Part>> {
        let mut parts = BTreeMap::<_, Part>::new();
        let empty =
            |structure: &Structure| Part { structure: structure.clone(), reads: Vec::new(), mutations: Vec::new() };
        for (structure, keys) in &self.keys {
            for (key, known) in keys {
                let part = parts.entry((partition_of(structure, key), structure)).or_insert_with(|| empty(structure));
                part.reads.push((key.clone(), known.seen.clone()));
                part.mutations.extend(if writes { known.mutations(structure.kind, key) } else { Vec::new() });
            }
        }
        let is_changed = |(_, it): &(_, &Sequence)| writes && !(it.removed.is_empty() && it.added.is_empty());
        for (structure, Sequence { removed, added }) in self.sequences.iter().filter(is_changed) {
            let part =
                parts.entry((PartitionId::of_name(&structure.name), structure)).or_insert_with(|| empty(structure));
            part.mutations.extend(removed.iter().map(|item| Mutation::Remove { key: item.clone() }));
            part.mutations.extend(added.iter().map(|item| Mutation::Add { key: item.clone() }));
        }
        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        parts.into_iter().for_each(|((partition, _), part)| by_partition.entry(partition).or_default().push(part));
        by_partition
    }
}

pub(super) fn partition_of(structure: &Structure, key: &Data) -> PartitionId {
    if structure.kind == Kind::List { PartitionId::of_name(&structure.name) } else { PartitionId::of(key) }
}
