//! The list of structures. Those that clients create are items of a set, whose events tell of them.

use std::{collections::BTreeSet, time::Duration};

use filbert_protocol::{
    DirectoryOp, Error, Kind, Name, PartitionId, Reply, Request, Result, SetOp, Structure, UpkeepOp,
};

use super::{Router, misfit};

impl Router {
    pub(super) async fn run_directory(&self, op: DirectoryOp, patience: Duration) -> Result<Reply> {
        let parts = match op {
            DirectoryOp::List => return self.list(patience).await,
            DirectoryOp::Locks { name } => return self.list_locks(name, patience).await,
            DirectoryOp::FreeLock { structure, token } => {
                let partition = PartitionId::of_name(&structure.name);
                let part = (partition, Request::Upkeep(partition, UpkeepOp::FreeLock { structure, token }));
                return self.run_parts(vec![part], patience).await.pop().ok_or_else(misfit)?;
            }
            DirectoryOp::Create { structure } => Vec::from_iter(listing(&structure, true)),
            DirectoryOp::CreateAll { structures } => structures.iter().filter_map(|it| listing(it, true)).collect(),
            DirectoryOp::Destroy { structure } => {
                if Structure::is_catalog(structure.kind, &structure.name) {
                    return Err(Error::missing_feature("destroying a catalog"));
                }
                if structure.kind == Kind::Map {
                    self.cluster.drop_indexes(&structure.name).await?;
                }
                destruction(structure)
            }
        };
        Error::of_parts(&self.run_parts(parts, patience).await).map_or(Ok(Reply::Done), Err)
    }

    async fn list_locks(&self, name: Option<Name>, patience: Duration) -> Result<Reply> {
        let part = |partition| (partition, Request::Upkeep(partition, UpkeepOp::Locks { name: name.clone() }));
        let mut all = Vec::new();
        for reply in self.run_parts(PartitionId::all().map(part).collect(), patience).await {
            let Reply::Locks(locks) = reply? else { return Err(misfit()) };
            all.extend(locks);
        }
        all.sort_unstable();
        Ok(Reply::Locks(all))
    }

    async fn list(&self, patience: Duration) -> Result<Reply> {
        let parts = PartitionId::all().map(|partition| (partition, Request::Upkeep(partition, UpkeepOp::List)));
        let mut all = BTreeSet::new();
        for reply in self.run_parts(parts.collect(), patience).await {
            let Reply::Structures(structures) = reply? else { return Err(misfit()) };
            all.extend(structures);
        }
        let state = self.cluster.state();
        all.extend(
            state.catalogs.keys().map(|name| Structure { kind: Kind::Map, name: format!("catalog:{name}").into() }),
        );
        Ok(Reply::Structures(all.into_iter().collect()))
    }
}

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

/// `None` for a catalog, which must open on a member that is cut off, and for what is in a group.
fn listing(structure: &Structure, listed: bool) -> Option<(PartitionId, Request)> {
    let item = (!Structure::is_catalog(structure.kind, &structure.name) && !structure.kind.is_grouped())
        .then(|| structure.item())?;
    let request = Request::Set(Structure::DIRECTORY, if listed { SetOp::Add { item } } else { SetOp::Remove { item } });
    Some((request.partition()?, request))
}
