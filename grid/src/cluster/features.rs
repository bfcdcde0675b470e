//! What members of different releases can do together.
//!
//! Each announces its features, and one is used only while all members have it. That includes those who
//! are absent, since they may return as they were.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{ClusterState, Profile};
use crate::link::Versions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    /// An older copy is brought up to date by what differs.
    Differences,
    Persistence,
}

/// What a member announces. Features are names, so that an older release can read a newer one's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Abilities {
    pub(crate) release: String,
    pub(crate) protocols: Versions,
    pub(crate) features: BTreeSet<String>,
}

impl Feature {
    pub(crate) const ALL: [Self; 2] = [Self::Differences, Self::Persistence];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Differences => "differences",
            Self::Persistence => "persistence",
        }
    }
}

impl Abilities {
    pub(crate) fn without(withheld: &[Feature]) -> Self {
        let features = Feature::ALL.into_iter().filter(|feature| !withheld.contains(feature));
        let features = features.map(|feature| feature.name().into()).collect();
        Self { release: env!("CARGO_PKG_VERSION").into(), protocols: Versions::OURS, features }
    }

    pub(super) fn has(&self, feature: Feature) -> bool {
        self.features.contains(feature.name())
    }
}

impl ClusterState {
    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.abilities().all(|abilities| abilities.has(feature))
    }

    /// Those that all members speak.
    pub(super) fn protocols(&self) -> Option<Versions> {
        self.abilities().try_fold(Versions::ANY, |shared, abilities| shared.shared_with(abilities.protocols))
    }

    /// Why a member may not join. Most features just fall out of use, but this one has promises to keep.
    pub(super) fn objection_to(&self, Profile { abilities, .. }: &Profile) -> Option<String> {
        let mut live = self.sessions().map(|(_, profile)| profile.abilities.protocols);
        if let Some(other) = live.find(|other| other.shared_with(abilities.protocols).is_none()) {
            return Some(format!("it speaks protocol {}, and a live member only {other}", abilities.protocols));
        }
        let lacks_persistence = !abilities.has(Feature::Persistence) && !self.policy().is_empty();
        lacks_persistence.then(|| "it lacks the feature `persistence`, which the cluster uses".into())
    }

    fn abilities(&self) -> impl Iterator<Item = &Abilities> {
        self.members.values().map(|member| &member.profile.abilities)
    }
}
