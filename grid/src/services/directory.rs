//! The list of structures. Those that clients create are items of a set, whose events tell of them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use filbert_protocol::{
    DirectoryOp, Error, Kind, Name, PartitionId, Reply, Request, Result, SetOp, Structure, UpkeepOp,
};
use futures_util::future::BoxFuture;

use super::{Service, misrouted};
use crate::{
    control::Cluster,
    data::{
        catalogs::Catalogs,
        router::{Router, unexpected_reply},
    },
};

pub(crate) struct Directory {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) router: Arc<Router>,
    pub(crate) catalogs: Arc<Catalogs>,
}

impl Service for Directory {
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let Request::Directory(op) = request else { return Err(misrouted()) };
            self.run(op, retry_for).await
        })
    }
}

impl Directory {
    async fn run(&self, op: DirectoryOp, retry_for: Duration) -> Result<Reply> {
        let parts = match op {
            DirectoryOp::List => return self.list(PartitionId::all().collect(), retry_for).await,
            DirectoryOp::ListWhatIsLeft => {
                let state = self.cluster.state();
                let left = PartitionId::all().filter(|&partition| !state.assignment(partition).is_lost());
                return self.list(left.collect(), retry_for).await;
            }
            DirectoryOp::Locks { name } => return self.list_locks(name, retry_for).await,
            DirectoryOp::FreeLock { structure, token } => {
                let partition = PartitionId::of_name(&structure.name);
                let request = Request::Upkeep(partition, UpkeepOp::FreeLock { structure, token });
                return self.router.call(partition, request, retry_for).await;
            }
            DirectoryOp::Create { structure } => Vec::from_iter(listing(&structure, true)),
            DirectoryOp::CreateAll { structures } => structures.iter().filter_map(|it| listing(it, true)).collect(),
            DirectoryOp::Destroy { structure } => {
                if Structure::is_catalog(structure.kind, &structure.name) {
                    return Err(Error::missing_feature(
                        "destroying a catalog as a map; an admin can `filbert catalog drop` it",
                    ));
                }
                if structure.kind == Kind::Map {
                    self.cluster.definitions.drop_indexes(&structure.name).await?;
                }
                destruction(structure)
            }
        };
        Error::of_parts(&self.router.run_parts(parts, retry_for).await).map_or(Ok(Reply::Done), Err)
    }

    async fn list_locks(&self, name: Option<Name>, retry_for: Duration) -> Result<Reply> {
        let part = |partition| (partition, Request::Upkeep(partition, UpkeepOp::Locks { name: name.clone() }));
        let mut all = Vec::new();
        for reply in self.router.run_parts(PartitionId::all().map(part).collect(), retry_for).await {
            let Reply::Locks(locks) = reply? else { return Err(unexpected_reply()) };
            all.extend(locks);
        }
        all.sort_unstable();
        Ok(Reply::Locks(all))
    }

    async fn list(&self, partitions: Vec<PartitionId>, retry_for: Duration) -> Result<Reply> {
        let parts = partitions.into_iter().map(|partition| (partition, Request::Upkeep(partition, UpkeepOp::List)));
        let mut all = BTreeSet::new();
        for reply in self.router.run_parts(parts.collect(), retry_for).await {
            let Reply::Structures(structures) = reply? else { return Err(unexpected_reply()) };
            all.extend(structures);
        }
        let map_of = |name: Name| Structure { kind: Kind::Map, name: Structure::map_of_catalog(&name) };
        all.extend(self.catalogs.registered_names().into_iter().map(map_of));
        Ok(Reply::Structures(all.into_iter().collect()))
    }
}

/// The requests that destroy a structure.
fn destruction(structure: Structure) -> Vec<(PartitionId, Request)> {
    if structure.kind == Kind::ReliableTopic {
        let messages = Structure { kind: Kind::Ringbuffer, name: Structure::ringbuffer_of(&structure.name) };
        return destruction(messages).into_iter().chain(listing(&structure, false)).collect();
    }
    let holders =
        PartitionId::all().filter(|&at| structure.kind.is_spread() || at == PartitionId::of_name(&structure.name));
    let part = |partition| (partition, Request::Upkeep(partition, UpkeepOp::Destroy { structure: structure.clone() }));
    holders.map(part).chain(listing(&structure, false)).collect()
}

/// The request that adds a structure to the directory or removes it. There is none for a catalog, which must open
/// on a member that is cut off, nor for a structure in a group.
fn listing(structure: &Structure, listed: bool) -> Option<(PartitionId, Request)> {
    let item = (!Structure::is_catalog(structure.kind, &structure.name) && !structure.kind.is_grouped())
        .then(|| structure.item())?;
    let request = Request::Set(Structure::DIRECTORY, if listed { SetOp::Add { item } } else { SetOp::Remove { item } });
    Some((request.partition()?, request))
}
