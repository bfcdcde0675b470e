//! Requests that have no one partition.

use std::time::Duration;

use filbert_protocol::{
    BackupOp, JournalStatus, Kind, MapOp, MultiMapOp, PartitionId, Reply, Request, Result, Structure, UpkeepOp,
};
use futures_util::future::join_all;

use super::{Router, spread};
use crate::{admission::Admission, env::Turn};

impl Router {
    pub(super) async fn run_apart(&self, request: Request, patience: Duration) -> Result<Reply> {
        match request {
            Request::Admin(op) => {
                let mut reply = self.cluster.administer(op).await?;
                if let Reply::Status(status) = &mut reply {
                    status.unsupported_calls = self.refusals.lock().clone();
                    status.warnings.extend(self.partitions.throttle_warning());
                    status.warnings.extend(self.partitions.memory_warnings());
                    (status.memory, status.clients) = (self.partitions.memory.status(), self.clients.counts());
                    status.journal = self.partitions.journal_status();
                    status.warnings.extend(status.journal.iter().flat_map(journal_warnings));
                }
                Ok(reply)
            }
            Request::Catalog(name, op) => self.catalogs.execute(name, op).await,
            request if request.is_local() => self.catalogs.execute_as_map(request).await,
            Request::Schema(op) => self.cluster.serve_schemas(op).await,
            Request::Backup(BackupOp::Definitions) => self.cluster.export_definitions().await.map(Reply::Values),
            Request::Backup(BackupOp::Define { page }) => {
                self.cluster.import_definition(&page).await.map(|()| Reply::Done)
            }
            Request::Directory(op) => self.run_directory(op, patience).await,
            Request::Query(name, op) => self.run_query(name, op, patience).await,
            Request::Map(_, MapOp::Clear | MapOp::EvictAll) | Request::MultiMap(_, MultiMapOp::Clear) => {
                self.clear(request, patience).await
            }
            request => self.spread(request, patience).await,
        }
    }

    async fn spread(&self, request: Request, patience: Duration) -> Result<Reply> {
        let (gather, parts) = spread::split(request);
        gather.combine(self.run_parts(parts, patience).await)
    }

    pub(super) async fn run_parts(&self, parts: Vec<(PartitionId, Request)>, patience: Duration) -> Vec<Result<Reply>> {
        let (mut turn, mut begun) = (Turn::begin(&self.host), Vec::with_capacity(parts.len()));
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

fn journal_warnings(JournalStatus { trouble, behind, .. }: &JournalStatus) -> impl Iterator<Item = String> {
    let trouble = trouble.as_ref().map(|why| format!("this member's journal takes no new writes: {why}"));
    trouble
        .into_iter()
        .chain((*behind > 0).then(|| format!("this member has yet to write {behind} partitions to disk")))
}
