//! The steps of a backup or a restore that concern the whole cluster. The partitions serve their own pages.

use std::{sync::Arc, time::Duration};

use filbert_core::cluster::Epoch;
use filbert_protocol::{BackupOp, Data, Error, ErrorKind, PartitionId, Reply, Request, Result};
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::{Service, misrouted, survey::Survey};
use crate::{
    control::Cluster,
    data::{catalogs::Catalogs, router::Router},
};

/// How long commits may be kept waiting in each try at a cut. They get as long again between two tries.
const PAUSES: [Duration; 4] =
    [Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(4)];

pub(crate) struct Backups {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) router: Arc<Router>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) catalogs: Arc<Catalogs>,
}

impl Service for Backups {
    fn call(&self, request: Request, _: Duration) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let Request::Backup(op) = request else { return Err(misrouted()) };
            match op {
                BackupOp::Definitions => {
                    let pages = self.cluster.definitions.export().await?;
                    Ok(Reply::Values([pages, self.catalogs.definitions()].concat()))
                }
                BackupOp::Define { page } => self.cluster.definitions.import(&page).await.map(|()| Reply::Done),
                BackupOp::Settings => self.cluster.admin.export_settings().await.map(Reply::Records),
                BackupOp::Epoch => Ok(Reply::Long(self.cluster.admin.highest_epoch().await?.0.into())),
                BackupOp::RaiseEpochs { epoch } => {
                    self.cluster.admin.raise_epochs(Epoch(epoch)).await.map(|()| Reply::Done)
                }
                BackupOp::Clocks => Ok(Reply::Values(self.survey.clocks().await)),
                BackupOp::Cut { export } => self.cut(export).await,
                BackupOp::Read { .. } | BackupOp::Write { .. } | BackupOp::Pause { .. } | BackupOp::Resume { .. } => {
                    Err(misrouted())
                }
            }
        })
    }
}

impl Backups {
    async fn cut(&self, export: u64) -> Result<Reply> {
        for length in PAUSES {
            let stamps = timeout(length, self.settled_stamps(export, length)).await;
            // A pause ends by itself, so this may fail.
            self.ask_all(|partition| BackupOp::Resume { partition, export }, PAUSES[0]).await;
            match stamps {
                Ok(Ok(stamps)) => return Ok(Reply::Values(stamps)),
                Ok(Err(error)) if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutcomeUnknown) => {
                    return Err(error);
                }
                _ => sleep(length).await,
            }
        }
        Err(Error::unavailable("a partition does not answer, or a transaction does not finish"))
    }

    /// If two rounds find the same stamps and nothing prepared, all partitions were like that at once, between the rounds.
    /// That holds through any failure. The pause only makes it happen soon.
    async fn settled_stamps(&self, export: u64, length: Duration) -> Result<Vec<Data>> {
        let mut earlier = None;
        loop {
            let replies = self.ask_all(|partition| BackupOp::Pause { partition, export, length }, length).await;
            let stamp = |reply| if let Reply::Value(stamp) = reply { stamp } else { None };
            let stamps = replies.into_iter().map(|reply| reply.map(stamp)).collect::<Result<Vec<_>>>()?;
            match stamps.into_iter().collect::<Option<Vec<_>>>() {
                Some(stamps) if earlier.as_ref() == Some(&stamps) => return Ok(stamps),
                Some(stamps) => earlier = Some(stamps),
                None => sleep(length / 50).await,
            }
        }
    }

    async fn ask_all(&self, op: impl Fn(PartitionId) -> BackupOp, retry_for: Duration) -> Vec<Result<Reply>> {
        let parts = PartitionId::all().map(|partition| (partition, Request::Backup(op(partition))));
        self.router.run_parts(parts.collect(), retry_for).await
    }
}
