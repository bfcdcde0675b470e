//! The definition of an index, as the control log and backups keep it.

use serde::{Deserialize, Serialize};

/// An index on a map.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexSpec {
    /// Paths, as in a predicate.
    pub attributes: Vec<String>,
    /// What it can answer.
    pub kind: IndexKind,
}

/// What an index can answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexKind {
    /// Equality.
    Hash,
    /// Equality, ranges and prefixes.
    Sorted,
}
