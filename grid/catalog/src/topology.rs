//! How keepers arrange themselves, from nothing but who reaches whom. No quorum is asked.
//!
//! Keepers that all reach each other form a *group*, and share out the partitions by rendezvous hashing. The groups are
//! then joined into a tree by *pairs*: one keeper on each side, which compare their stores directly. In a tree each
//! record has one way to each group, so it crosses no link twice.
//!
//! An *edge* is always a group of its own. It may be far away or on a thin link, so no other keeper's writes or merges
//! should depend on it.
//!
//! Every keeper that knows the same links works out the same topology. Safety never rests on that: a keeper answers only
//! the calls that were made under its own view, and a put is idempotent.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use filbert_protocol::{MemberId, PartitionId, codec};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// What one keeper says of its links.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// Differs from one start to the next, so that a keeper which restarts is in a new group.
    pub start: u64,
    pub is_edge: bool,
    pub neighbours: BTreeSet<MemberId>,
}

/// The keepers that one keeper reaches, directly or through others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    /// The same on all that have this topology.
    pub id: u32,
    groups: Vec<Group>,
    pub pairs: Vec<Pairing>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Group {
    pub id: u32,
    /// Sorted.
    pub keepers: Vec<MemberId>,
    pub is_edge: bool,
}

/// A link between two groups. The parent's group is nearer to the root, which is the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Pairing {
    pub parent: MemberId,
    pub child: MemberId,
}

/// The links that both their ends have confirmed, among the keepers within reach.
struct Graph<'a> {
    nodes: &'a BTreeMap<MemberId, Node>,
    links: BTreeMap<MemberId, BTreeSet<MemberId>>,
}

impl Topology {
    /// `nodes` must have `me`.
    pub fn of(me: MemberId, nodes: &BTreeMap<MemberId, Node>) -> Self {
        let graph = Graph::around(me, nodes);
        let groups = graph.groups();
        let pairs = graph.tree(&groups);
        Self { id: fingerprint(&(&groups, &pairs)), groups, pairs }
    }

    pub fn keepers(&self) -> impl Iterator<Item = MemberId> {
        self.groups.iter().flat_map(|group| group.keepers.iter().copied())
    }

    pub fn group_of(&self, keeper: MemberId) -> Option<&Group> {
        self.groups.iter().find(|group| group.keepers.binary_search(&keeper).is_ok())
    }

    pub fn is_edge(&self, keeper: MemberId) -> bool {
        self.group_of(keeper).is_some_and(|group| group.is_edge)
    }

    pub(crate) fn parent_of(&self, keeper: MemberId) -> Option<MemberId> {
        self.pairs.iter().find(|pair| pair.child == keeper).map(|pair| pair.parent)
    }

    /// Those with which a keeper is paired, its parent first.
    pub(crate) fn partners_of(&self, keeper: MemberId) -> impl Iterator<Item = MemberId> {
        let children = self.pairs.iter().filter(move |pair| pair.parent == keeper).map(|pair| pair.child);
        self.parent_of(keeper).into_iter().chain(children)
    }
}

impl Group {
    /// The owner of each partition. When a keeper comes or goes, only its own partitions change hands.
    pub fn owners(&self) -> Vec<MemberId> {
        let owner = |partition: PartitionId| {
            let score = |keeper: &MemberId| xxh3_64_with_seed(&u16::from(partition).to_le_bytes(), keeper.0);
            self.keepers.iter().copied().max_by_key(score)
        };
        PartitionId::all().filter_map(owner).collect()
    }
}

impl<'a> Graph<'a> {
    fn around(me: MemberId, nodes: &'a BTreeMap<MemberId, Node>) -> Self {
        let mut links = BTreeMap::new();
        let mut unvisited = vec![me];
        while let Some(keeper) = unvisited.pop() {
            links.entry(keeper).or_insert_with(|| {
                let agrees = |other: &MemberId| nodes.get(other).is_some_and(|it| it.neighbours.contains(&keeper));
                let linked = BTreeSet::from_iter(nodes[&keeper].neighbours.iter().copied().filter(agrees));
                unvisited.extend(&linked);
                linked
            });
        }
        Self { nodes, links }
    }

    /// The best connected keepers choose first, and each joins the first group in which it reaches all.
    fn groups(&self) -> Vec<Group> {
        let is_edge = |keeper: &MemberId| self.nodes[keeper].is_edge;
        let mut keepers = Vec::from_iter(self.links.keys().copied());
        keepers.sort_by_cached_key(|keeper| Reverse(self.links[keeper].iter().filter(|it| !is_edge(it)).count()));
        let mut cliques = Vec::<BTreeSet<MemberId>>::new();
        for keeper in keepers {
            let fits = |clique: &&mut BTreeSet<_>| {
                !is_edge(&keeper) && !clique.iter().any(is_edge) && clique.is_subset(&self.links[&keeper])
            };
            match cliques.iter_mut().find(fits) {
                Some(clique) => _ = clique.insert(keeper),
                None => cliques.push([keeper].into()),
            }
        }
        let group = |clique: BTreeSet<MemberId>| Group {
            id: fingerprint(&Vec::from_iter(clique.iter().map(|keeper| (keeper, self.nodes[keeper].start)))),
            is_edge: clique.iter().any(is_edge),
            keepers: clique.into_iter().collect(),
        };
        let mut groups = Vec::from_iter(cliques.into_iter().map(group));
        groups.sort_by_key(|group| (group.is_edge, Reverse(group.keepers.len()), group.keepers[0]));
        groups
    }

