//! Turns a predicate into what to look up.

use filbert_protocol::{IndexKind, IndexSpec};

use super::{Classes, leading};
use crate::{
    filter::{Rule, Test},
    read::Path,
    scalar::{Class, Key, Scalar},
};

/// What a query asks of an [`Index`](super::Index), the same in every partition.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// A literal is converted to the class of each value it meets, so it has a span in many classes.
    pub(super) spans: Vec<Span>,
    /// The classes of the values on which the predicate fails.
    pub(super) failing: Classes,
    /// A guess at how many rows it finds, in values looked up.
    cost: usize,
    /// Whether it is one range, of an attribute that has one value in each row.
    narrowable: bool,
}

/// Keys of one class, both ends included.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) class: Class,
    pub(super) low: Key,
    pub(super) high: Key,
    /// The hash of the value, if the span is a single value.
    pub(super) hash: Option<u32>,
}

/// Every partition looks up every value. Past this many, a scan is usually faster.
const MAX_LOOKUPS: usize = 4_096;
const CLOSED_RANGE: usize = 1_000;
const OPEN_RANGE: usize = 100_000;

impl Probe {
    /// Chooses the cheapest index. A hash index wins a tie, since it is faster.
    pub(crate) fn best(rule: &Rule, indexes: &[IndexSpec]) -> Option<(usize, Self)> {
        let probes = indexes.iter().enumerate().filter_map(|(at, index)| Some((at, Self::of(rule, index)?)));
        probes.min_by_key(|(at, probe)| (probe.cost, indexes[*at].kind == IndexKind::Sorted))
    }

    fn of(rule: &Rule, index: &IndexSpec) -> Option<Self> {
        match rule {
            Rule::Attribute(path, test) if leading(index) == Some(&path.text) => Self::of_test(path, test, index.kind),
            Rule::All(rules) => rules.iter().filter_map(|rule| Self::of(rule, index)).reduce(Self::and),
            Rule::Any(rules) => {
                rules.iter().try_fold(Self::default(), |all, rule| Some(all.or(Self::of(rule, index)?)))
            }
            _ => None,
        }
    }

    fn of_test(path: &Path, test: &Test, kind: IndexKind) -> Option<Self> {
        let (cost, range) = match test {
            Test::In(literals) => (Some(literals.len()).filter(|&count| count <= MAX_LOOKUPS)?, false),
            _ if kind == IndexKind::Hash => return None,
            Test::Fits(pattern) if pattern.prefix.is_empty() => return None,
            Test::Order { .. } => (OPEN_RANGE, true),
            Test::Between(_) | Test::Fits(_) => (CLOSED_RANGE, true),
        };
        let mut probe = Self { cost, narrowable: range && !path.has_any(), ..Self::default() };
        // Null is in no range.
        for class in Class::ALL.into_iter().filter(|&class| !range || class != Class::Null) {
            let fails = probe.cover(test, class).is_none();
            probe.failing.set(class, fails);
        }
        Some(probe)
    }

    /// Adds the values of this class that pass the test, unless it fails on them.
    fn cover(&mut self, test: &Test, class: Class) -> Option<()> {
        let bound = |literal: &Scalar<'_>| (literal.class() == class).then(|| literal.key());
        let (low, high) = match test {
            Test::In(literals) => {
                let point =
                    |it: &Scalar<'_>| Some(Span { class, low: bound(it)?, high: it.key(), hash: Some(it.hash()) });
                self.spans.extend(literals.for_class(class)?.iter().filter_map(point));
                return Some(());
            }
            Test::Order { less: true, bound: literals, .. } => {
                (Key::floor(class), bound(&literals.for_class(class)?[0])?)
            }
            Test::Order { less: false, bound: literals, .. } => {
                (bound(&literals.for_class(class)?[0])?, Key::ceiling(class))
            }
            Test::Between(literals) => {
                let bounds = literals.for_class(class)?;
                (bound(&bounds[0])?, bound(&bounds[1])?)
            }
            Test::Fits(pattern) => {
                let prefix = bound(&Scalar::Text(pattern.prefix.as_str().into()))?;
                (prefix.clone(), prefix.past_prefix())
            }
        };
        self.spans.push(Span { class, low, high, hash: None });
        Some(())
    }

    fn and(mut self, other: Self) -> Self {
        if !(self.narrowable && other.narrowable) {
            return if other.cost < self.cost { other } else { self };
        }
        for span in &mut self.spans {
            if let Some(other) = other.spans.iter().find(|other| other.class == span.class) {
                span.low = (&span.low).max(&other.low).clone();
                span.high = (&span.high).min(&other.high).clone();
            }
        }
        Self { failing: Classes(self.failing.0 | other.failing.0), cost: CLOSED_RANGE, ..self }
    }

    fn or(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        Self { failing: Classes(self.failing.0 | other.failing.0), cost: self.cost.saturating_add(other.cost), ..self }
    }
}
