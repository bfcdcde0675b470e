use std::{fmt, sync::Arc};

use filbert_protocol::{AdminOp, MemberId, Request, Result, Status};

use crate::{
    Catalog, Lock, Map, Set, Topic, Value,
    handles::{FromReply, Named},
    internal::Backend,
};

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

    /// The map of this name.
    pub fn map<K: Value, V: Value>(&self, name: &str) -> Map<K, V> {
        Map::new(self.named(name))
    }

    /// The set of this name.
    pub fn set<T: Value>(&self, name: &str) -> Set<T> {
        Set::new(self.named(name))
    }

    /// The topic of this name.
    pub fn topic<T: Value>(&self, name: &str) -> Topic<T> {
        Topic::new(self.named(name))
    }

    /// The lock of this name.
    pub fn lock(&self, name: &str) -> Lock {
        Lock::new(self.named(name))
    }

    /// The catalog of this name, as kept by the embedded peer or the member connected to longest.
    pub fn catalog<T: Value>(&self, name: &str) -> Catalog<T> {
        Catalog::new(self.named(name))
    }

    /// The cluster's health. A member that is cut off answers too, and says that it is.
    pub async fn status(&self) -> Result<Status> {
        self.admin(AdminOp::Status).await
    }

    /// Restarts every lost partition empty, and returns how many there were.
    pub async fn accept_loss(&self) -> Result<u64> {
        self.admin(AdminOp::AcceptLoss).await
    }

    /// Retires a member that will not return. One with a live session is refused.
    pub async fn remove_member(&self, member: MemberId) -> Result<()> {
        self.admin(AdminOp::RemoveMember { member }).await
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

    fn named(&self, name: &str) -> Named {
        Named { backend: self.backend.clone(), name: name.into() }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