    /// Grows a tree from the first group. It goes by way of edges only where it must, and keeps near to the root. Of
    /// equal parents a hash picks one, which spreads the children.
    fn tree(&self, groups: &[Group]) -> Vec<Pairing> {
        let mut depths = BTreeMap::from_iter(groups[0].keepers.iter().map(|&keeper| (keeper, 0)));
        let mut pairs = Vec::new();
        loop {
            let outward = depths.iter().flat_map(|(&parent, &depth)| {
                let children = self.links[&parent].iter().filter(|child| !depths.contains_key(child));
                children.map(move |&child| (Pairing { parent, child }, depth))
            });
            let cost = |&(Pairing { parent, child }, depth): &(Pairing, u32)| {
                let score = xxh3_64_with_seed(&parent.0.to_le_bytes(), child.0);
                (self.nodes[&parent].is_edge, self.nodes[&child].is_edge, depth, score)
            };
            let Some((pair, depth)) = outward.min_by_key(cost) else { return pairs };
            let joined = groups.iter().filter(|group| group.keepers.contains(&pair.child));
            depths.extend(joined.flat_map(|group| &group.keepers).map(|&keeper| (keeper, depth + 1)));
            pairs.push(pair);
        }
    }
}

/// A short stand-in for a value, by which two members find out whether they have the same.
pub fn fingerprint(value: &impl Serialize) -> u32 {
    xxh3_64(&codec::encode(value)) as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn nodes(count: u64, edges: &[u64], is_linked: impl Fn(u64, u64) -> bool) -> BTreeMap<MemberId, Node> {
        let node = |one: u64| {
            let neighbours = (0..count).filter(|&other| other != one && is_linked(one.min(other), one.max(other)));
            Node { start: 0, is_edge: edges.contains(&one), neighbours: neighbours.map(MemberId).collect() }
        };
        (0..count).map(|one| (MemberId(one), node(one))).collect()
    }

    fn groups(topology: &Topology) -> Vec<Vec<u64>> {
        topology.groups.iter().map(|group| group.keepers.iter().map(|keeper| keeper.0).collect()).collect()
    }

    #[test]
    fn a_broken_link_puts_one_of_its_ends_in_a_pair_with_the_third() {
        let topology = Topology::of(MemberId(2), &nodes(3, &[], |one, other| (one, other) != (1, 2)));
        assert_eq!(groups(&topology), [vec![0, 1], vec![2]]);
        assert_eq!(topology.pairs, [Pairing { parent: MemberId(0), child: MemberId(2) }]);
    }

    #[test]
    fn edges_come_and_go_without_changing_the_group() {
        let core = Topology::of(MemberId(0), &nodes(3, &[], |_, _| true));
        let with_edges = Topology::of(MemberId(0), &nodes(6, &[3, 4, 5], |_, _| true));
        assert_eq!(core.groups[0], with_edges.groups[0]);
        assert!(with_edges.pairs.len() == 3 && with_edges.pairs.iter().all(|pair| pair.parent.0 < 3));
    }

    #[test]
    fn a_link_counts_only_if_both_its_ends_say_so() {
        let mut nodes = nodes(2, &[], |_, _| true);
        nodes.get_mut(&MemberId(0)).unwrap().neighbours.clear();
        assert_eq!(groups(&Topology::of(MemberId(1), &nodes)), [vec![1]]);
    }

    proptest! {
        #[test]
        fn all_that_reach_each_other_agree_on_one_tree(links: u64, edges in proptest::collection::vec(0..7_u64, 0..4)) {
            let nodes = nodes(7, &edges, |one, other| links >> (one * 7 + other) & 1 == 1);
            let topology = Topology::of(MemberId(0), &nodes);
            prop_assert_eq!(topology.pairs.len() + 1, topology.groups.len());
            for keeper in topology.keepers() {
                prop_assert_eq!(&Topology::of(keeper, &nodes), &topology);
                let fellows = topology.group_of(keeper).unwrap().keepers.iter().copied();
                let mut needed = fellows.filter(|&other| other != keeper).chain(topology.partners_of(keeper));
                prop_assert!(needed.all(|other| nodes[&keeper].neighbours.contains(&other)));
            }
        }
    }
}
