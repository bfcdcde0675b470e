//! Parses the path of an attribute into its steps.

use filbert_protocol::{Error, Result};

use crate::error::excerpt;

/// An attribute, such as `this`, `__key.region` or `wheels[any].size`.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    /// In [`canonical`] form.
    pub(crate) text: Box<str>,
    pub(super) of_key: bool,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Field(Box<str>),
    Item(usize),
    Any,
}

const THIS: &str = "this";
const KEY: &str = "__key";

/// Each step is a level of recursion.
const MAX_STEPS: usize = 64;

/// The one spelling by which a predicate and an index find each other.
pub(crate) fn canonical(text: &str) -> &str {
    text.trim_start_matches("this.")
}

impl Path {
    pub(crate) fn this() -> Self {
        Self { text: THIS.into(), of_key: false, steps: Vec::new() }
    }

    pub(crate) fn parse(given: &str) -> Result<Self> {
        let text = canonical(given);
        let of_key = text.strip_prefix(KEY).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let mut path = Self { text: text.into(), of_key, steps: Vec::new() };
        if text != THIS && text != KEY {
            let malformed = || Error::invalid(format!("the path `{}` is malformed or too long", excerpt(given)));
            path.steps = steps(path.within()).ok_or_else(malformed)?;
        }
        Ok(path)
    }

    /// Whether it names the whole key or the whole value.
    pub(crate) fn is_whole(&self) -> bool {
        self.steps.is_empty()
    }

    /// Whether it can lead to many values in one entry.
    pub(crate) fn has_any(&self) -> bool {
        self.steps.contains(&Step::Any)
    }

    /// The text after any `__key.`.
    pub(super) fn within(&self) -> &str {
        if self.of_key { self.text.get(KEY.len() + 1..).unwrap_or_default() } else { &self.text }
    }
}

fn steps(text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    let mut push = |step| (steps.len() < MAX_STEPS).then(|| steps.push(step));
    for part in text.split('.') {
        let (name, mut brackets) = part.split_at(part.find('[').unwrap_or(part.len()));
        // A JSON document may be an array itself.
        if !name.is_empty() {
            push(Step::Field(name.into()))?;
        } else if brackets.is_empty() {
            return None;
        }
        while !brackets.is_empty() {
            let (inside, rest) = brackets.strip_prefix('[')?.split_once(']')?;
            push(if inside == "any" { Step::Any } else { Step::Item(inside.parse().ok()?) })?;
            brackets = rest;
        }
    }
    Some(steps)
}
