//! Finds the items in which a follower's older copy differs from the primary's.
//!
//! The sketches are made when they are needed, since keeping them current would slow every write.

use std::collections::BTreeSet;

use filbert_protocol::Moment;

use crate::{
    reconcile::{Difference, Key, Sketch, Symbol},
    structures::{Effect, Item, Items},
};

/// A copy's items, hashed for comparing.
pub struct HashedItems {
    /// Drawn at random for each comparison, which it also names.
    pub key: Key,
    pub items: Items,
    /// In the order of the items.
    pub symbols: Vec<Symbol>,
    pub sketch: Sketch,
}

impl HashedItems {
    pub fn new(key: Key, items: Items) -> Self {
        let seed = key.seed();
        Self::seeded(key, items, |_| seed)
    }

    /// For a copy whose timers are of an earlier boot. Its entries with timers match none of the primary's, so they are
    /// all replaced.
    pub fn without_timers(key: Key, items: Items) -> Self {
        let seed = key.seed();
        Self::seeded(key, items, |item| if item.has_timers() { !seed } else { seed })
    }

    fn seeded(key: Key, items: Items, seed: impl Fn(Item<'_>) -> u64) -> Self {
        let symbols = Vec::from_iter(items.iter().map(|item| key.symbol(&item.digest(seed(item)), &[])));
        Self { key, sketch: Sketch::of(&symbols), items, symbols }
    }

    /// Compares whole lists, for a difference that is too large for the sketches.
    pub fn difference_from(&self, theirs: Vec<Symbol>) -> Difference {
        let mut theirs = BTreeSet::from_iter(theirs);
        let ours = Vec::from_iter(self.symbols.iter().copied().filter(|symbol| !theirs.remove(symbol)));
        Difference { ours, theirs: theirs.into_iter().collect() }
    }

    /// Whether the follower has enough of the items that it pays to leave those out.
    pub fn is_worth_using(&self, difference: &Difference) -> bool {
        difference.ours.len() <= self.symbols.len() * 3 / 4
    }

    /// The effects with which the primary adds the items that the follower lacks. The items were taken at `now`.
    pub fn additions(&self, lacking: Vec<Symbol>, now: Moment) -> Vec<Effect> {
        let lacking = BTreeSet::from_iter(lacking);
        let items = self.items.iter().zip(&self.symbols).filter(|(_, symbol)| lacking.contains(symbol));
        items.map(|(item, _)| item.addition(now)).collect()
    }

    /// The effects with which the follower removes the items that the primary does not have.
    pub fn removals(&self, outdated: Vec<Symbol>) -> Vec<Effect> {
        let outdated = BTreeSet::from_iter(outdated);
        let items = self.items.iter().zip(&self.symbols).filter(|(_, symbol)| outdated.contains(symbol));
        items.map(|(item, _)| item.removal()).collect()
    }
}
