//! The keepers of a catalog as the cluster's state has them: every member with a session, reached over the links.

use std::{sync::Arc, time::Duration};

use filbert_catalog::{Answer, Call, Direction, Peers, Purge, View, ViewId};
use filbert_core::cluster::{self, Assignment, ClusterState, Command, Revision};
use filbert_protocol::{MemberId, Name, PartitionId, Result};
use futures_util::future::BoxFuture;

use super::Catalogs;
use crate::{
    control::Cluster,
    data::throttle::Throttles,
    link::{self, FRAME_HEADER, Lane, Links},
};

struct ClusterPeers {
    view: View,
    /// By partition.
    owners: Vec<MemberId>,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    throttles: Arc<Throttles>,
}

impl Catalogs {
    /// `None` while the partitions have nowhere to be.
    pub(super) fn peers(&self, state: &ClusterState, id: ViewId) -> Option<Arc<dyn Peers>> {
        // A catalog has nothing to copy, so the owner is where the partition is headed, even before it has moved.
        // A shift for load leaves the home as it was, and so changes no owner.
        let owner = |assignment: &Assignment| Some(assignment.home.first().or(assignment.target.first())?.member);
        let members = || state.members.keys().copied();
        let view = View {
            id,
            me: self.cluster.me(),
            keepers: state.sessions().map(|(session, _)| session.id.member).collect(),
            absent: members().filter(|&member| state.session_of(member).is_none()).collect(),
            durable: members().filter(|member| state.members[member].profile.durable).collect(),
            backups: state.backups(),
        };
        Some(Arc::new(ClusterPeers {
            view,
            owners: state.table.iter().map(owner).collect::<Option<_>>()?,
            cluster: self.cluster.clone(),
            links: self.links.clone(),
            throttles: self.throttles.clone(),
        }))
    }
}

impl Peers for ClusterPeers {
    fn view(&self) -> &View {
        &self.view
    }

    fn owner(&self, partition: PartitionId) -> MemberId {
        self.owners[partition.index()]
    }

    fn ask<'a>(&'a self, keeper: MemberId, call: &'a Call, timeout: Duration) -> BoxFuture<'a, Option<Answer>> {
        Box::pin(async move { self.links.call(keeper, call, timeout).await.ok() })
    }

    fn header_bytes(&self) -> usize {
        FRAME_HEADER
    }

    fn throttle<'a>(&'a self, direction: Direction, catalog: &'a Name, bytes: usize) -> BoxFuture<'a, ()> {
        let throttle = match direction {
            Direction::Sending => &self.throttles.sending,
            Direction::Receiving => &self.throttles.receiving,
        };
        Box::pin(async move { throttle.pass(&[(catalog, bytes)]).await })
    }

    fn commit_purge<'a>(&'a self, catalog: &'a Name, Purge { number, horizon }: Purge) -> BoxFuture<'a, Result<()>> {
        let placement = Revision(self.view.id.0);
        let purge = cluster::Purge { number, horizon };
        Box::pin(self.cluster.propose(Command::Purge { catalog: catalog.clone(), placement, purge }))
    }
}

impl link::Call for Call {
    const LANE: Lane = Lane::Catalog;
    type Answer = Answer;
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Call>("catalog");
}
