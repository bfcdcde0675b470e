//! What a Java application asks of its structures through `addMapConfig` and its kin.

use serde::{Deserialize, Serialize};

use crate::{IndexSpec, Kind, Name};

/// One section of a Hazelcast configuration, in terms of Filbert's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// The kind of structure that it is for.
    pub kind: Kind,
    /// A name, or a pattern with `*`.
    pub name: Name,
    /// Keys of settings with their values. A map's section has only those that differ from the default.
    pub settings: Vec<(String, String)>,
    /// A setting whose value is this number for each member that holds data.
    pub limit_per_member: Option<(String, u64)>,
    /// A map's indexes.
    pub indexes: Vec<IndexSpec>,
}

impl Section {
    /// Whether it can be for more than one name.
    pub fn is_pattern(&self) -> bool {
        self.name.contains('*')
    }

    /// Whether it asks for anything besides indexes.
    pub fn has_settings(&self) -> bool {
        !self.settings.is_empty() || self.limit_per_member.is_some()
    }
}
