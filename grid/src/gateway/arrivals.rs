//! Keeps a stock client's writes in order when its partition table changes under them.
//!
//! Such a client sends each write to the partition's owner. Just after a move, its last write to the old owner may still
//! be on its way from there, when its first to the new one arrives. So the new owner holds that write, and all behind
//! it, until the old one has finished with the client's.

use std::sync::Arc;

use filbert_client::internal::Turn;
use filbert_protocol::{MemberId, PartitionId};
use tokio::sync::watch;

use super::{Gateway, login::LoggedIn, view::View};
use crate::services::{messages::PeerCall, peer_calls::DRAIN_WITHIN};

/// What one connection knows of the partitions that have lately come to this member.
pub(super) struct Arrivals {
    views: watch::Receiver<Arc<View>>,
    view: Arc<View>,
    /// Those to which the client has written here since, each with its former owner.
    awaited: Vec<(PartitionId, MemberId)>,
}

impl Arrivals {
    pub(super) fn new(gateway: &Gateway) -> Self {
        let mut views = gateway.view.clone();
        let view = views.borrow_and_update().clone();
        Self { views, view, awaited: Vec::new() }
    }

    /// Call this before each batch of requests.
    #[inline]
    pub(super) fn refresh(&mut self) {
        if self.views.has_changed().unwrap_or(false) {
            self.view = self.views.borrow_and_update().clone();
            self.awaited.retain(|(partition, former)| self.view.arrivals.get(partition) == Some(former));
        }
    }

    /// Call this before each write.
    #[inline]
    pub(super) fn hold(&mut self, partition: PartitionId, gateway: &Arc<Gateway>, client: &LoggedIn) {
        let Some(&former) = self.view.arrivals.get(&partition) else { return };
        if self.awaited.contains(&(partition, former)) {
            return;
        }
        self.awaited.push((partition, former));
        let barrier = Turn::barrier(client.connection.writes.sequencer.clone(), partition);
        let drain = PeerCall::Drain(client.credentials.client, partition);
        let router = gateway.router.clone();
        gateway.host.spawn(async move {
            // If that member does not answer, the client's writes to it have failed too.
            let _ = router.ask(former, &drain, DRAIN_WITHIN).await;
            drop(barrier);
        });
    }
}
