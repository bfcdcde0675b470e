//! What a member does on top of its partitions: queries, the directory, administration, backups, transactions and the user's code.
//!
//! A request for one partition goes straight to the [`Router`]. Every other request belongs to a [`Family`], and
//! the member registers one [`Service`] for each family in [`Services`]. Before either, [`work`] is asked whether it
//! takes the request, since it must know the caller. So must [`sql`].

pub(crate) mod administration;
pub(crate) mod backups;
pub(crate) mod buffers;
pub(crate) mod catalogs;
pub(crate) mod clients;
pub(crate) mod directory;
pub(crate) mod key_locks;
pub(crate) mod load;
pub(crate) mod messages;
pub(crate) mod metrics;
pub(crate) mod peer_calls;
pub(crate) mod queries;
pub(crate) mod sql;
pub(crate) mod survey;
pub(crate) mod traffic;
pub(crate) mod transactions;
pub(crate) mod work;
pub(crate) mod workers;

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Error, Family, Reply, Request, Result};
use futures_util::future::BoxFuture;

use crate::data::router::Router;

/// Serves one family of requests.
pub(crate) trait Service: Send + Sync {
    /// Runs a request. While the cluster cannot serve it, the service tries again for up to `retry_for`.
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>>;
}

/// The service for each family.
pub(crate) struct Services {
    pub(crate) data: Arc<dyn Service>,
    pub(crate) catalogs: Arc<dyn Service>,
    pub(crate) queries: Arc<dyn Service>,
    pub(crate) directory: Arc<dyn Service>,
    pub(crate) administration: Arc<dyn Service>,
    pub(crate) backups: Arc<dyn Service>,
}

impl Service for Services {
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>> {
        let service = match request.family() {
            Family::Data => &self.data,
            Family::Catalog => &self.catalogs,
            Family::Query => &self.queries,
            Family::Directory => &self.directory,
            Family::Administration => &self.administration,
            Family::Backup => &self.backups,
            Family::Work | Family::Sql => return Box::pin(async { Err(misrouted()) }),
        };
        service.call(request, retry_for)
    }
}

impl Service for Router {
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.scatter(request, None, retry_for))
    }
}

/// For a request whose description names a service that does not know it.
fn misrouted() -> Error {
    Error::unsupported("no service of this member takes that request")
}
