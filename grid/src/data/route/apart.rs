//! Requests that have no one partition.

use std::time::Duration;

use filbert_core::cluster::Epoch;
use filbert_io::TimeSlice;
use filbert_protocol::{
    AdminOp, BackupOp, CatalogOp, Kind, MapOp, MultiMapOp, PartitionId, Reply, Request, Result, Structure, UpkeepOp,
};
use futures_util::future::join_all;

use super::Router;
use crate::link::admission::Admission;

impl Router {
    pub(super) async fn run_apart(&self, request: Request, patience: Duration) -> Result<Reply> {
        match request {
            Request::Admin(AdminOp::Status) => Ok(Reply::Status(Box::new(self.status()))),
            Request::Admin(AdminOp::Meters) => Ok(Reply::Load(self.meters().await)),
            Request::Admin(AdminOp::Catalogs) => Ok(Reply::Structures(
                self.catalogs.list(patience).await?.iter().map(|name| Structure::new(Kind::Catalog, name)).collect(),
            )),
            Request::Admin(op) => self.cluster.administer(op).await,
            Request::Catalog(name, CatalogOp::Keepers) => Ok(Reply::Keepers(self.keepers(name).await)),
            Request::Catalog(name, op) => self.catalogs.execute(name, op, patience).await,
            request if request.is_local() => self.catalogs.execute_as_map(request, patience).await,
            Request::Schema(op) => self.cluster.serve_schemas(op).await,
            Request::Backup(BackupOp::Definitions) => self.cluster.export_definitions().await.map(Reply::Values),
            Request::Backup(BackupOp::Define { page }) => {
                self.cluster.import_definition(&page).await.map(|()| Reply::Done)
            }
            Request::Backup(BackupOp::Settings) => self.cluster.export_settings().await.map(Reply::Records),
            Request::Backup(BackupOp::Epoch) => Ok(Reply::Long(self.cluster.highest_epoch().await?.0.into())),
            Request::Backup(BackupOp::RaiseEpochs { epoch }) => {
                self.cluster.raise_epochs(Epoch(epoch)).await.map(|()| Reply::Done)
            }
            Request::Backup(BackupOp::Clocks) => Ok(Reply::Values(self.clocks().await)),
            Request::Directory(op) => self.run_directory(op, patience).await,
            Request::Query(name, op) => self.run_query(name, op, patience).await,
            Request::Map(_, MapOp::Clear | MapOp::EvictAll) | Request::MultiMap(_, MultiMapOp::Clear) => {
                self.clear(request, patience).await
            }
            request => self.spread(request, patience).await,
        }
    }

    async fn spread(&self, request: Request, patience: Duration) -> Result<Reply> {
        let (gather, parts) = request.scatter()?;
        gather.combine(self.run_parts(parts, patience).await)
    }

    pub(super) async fn run_parts(&self, parts: Vec<(PartitionId, Request)>, patience: Duration) -> Vec<Result<Reply>> {
        let (mut turn, mut begun) = (TimeSlice::begin(&self.host), Vec::with_capacity(parts.len()));
        for (partition, part) in parts {
            let first = self.attempt(partition, &part, Duration::ZERO);
            begun.push(self.finish(partition, part, first, (patience.into(), Admission::default())));
            turn.end_if_long().await;
        }
        join_all(begun).await
    }

    /// Stock clients expect one event for a whole clear, with the count.
    async fn clear(&self, request: Request, patience: Duration) -> Result<Reply> {
        let structure = request.structure().map(|(kind, name): (Kind, _)| Structure::new(kind, name));
        let evicted = matches!(request, Request::Map(_, MapOp::EvictAll));
        if let (Reply::Count(count @ 1..), Some(structure)) = (self.spread(request, patience).await?, structure) {
            let (partition, count) = (PartitionId::of_name(&structure.name), u32::try_from(count).unwrap_or(u32::MAX));
            let announce = Request::Upkeep(partition, UpkeepOp::Announce { structure, count, evicted });
            // The clear is done, and to report a failure here would have it done again.
            let _ = self.run_parts(vec![(partition, announce)], patience).await;
        }
        Ok(Reply::Done)
    }
}
