//! What a cluster concludes from its earlier meetings with another. It is a plain state machine.
//!
//! Each set of prefixes is remembered apart, since a remote that took part in a purge under some may still hold deleted
//! records under others.

use filbert_catalog::{Doubts, Scope};
use filbert_core::reconcile::Key;

use crate::data::catalogs::registry::{Acquaintance, Purges, Standing};

impl Acquaintance {
    /// Whether both are one entry of the registry.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.is_same_copy(other) && self.name == other.name && self.prefixes == other.prefixes
    }

    /// Fills in the purges from what is `known`, and returns the ids that are in doubt. `has_vouched_for` is the last of
    /// our purges that the other cluster remembers, under these prefixes.
    pub(super) fn recall(&mut self, known: &[Self], last_purge: u64, has_vouched_for: u64, key: Key) -> Doubts {
        let mut doubts = Doubts::default();
        let mut purges = Purges { ours: last_purge, ..Purges::default() };
        for earlier in known.iter().filter(|it| it.is_same_copy(self)) {
            let Purges { ours, standing, vouched } = earlier.purges;
            let has_same_ids = earlier.prefixes == self.prefixes;
            let has_kept_up = ours >= last_purge || has_same_ids && has_vouched_for >= last_purge;
            let standing = if has_kept_up { standing } else { Standing::Behind };
            let scope = Scope { key, prefixes: earlier.prefixes.clone() };
            match standing {
                Standing::New => {}
                Standing::Cleared => doubts.cleared.push(scope),
                Standing::Behind => doubts.missed.push(scope),
            }
            if earlier.is(self) {
                // `ours` stays, so that a remote whose disk goes back to before a purge is found out.
                purges = Purges { ours, standing, ..purges };
            }
            purges.vouched = purges.vouched.max(if has_same_ids { vouched } else { 0 });
        }
        // Another cluster has taken the place of one that was never removed, as after a restore into new directories.
        let is_replaced = |it: &&Self| it.name == self.name && !it.is_excused && it.lineage != self.lineage;
        for replaced in known.iter().filter(is_replaced).filter(|it| it.purges.ours < last_purge) {
            doubts.missed.push(Scope { key, prefixes: replaced.prefixes.clone() });
            purges.standing = Standing::Behind;
        }
        self.purges = purges;
        doubts
    }

    fn is_same_copy(&self, other: &Self) -> bool {
        self.lineage == other.lineage && self.catalog == other.catalog
    }
}
