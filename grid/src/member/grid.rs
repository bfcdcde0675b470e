//! The handle through which an application runs a member.

use std::{fmt, io, marker::PhantomData, ops::Deref, sync::Arc};

use filbert_client::{Client, Value, internal::Backend};
use filbert_protocol::{DirectoryOp, Error, Kind, MemberId, Request, Structure};
use futures_util::FutureExt;
use tokio::runtime::{self, Runtime};

use super::{
    Member,
    code::{self, CodeError, Entry, MapStore},
};
use crate::{Config, StartError};

/// A member of a cluster, running in this process. It is a [`Client`] too.
///
/// End it with [`shutdown`](Self::shutdown). Dropping it stops it at once, which to the others is a
/// crash. Its handles outlive it, and then fail with [`ErrorKind::Closed`](crate::ErrorKind::Closed).
/// Its memory and its disk's threads are freed when the last of them is dropped.
pub struct Grid {
    member: Arc<Member>,
    client: Client,
    _threads: Threads,
}

/// The member's own runtimes, if it has any: one for requests, and then one for the control plane.
struct Threads(Vec<Runtime>);

impl Grid {
    /// Opens the port and the data directory, and begins to look for the cluster.
    ///
    /// It does not wait to join, since catalogs work without a cluster. Other operations wait up
    /// to their timeout for one; [`ready`](Self::ready) waits for as long as it takes.
    pub async fn start(mut config: Config) -> Result<Self, StartError> {
        config.check().map_err(StartError::Config)?;
        let threads = Threads::start(&mut config).map_err(StartError::System)?;
        let start = Member::start(config).boxed();
        let member = match threads.0.first() {
            Some(runtime) => runtime.spawn(start).await.map_err(|error| StartError::System(error.into()))??,
            None => start.await?,
        };
        Ok(Self { client: Client::over(member.clone()), member, _threads: threads })
    }

    /// Waits until this member has joined, the cluster has all the voters that it can, and a member
    /// that is new has been given the whole of every catalog.
    pub async fn ready(&self) {
        self.member.ready().boxed().await;
    }

    /// This member's id.
    pub fn id(&self) -> MemberId {
        self.member.links.me()
    }

    /// The `host:port` at which others reach this member.
    pub fn address(&self) -> String {
        self.member.links.own_info().address
    }

    /// The `host:port` at which it serves clients without TLS, if it was given [`Config::listen_plain`].
    pub fn plain_address(&self) -> Option<String> {
        self.member.cluster.plain_address()
    }

    /// This member's metrics in Prometheus's text format, to add to the service's own `/metrics`.
    /// [`status`](Client::status) has the same figures as values.
    pub async fn metrics(&self) -> String {
        crate::services::metrics::render(&self.member.administration).boxed().await
    }

    /// Lets any client run `function` on an entry of any map, by this name. It is atomic for its key, and is applied once.
    ///
    /// After a failover it may be run again, so it should change nothing but its entry. Register it on every embedded
    /// member, so that it outlasts any one of them.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let grid = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// grid.register_function("add", |entry: &mut filbert::Entry<String, i64>, amount: i64| {
    ///     let sum = entry.get().unwrap_or(&0) + amount;
    ///     entry.set(sum);
    ///     Ok(sum)
    /// });
    /// let sum: i64 = grid.map::<String, i64>("visits").execute("home", "add", &5_i64).await?;
    /// # assert_eq!(sum, 5);
    /// # Ok(()) }
    /// ```
    pub fn register_function<K: Value, V: Value, A: Value, R: Value>(
        &self,
        name: &str,
        function: impl Fn(&mut Entry<K, V>, A) -> Result<R, CodeError> + Send + Sync + 'static,
    ) {
        self.member.code.functions.write().insert(name.into(), code::erase(function).into());
    }

    /// Puts a map in front of a store, for every client. A miss is loaded from it, and a write is stored before it is
    /// answered, or later if the map has a `store.write-delay`. The first time, this also loads the store's
    /// [`keys`](MapStore::keys).
    ///
    /// The map keeps the live setting `store`. While no member that has registered the store is up, its misses and writes
    /// therefore fail.
    ///
    /// # Errors
    /// The cluster cannot change its settings now, or the store failed.
    pub async fn register_store<K: Value, V: Value>(&self, map: &str, store: impl MapStore<K, V>) -> crate::Result<()> {
        self.member.code.stores.write().insert(map.into(), Arc::new(code::Typed(store, PhantomData)));
        if self.member.cluster.settings().store_of(map).is_none() {
            self.settings().set(&format!("structure.{map}.store"), "provided").await?;
        }
        if self.member.cluster.settings().store_of(map).is_none() {
            return Err(Error::invalid(format!("`{map}` is no plain map, and cannot have a store")));
        }
        let structure = Structure { kind: Kind::Map, name: map.into() };
        self.member.call(Request::Directory(DirectoryOp::Create { structure })).await.map(drop)
    }

    #[doc(hidden)]
    pub fn http_access(&self) -> crate::HttpAccess {
        super::HttpAccess(self.member.clone())
    }

    /// A client that goes through this member, for code that works with either kind.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Hands this member's partitions, vote and unshared records to the others, and stops. It waits for
    /// as long as they are being taken, or as a member that stays could still take the only copy of a
    /// partition. Dropping the future stops the member at once.
    ///
    /// # Errors
    /// [`PartitionLost`](crate::ErrorKind::PartitionLost) if it stopped with what may be the only copy of some
    /// data, unless that is on its disk and the whole cluster is stopping.
    pub async fn leave(self) -> crate::Result<()> {
        // Boxed, or the depth of this future's type overflows the compiler's limit in the caller.
        self.member.leave().boxed().await
    }

    /// The same as [`leave`](Self::leave), but an error is logged.
    pub async fn shutdown(self) {
        if let Err(error) = self.leave().await {
            tracing::error!("{error}");
        }
    }
}

impl Deref for Grid {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Grid {
    fn drop(&mut self) {
        self.member.halt();
    }
}

impl Threads {
    fn start(config: &mut Config) -> io::Result<Self> {
        let mut threads = Self(Vec::new());
        if config.own_threads {
            // At least two, so that one long step does not hold up every request.
            let cores = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
            for (name, count) in [("filbert", config.threads.map_or(cores, usize::from)), ("filbert-control", 1)] {
                let mut runtime = runtime::Builder::new_multi_thread();
                threads.0.push(runtime.worker_threads(count).thread_name(name).enable_all().build()?);
            }
            config.seams.control_scheduler = Some(Arc::new(threads.0[1].handle().clone()));
        }
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A plain drop would block, which is not allowed within another runtime.
        self.0.drain(..).for_each(Runtime::shutdown_background);
    }
}

impl fmt::Debug for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grid").field("id", &self.id()).field("address", &self.address()).finish()
    }
}
