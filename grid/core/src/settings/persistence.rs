//! Which structures are kept on disk.
//!
//! One member's settings give it [`Rules`], a mode for every name. Members may have different rules, so the cluster
//! follows a [`Policy`] that takes the strongest of them for each name.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use filbert_protocol::codec;
use serde::{Deserialize, Serialize};

use super::{ByName, Layers};

/// The key of the setting.
pub const KEY: &str = "persistence";

/// When a write reaches the disk. The modes are in the order of their strength.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    None,
    /// Soon after the write is acknowledged.
    Async,
    /// Before the write is acknowledged.
    Sync,
}

/// A mode for every name.
pub type Rules = ByName<Mode>;

/// What some layers of settings say about persistence, without the built-in default.
#[derive(Default)]
pub struct Stated {
    pub default: Option<Mode>,
    patterns: BTreeMap<String, Mode>,
}

/// What the cluster does: for each name, the most that any of its rules ask for. So a member that was
/// started without the setting does not weaken it for the partitions that it happens to get.
#[derive(Debug, Default)]
pub struct Policy {
    rules: BTreeSet<Rules>,
    id: PolicyId,
    /// Whether every copy must be on a disk. Under the built-in default, one copy of each partition will do.
    pub needs_disks: bool,
}

/// Identifies a policy, also in the journal. The default is the policy under which nothing is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyId(u64);

/// The key of the setting for a pattern, or the bare one.
pub(crate) fn key_for(pattern: Option<&str>) -> String {
    pattern.map_or_else(|| KEY.into(), |pattern| format!("structure.{pattern}.{KEY}"))
}

/// The reverse of [`key_for`]. `None` if the key is another setting's.
pub(crate) fn pattern_in(key: &str) -> Option<Option<&str>> {
    match key.strip_suffix(KEY)? {
        "" => Some(None),
        prefix => prefix.strip_prefix("structure.")?.strip_suffix('.').map(Some),
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Async => "async",
            Self::Sync => "sync",
        })
    }
}

impl Stated {
    pub(crate) fn in_layers(layers: Layers<'_>) -> Self {
        let Rules { default, patterns } = layers.resolve().persistence;
        let mut each = [layers.start, layers.cluster].into_iter().chain(layers.member);
        Self { default: each.any(|layer| layer.contains_key(KEY)).then_some(default), patterns }
    }

    pub fn is_empty(&self) -> bool {
        self.each().next().is_none()
    }

    /// Each value with its pattern.
    pub fn each(&self) -> impl Iterator<Item = (Option<&str>, Mode)> {
        let patterns = self.patterns.iter().map(|(pattern, &mode)| (Some(pattern.as_str()), mode));
        patterns.chain(self.default.map(|mode| (None, mode)))
    }

    pub fn rules(&self, default: Mode) -> Rules {
        self.laid_over(Rules { default, patterns: BTreeMap::new() })
    }

    pub(crate) fn laid_over(&self, mut rules: Rules) -> Rules {
        self.each().for_each(|(pattern, mode)| rules.set(pattern, mode));
        rules
    }
}

impl Rules {
    pub fn are_empty(&self) -> bool {
        self.most() == Mode::None
    }

    /// Adds these rules unless the set already covers them, since any change to the set has every journal written anew.
    pub(crate) fn add_to(self, set: &mut BTreeSet<Self>) {
        if !set.iter().any(|kept| kept.cover(&self)) {
            set.retain(|kept| !self.cover(kept));
            set.insert(self);
        }
    }

    /// Whether these rules are sure to ask at least as much as the others for every name.
    fn cover(&self, others: &Self) -> bool {
        // Where the others choose one pattern, these choose the same or one that the others lack.
        let only_ours = self.patterns.iter().filter(|(pattern, _)| !others.patterns.contains_key(*pattern));
        let least_elsewhere = only_ours.map(|(_, &mode)| mode).fold(Mode::Sync, Mode::min);
        let least = self.values().fold(Mode::Sync, Mode::min);
        let least_for = |pattern| self.patterns.get(pattern).map_or(least, |&mode| mode.min(least_elsewhere));
        self.default.min(least_elsewhere) >= others.default
            && others.patterns.iter().all(|(pattern, &mode)| least_for(pattern) >= mode)
    }
}

impl Policy {
    pub fn of<'a>(rules: impl IntoIterator<Item = &'a Rules>) -> Self {
        let rules = BTreeSet::from_iter(rules.into_iter().filter(|rules| !rules.are_empty()).cloned());
        let id = if rules.is_empty() { 0 } else { xxhash_rust::xxh3::xxh3_64(&codec::encode(&rules)) | 1 };
        Self { rules, id: PolicyId(id), needs_disks: false }
    }

    pub fn id(&self) -> PolicyId {
        self.id
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether every acknowledged write is on disk.
    pub(crate) fn is_total(&self) -> bool {
        self.rules.iter().any(|rules| rules.values().all(|mode| mode == Mode::Sync))
    }

    pub fn mode_of(&self, name: &str) -> Mode {
        self.rules.iter().map(|rules| rules.of(name)).max().unwrap_or_default()
    }

    /// The mode of the names that a pattern stands for, or with `None` of the names that match no pattern.
    pub(crate) fn mode_for(&self, pattern: Option<&str>) -> Mode {
        let bare = || self.rules.iter().map(|rules| rules.default).max().unwrap_or_default();
        pattern.map_or_else(bare, |pattern| self.mode_of(pattern))
    }

    /// The strongest mode of any name, for effects that concern all structures.
    pub(crate) fn strongest(&self) -> Mode {
        self.rules.iter().map(Rules::most).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::{Mode::*, *};

    fn rules(default: Mode, patterns: &[(&str, Mode)]) -> Rules {
        Rules { default, patterns: patterns.iter().map(|&(pattern, mode)| (pattern.into(), mode)).collect() }
    }

    #[test]
    fn the_most_specific_rule_of_a_member_holds_and_the_strongest_of_all_members() {
        let one = rules(Async, &[("cart*", Sync), ("cart", None), ("cart-cache*", None)]);
        let names = ["other", "carts", "cart", "cart-cache-1", "replicated:carts", "cart@default"];
        assert_eq!(names.map(|name| Policy::of([&one]).mode_of(name)), [Async, Sync, None, None, Sync, None]);
        let both = Policy::of([&one, &rules(None, &[("cart", Async)]), &Rules::default()]);
        assert_eq!((both.mode_of("cart"), both.is_total()), (Async, false));
        assert_eq!(Policy::of([&one, &one, &Rules::default()]).id(), Policy::of([&one]).id());
    }

    proptest::proptest! {
        #[test]
        fn the_rules_that_are_left_out_of_a_set_change_no_names_mode(drawn: [[u8; 5]; 3]) {
            let mode = |number: u8| [None, Async, Sync].get(usize::from(number % 6)).copied();
            let all = drawn.map(|[default, numbers @ ..]| {
                let patterns = ["a*", "*b", "ab", "ab*"].into_iter().zip(numbers);
                let patterns = Vec::from_iter(patterns.filter_map(|(pattern, number)| Some((pattern, mode(number)?))));
                rules(mode(default).unwrap_or_default(), &patterns)
            });
            let mut kept = BTreeSet::new();
            all.iter().for_each(|rules| rules.clone().add_to(&mut kept));
            for name in ["a", "b", "ab", "abb", "abc", "acb", "c"] {
                assert_eq!(Policy::of(&kept).mode_of(name), Policy::of(&all).mode_of(name), "{name}");
            }
        }
    }
}
