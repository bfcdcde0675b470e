//! Where connections come in: ports, logins and roles, and the connections of clients.
//!
//! A [`port`] accepts a connection, which counts as [`pending`] until it has shown who it is. A peer is then handed
//! to the member. A client goes through [`login`], and its [`connection`] speaks the Hazelcast client protocol.
//! Its [`intake`] takes turns with the rest of the [`crowd`]. Another cluster logs in as a [`remote`].
//! A Java client with Filbert's jar is a [`worker`] too.

mod arrivals;
mod catalog_writes;
mod completions;
mod connection;
pub(crate) mod crowd;
mod decoding;
mod intake;
mod login;
pub(crate) mod pending;
pub(crate) mod port;
mod remote;
mod replies;
pub(crate) mod security;
mod subscriber;
pub(crate) mod view;
mod worker;

use std::{sync::Arc, time::Duration};

use filbert_io::Host;
use security::{Authenticator, Principal};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::TaskTracker;

use crate::{
    control::Cluster,
    data::{catalogs::Catalogs, events::Events, partition::Partitions, router::Router},
    link::Links,
    services::{
        Services,
        buffers::Buffers,
        clients::Clients,
        sql::{Caller, Sql},
        traffic::TrafficStats,
        work::{Origin, Work},
        workers::Workers,
    },
};

/// How long a leaving member gives its clients to finish and go.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// What all of a member's client connections share.
pub(crate) struct Gateway {
    pub(crate) host: Host,
    pub(crate) links: Arc<Links>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) events: Arc<Events>,
    pub(crate) router: Arc<Router>,
    pub(crate) services: Arc<Services>,
    pub(crate) work: Arc<Work>,
    pub(crate) sql: Arc<Sql>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) clients: Clients,
    pub(crate) traffic: Arc<TrafficStats>,
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) view: watch::Receiver<Arc<view::View>>,
    pub(crate) connections: TaskTracker,
    pub(crate) crowd: Arc<crowd::Crowd>,
    pub(crate) buffers: Arc<Buffers>,
    /// How many connections the limit on open files allows.
    pub(crate) max_connections: usize,
}

impl Gateway {
    /// A user as the caller of SQL statements.
    pub(crate) fn sql_caller(&self, principal: &Principal, origin: &Arc<Origin>) -> Caller {
        let (principal, cluster) = (principal.clone(), self.cluster.clone());
        Caller { origin: origin.clone(), admit: Arc::new(move |request| principal.admit(request, &cluster)) }
    }

    /// Waits a little for clients, which by now see that this member is leaving, to close. Closing
    /// on a request in flight would leave its outcome unknown.
    pub(crate) async fn drain(&self) {
        self.connections.close();
        let _ = timeout(DRAIN_TIMEOUT, self.connections.wait()).await;
    }
}
