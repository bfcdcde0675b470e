//! Puts a member's parts together, and takes them apart again.

mod config;
mod error;
mod exposure;
mod grid;
mod guarded;
mod leaving;

use std::{io, sync::Arc, time::Duration};

pub use config::Config;
pub use error::StartError;
use filbert_client::internal::{Answer, Backend, Feed};
use filbert_core::cluster::Profile;
use filbert_io::{DataDir, Directory, Disk, Host, Socket, sockets_available};
use filbert_protocol::{Error, Event, MapOp, Request, Result, Subscription, codec, wire};
use futures_util::future::BoxFuture;
pub use grid::Grid;
pub use guarded::Doorway;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::{
    control::{Cluster, ControlFile, Seeds},
    data::{
        catalog::{Catalogs, Stores},
        events::{Events, Sink, sieved},
        journal,
        partition::{Partitions, Saving},
        route::{Clients, Router},
        store::RedbFile,
        throttle::Throttles,
    },
    gateway::{Server, door::Door, lobby::Lobby},
    link::{Card, Lane, Links, security::Gate},
    services::load,
};

/// How many connections may be waiting to log in.
const LOBBY: usize = 8192;

pub(crate) struct Member {
    pub(crate) router: Arc<Router>,
    events: Arc<Events>,
    pub(crate) server: Arc<Server>,
    disk: Option<Arc<dyn Disk>>,
    timeout: Duration,
}

impl Member {
    /// Nothing is written until both the port and the directory are known to be free.
    pub(crate) async fn start(config: Config) -> Result<Arc<Self>, StartError> {
        config.check().map_err(StartError::Config)?;
        let settings = config.resolve();
        let host = Host::new(config.seams.clone()).map_err(StartError::System)?;
        // Until it is disarmed, a failure stops the tasks that have begun.
        let stops_tasks = host.stop_on_drop();
        let gate = Gate::open(&host, config.security.clone()).map_err(|error| StartError::Config(error.to_string()))?;
        let (door, plain_door) = Door::open(&host, &config).await?;
        let (address, plain_address) = (door.address.clone(), plain_door.as_ref().map(|door| door.address.clone()));
        let unusable = |error: io::Error| match (config.data_dir.clone().unwrap_or_default(), error.kind()) {
            (path, io::ErrorKind::WouldBlock) => StartError::DataDirInUse(path),
            (path, _) => StartError::DataDir(path, error),
        };
        let directory = match (&config.seams.disk, &config.data_dir) {
            (None, Some(path)) => Some(Arc::new(Directory::lock(path).map_err(unusable)?) as Arc<dyn DataDir>),
            (directory, _) => directory.clone(),
        };
        directory.as_deref().map_or(Ok(()), check_journal).map_err(unusable)?;
        let disk = directory.clone().map(|directory| directory as Arc<dyn Disk>);
        let control = ControlFile::open(&host, disk.clone(), &config.cluster_name)
            .await
            .map_err(|error| unusable(error.into()))?;
        directory.as_deref().map_or(Ok(()), |directory| check_catalogs(directory, &control)).map_err(unusable)?;
        let stores = Stores::open(&host, directory.clone(), &config.stores).await.map_err(unusable)?;

        let saving = match directory {
            Some(directory) => {
                let (known, persists) = (control.identity().journal, settings.persists());
                Some(
                    Saving::open(&host, directory, settings.journal_slack, (known, persists))
                        .await
                        .map_err(unusable)?,
                )
            }
            None => None,
        };

        let (identity, durable, events) = (control.identity(), disk.is_some(), Arc::new(Events::default()));
        let card = Card {
            cluster_name: identity.cluster_name,
            cluster: identity.cluster,
            member: identity.member,
            start: identity.start,
            address: address.clone(),
            durable,
        };
        let links = Links::new(host.clone(), card, gate, events.receiver());
        links.update_contacts(|contacts| *contacts = identity.contacts);
        let profile = Profile { plain_address, ..Profile::new(address, durable, config.settings) };
        let seeds = Seeds { addresses: config.join, expect: config.expect };
        let cluster = Cluster::new(host.clone(), links.clone(), profile, seeds, control);
        let throttles = Arc::new(Throttles::new(host.clone(), cluster.watch_settings()));
        let partitions =
            Partitions::start(host.clone(), cluster.clone(), links.clone(), events.clone(), saving, throttles.clone());
        let holder = partitions.clone();
        cluster.start(Arc::new(move |me| holder.holdings(me)));
        let catalogs = Catalogs::start(host.clone(), cluster.clone(), links.clone(), events.clone(), stores, throttles);
        host.spawn(events.clone().follow_members(host.clone(), cluster.clone(), links.clone(), partitions.clone()));

        let router = Arc::new(Router {
            host: host.clone(),
            links,
            cluster,
            partitions,
            catalogs,
            clients: Clients::default(),
            odometer: Arc::default(),
            refusals: Mutex::default(),
        });
        host.spawn(router.clone().free_abandoned_keys());
        host.spawn(load::keep_reporting(router.clone(), events.clone()));
        // Connections alone must not use up the descriptors that the disk and the peers need.
        let sockets = sockets_available();
        let in_lobby = LOBBY.min(sockets / 4);
        let (lobby, server) = (Lobby::new(in_lobby), Server::start(router.clone(), events.clone(), sockets - in_lobby));
        let member = Arc::new(Self { router, events, server, disk, timeout: settings.timeout });
        [door].into_iter().chain(plain_door).for_each(|door| host.spawn(door.serve(member.clone(), lobby.clone())));
        stops_tasks.disarm();
        Ok(member)
    }

