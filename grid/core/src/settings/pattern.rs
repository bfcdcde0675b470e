//! Settings whose value can differ by the name of a structure.
//!
//! A structure has several forms of name. `carts@eu` is `carts` with a partition key or a group, and
//! `replicated:carts` is the replicated map `carts`. The pattern `carts` reaches both, and a pattern that spells out the `@` or
//! the kind reaches only that form.
//!
//! A pattern that begins with `hazelcast:` came from an application's own configuration. It reaches only the kind that
//! it was given for, and yields to an operator's pattern that is as specific.

use std::collections::BTreeMap;

use filbert_protocol::Structure;
use serde::{Deserialize, Serialize};

/// Begins a pattern that is for ringbuffers alone. They share `capacity` with queues.
pub(super) const RINGBUFFER: &str = "ringbuffer:";
/// Begins the stored name of a replicated map, and so a pattern that is for those alone.
const REPLICATED: &str = "replicated:";
/// Begins a pattern that a [section](super::sections) has set.
pub(super) const SECTION: &str = "hazelcast:";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ByName<T> {
    pub default: T,
    /// By pattern, in which `*` stands for anything.
    pub patterns: BTreeMap<String, T>,
}

impl<T: Clone + Ord> ByName<T> {
    /// The value for the structure that is stored under this name.
    #[inline]
    pub fn of(&self, name: &str) -> T {
        if self.patterns.is_empty() {
            self.default.clone()
        } else {
            self.best_for(name).map_or(&self.default, |(_, value)| value).clone()
        }
    }

    /// The value for a ringbuffer, whose stored name does not show its kind.
    pub(crate) fn of_ringbuffer(&self, name: &str) -> T {
        self.best_of_kind(Some(RINGBUFFER), name).map_or(&self.default, |(_, value)| value).clone()
    }

    /// The value for a name with its `@key`. A role that is granted for `ada` must not open `ada@example.org`.
    pub fn of_whole_name(&self, name: &str) -> T {
        let name = Structure::given_name(name);
        let fitting = self.patterns.iter().filter(|(pattern, _)| matches(pattern, name));
        let best = fitting.max_by_key(|&(pattern, value)| (pattern == name, literal_length(pattern), value));
        best.map_or(&self.default, |(_, value)| value).clone()
    }

    pub(super) fn best_for(&self, name: &str) -> Option<(&str, &T)> {
        self.best_of_kind(name.starts_with(REPLICATED).then_some(REPLICATED), name)
    }

    /// An operator's pattern for the kind wins, then the name itself, then the pattern that spells out the most of it,
    /// then an operator's, then the greater value.
    fn best_of_kind(&self, kind: Option<&str>, stored_name: &str) -> Option<(&str, &T)> {
        let name = Structure::without_kind(stored_name);
        let base_name = name.split_once('@').map_or(name, |(base_name, _)| base_name);
        let is_plain = kind.is_none() && name == stored_name && !Structure::is_cache(name);
        let ranked = self.patterns.iter().filter_map(|(key, value)| {
            let of_section = key.strip_prefix(SECTION);
            let given = of_section.unwrap_or(key);
            let of_kind = kind.and_then(|kind| given.strip_prefix(kind));
            let pattern = of_kind.unwrap_or(given);
            let form = if pattern.contains('@') { name } else { base_name };
            let is_operators = of_section.is_none();
            let reaches = is_operators || is_plain || of_kind.is_some();
            let rank =
                (is_operators && of_kind.is_some(), pattern == form, literal_length(pattern), is_operators, value);
            (reaches && matches(pattern, form)).then_some((rank, key.as_str(), value))
        });
        ranked.max_by_key(|&(rank, ..)| rank).map(|(_, key, value)| (key, value))
    }

    /// Whether any name may have a value other than `value`.
    #[inline]
    pub(crate) fn may_differ_from(&self, value: T) -> bool {
        self.default != value || self.patterns.values().any(|other| *other != value)
    }

    pub fn values(&self) -> impl Iterator<Item = T> {
        self.patterns.values().chain([&self.default]).cloned()
    }

    pub fn most(&self) -> T {
        self.values().fold(self.default.clone(), T::max)
    }

    pub fn set(&mut self, pattern: Option<&str>, value: T) {
        match pattern {
            Some(pattern) => _ = self.patterns.insert(pattern.into(), value),
            None => self.default = value,
        }
    }
}

fn literal_length(pattern: &str) -> usize {
    pattern.bytes().filter(|&byte| byte != b'*').count()
}

pub(super) fn matches(pattern: &str, name: &str) -> bool {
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

#[cfg(test)]
fn numbered(patterns: &[&str]) -> ByName<usize> {
    ByName { default: 0, patterns: patterns.iter().map(|&pattern| String::from(pattern)).zip(1..).collect() }
}

#[test]
fn a_setting_reaches_every_form_of_a_name() {
    let setting = numbered(&["carts", "*-log", "carts@us", "*@asia", "carts-*", "lock@default"]);
    for name in
        ["carts", "carts@eu", "carts@default", "carts@a@b", "replicated:carts@eu", "_hz_rb_carts@eu", "carts@asia"]
    {
        assert_eq!((setting.of(name), setting.of_ringbuffer(name)), (1, 1), "{name}");
    }
    let names = ["audit-log@eu", "audit@eu-log", "carts@us", "other@asia", "lock@default", "lock@other"];
    assert_eq!(names.map(|name| setting.of(name)), [2, 0, 3, 4, 6, 0]);
    assert_eq!(["carts", "carts@eu", "replicated:carts@us"].map(|name| setting.of_whole_name(name)), [1, 0, 3]);
}

#[test]
fn a_pattern_with_a_kind_is_for_that_kind_alone_and_wins_there() {
    let setting = numbered(&["jobs", "replicated:*", "ringbuffer:j*"]);
    assert_eq!(["jobs", "replicated:jobs", "replicated:other@eu"].map(|name| setting.of(name)), [1, 2, 2]);
    assert_eq!(["jobs", "_hz_rb_jobs", "other"].map(|name| setting.of_ringbuffer(name)), [3, 3, 0]);
}
