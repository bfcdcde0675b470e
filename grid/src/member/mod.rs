//! Puts a member's layers together, from the links up to the gateway, and takes them apart again.

mod backend;
mod code;
mod config;
mod error;
mod grid;
mod http_access;
mod leaving;
mod ports;
mod storage;

use std::{io, sync::Arc, time::Duration};

use code::Code;
pub use code::{CodeError, Entry, MapStore};
pub use config::Config;
pub use error::StartError;
use filbert_client::internal::Sequencer;
use filbert_core::cluster::Profile;
use filbert_io::{Disk, Host, Socket, sockets_available};
use filbert_protocol::CallerId;
use futures_util::future::BoxFuture;
pub use grid::Grid;
pub use http_access::HttpAccess;
use ports::Ports;
use storage::Storage;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::{
    control::{Cluster, Seeds},
    data::{
        catalogs::Catalogs,
        events::Events,
        partition::{OtherMemory, Partitions},
        router::Router,
        throttle::Throttles,
    },
    gateway::{Gateway, crowd::Crowd, pending::PendingConnections, port::Port, security::Authenticator, view::View},
    link::{
        Lane, Links, PeerInfo,
        mesh::{Mesh, PeerServer},
    },
    services::{
        Services,
        administration::Administration,
        backups::Backups,
        buffers::Buffers,
        catalogs::CatalogService,
        clients::Clients,
        directory::Directory,
        key_locks::KeyLockReaper,
        load::LoadReporter,
        peer_calls::PeerCalls,
        queries::{Queries, QueryLanes},
        sql::{Caller, Parts as SqlParts, Sql},
        survey::Survey,
        traffic::TrafficStats,
        transactions::Transactions,
        work::{Backlogs, Origin, Parts, Trouble, Work},
        workers::{Enlistment, Workers},
    },
};

/// How many connections may be waiting to log in.
const MAX_PENDING: usize = 8192;

/// Clones each of the named variables into the field of the same name.
macro_rules! wire {
    ($part:ident { $($shared:ident),* $(,)? }) => {
        $part { $($shared: $shared.clone(),)* }
    };
}

struct Member {
    host: Host,
    links: Arc<Links>,
    mesh: Arc<Mesh>,
    cluster: Arc<Cluster>,
    partitions: Arc<Partitions>,
    catalogs: Arc<Catalogs>,
    events: Arc<Events>,
    router: Arc<Router>,
    services: Arc<Services>,
    administration: Arc<Administration>,
    gateway: Arc<Gateway>,
    peer_calls: PeerCalls,
    work: Arc<Work>,
    /// This process as a caller, and as a worker.
    origin: Arc<Origin>,
    code: Arc<Code>,
    _enlistment: Enlistment,
    disk: Option<Arc<dyn Disk>>,
    /// How long a call from this process keeps trying.
    timeout: Duration,
}

