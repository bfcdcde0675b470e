//! A setting that structures can have values of their own for.

use std::collections::BTreeMap;

use filbert_protocol::Structure;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ByName<T> {
    pub(crate) default: T,
    /// By name, in which `*` stands for anything.
    pub(crate) patterns: BTreeMap<String, T>,
}

impl<T: Copy + Ord> ByName<T> {
    /// The name itself wins, then the pattern that spells out the most of it, then the greater value.
    #[inline]
    pub(crate) fn of(&self, name: &str) -> T {
        if self.patterns.is_empty() {
            self.default
        } else {
            self.best_for(name).map_or(self.default, |(_, value)| value)
        }
    }

    pub(super) fn best_for(&self, name: &str) -> Option<(&str, T)> {
        let name = Structure::given_name(name);
        let fitting =
            self.patterns.iter().map(|(pattern, &value)| (&**pattern, value)).filter(|(it, _)| matches(it, name));
        fitting.max_by_key(|&(pattern, value)| (pattern == name, pattern.bytes().filter(|&b| b != b'*').count(), value))
    }

    /// Whether some name may have another value than this.
    #[inline]
    pub(crate) fn may_differ_from(&self, value: T) -> bool {
        self.default != value || !self.patterns.is_empty()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = T> {
        self.patterns.values().copied().chain([self.default])
    }

    pub(crate) fn most(&self) -> T {
        self.values().fold(self.default, T::max)
    }

    pub(crate) fn set(&mut self, pattern: Option<&str>, value: T) {
        match pattern {
            Some(pattern) => _ = self.patterns.insert(pattern.into(), value),
            None => self.default = value,
        }
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(head).and_then(|name| name.strip_suffix(tail));
    let find_in_order = |text| middle.split('*').try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    between.and_then(find_in_order).is_some()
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
