//! Sketches of a store under another key, or of only some of its ids.
//!
//! Another cluster hashes its entries under a key of its own, and a remote may share only some prefixes. The store's own
//! sketches cannot be compared with either. So a *scoped* set of sketches is made by one walk of the entries, and then
//! kept current in memory by each commit.

use std::{collections::BTreeMap, sync::Arc};

use filbert_core::reconcile::{Key, Sketch, Symbol};
use filbert_protocol::PartitionId;

use super::{draft::Transition, index::symbol, notes::Entry};
use crate::{comparisons::Sketches, conflict};

/// How many sets of sketches are kept for remotes that are not connected now.
const MAX_UNUSED: usize = 4;

/// The ids that two stores compare, and the key under which they do.
#[derive(Debug, PartialEq, Eq)]
pub struct Scope {
    pub key: Key,
    /// With none, it has every id.
    pub prefixes: Vec<String>,
}

/// The most recently used comes last.
#[derive(Default)]
pub(super) struct Scopes(Vec<ScopedSketches>);

pub(super) struct ScopedSketches {
    scope: Arc<Scope>,
    /// A partition is left out until it has been walked, and again once it has outgrown its sketch.
    parts: BTreeMap<PartitionId, Sketch>,
}

impl Scope {
    /// A conflict goes with the id that it is about.
    pub fn contains(&self, id: &str) -> bool {
        self.prefixes.is_empty() || self.prefixes.iter().any(|prefix| conflict::user_id(id).starts_with(prefix))
    }

    fn symbol(&self, id: &str, entry: &Entry) -> Option<Symbol> {
        (entry.is_sound() && self.contains(id)).then(|| symbol(self.key, id, &entry.version))
    }
}

impl Scopes {
    /// The sketches of a scope, or else a partition that must be walked first.
    pub(super) fn get(&mut self, scope: &Arc<Scope>) -> Result<&ScopedSketches, PartitionId> {
        let scoped = self.entry(scope);
        PartitionId::all().find(|partition| !scoped.parts.contains_key(partition)).map_or(Ok(scoped), Err)
    }

    pub(super) fn insert(&mut self, scope: &Arc<Scope>, partition: PartitionId, sketch: Sketch) {
        self.entry(scope).parts.insert(partition, sketch);
    }

    pub(super) fn apply(&mut self, transitions: &[Transition]) {
        for ScopedSketches { scope, parts } in &mut self.0 {
            for Transition { id, before, after } in transitions {
                let partition = PartitionId::of_text(id);
                let Some(sketch) = parts.get_mut(&partition) else { continue };
                before.iter().filter_map(|entry| scope.symbol(id, entry)).for_each(|symbol| sketch.remove(symbol));
                after.iter().filter_map(|entry| scope.symbol(id, entry)).for_each(|symbol| sketch.insert(symbol));
                if sketch.is_crowded() {
                    parts.remove(&partition);
                }
            }
        }
    }

    pub(super) fn forget(&mut self, partition: PartitionId) {
        self.0.iter_mut().for_each(|scoped| _ = scoped.parts.remove(&partition));
    }

    fn entry(&mut self, scope: &Arc<Scope>) -> &mut ScopedSketches {
        let known = self.0.iter().position(|scoped| scoped.scope == *scope);
        let parts = known.map(|place| self.0.remove(place).parts).unwrap_or_default();
        let is_unused = |scoped: &ScopedSketches| Arc::strong_count(&scoped.scope) == 1;
        if self.0.iter().filter(|scoped| is_unused(scoped)).count() > MAX_UNUSED {
            self.0.iter().position(is_unused).map(|oldest| self.0.remove(oldest));
        }
        self.0.push_mut(ScopedSketches { scope: scope.clone(), parts })
    }
}

impl Sketches for ScopedSketches {
    fn sketch(&self, partition: PartitionId) -> &Sketch {
        &self.parts[&partition]
    }
}

pub(super) fn sketch_of(scope: &Scope, entries: &[(impl AsRef<str>, Entry)]) -> Sketch {
    Sketch::of(&Vec::from_iter(entries.iter().filter_map(|(id, entry)| scope.symbol(id.as_ref(), entry))))
}
