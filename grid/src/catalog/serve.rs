//! Users' operations on a catalog.

use filbert_protocol::{CatalogOp, CatalogStatus, Error, ErrorKind, Imported, Name, Reply, Result, Sweep};

use super::{
    Catalogs, check_name, conflict,
    ledger::Change,
    record::{Record, fault_of_id},
};
use crate::{cluster::MAX_CATALOGS, codec};

impl Catalogs {
    pub(crate) async fn execute(&self, name: Name, op: CatalogOp) -> Result<Reply> {
        check_name(&name).map_err(Error::invalid)?;
        if self.host.is_stopped() {
            return Err(Error::new(ErrorKind::Closed, "the member has stopped"));
        }
        let (keeper, wall) = (self.keepers.read().get(&name).cloned(), self.host.wall());
        Ok(match (op, keeper) {
            (CatalogOp::Write { changes }, _) => {
                check_ids(changes.iter().map(|(id, _)| id))?;
                let changes = changes.into_iter().map(|(id, body)| Change::Write(id.into(), body, wall));
                Reply::Receipt(self.write(&name, changes.collect()).await?.receipt)
            }
            (CatalogOp::Give { records, versions }, _) => {
                check_ids(records.iter().map(|(id, _)| id))?;
                if records.len() != versions.len() {
                    return Err(Error::invalid("each record needs one version"));
                }
                let changes =
                    records.into_iter().zip(versions).map(|((id, body), own)| Change::Give(id.into(), body, own));
                Reply::Imported(self.write(&name, changes.collect()).await?)
            }
            (CatalogOp::Load { page }, _) => {
                let records: Vec<Record> = codec::unseal(&page)?;
                let has_an_id =
                    |record: &Record| conflict::is_conflict(&record.id) || fault_of_id(&record.id).is_none();
                if let Some(Record { id, .. }) = records.iter().find(|it| !(has_an_id(it) && it.is_acceptable(wall))) {
                    return Err(Error::invalid(format!("record {id:?} is damaged, or is stamped far in the future")));
                }
                Reply::Receipt(self.write(&name, records.into_iter().map(Change::Restore).collect()).await?.receipt)
            }
            (CatalogOp::Dump { partition, after }, Some(keeper)) => {
                Reply::Records(keeper.dump(partition, after).await?.into_iter().collect())
            }
            (CatalogOp::Resolve { id, key, restore }, keeper) => {
                let absent = || Error::invalid(format!("`{id}` has no conflict `{key}`; it may have been resolved"));
                let change = Change::Resolve { conflict: conflict::id(&id, &key), restore, wall };
                let resolved = keeper.ok_or_else(absent)?.write(vec![change]).await?;
                Reply::Receipt(Some(resolved.receipt).filter(|_| resolved.outdated == 0).ok_or_else(absent)?)
            }
            (CatalogOp::Get { id }, Some(keeper)) if fault_of_id(&id).is_none() => {
                Reply::Value(keeper.get(id.into()).await?)
            }
            (CatalogOp::Scan { after, limit }, Some(keeper)) => {
                Reply::Records(keeper.page(after, limit.max(2) as usize).await?)
            }
            (CatalogOp::Conflicts { of, after_id, after_key, limit }, Some(keeper)) => {
                Reply::Conflicts(keeper.conflicts(of, after_id.zip(after_key), limit.max(1) as usize).await?)
            }
            (CatalogOp::Versions { partition }, Some(keeper)) => Reply::Records(keeper.versions(partition).await?),
            (CatalogOp::Verify { cursor }, Some(keeper)) => Reply::Sweep(keeper.verify(cursor).await?),
            (CatalogOp::Purge { cursor }, Some(keeper)) => Reply::Sweep(keeper.purge(&self.cluster, cursor).await?),
            (CatalogOp::Status, Some(keeper)) => {
                Reply::CatalogStatus(Box::new(keeper.status(self.placement(&self.cluster.state())).await?))
            }
            (CatalogOp::Keepers, _) => return Err(Error::invalid("one keeper cannot answer for all")),
            // Nothing but a write brings a catalog into being.
            (CatalogOp::Get { .. }, _) => Reply::Value(None),
            (CatalogOp::Scan { .. } | CatalogOp::Versions { .. } | CatalogOp::Dump { .. }, None) => {
                Reply::Records(Vec::new())
            }
            (CatalogOp::Conflicts { .. }, None) => Reply::Conflicts(Vec::new()),
            (CatalogOp::Verify { .. } | CatalogOp::Purge { .. }, None) => Reply::Sweep(Sweep::default()),
            (CatalogOp::Status, None) => {
                let (state, mut status) = (self.cluster.state(), CatalogStatus::default());
                status.converged = self.placement(&state).is_some() && !state.catalogs.contains_key(&name);
                Reply::CatalogStatus(Box::new(status))
            }
        })
    }

    pub(crate) fn names(&self) -> Vec<Name> {
        self.keepers.read().keys().cloned().collect()
    }

    async fn write(&self, name: &Name, changes: Vec<Change>) -> Result<Imported> {
        if self.keepers.read().len() >= MAX_CATALOGS && !self.keepers.read().contains_key(name) {
            return Err(Error::invalid(format!("a cluster may have at most {MAX_CATALOGS} catalogs")));
        }
        let keeper = self.enrol(name);
        if self.placement(&self.cluster.state()).is_some() && keeper.round().is_none() {
            keeper.first_merge().await;
        }
        Ok(keeper.write(changes).await?)
    }
}

fn check_ids<'a>(mut ids: impl Iterator<Item = &'a String>) -> Result<()> {
    ids.find_map(|id| fault_of_id(id)).map_or(Ok(()), |fault| Err(Error::invalid(fault)))
}
