//! Lets members of different releases work together, so that they can be upgraded one at a time.
//!
//! Each member announces the [`Versions`] of the peer protocol that it speaks, and each link uses the newest that
//! both its ends do. A change that concerns the whole cluster, such as a new command in the control log, is a
//! feature instead. Members announce features by name, and one is used only while all members have it. That
//! includes the absent members, since they may return as they were.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

/// Every release that speaks one of our versions has these features, so nothing checks for them.
const REQUIRED: [&str; 2] = ["differences", "persistence"];

/// The features that an older member may lack, and that `features.withheld` can hold back. Code that needs one
/// must first look for it in [`ClusterState::features`](crate::cluster::ClusterState::features).
pub(crate) const OPTIONAL: &[&str] = &[];

/// A range of versions of the peer protocol. Its encoding is the same in all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    pub oldest: u16,
    pub newest: u16,
}

impl Versions {
    pub const OURS: Self = Self { oldest: 2, newest: 2 };

    pub fn shared_with(self, other: Self) -> Option<Self> {
        let shared = Self { oldest: self.oldest.max(other.oldest), newest: self.newest.min(other.newest) };
        (shared.oldest <= shared.newest).then_some(shared)
    }
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { oldest, newest } = self;
        if oldest == newest { write!(f, "{oldest}") } else { write!(f, "{oldest} to {newest}") }
    }
}

/// What a member announces of its release. Features are names, so that an older release can read a newer one's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    pub release: String,
    pub protocols: Versions,
    pub features: BTreeSet<String>,
}

impl Capabilities {
    pub(crate) fn without(withheld: &[&str]) -> Self {
        let features = REQUIRED.iter().chain(OPTIONAL.iter().filter(|feature| !withheld.contains(feature)));
        let features = features.map(|&feature| feature.into()).collect();
        Self { release: env!("CARGO_PKG_VERSION").into(), protocols: Versions::OURS, features }
    }
}
