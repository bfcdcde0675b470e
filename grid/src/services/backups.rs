//! The steps of a backup or a restore that concern the whole cluster. The partitions serve their own pages.

use std::{sync::Arc, time::Duration};

use filbert_core::cluster::Epoch;
use filbert_protocol::{BackupOp, Reply, Request, Result};
use futures_util::future::BoxFuture;

use super::{Service, misrouted, survey::Survey};
use crate::{control::Cluster, data::catalogs::Catalogs};

pub(crate) struct Backups {
    pub(crate) cluster: Arc<Cluster>,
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
                BackupOp::Read { .. } | BackupOp::Write { .. } => Err(misrouted()),
            }
        })
    }
}
