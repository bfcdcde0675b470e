//! How the [`ClusterState`] is stored and sent, in a way that leaves it room to grow.
//!
//! bincode has no field tags, so the fields that the state had in format 1 are frozen. After them comes a list of
//! [`Part`]s, which holds everything that was added since. A part that is empty is left out. So a newer release
//! reads any older file, and an older member can read a newer one's state until the new part is first used.
//!
//! To add to the state, give it a field with `#[serde(skip)]`, add a variant at the end of [`Part`], and list the
//! variant in [`ClusterState::parts`].

use std::collections::BTreeMap;

use filbert_protocol::{Data, MemberId, Name};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{BrokenLinks, ClusterState, given_up::GivenUp};

#[derive(Serialize, Deserialize)]
enum Part {
    GivenUp(GivenUp),
    Barred(BTreeMap<MemberId, bool>),
    BrokenLinks(BrokenLinks),
    Caches(BTreeMap<Name, Data>),
    Mappings(BTreeMap<Name, Data>),
}

/// A state that is encoded with its frozen fields only, as it is in files of format 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WithoutParts(#[serde(with = "ClusterState")] pub ClusterState);

impl ClusterState {
    fn parts(&self) -> Vec<Part> {
        let given_up = (!self.given_up.is_empty()).then(|| Part::GivenUp(self.given_up.clone()));
        let barred = (!self.barred.is_empty()).then(|| Part::Barred(self.barred.clone()));
        let broken = (!self.broken_links.is_empty()).then(|| Part::BrokenLinks(self.broken_links.clone()));
        let caches = (!self.caches.is_empty()).then(|| Part::Caches(self.caches.clone()));
        let mappings = (!self.mappings.is_empty()).then(|| Part::Mappings(self.mappings.clone()));
        [given_up, barred, broken, caches, mappings].into_iter().flatten().collect()
    }
}

impl Serialize for ClusterState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (WithoutParts(self.clone()), self.parts()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ClusterState {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (WithoutParts(mut state), parts): (_, Vec<Part>) = Deserialize::deserialize(deserializer)?;
        for part in parts {
            match part {
                Part::GivenUp(given_up) => state.given_up = given_up,
                Part::Barred(barred) => state.barred = barred,
                Part::BrokenLinks(links) => state.broken_links = links,
                Part::Caches(caches) => state.caches = caches,
                Part::Mappings(mappings) => state.mappings = mappings,
            }
        }
        Ok(state)
    }
}