    pub(crate) async fn ready(&self) {
        self.router.cluster.ready().await;
        self.router.catalogs.until_whole().await;
    }

    pub(crate) fn is_durable(&self) -> bool {
        self.disk.is_some()
    }

    async fn connected(&self) {
        while !self.router.cluster.status().connected && !self.router.host.is_stopped() {
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Stops at once, as in a crash, and lets go of the data directory.
    pub(crate) fn halt(&self) {
        let Router { host, cluster, partitions, catalogs, .. } = &*self.router;
        host.stop();
        cluster.halt();
        partitions.abandon();
        catalogs.close_stores();
        self.disk.iter().for_each(|disk| disk.release());
    }

    pub(crate) async fn serve_peer(&self, socket: Box<dyn Socket>) -> io::Result<()> {
        let Router { cluster, partitions, catalogs, .. } = &*self.router;
        let Some(link) = self.router.links.accept(socket, |hello| cluster.greet(hello)).await? else { return Ok(()) };
        match link.lane {
            Lane::Control => cluster.clone().serve(link).await,
            Lane::Replication => partitions.serve_replication(link).await,
            Lane::Copy => partitions.serve_copies(link).await,
            Lane::Forward => self.router.serve(link).await,
            Lane::Events => self.events.serve(link, partitions).await,
            Lane::Catalog => catalogs.serve(link).await,
        }
    }
}

/// It comes before the other files are opened, so that a directory which it refuses stays as it is.
fn check_journal(directory: &dyn DataDir) -> io::Result<()> {
    let control = ControlFile::NAME;
    // Positions mean something only in the cluster that gave them.
    if journal::check_formats(directory)? && !directory.list()?.iter().any(|name| name == control) {
        let why = format!("it has a journal but no {control}; put that back, or move `journal-*` away");
        return Err(io::Error::other(why));
    }
    Ok(())
}

/// A member that has been in a cluster has a file for its catalogs. Only other members can fill a new one.
fn check_catalogs(directory: &dyn DataDir, control: &ControlFile) -> io::Result<()> {
    let (file, known_members) = (RedbFile::NAME, control.identity().contacts.len());
    if known_members == 0 || directory.list()?.iter().any(|name| name == file) {
        return Ok(());
    }
    if known_members == 1 {
        let advice = "put it back, or to go on without its records copy in the one from a new data directory";
        return Err(io::Error::other(format!("{file} is missing, and no other member has the catalogs; {advice}")));
    }
    tracing::error!("{file} is missing; the catalogs must come from other members");
    Ok(())
}

impl Backend for Member {
    fn call(&self, request: Request) -> Answer<'_> {
        // What a client could not have sent might not fit between members either.
        let size = if let Request::Map(_, MapOp::Get { key }) = &request { key.size() } else { codec::size(&request) };
        if size > wire::MAX_MESSAGE {
            return Answer::now(Err(Error::too_large(size)));
        }
        match request.check_limits() {
            // A client would retry until the member has a lease, so an embedded caller waits for one.
            Ok(()) if request.describe().needs_leader => Answer::later(async move {
                let _ = timeout(self.timeout, self.connected()).await;
                self.router.call(request, self.timeout).await
            }),
            Ok(()) => self.router.call(request, self.timeout),
            Err(error) => Answer::now(Err(error)),
        }
    }

    fn subscribe(&self, subscription: Subscription, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let sink = sieved(Embedded(feed.clone()), &subscription, &self.router.cluster)?;
            let registration = self.events.subscribe(subscription, sink, self.timeout).await?;
            self.router.host.spawn(async move {
                feed.ended().await;
                drop(registration);
            });
            Ok(())
        })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.router.host.spawn(task);
    }

    fn unique(&self) -> u128 {
        u128::from(self.router.host.random()) << 64 | u128::from(self.router.host.random())
    }
}

/// A subscriber in this process. Its stream ends when the member lets go of it.
struct Embedded(Arc<Feed>);

impl Sink for Embedded {
    fn event(&self, event: &Event) {
        self.0.push(event.change.clone());
    }

    fn gap(&self) {
        self.0.gap();
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.0.end();
    }
}
