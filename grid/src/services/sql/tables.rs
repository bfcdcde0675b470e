//! All that a SQL engine can reach of the cluster, on one user's behalf.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_io::Host;
use filbert_protocol::{
    Cursor, Data, IndexSpec, MapOp, MemberId, Name, PartitionId, Query, Reply, Request, Result, Select, Structure,
};
use filbert_query::{Plan, Schemas};

use super::Engine;
use crate::{
    control::Cluster,
    data::router::{Router, unexpected_reply},
    link::admission::Admission,
    services::{
        Service, Services,
        messages::{PeerAnswer, PeerCall},
        queries::Queries,
        survey::Survey,
        work::{Origin, Work},
    },
};

/// Each call outwaits a failover.
const RETRY_FOR: Duration = Duration::from_secs(15);
const MAX_MEMORY: usize = 1 << 30;
/// A member that dies is noticed long before this.
const FRAGMENT_WITHIN: Duration = Duration::from_secs(600);

/// The parts of the member that SQL uses.
pub(crate) struct Parts {
    pub(crate) engine: Option<Arc<dyn Engine>>,
    pub(crate) host: Host,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) router: Arc<Router>,
    pub(crate) services: Arc<Services>,
    pub(crate) queries: Arc<Queries>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) work: Arc<Work>,
    /// This process, which may do everything.
    pub(crate) own: Caller,
}

/// Whose statement it is.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) origin: Arc<Origin>,
    /// Refuses a request that the user may not make.
    pub(crate) admit: Arc<dyn Fn(Request) -> Result<Request> + Send + Sync>,
}

/// The cluster, within one user's roles.
#[derive(Clone)]
pub struct Tables {
    parts: Arc<Parts>,
    caller: Caller,
}

/// Reads those of a map's entries that this member can reach by itself.
pub struct Scan {
    parts: Arc<Parts>,
    map: Name,
    plan: Plan,
    indexes: Vec<IndexSpec>,
}

impl Tables {
    pub(super) fn new(parts: Arc<Parts>, caller: Caller) -> Self {
        Self { parts, caller }
    }

    /// Runs a request as if the user had sent it. A listing in its reply is not filtered.
    pub async fn call(&self, request: Request) -> Result<Reply> {
        let (Parts { work, router, services, host, .. }, Caller { origin, admit }) = (&*self.parts, &self.caller);
        let request = admit(request)?;
        request.check_limits()?;
        if work.takes(&request, origin) {
            // As a task of its own, so that a statement which is cancelled leaves no store half written.
            let (reply, answer) = futures_channel::oneshot::channel();
            let work = work.call(request, None, origin, Admission::default());
            host.spawn(async move { _ = reply.send(work.await) });
            return answer.await.unwrap_or_else(|_| Err(unexpected_reply()));
        }
        match request.partition() {
            Some(partition) => router.call(partition, request, RETRY_FOR).await,
            None => services.call(request, RETRY_FOR).await,
        }
    }

    /// Fails unless the user may read this map.
    pub fn may_read(&self, map: &str) -> Result<()> {
        (self.caller.admit)(Request::Map(map.into(), MapOp::Size)).map(drop)
    }

    /// Fails unless the user may write to this map.
    pub fn may_write(&self, map: &str) -> Result<()> {
        (self.caller.admit)(Request::Map(map.into(), MapOp::Clear)).map(drop)
    }

    /// The Compact schemas that this member knows.
    pub fn schemas(&self) -> Schemas {
        self.parts.cluster.state().schemas.clone()
    }

    /// A map's indexes.
    pub fn indexes(&self, map: &str) -> Vec<IndexSpec> {
        self.parts.cluster.state().indexes.get(map).cloned().unwrap_or_default()
    }

    /// The definition of one mapping.
    pub fn mapping(&self, name: &str) -> Option<Data> {
        self.parts.cluster.state().mappings.get(name).cloned()
    }

    /// The definitions of all mappings, whoever may see them.
    pub fn mappings(&self) -> BTreeMap<Name, Data> {
        self.parts.cluster.state().mappings.clone()
    }

    /// Defines or drops a mapping, on every member that answers.
    pub async fn set_mapping(&self, name: &Name, mapping: Option<Data>) -> Result<()> {
        self.may_write(name)?;
        let definitions = &self.parts.cluster.definitions;
        match mapping {
            Some(mapping) => definitions.set_mapping(name, mapping).await?,
            None => definitions.drop_mapping(name).await?,
        }
        self.parts.survey.spread_settings().await;
        Ok(())
    }

    /// How much memory this member's statements may take together.
    pub fn memory_limit(&self) -> usize {
        self.parts.queries.buffers.longest_result().min(MAX_MEMORY)
    }

    /// The member that can [`scan`](Self::scan) a partition of this map.
    pub fn reader_of(&self, map: &str, partition: PartitionId) -> MemberId {
        let Parts { cluster, .. } = &*self.parts;
        let primary = cluster.state().assignment(partition).primary.map(|seat| seat.session.member);
        primary.filter(|_| Structure::catalog_behind(map).is_none()).unwrap_or(cluster.me())
    }

    /// Has a member's engine run a fragment. The caller must have checked that the user may read what it scans.
    pub async fn run_fragment(&self, member: MemberId, fragment: Data) -> Result<Data> {
        if member == self.parts.cluster.me() {
            return self.parts.engine()?.run_fragment(self.clone(), fragment).await;
        }
        match self.parts.router.ask(member, &PeerCall::Fragment(fragment), FRAGMENT_WITHIN).await? {
            PeerAnswer::Fragment(result) => Ok(result),
            _ => Err(unexpected_reply()),
        }
    }

    /// Prepares to read a map, through its indexes if they fit the filter.
    pub fn scan(&self, map: &Name, filter: Option<Data>) -> Result<Scan> {
        self.may_read(map)?;
        let plan = Plan::compile(&Query { filter, select: Select::Entries, paging: None })?;
        Ok(Scan { parts: self.parts.clone(), map: map.clone(), plan, indexes: self.indexes(map) })
    }
}

impl Scan {
    /// Some entries from the cursor on, and where the rest begin. They include all that the filter admits.
    pub async fn step(&self, partition: PartitionId, cursor: Cursor) -> Result<(Option<Cursor>, Vec<(Data, Data)>)> {
        if Structure::catalog_behind(&self.map).is_none() {
            return self.parts.queries.step(&self.map, (&self.plan, &self.indexes), partition, cursor).await;
        }
        let scan = Request::Map(self.map.clone(), MapOp::Scan { partition, cursor, limit: 1024 });
        match self.parts.services.call(scan, RETRY_FOR).await? {
            Reply::EntryPage(next, entries) => Ok((next, entries)),
            _ => Err(unexpected_reply()),
        }
    }
}
