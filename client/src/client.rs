//! [`Client`], which makes the typed handles and sends the administrative requests.

use std::{fmt, sync::Arc};

use filbert_protocol::{
    AdminOp, MemberId, MemberLoad, Move, PartitionStatus, Remote, RemoteStatus, Request, Result, Status, Structure,
};

use crate::{Error, Statement, Transaction};
use crate::{Value, handles::*, internal::Backend};

/// The way into a cluster, whether over the network or through an embedded peer.
///
/// Structures need no creating: each exists from its first write.
#[derive(Clone)]
pub struct Client {
    backend: Arc<dyn Backend>,
}

impl Client {
    #[doc(hidden)]
    pub fn over(backend: Arc<dyn Backend>) -> Self {
        Self { backend }
    }

    /// For the `filbert` binary, which also sends what no handle does.
    #[doc(hidden)]
    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// The map of this name.
    pub fn map<K: Value, V: Value>(&self, name: &str) -> Map<K, V> {
        Map::new(self.named(name))
    }

    /// The map that Hazelcast's clients call the replicated map of this name. It is an ordinary one.
    pub fn replicated_map<K: Value, V: Value>(&self, name: &str) -> Map<K, V> {
        self.map(&Structure::replicated(name))
    }

    /// The multimap of this name.
    pub fn multimap<K: Value, V: Value>(&self, name: &str) -> MultiMap<K, V> {
        MultiMap::new(self.named(name))
    }

    /// The queue of this name.
    pub fn queue<T: Value>(&self, name: &str) -> Queue<T> {
        Queue::new(self.named(name))
    }

    /// The list of this name.
    pub fn list<T: Value>(&self, name: &str) -> List<T> {
        List::new(self.named(name))
    }

    /// The ringbuffer of this name.
    pub fn ringbuffer<T: Value>(&self, name: &str) -> Ringbuffer<T> {
        Ringbuffer::new(self.named(name))
    }

    /// The set of this name.
    pub fn set<T: Value>(&self, name: &str) -> Set<T> {
        Set::new(self.named(name))
    }

    /// The topic of this name.
    pub fn topic<T: Value>(&self, name: &str) -> Topic<T> {
        Topic::new(self.named(name))
    }

    /// The reliable topic of this name.
    pub fn reliable_topic<T: Value>(&self, name: &str) -> ReliableTopic<T> {
        ReliableTopic::new(self.named(&Structure::ringbuffer_of(name)))
    }

    /// The counter of this name.
    pub fn counter(&self, name: &str) -> Counter {
        Counter(self.named(name))
    }

    /// The id generator of this name.
    pub fn id_generator(&self, name: &str) -> IdGenerator {
        IdGenerator(self.named(name))
    }

    /// The atomic number of this name.
    ///
    /// The name of an atomic number or value, a fenced lock, a semaphore or a latch may end in `@group`. A group
    /// lives in one partition, so groups spread the load.
    pub fn atomic_long(&self, name: &str) -> AtomicLong {
        AtomicLong(self.named(&Structure::grouped(name)))
    }

    /// The atomic value of this name.
    pub fn atomic_reference<T: Value>(&self, name: &str) -> AtomicReference<T> {
        AtomicReference::new(self.named(&Structure::grouped(name)))
    }

    /// The fenced lock of this name.
    pub fn fenced_lock(&self, name: &str) -> FencedLock {
        FencedLock(self.named(&Structure::grouped(name)))
    }

    /// The semaphore of this name.
    pub fn semaphore(&self, name: &str) -> Semaphore {
        Semaphore(self.named(&Structure::grouped(name)))
    }

    /// The latch of this name.
    pub fn count_down_latch(&self, name: &str) -> CountDownLatch {
        CountDownLatch(self.named(&Structure::grouped(name)))
    }

    /// The lock of this name.
    pub fn lock(&self, name: &str) -> Lock {
        Lock::new(self.named(name))
    }

    /// The catalog of this name, as kept by the embedded peer or the member connected to longest.
    pub fn catalog<T: Value>(&self, name: &str) -> Catalog<T> {
        Catalog::new(self.named(name))
    }

    /// The names of the catalogs that the embedded peer, or the member connected to longest, keeps.
    pub async fn catalogs(&self) -> Result<Vec<String>> {
        let catalogs: Vec<Structure> = self.admin(AdminOp::Catalogs).await?;
        Ok(catalogs.into_iter().map(|catalog| catalog.name.into()).collect())
    }

    /// Joins a catalog to the same catalog in another cluster. The remote is stored, and is dialled until it is removed,
    /// so it need not be within reach now. No quorum is needed.
    ///
    /// ```no_run
    /// # async fn example(client: filbert_client::Client) -> filbert_client::Result<()> {
    /// use filbert_client::{Remote, RemoteDirection};
    ///
    /// let archive = Remote::new("archive", ["archive.example:5701"], "datasets");
    /// client.add_remote(archive.prefix("doi:10.5063/").direction(RemoteDirection::Pull)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if another remote has its name.
    pub async fn add_remote(&self, remote: Remote) -> Result<()> {
        self.admin(AdminOp::AddRemote { remote: Box::new(remote) }).await
    }

