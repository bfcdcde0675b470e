//! Which features and protocol versions the cluster as a whole can use.

use std::collections::BTreeSet;

use super::{ClusterState, Profile};
use crate::features::{Capabilities, Versions};

impl ClusterState {
    /// The features that this release and all members have.
    pub fn features(&self) -> BTreeSet<String> {
        let mut features = Capabilities::without(&[]).features;
        features.retain(|feature| self.capabilities().all(|member| member.features.contains(feature)));
        features
    }

    /// The versions that this release and all members speak.
    pub fn protocols(&self) -> Option<Versions> {
        self.capabilities().try_fold(Versions::OURS, |shared, member| shared.shared_with(member.protocols))
    }

    /// Why a member with this profile may not join.
    pub fn objection_to(&self, Profile { capabilities, .. }: &Profile) -> Option<String> {
        let mut live = self.sessions().map(|(_, profile)| profile.capabilities.protocols);
        let other = live.find(|other| other.shared_with(capabilities.protocols).is_none())?;
        Some(format!("it speaks protocol {}, and a live member only {other}", capabilities.protocols))
    }

    /// Whether the command at hand is from a log of format 1, which must replay to the state that it gave then.
    pub(super) fn speaks_protocol_1(&self) -> bool {
        self.sessions().all(|(_, profile)| profile.capabilities.protocols.newest == 1)
    }

    /// In protocol 1 a member could withhold `persistence`, and then nothing persisted anywhere.
    pub(super) fn withholds_persistence(&self) -> bool {
        self.speaks_protocol_1() && self.capabilities().any(|member| !member.features.contains("persistence"))
    }

    fn capabilities(&self) -> impl Iterator<Item = &Capabilities> {
        self.members.values().map(|member| &member.profile.capabilities)
    }
}
