//! What members of different releases can do together.
//!
//! Each announces its features, and one is used only while all members have it. That includes those who
//! are absent, since they may return as they were.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

/// The versions of the peer protocol that a member speaks. They come first, and the handshake is the same in
/// all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    pub oldest: u16,
    pub newest: u16,
}

impl Versions {
    pub const OURS: Self = Self { oldest: 2, newest: 2 };
    pub(crate) const ANY: Self = Self { oldest: 0, newest: u16::MAX };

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// An older copy is brought up to date by what differs.
    Differences,
    Persistence,
}

/// What a member announces. Features are names, so that an older release can read a newer one's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities {
    pub release: String,
    pub protocols: Versions,
    pub features: BTreeSet<String>,
}

impl Feature {
    pub const ALL: [Self; 2] = [Self::Differences, Self::Persistence];

    pub fn name(self) -> &'static str {
        match self {
            Self::Differences => "differences",
            Self::Persistence => "persistence",
        }
    }
}

impl Abilities {
    pub fn without(withheld: &[Feature]) -> Self {
        let features = Feature::ALL.into_iter().filter(|feature| !withheld.contains(feature));
        let features = features.map(|feature| feature.name().into()).collect();
        Self { release: env!("CARGO_PKG_VERSION").into(), protocols: Versions::OURS, features }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(feature.name())
    }
}
