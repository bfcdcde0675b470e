//! Which features and protocol versions the cluster as a whole can use.

use super::{ClusterState, Profile};
use crate::features::{Abilities, Feature, Versions};

impl ClusterState {
    pub fn has(&self, feature: Feature) -> bool {
        self.abilities().all(|abilities| abilities.has(feature))
    }

    /// Those that all members speak.
    pub fn protocols(&self) -> Option<Versions> {
        self.abilities().try_fold(Versions::ANY, |shared, abilities| shared.shared_with(abilities.protocols))
    }

    /// Why a member may not join. Most features just fall out of use, but this one has promises to keep.
    pub fn objection_to(&self, Profile { abilities, .. }: &Profile) -> Option<String> {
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
