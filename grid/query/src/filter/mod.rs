//! Predicates, compiled once and then applied to many rows.

mod attribute;
mod class;
mod java_regex;
mod pattern;
mod sql;

use std::collections::BTreeSet;

use filbert_protocol::{Comparison, Condition, Data, Error, PartitionId, Result};

pub(crate) use self::attribute::Test;
use self::{attribute::Literals, pattern::Pattern};
use crate::{
    Row, Schemas,
    read::{Node, Object, Path},
};

/// A predicate that is ready to apply, as for a listener.
#[derive(Debug)]
pub struct Filter {
    pub(crate) rule: Rule,
    /// The only partitions that can have matches, if it names any.
    pub(crate) partitions: Option<BTreeSet<PartitionId>>,
}

#[derive(Debug)]
pub(crate) enum Rule {
    All(Vec<Rule>),
    Any(Vec<Rule>),
    Not(Box<Rule>),
    Attribute(Path, Box<Test>),
    InstanceOf(String),
}

/// Each part is applied to every row, and each pattern may take a megabyte.
const MAX_PARTS: usize = 10_000;
const MAX_PATTERNS: usize = 256;
/// Each value in an `IN` list may be converted to every class.
const MAX_LISTED: usize = 100_000;

impl Filter {
    /// Compiles what a client sent.
    ///
    /// # Errors
    /// It is malformed, past a limit, or not one of the built-in predicates.
    pub fn compile(predicate: &Data) -> Result<Self> {
        let (condition, partitions) = match Condition::from_data(predicate)? {
            Condition::Partitions(keys, inner) => (*inner, Some(keys.iter().map(PartitionId::of).collect())),
            condition => (condition, None),
        };
        Ok(Self { rule: Compiler::default().rule(condition)?, partitions })
    }

    /// Whether the predicate holds for this row.
    ///
    /// # Errors
    /// The row cannot be read, or has an attribute that the predicate cannot be applied to.
    pub fn matches(&self, row: Row<'_>, schemas: &Schemas) -> Result<bool> {
        let admitted = self.partitions.is_none() || self.admits(PartitionId::of(&row.key.into()));
        Ok(admitted && self.rule.holds(row, schemas)?)
    }

    pub(crate) fn admits(&self, partition: PartitionId) -> bool {
        self.partitions.as_ref().is_none_or(|only| only.contains(&partition))
    }
}

impl Rule {
    pub(crate) const TRUE: Self = Self::All(Vec::new());

    pub(crate) fn holds(&self, row: Row<'_>, schemas: &Schemas) -> Result<bool> {
        let any_is = |rules: &[Self], wanted| {
            let mut answers = rules.iter().map(|rule| rule.holds(row, schemas).map(|holds| holds == wanted));
            answers.find(|answer| !matches!(answer, Ok(false))).unwrap_or(Ok(false))
        };
        match self {
            Self::All(rules) => Ok(!any_is(rules, false)?),
            Self::Any(rules) => any_is(rules, true),
            Self::Not(rule) => Ok(!rule.holds(row, schemas)?),
            Self::Attribute(path, test) => path.any(row, schemas, &mut |node| match node {
                Node::Enum(name) if matches!(**test, Test::In(_)) => test.passes(&name, path),
                node => path.scalar(node)?.map_or(Ok(false), |it| test.passes(&it, path)),
            }),
            Self::InstanceOf(name) => class::is_instance(Object::of(row.value)?.type_id, name),
        }
    }

    /// Moves each `not` into the comparisons under it, as Hazelcast does for a query, though not for a
    /// listener. That changes the meaning: `not (a < 5)` becomes `a >= 5`, which null does not meet.
    pub(crate) fn push_down_nots(self) -> Self {
        match self {
            Self::All(rules) => Self::All(rules.into_iter().map(Self::push_down_nots).collect()),
            Self::Any(rules) => Self::Any(rules.into_iter().map(Self::push_down_nots).collect()),
            Self::Not(rule) => rule.push_down_nots().negate(),
            rule => rule,
        }
    }

    fn negate(self) -> Self {
        match self {
            Self::All(rules) => Self::Any(rules.into_iter().map(Self::negate).collect()),
            Self::Any(rules) => Self::All(rules.into_iter().map(Self::negate).collect()),
            Self::Not(rule) => *rule,
            Self::Attribute(path, test) => match *test {
                Test::Order { less, or_equal, bound } => {
                    Self::Attribute(path, Test::Order { less: !less, or_equal: !or_equal, bound }.into())
                }
                test => Self::Not(Self::Attribute(path, test.into()).into()),
            },
            rule => Self::Not(rule.into()),
        }
    }
}

/// Counts what has been compiled, against the limits.
#[derive(Default)]
struct Compiler {
    parts: usize,
    patterns: usize,
    listed: usize,
}

impl Compiler {
    fn rule(&mut self, condition: Condition) -> Result<Rule> {
        count(&mut self.parts, 1, MAX_PARTS, "parts")?;
        let mut rules = |parts: Vec<_>| parts.into_iter().map(|part| self.rule(part)).collect::<Result<_>>();
        Ok(match condition {
            Condition::And(parts) => Rule::All(rules(parts)?),
            Condition::Or(parts) => Rule::Any(rules(parts)?),
            Condition::Not(inner) => Rule::Not(self.rule(*inner)?.into()),
            Condition::Sql(text) => self.rule(sql::parse(&text)?)?,
            leaf => self.leaf(leaf)?,
        })
    }

    fn leaf(&mut self, condition: Condition) -> Result<Rule> {
        use Comparison::*;
        let (path, test) = match condition {
            Condition::Always(true) => return Ok(Rule::TRUE),
            Condition::Always(false) => return Ok(Rule::Any(Vec::new())),
            Condition::InstanceOf(name) => return Ok(Rule::InstanceOf(name)),
            // So `tags[any] != 'a'` holds only if no tag is `a`.
            Condition::Compare(path, NotEqual, value) => {
                return Ok(Rule::Not(self.leaf(Condition::Compare(path, Equal, value))?.into()));
            }
            Condition::Compare(path, Equal, value) => (path, Test::In(Literals::new(&[value], true)?)),
            Condition::Compare(_, _, None) => return Err(Error::invalid("nothing is less or greater than null")),
            Condition::Compare(path, comparison, value) => {
                let less = matches!(comparison, Less | AtMost);
                let or_equal = matches!(comparison, AtMost | AtLeast);
                (path, Test::Order { less, or_equal, bound: Literals::new(&[value], false)? })
            }
            Condition::Between(path, low, high) => (path, Test::Between(Literals::new(&[low, high], false)?)),
            Condition::In(path, values) => {
                count(&mut self.listed, values.len(), MAX_LISTED, "values in lists")?;
                (path, Test::In(Literals::new(&values, true)?))
            }
            // A null pattern is met by null alone.
            Condition::Pattern(path, _, None) => (path, Test::In(Literals::new(&[None], true)?)),
            Condition::Pattern(path, syntax, Some(text)) => {
                count(&mut self.patterns, 1, MAX_PATTERNS, "patterns")?;
                (path, Test::Fits(Pattern::compile(syntax, &text)?))
            }
            _ => return Err(Error::unsupported("a partition predicate cannot be inside another predicate")),
        };
        Ok(Rule::Attribute(Path::parse(&path)?, test.into()))
    }
}

fn count(counter: &mut usize, more: usize, limit: usize, what: &str) -> Result<()> {
    *counter += more;
    if *counter > limit { Err(Error::invalid(format!("the predicate has more than {limit} {what}"))) } else { Ok(()) }
}
