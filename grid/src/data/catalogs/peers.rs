//! Carries the keepers' calls over the channels, in both directions.

use std::{
    borrow::Cow,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use filbert_catalog::{Answer, Call, Direction, Group, Peers, Purge, Reach, Roster, View, Vouch};
use filbert_core::cluster::{self, Command};
use filbert_protocol::{Error, MemberId, Name, PartitionId, Result, codec};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Catalogs;
use crate::{
    control::Cluster,
    data::throttle::Throttles,
    link::{
        Links,
        channel::{self, Responder},
        mesh::Recipient,
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) enum MemberCall<'a> {
    /// A keeper's [`Answer`] follows.
    Keeper(Cow<'a, Call>),
    /// Has the remotes that the callee speaks to vouch for a purge. Their answers follow, by name.
    Remotes(Name, Cow<'a, Vouch>),
}

struct GroupPeers {
    /// Weak, because the catalogs own the keepers that own this. A stopped member would otherwise never be freed.
    catalogs: Weak<Catalogs>,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    throttles: Arc<Throttles>,
    view: View,
    reach: watch::Receiver<Arc<Reach>>,
    /// By partition.
    owners: Vec<MemberId>,
}

impl Catalogs {
    pub(super) fn peers(self: &Arc<Self>, group: &Group, reach: watch::Receiver<Arc<Reach>>) -> Arc<dyn Peers> {
        let view = View { group: group.id, me: self.links.me(), keepers: group.keepers.clone() };
        Arc::new(GroupPeers {
            catalogs: Arc::downgrade(self),
            cluster: self.cluster.clone(),
            links: self.links.clone(),
            throttles: self.throttles.clone(),
            view,
            reach,
            owners: group.owners(),
        })
    }
}

impl Throttles {
    /// Waits until these bytes of a catalog may pass.
    pub(super) async fn pass(&self, direction: Direction, catalog: &Name, bytes: usize) {
        let throttle = match direction {
            Direction::Sending => &self.sending,
            Direction::Receiving => &self.receiving,
        };
        throttle.pass(&[(catalog, bytes)]).await;
    }
}

impl Recipient for Catalogs {
    fn call(self: Arc<Self>, from: MemberId, call: Bytes, responder: Responder) {
        match codec::decode(&call) {
            Ok(MemberCall::Keeper(call)) => match self.keepers.read().get(&call.catalog).cloned() {
                Some(keeper) => {
                    self.host.spawn(async move { responder.answer(&keeper.answer(from, call.into_owned()).await) });
                }
                None => responder.answer(&Answer::Stale),
            },
            Ok(MemberCall::Remotes(catalog, vouch)) => {
                let catalogs = self.clone();
                self.host.spawn(async move { responder.answer(&catalogs.ask_own_remotes(&catalog, &vouch).await) });
            }
            Err(error) => tracing::warn!(member = %from, %error, "cannot read a call"),
        }
    }

    fn notice(&self, from: MemberId, notice: Bytes) {
        match codec::decode(&notice).map(|rumour| self.gossip.lock().hear(self.links.me(), from, rumour)) {
            Ok(true) => self.has_news.notify_one(),
            Ok(false) => {}
            Err(error) => tracing::warn!(member = %from, %error, "cannot read a rumour"),
        }
    }
}

impl Peers for GroupPeers {
    fn view(&self) -> &View {
        &self.view
    }

    fn reach(&self) -> &watch::Receiver<Arc<Reach>> {
        &self.reach
    }

    fn owner(&self, partition: PartitionId) -> MemberId {
        self.owners[partition.index()]
    }

    fn ask<'a>(&'a self, keeper: MemberId, call: &'a Call) -> BoxFuture<'a, Option<Answer>> {
        Box::pin(async move { self.links.channel(keeper)?.call(&MemberCall::Keeper(Cow::Borrowed(call))).await })
    }

    fn is_responsive(&self, keeper: MemberId) -> bool {
        self.links.channel(keeper).is_some_and(|channel| channel.is_responsive())
    }

    fn header_bytes(&self) -> usize {
        channel::HEADER
    }

    fn throttle<'a>(&'a self, direction: Direction, catalog: &'a Name, bytes: usize) -> BoxFuture<'a, ()> {
        Box::pin(self.throttles.pass(direction, catalog, bytes))
    }

    fn ask_remotes<'a>(&'a self, catalog: &'a Name, vouch: &'a Vouch) -> BoxFuture<'a, Result<Vec<bool>>> {
        Box::pin(async move {
            let catalogs = self.catalogs.upgrade().ok_or_else(|| Error::unavailable("the member has stopped"))?;
            catalogs.ask_remotes(catalog, vouch).await
        })
    }

    fn commit_purge<'a>(&'a self, catalog: &'a Name, roster: Roster, purge: Purge) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let state = self.cluster.state();
            // The command counts only under this placement, and any change of the roster ends that.
            let placement = state.placement.filter(|_| state.roster.0 == roster.revision);
            let placement = placement.ok_or_else(|| Error::unavailable("the members have changed meanwhile"))?;
            let purge = cluster::Purge { number: purge.number, horizon: purge.horizon };
            self.cluster.propose(Command::Purge { catalog: catalog.clone(), placement, purge }).await
        })
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check::<MemberCall<'static>>("catalog-call");
    crate::golden::check::<Answer>("catalog-answer");
    crate::golden::check::<super::gossip::Rumour>("catalog-rumour");
}