impl Member {
    /// Nothing is written until both the port and the directory are known to be free.
    async fn start(config: Config) -> Result<Arc<Self>, StartError> {
        let timeout = config.resolve().timeout;
        let host = Host::new(config.seams.clone()).map_err(StartError::System)?;
        // Until it is disarmed, a failure stops the tasks that have begun.
        let stops_tasks = host.stop_on_drop();
        let authenticator = Authenticator::open(&host, config.security.clone())
            .map_err(|error| StartError::Config(error.to_string()))?;
        let ports = Ports::bind(&host, &config).await?;
        let Storage { disk, control, stores, journal } = Storage::open(&host, &config).await?;

        // The links and the control plane.
        let identity = control.identity();
        let info = PeerInfo {
            cluster_name: identity.cluster_name,
            cluster: identity.cluster,
            member: identity.member,
            start: identity.start,
            address: ports.main.address.clone(),
            durable: disk.is_some(),
        };
        let plain_address = ports.plain.as_ref().map(|port| port.address.clone());
        let profile = Profile { plain_address, ..Profile::new(info.address.clone(), info.durable, config.settings) };
        let events = Arc::new(Events::default());
        let links = Links::new(host.clone(), info, authenticator.clone(), events.receiver());
        links.update_contacts(|contacts| *contacts = identity.contacts);
        let seeds = Seeds { addresses: config.join, expect: config.expect };
        let cluster = Cluster::new(host.clone(), links.clone(), profile, seeds, control);

        // The data plane.
        let throttles = Arc::new(Throttles::new(host.clone(), cluster.watch_settings()));
        let other_memory = OtherMemory { catalogs: stores.memory.clone(), owns_process: config.owns_process };
        let partitions = Partitions::start(
            host.clone(),
            cluster.clone(),
            links.clone(),
            events.clone(),
            journal,
            throttles.clone(),
            other_memory,
        );
        let holder = partitions.clone();
        cluster.start(Arc::new(move |me| holder.holdings(me)));
        let catalogs = Catalogs::start(host.clone(), cluster.clone(), links.clone(), events.clone(), stores, throttles);
        let (mesh, call_backs) = Mesh::new(host.clone(), links.clone(), catalogs.clone());
        host.spawn(events.clone().follow_members(host.clone(), cluster.clone(), links.clone(), partitions.clone()));
        let router = Arc::new(Router::new(host.clone(), links.clone(), cluster.clone(), partitions.clone()));

        // The services.
        let clients = Clients::default();
        let traffic = Arc::<TrafficStats>::default();
        let survey = Arc::new(wire!(Survey { host, links, cluster, partitions, catalogs, traffic }));
        let buffers = Buffers::start(&host, partitions.clone(), clients.clone());
        let lanes = Arc::new(QueryLanes::new(&host));
        let queries = Arc::new(wire!(Queries { host, cluster, partitions, router, catalogs, buffers, lanes }));
        let directory = Arc::new(wire!(Directory { cluster, router, catalogs }));
        let workers = Workers::new(cluster.clone(), router.clone());
        let code = Arc::<Code>::default();
        let _enlistment = workers.enlist(Uuid::nil(), code.clone());
        let commits = Arc::new(Sequencer::new(CallerId(host.secret())));
        let transactions = Transactions::start(host.clone(), cluster.clone(), router.clone(), partitions.clone());
        let parts = wire!(Parts { host, cluster, router, queries, directory, survey, workers, transactions, commits });
        let parts = Arc::new(parts);
        let work = Work::new(parts.clone());
        let origin = Origin::new(Uuid::nil(), router.sequencer(), timeout.into());
        let trouble = Trouble::default();
        host.spawn(wire!(Backlogs { parts, origin, partitions, trouble }).run());
        let backlog_trouble = trouble;
        let credentials_warning = authenticator.warning();
        let administration = Arc::new(wire!(Administration {
            cluster,
            partitions,
            catalogs,
            survey,
            clients,
            traffic,
            workers,
            backlog_trouble,
            credentials_warning
        }));
        let services = Arc::new(Services {
            data: router.clone(),
            catalogs: Arc::new(wire!(CatalogService { catalogs, survey, queries })),
            queries: queries.clone(),
            directory,
            administration: administration.clone(),
            backups: Arc::new(wire!(Backups { cluster, router, survey, catalogs })),
        });
        let engine = config.sql.map(|engine| engine.0);
        let own = Caller { origin: origin.clone(), admit: Arc::new(Ok) };
        let sql = Sql::new(wire!(SqlParts { engine, host, cluster, router, services, queries, survey, work, own }));
        let peer_calls = wire!(PeerCalls { host, events, queries, survey, clients, workers, transactions, sql });
        host.spawn(wire!(KeyLockReaper { host, cluster, partitions, router, clients }).run());
        host.spawn(wire!(LoadReporter { host, cluster, partitions, events, clients, traffic }).run());

        // The gateway. Connections alone must not use up the descriptors that the disk and the peers need.
        let sockets = sockets_available();
        let max_pending = MAX_PENDING.min(sockets / 4);
        let max_connections = sockets - max_pending;
        let pending = PendingConnections::new(max_pending);
        let view = View::publish(&host, cluster.clone(), links.clone(), catalogs.clone());
        let connections = TaskTracker::new();
        let crowd = Arc::new(Crowd::new(&host));
        let gateway = Arc::new(wire!(Gateway {
            host,
            links,
            cluster,
            partitions,
            catalogs,
            events,
            router,
            services,
            work,
            sql,
            workers,
            clients,
            traffic,
            authenticator,
            view,
            connections,
            crowd,
            buffers,
            max_connections
        }));

        let member = Arc::new(Self {
            host,
            links,
            mesh,
            cluster,
            partitions,
            catalogs,
            events,
            router,
            services,
            administration,
            gateway,
            peer_calls,
            work,
            origin,
            code,
            _enlistment,
            disk,
            timeout,
        });
        member.host.spawn(member.mesh.clone().run(member.clone(), call_backs));
        let port = |peers| Port { gateway: member.gateway.clone(), pending: pending.clone(), peers };
        member.host.spawn(port(Some(member.clone())).serve(ports.main.listener));
        if let Some(plain) = ports.plain {
            member.host.spawn(port(None).serve(plain.listener));
        }
        stops_tasks.disarm();
        Ok(member)
    }

    async fn ready(&self) {
        self.cluster.ready().await;
        self.catalogs.until_whole().await;
    }

    fn is_durable(&self) -> bool {
        self.disk.is_some()
    }

    /// Stops at once, as in a crash, and lets go of the data directory.
    fn halt(&self) {
        self.host.stop();
        self.cluster.halt();
        self.partitions.abandon();
        self.catalogs.close_stores();
        self.disk.iter().for_each(|disk| disk.release());
        // Last, since it runs the application's destructors.
        self.code.clear();
    }
}

impl PeerServer for Member {
    fn serve_peer(&self, socket: Box<dyn Socket>) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async {
            let Some(link) = self.links.accept(socket, |hello| self.cluster.greet(hello)).await? else { return Ok(()) };
            match link.lane {
                Lane::Control => {
                    self.cluster.serve(link);
                    Ok(())
                }
                Lane::Replication => self.partitions.serve_replication(link).await,
                Lane::Copy => self.partitions.serve_copies(link).await,
                Lane::Forward => self.router.serve(link).await,
                Lane::Events => self.events.serve(link, &*self.partitions).await,
                Lane::Catalog | Lane::CallBack => self.mesh.accept(link).await,
                Lane::Services => self.peer_calls.serve(link).await,
            }
        })
    }
}
