//! Checks a transaction's parts against the structures, and turns their mutations into effects.

use std::collections::BTreeMap;

use filbert_protocol::{Data, Error, Kind, Mutation, Name, Part, Result, Thread};

use crate::structures::{
    Context, Effect, StructureId, Structures,
    keyed::Entry,
    map::{self, Cause},
    multimap, sequence, set,
};

impl Structures {
    /// A map's value for a key, a multimap's values, or each copy of an item.
    pub(crate) fn contents_of(&self, StructureId { kind, name }: &StructureId, key: &Data) -> Vec<Data> {
        match kind {
            Kind::Map => self.maps.get(name).and_then(|map| map.get(key)).map(Entry::value).into_iter().collect(),
            Kind::MultiMap => self.multimaps.values(name, key),
            Kind::Set => Vec::from_iter(self.sets.has(name, key).then(|| key.clone())),
            _ => self.sequences.iter(*kind, name).filter(|&item| item == key).cloned().collect(),
        }
    }

    /// Whether another thread than this one has locked the key.
    pub(crate) fn is_locked_against(&self, structure: &StructureId, key: &Data, by: &Thread) -> bool {
        self.key_locks.of(structure.kind, &structure.name).excludes(key, by)
    }

    /// The first item of a queue that is not among the reserved ones, with its place.
    pub(crate) fn first_unreserved<'a>(
        &self,
        queue: &Name,
        reserved: impl Iterator<Item = &'a Data>,
    ) -> Option<(usize, Data)> {
        let mut reserved = Tally::from_iter(reserved);
        let (at, item) = self.sequences.iter(Kind::Queue, queue).enumerate().find(|(_, item)| !reserved.take(item))?;
        Some((at, item.clone()))
    }

    pub(crate) fn removal_from_queue(queue: &Name, at: usize) -> Effect {
        Effect::Sequence(StructureId::new(Kind::Queue, queue), sequence::Effect::Remove { at, count: 1 })
    }

    /// Fails unless all that the part has read is still so, and all its mutations can be made.
    pub(crate) fn check(&self, Part { structure, reads, mutations }: &Part, context: Context) -> Result<()> {
        if reads.iter().any(|(key, contents)| self.contents_of(structure, key) != *contents) {
            return Err(Error::conflict(format!(
                "another caller has changed what the transaction read of {structure}"
            )));
        }
        if structure.kind == Kind::Queue {
            let removed = mutations.iter().filter(|it| matches!(it, Mutation::Remove { .. })).count();
            if self.places_of_removed(structure, mutations).len() < removed {
                return Err(Error::conflict(format!("another caller has taken the transaction's item of {structure}")));
            }
            if mutations.len() - removed > self.sequences.room_in_queue(&structure.name, context) + removed {
                return Err(Error::conflict(format!("{structure} has no room left for the transaction's items")));
            }
        }
        Ok(())
    }

    pub(crate) fn effects_of(&self, id: &StructureId, mutations: &[Mutation], context: Context) -> Vec<Effect> {
        let name = &id.name;
        let effect = |mutation: &Mutation| match (id.kind, mutation.clone()) {
            (Kind::Map, Mutation::Put { key, value, ttl }) => {
                Some(Effect::Map(name.clone(), map::put(&key, &value, map::timers(name, ttl, None, context))))
            }
            (Kind::Map, Mutation::Remove { key }) => {
                Some(Effect::Map(name.clone(), map::Effect::Remove { key, cause: Cause::Removed }))
            }
            (Kind::MultiMap, Mutation::Put { key, value, .. }) => {
                Some(Effect::MultiMap(name.clone(), multimap::Effect::Put(key, value)))
            }
            (Kind::MultiMap, Mutation::RemoveValue { key, value }) => {
                Some(Effect::MultiMap(name.clone(), multimap::Effect::Remove(key, value)))
            }
            (Kind::Set, Mutation::Add { key }) => Some(Effect::Set(name.clone(), set::Effect::Add(key))),
            (Kind::Set, Mutation::Remove { key }) => Some(Effect::Set(name.clone(), set::Effect::Remove(key))),
            (Kind::Queue | Kind::List, Mutation::Add { key }) => {
                Some(Effect::Sequence(id.clone(), sequence::Effect::Append(key)))
            }
            _ => None,
        };
        // Each removal moves the later items one place forward.
        let removals =
            self.places_of_removed(id, mutations).into_iter().enumerate().map(|(earlier, at)| {
                Effect::Sequence(id.clone(), sequence::Effect::Remove { at: at - earlier, count: 1 })
            });
        removals.chain(mutations.iter().filter_map(effect)).collect()
    }

    /// Where a queue or list has the items that these mutations remove, in order.
    fn places_of_removed(&self, StructureId { kind, name }: &StructureId, mutations: &[Mutation]) -> Vec<usize> {
        if !matches!(kind, Kind::Queue | Kind::List) {
            return Vec::new();
        }
        let removed = || mutations.iter().filter(|it| matches!(it, Mutation::Remove { .. })).map(Mutation::key);
        let mut wanted = Tally::from_iter(removed());
        let found = self.sequences.iter(*kind, name).enumerate().filter(|(_, item)| wanted.take(item));
        found.map(|(at, _)| at).take(removed().count()).collect()
    }
}

/// Items, each as many times as it was given.
struct Tally<'a>(BTreeMap<&'a Data, usize>);

impl<'a> FromIterator<&'a Data> for Tally<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Data>>(items: I) -> Self {
        let mut counts = BTreeMap::new();
        items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
        Self(counts)
    }
}

impl Tally<'_> {
    /// Says whether there was one to take.
    fn take(&mut self, item: &Data) -> bool {
        self.0.get_mut(item).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
