//! Which structures are kept on disk.

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::Structure;
use serde::{Deserialize, Serialize};

use crate::codec;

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
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) default: Mode,
    /// By name, in which `*` stands for anything.
    pub(crate) patterns: BTreeMap<String, Mode>,
}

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

impl Mode {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text {
            "none" => Some(Self::None),
            "async" => Some(Self::Async),
            "sync" => Some(Self::Sync),
            _ => None,
        }
    }
}

impl Rules {
    pub(crate) fn are_empty(&self) -> bool {
        self.modes().all(|mode| mode == Mode::None)
    }

    fn modes(&self) -> impl Iterator<Item = Mode> {
        self.patterns.values().copied().chain([self.default])
    }

    /// The name itself wins, then the pattern that spells out the most of it, then the stronger mode.
    fn mode_of(&self, name: &str) -> Mode {
        let fitting = self.patterns.iter().filter(|(pattern, _)| matches(pattern, name));
        let rank =
            |(pattern, &mode): (&String, _)| (pattern == name, pattern.bytes().filter(|&b| b != b'*').count(), mode);
        fitting.map(rank).max().map_or(self.default, |(.., mode)| mode)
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
        self.rules.iter().any(|rules| rules.modes().all(|mode| mode == Mode::Sync))
    }

    pub(crate) fn mode_of(&self, name: &str) -> Mode {
        self.rules.iter().map(|rules| rules.mode_of(Structure::given_name(name))).max().unwrap_or_default()
    }

    /// For state that several structures share.
    pub(crate) fn strongest(&self) -> Mode {
        self.rules.iter().flat_map(Rules::modes).max().unwrap_or_default()
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    let find_in_order = |text| middle.split('*').try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    between.and_then(find_in_order).is_some()
}

#[cfg(test)]
mod tests {
    use super::{Mode::*, *};

    fn rules(default: Mode, patterns: &[(&str, Mode)]) -> Rules {
        Rules { default, patterns: patterns.iter().map(|&(pattern, mode)| (pattern.into(), mode)).collect() }
    }

    #[test]
    fn a_star_stands_for_anything() {
        for (pattern, name) in [("*", ""), ("a*", "a"), ("*.log", "a.log"), ("a*b*c", "a-c-b-c"), ("é*é", "éé")] {
            assert!(matches(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("a", "ab"), ("a*a", "a"), ("a*b*c", "a-c"), ("*b*a*", "ab")] {
            assert!(!matches(pattern, name), "{pattern} {name}");
        }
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
