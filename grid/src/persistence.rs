//! Which structures are kept on disk.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{codec, settings::ByName};

/// When a write reaches the disk. They are in the order of their strength.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Mode {
    #[default]
    None,
    /// Soon after it is acknowledged.
    Async,
    /// Before.
    Sync,
}

/// One member's settings.
pub(crate) type Rules = ByName<Mode>;

/// What the cluster does: for each name, the most that any member's rules ask for. So a member that was
/// started without the setting does not weaken it for the partitions that it happens to get.
#[derive(Debug, Default)]
pub(crate) struct Policy {
    rules: BTreeSet<Rules>,
    id: PolicyId,
}

/// Tells policies apart, on disk too. The default is that under which nothing is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PolicyId(u64);

impl Rules {
    pub(crate) fn are_empty(&self) -> bool {
        self.most() == Mode::None
    }
}

impl Policy {
    pub(crate) fn of<'a>(rules: impl IntoIterator<Item = &'a Rules>) -> Self {
        let rules = BTreeSet::from_iter(rules.into_iter().filter(|rules| !rules.are_empty()).cloned());
        let id = if rules.is_empty() { 0 } else { xxhash_rust::xxh3::xxh3_64(&codec::encode(&rules)) | 1 };
        Self { rules, id: PolicyId(id) }
    }

    pub(crate) fn id(&self) -> PolicyId {
        self.id
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// Whether every acknowledged write is on disk.
    pub(crate) fn is_total(&self) -> bool {
        self.rules.iter().any(|rules| rules.values().all(|mode| mode == Mode::Sync))
    }

    pub(crate) fn mode_of(&self, name: &str) -> Mode {
        self.rules.iter().map(|rules| rules.of(name)).max().unwrap_or_default()
    }

    /// For state that several structures share.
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
}
