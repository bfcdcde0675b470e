//! Frees the key locks of clients that have gone.
//!
//! Stock clients do not renew these. So a primary asks the other members after any holder that is not
//! connected to itself, and gives up on one that nobody has had for a minute.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use filbert_io::Host;
use filbert_protocol::{Request, UpkeepOp};
use futures_util::future::join_all;
use tokio::time::sleep;
use uuid::Uuid;

use super::{
    clients::Clients,
    messages::{PeerAnswer, PeerCall},
};
use crate::{
    control::Cluster,
    data::{partition::Partitions, router::Router},
};

const ASK_EVERY: Duration = Duration::from_secs(5);
/// How many roll calls in a row a client must miss.
const GRACE: u32 = 12;

pub(crate) struct KeyLockReaper {
    pub(crate) host: Host,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) router: Arc<Router>,
    pub(crate) clients: Clients,
}

impl KeyLockReaper {
    pub(crate) async fn run(self) {
        let mut missed = BTreeMap::<Uuid, u32>::new();
        loop {
            sleep(ASK_EVERY).await;
            let holders = self.partitions.key_holders();
            // An embedded holder has no connection, and its locks all have leases.
            let asked = holders.iter().flat_map(|(_, clients)| clients).filter(|client| !client.is_nil());
            let absent = self.roll_call(asked.copied().collect()).await.unwrap_or_default();
            missed =
                absent.into_iter().map(|client| (client, missed.get(&client).map_or(1, |calls| calls + 1))).collect();
            let frees = holders.into_iter().filter_map(|(partition, clients)| {
                let clients = Vec::from_iter(clients.into_iter().filter(|client| missed.get(client) > Some(&GRACE)));
                (!clients.is_empty()).then_some((partition, Request::Upkeep(partition, UpkeepOp::FreeKeys { clients })))
            });
            self.router.run_parts(frees.collect(), Duration::ZERO).await;
        }
    }

    /// Those of the clients that are connected to no member. `None` if there are none, or some member does not answer.
    async fn roll_call(&self, mut absent: BTreeSet<Uuid>) -> Option<BTreeSet<Uuid>> {
        self.clients
            .connected_among(absent.iter().copied().collect())
            .iter()
            .for_each(|client| _ = absent.remove(client));
        if absent.is_empty() || !self.cluster.lease().is_held(self.host.now()) {
            return None;
        }
        let state = self.cluster.state();
        let call = PeerCall::RollCall(absent.iter().copied().collect());
        let others = Vec::from_iter(state.sessions().map(|(it, _)| it.id.member).filter(|&it| it != self.cluster.me()));
        for answer in join_all(others.into_iter().map(|member| self.router.ask(member, &call, ASK_EVERY))).await {
            let Ok(PeerAnswer::Connected(present)) = answer else { return None };
            present.iter().for_each(|client| _ = absent.remove(client));
        }
        Some(absent)
    }
}
