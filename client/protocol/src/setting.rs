//! A setting as members report it. The settings themselves are declared in the grid.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A setting, with the value that is in force on one member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Setting {
    /// Such as `backups`, or `structure.carts.ttl`.
    pub key: String,
    /// As it was written.
    pub value: String,
    /// The layer that it comes from.
    pub source: Source,
    /// The name or pattern that it was set for, if any.
    pub pattern: Option<String>,
    /// Whether it can be changed while the member runs.
    pub live: bool,
    /// What it means.
    pub about: String,
    /// What a value must be.
    pub expected: String,
}

/// Where a setting's value comes from, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// Nobody has set it.
    #[default]
    Default,
    /// The member was started with it.
    Start,
    /// It was set live for the cluster.
    Cluster,
    /// It was set live for this member.
    Member,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
