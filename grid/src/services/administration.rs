//! What an operator asks of this member or of the cluster. The control plane answers most of it.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{AdminOp, JournalStatus, Kind, Reply, Request, Result, Status, Structure};
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::{
    Service, clients::Clients, misrouted, survey::Survey, traffic::TrafficStats, work::Trouble, workers::Workers,
};
use crate::{
    control::Cluster,
    data::{catalogs::Catalogs, partition::Partitions},
};

pub(crate) struct Administration {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) clients: Clients,
    pub(crate) traffic: Arc<TrafficStats>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) backlog_trouble: Trouble,
    /// Says so while the member's credentials cannot be read again.
    pub(crate) credentials_warning: watch::Receiver<Option<String>>,
}

impl Service for Administration {
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let Request::Admin(op) = request else { return Err(misrouted()) };
            match op {
                AdminOp::Status => Ok(Reply::Status(Box::new(self.status()))),
                AdminOp::Meters => Ok(Reply::Load(self.survey.meters().await)),
                AdminOp::Catalogs => {
                    let names = self.catalogs.list(retry_for).await?;
                    Ok(Reply::Structures(names.iter().map(|name| Structure::new(Kind::Catalog, name)).collect()))
                }
                AdminOp::AddRemote { remote } => self.catalogs.add_remote(*remote).await.map(|()| Reply::Done),
                AdminOp::RemoveRemote { name } => self.catalogs.remove_remote(&name).await.map(Reply::Flag),
                AdminOp::Remotes => Ok(Reply::Remotes(self.catalogs.remotes())),
                op @ AdminOp::Configure { is_dry_run: false, .. } => {
                    let reply = self.cluster.admin.execute(op).await?;
                    self.survey.spread_settings().await;
                    Ok(reply)
                }
                op => self.cluster.admin.execute(op).await,
            }
        })
    }
}

impl Administration {
    /// The control plane's view of the cluster, with what each part of this member adds to it.
    pub(super) fn status(&self) -> Status {
        let mut status = self.cluster.status();
        status.memory = self.partitions.memory().status();
        status.journal = self.partitions.journal_status();
        status.clients = self.clients.counts();
        status.clients.workers = self.workers.connected() as u64;
        status.unsupported_calls = self.clients.unsupported_calls();
        status.traffic = self.traffic.totals();

        let objections = self.catalogs.objections();
        status.safe &= objections.is_empty();
        status.warnings.extend(self.credentials_warning.borrow().clone());
        status.warnings.extend(objections);
        status.warnings.extend(self.catalogs.warnings());
        status.warnings.extend(self.partitions.warnings());
        status.warnings.extend(self.backlog_trouble.warnings());
        status.warnings.extend(self.clients.hazelcast_member_warning());
        status.warnings.extend(status.journal.iter().flat_map(journal_warnings));
        status
    }
}

fn journal_warnings(JournalStatus { trouble, behind, .. }: &JournalStatus) -> impl Iterator<Item = String> {
    let trouble = trouble.as_ref().map(|why| format!("this member's journal takes no new writes: {why}"));
    let behind = (*behind > 0).then(|| format!("this member has yet to write {behind} partitions to disk"));
    trouble.into_iter().chain(behind)
}
