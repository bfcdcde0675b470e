//! What members tell each other over their channels, so that catalogs need no quorum. It is a plain state machine.
//!
//! Each member has a *presence*, which says whom it reaches. It is passed on to those that do not hear that member
//! directly, so all that are connected in any way learn the same links. The catalogs' metadata spreads in the same way.

use std::collections::BTreeMap;

use filbert_catalog::{Metadata, Node, Topology};
use filbert_core::cluster::MAX_CATALOGS;
use filbert_protocol::{MemberId, Name};
use serde::{Deserialize, Serialize};

/// Beyond this many presences, those of members that are out of reach are dropped.
const MAX_PRESENCES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Presence {
    /// The member's count of starts, and of changes since.
    pub(super) version: (u64, u64),
    pub(super) node: Node,
    pub(super) is_durable: bool,
    /// Stands for a topology and a set of catalogs, in all of which this member is whole and has merged.
    pub(super) settled: Option<u32>,
    /// By name, the remotes that it speaks to, or tries to.
    pub(super) remotes: BTreeMap<String, RemoteState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum RemoteState {
    /// With the reason.
    Unreachable(String),
    Merging,
    InStep,
}

/// All that is news to one neighbour.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rumour {
    presences: Vec<(MemberId, Presence)>,
    catalogs: Vec<(Name, Metadata)>,
}

#[derive(Default)]
pub(super) struct Gossip {
    pub(super) presences: BTreeMap<MemberId, Presence>,
    pub(super) catalogs: BTreeMap<Name, Metadata>,
}

/// What one neighbour has been told over its present channel.
#[derive(Default)]
pub(super) struct Told {
    presences: BTreeMap<MemberId, (u64, (u64, u64))>,
    catalogs: BTreeMap<Name, Metadata>,
}

impl Gossip {
    /// Replaces this member's own presence, under a new version if it has changed.
    pub(super) fn announce(&mut self, me: MemberId, starts: u64, presence: Presence) {
        let own = self.presences.entry(me).or_default();
        let presence = Presence { version: own.version, ..presence };
        if presence != *own {
            *own = Presence { version: (starts, own.version.1 + 1), ..presence };
        }
    }

    /// Says whether any of it was news.
    pub(super) fn hear(&mut self, me: MemberId, from: MemberId, rumour: Rumour) -> bool {
        let mut is_news = false;
        for (member, presence) in rumour.presences.into_iter().filter(|&(member, _)| member != me) {
            // A member whose directory was restored counts its starts from further back, so its own word goes first.
            let is_newer = |known: &Presence| {
                presence.version > known.version || member == from && presence.node.start != known.node.start
            };
            if self.presences.get(&member).is_none_or(is_newer) {
                self.presences.insert(member, presence);
                is_news = true;
            }
        }
        rumour.catalogs.into_iter().fold(is_news, |is_news, (name, metadata)| self.learn(name, metadata) | is_news)
    }

    /// Says whether it was news.
    pub(super) fn learn(&mut self, catalog: Name, metadata: Metadata) -> bool {
        // Each side of a split may have made as many catalogs as a cluster may have.
        let has_room = self.catalogs.len() <= MAX_CATALOGS * 2;
        let known = self.catalogs.get(&catalog).copied();
        let joint = known.map_or(metadata, |known| known.join(metadata));
        let is_news = known.map_or(has_room, |known| known != joint);
        if is_news {
            self.catalogs.insert(catalog, joint);
        }
        is_news
    }

    /// Call [`announce`](Self::announce) first.
    pub(super) fn topology(&mut self, me: MemberId) -> Topology {
        let topology = Topology::of(me, &self.presences.iter().map(|(&id, it)| (id, it.node.clone())).collect());
        if self.presences.len() > MAX_PRESENCES {
            self.presences.retain(|&member, _| topology.group_of(member).is_some());
        }
        topology
    }

    pub(super) fn news_for(
        &self,
        me: MemberId,
        neighbour: MemberId,
        told: &mut Told,
        topology: &Topology,
    ) -> Option<Rumour> {
        let mut rumour = Rumour::default();
        told.presences.retain(|&member, _| topology.group_of(member).is_some());
        for member in topology.keepers().filter(|&member| member != neighbour) {
            let presence = &self.presences[&member];
            let version = (presence.node.start, presence.version);
            let hears_it_directly = member != me && presence.node.neighbours.contains(&neighbour);
            if !hears_it_directly && told.presences.insert(member, version) != Some(version) {
                rumour.presences.push((member, presence.clone()));
            }
        }
        if told.catalogs != self.catalogs {
            let changed = self.catalogs.iter().filter(|&(name, metadata)| told.catalogs.get(name) != Some(metadata));
            rumour.catalogs = changed.map(|(name, &metadata)| (name.clone(), metadata)).collect();
            told.catalogs.extend(rumour.catalogs.iter().cloned());
        }
        (!rumour.presences.is_empty() || !rumour.catalogs.is_empty()).then_some(rumour)
    }
}

#[cfg(test)]
#[test]
fn members_in_a_chain_come_to_one_topology_and_then_fall_silent() {
    let members = [0, 1, 2, 3].map(MemberId);
    let neighbours = |me: MemberId| members.into_iter().filter(move |other| other.0.abs_diff(me.0) == 1);
    let mut gossips = members.map(|me| {
        let node = Node { neighbours: neighbours(me).collect(), ..Node::default() };
        let mut gossip = Gossip::default();
        gossip.announce(me, 1, Presence { node, ..Presence::default() });
        gossip
    });
    let mut told = BTreeMap::<_, Told>::new();
    let mut exchange = || {
        let mut rumours = 0;
        for (me, neighbour) in members.into_iter().flat_map(|me| neighbours(me).map(move |other| (me, other))) {
            let own = &mut gossips[me.0 as usize];
            let topology = own.topology(me);
            if let Some(rumour) = own.news_for(me, neighbour, told.entry((me, neighbour)).or_default(), &topology) {
                gossips[neighbour.0 as usize].hear(neighbour, me, rumour);
                rumours += 1;
            }
        }
        rumours
    };
    assert!((0..6).any(|_| exchange() == 0));
    let topologies = members.map(|me| gossips[me.0 as usize].topology(me));
    assert!(topologies.iter().all(|topology| *topology == topologies[0] && topology.keepers().count() == 4));
}