    /// Stops dialling a remote, and stops waiting for it in a purge. Returns whether there was one of this name.
    pub async fn remove_remote(&self, name: &str) -> Result<bool> {
        self.admin(AdminOp::RemoveRemote { name: name.into() }).await
    }

    /// The remotes that this cluster dials, and those that dial it.
    pub async fn remotes(&self) -> Result<Vec<RemoteStatus>> {
        self.admin(AdminOp::Remotes).await
    }

    /// The settings, most of which can be changed while the cluster runs.
    pub fn settings(&self) -> Settings {
        Settings { backend: self.backend.clone(), member: None }
    }

    /// The cluster's health. A member that is cut off answers too, and says that it is.
    pub async fn status(&self) -> Result<Status> {
        self.admin(AdminOp::Status).await
    }

    /// Who holds each partition, as far as the member that answers knows.
    pub async fn partitions(&self) -> Result<Vec<PartitionStatus>> {
        self.admin(AdminOp::Partitions).await
    }

    /// What each member did in the last second or so, and in which partitions. One that has not reported is left out.
    pub async fn load(&self) -> Result<Vec<MemberLoad>> {
        self.admin(AdminOp::Load).await
    }

    /// Begins the moves that would even out the load now, and returns them. It heeds neither `balance.enabled`
    /// nor the balancer's patience and cool-down.
    pub async fn rebalance(&self) -> Result<Vec<Move>> {
        self.admin(AdminOp::Rebalance { is_dry_run: false }).await
    }

    /// The moves that [`rebalance`](Self::rebalance) would make.
    pub async fn plan_rebalance(&self) -> Result<Vec<Move>> {
        self.admin(AdminOp::Rebalance { is_dry_run: true }).await
    }

    /// Lets every lost partition go on without its holders, and returns how many there were. Each takes
    /// what persisted in the newest copy at hand, or starts empty.
    pub async fn accept_loss(&self) -> Result<u64> {
        self.admin(AdminOp::AcceptLoss).await
    }

    /// Retires a member, which then stays out until it is [admitted](Self::admit_member). One with a live session is refused.
    pub async fn remove_member(&self, member: MemberId) -> Result<()> {
        self.admin(AdminOp::RemoveMember { member }).await
    }

    /// Lets a member that was removed join again. It takes a new id, and keeps its catalogs.
    pub async fn admit_member(&self, member: MemberId) -> Result<()> {
        self.admin(AdminOp::AdmitMember { member }).await
    }

    /// Refounds a cluster that has lost its quorum for good, from the members that remain.
    ///
    /// The others must really be gone: if they are only cut off, there will be two clusters.
    pub async fn recover(&self) -> Result<()> {
        self.admin(AdminOp::Recover).await
    }

    async fn admin<R: FromReply>(&self, op: AdminOp) -> Result<R> {
        R::from_reply(self.backend.call(Request::Admin(op)).await?)
    }

    /// A SQL statement. The members must have been built with SQL.
    ///
    /// ```no_run
    /// # async fn example(client: filbert::Client) -> filbert::Result<()> {
    /// use futures_util::TryStreamExt;
    ///
    /// let mut rows = client.sql("SELECT city, COUNT(*) AS n FROM people WHERE age > ? GROUP BY city").bind(&40).run().await?;
    /// while let Some(row) = rows.try_next().await? {
    ///     println!("{:?}: {:?}", row.get::<String>("city")?, row.get::<i64>("n")?);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn sql(&self, text: impl Into<String>) -> Statement {
        Statement::new(self.backend.clone(), text.into())
    }

    /// Runs `body` as one transaction, and commits if it returns `Ok`. All its writes are then applied, or none.
    ///
    /// After a conflict with another caller, a deadlock or a failure of the coordinating member, `body` is run again. So
    /// it should change nothing but through its [`Transaction`]. An error of its own is returned only if all that it had
    /// read was true at one moment.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// client
    ///     .transact(async |transaction| {
    ///         let accounts = transaction.map::<String, i64>("accounts");
    ///         for (name, change) in [("ada", -10), ("grace", 10)] {
    ///             let balance = accounts.get_for_update(name).await?.unwrap_or(0);
    ///             accounts.set(name, &(balance + change)).await?;
    ///         }
    ///         Ok::<_, filbert::Error>(())
    ///     })
    ///     .await?;
    /// # assert_eq!(client.map::<String, i64>("accounts").get("ada").await?, Some(-10));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of `body`. [`Conflict`](crate::ErrorKind::Conflict) if no run has committed in 30 s.
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) if the member was lost during the commit itself.
    pub async fn transact<T, E: From<Error>>(
        &self,
        body: impl AsyncFnMut(Transaction) -> Result<T, E>,
    ) -> Result<T, E> {
        crate::handles::transact(&self.backend, body).await
    }

    fn named(&self, name: &str) -> Named {
        Named { backend: self.backend.clone(), name: name.into(), thread: 0 }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
