//! The owner's side of a comparison, which it answers from its own store.
//!
//! If the store fails, the owner answers as if it were empty. The other keepers then still heal each other through
//! this owner, and all compare again once the store works.

use std::time::Duration;

use filbert_core::reconcile::{IdHash, Request, Sketch, report};
use filbert_protocol::PartitionId;
use tokio::time::timeout;

use super::CallHandler;
use crate::{
    comparisons::Sketches,
    leases::{LeaseId, Reporter},
    ledger::symbol,
    message::{Answer, ReportedSlice},
    record::{Id, Listing},
    store::Result,
};

/// A store that hangs must not keep a lease from the member's other catalogs.
const READ_WITHIN: Duration = Duration::from_secs(10);

impl CallHandler<'_> {
    pub(super) async fn compare(&self, mut requests: Vec<(PartitionId, Request)>, wants_lease: bool) -> Answer {
        requests.truncate(PartitionId::COUNT);
        let prefixes = self.owner.ledger.index(Some(self.round.metadata), |index| {
            requests.iter().map(|&(partition, request)| index.sketch(partition).answer(request)).collect()
        });
        let as_if_empty = || requests.iter().map(|&(_, request)| Sketch::default().answer(request)).collect();
        let prefixes = self.unless_failing(prefixes.await).unwrap_or_else(as_if_empty);
        let context = &self.owner.context;
        Answer::Cells(prefixes, wants_lease.then(|| context.leases().request(&self.reporter(), context.host.now())))
    }

    pub(super) async fn look_up(&self, hashes: Vec<(PartitionId, IdHash)>) -> Vec<Listing> {
        self.unless_failing(self.owner.ledger.look_up(hashes).await).unwrap_or_default()
    }

    /// The pending versions are read first, since a version leaves them only for the store.
    pub(super) async fn find(&self, id: Id) -> Option<Vec<Listing>> {
        if let Some(version) = self.step(|exchange, _| exchange.pending.get(&id).cloned())? {
            return Some(vec![Listing { id, version }]);
        }
        self.owner.ledger.conform_to(self.round.metadata).await.ok()?;
        let entry = self.owner.ledger.entries(vec![id.clone()]).await.ok()?.pop().flatten();
        Some(Vec::from_iter(entry.filter(|entry| entry.is_sound()).map(|entry| Listing { id, version: entry.version })))
    }

    pub(super) async fn read_report(&self, lease: Option<LeaseId>, slices: Vec<ReportedSlice>, last: bool) -> Answer {
        let context = &self.owner.context;
        let reporter = self.reporter();
        if !context.leases().begin_part(&reporter, lease, context.host.now()) {
            return Answer::Refused;
        }
        let mut has_failed = false;
        let read = async {
            let mut readings = Vec::new();
            for ReportedSlice { partition, slice, hashes } in slices {
                let own = self.unless_failing(self.owner.ledger.walk(partition, slice).await);
                has_failed |= own.is_none();
                let hashed = |it: Listing| (symbol(self.round.metadata.key, &it.id, &it.version).entry, it);
                readings.push(report::read(&hashes, own.into_iter().flatten().map(hashed).collect()));
            }
            readings
        };
        let readings = timeout(READ_WITHIN, read).await;
        let has_more = !last && !has_failed && readings.is_ok();
        context.leases().end_part(&reporter, lease, has_more, context.host.now());
        readings.map_or(Answer::Refused, Answer::Read)
    }

    pub(super) fn reporter(&self) -> Reporter {
        Reporter { catalog: self.owner.catalog.clone(), keeper: self.keeper }
    }

    /// After a failure of the store, the comparisons with it must all be made again.
    fn unless_failing<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|_| _ = self.round.own_merge().inspect(|own| own.compare_again())).ok()
    }
}
