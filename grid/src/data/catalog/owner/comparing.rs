//! The owner's side of a comparison, which it answers from its own store.
//!
//! If the store fails, it answers as an empty one would. The other keepers then still heal each
//! other through this owner, and all compare again once the store works.

use std::time::Duration;

use filbert_core::reconcile::{EntryHash, IdHash, Request, Sketch, report, report::Slice};
use filbert_protocol::PartitionId;
use tokio::time::timeout;

use super::Visit;
use crate::data::{
    catalog::{
        leases::{LeaseId, Reporter},
        ledger::symbol,
        message::Answer,
        record::{Id, Listing},
    },
    store::Result,
};

/// A store that hangs must not keep a lease from the member's other catalogs.
const READ_WITHIN: Duration = Duration::from_secs(10);

impl Visit<'_> {
    pub(super) async fn compare(&self, mut requests: Vec<(PartitionId, Request)>, lease: bool) -> Answer {
        requests.truncate(PartitionId::COUNT);
        let prefixes = self.owner.ledger.index(Some(self.round.charter), |index| {
            requests.iter().map(|&(partition, request)| index.sketch(partition).answer(request)).collect()
        });
        let of_nothing = || requests.iter().map(|&(_, request)| Sketch::default().answer(request)).collect();
        let prefixes = self.unless_failing(prefixes.await).unwrap_or_else(of_nothing);
        Answer::Cells(
            prefixes,
            lease.then(|| self.owner.leases.lock().request(&self.reporter(), self.owner.host.now())),
        )
    }

    pub(super) async fn name(&self, hashes: Vec<(PartitionId, IdHash)>) -> Vec<Listing> {
        self.unless_failing(self.owner.ledger.name(hashes).await).unwrap_or_default()
    }

    /// What is pending is read first, since it leaves there only for the store.
    pub(super) async fn find(&self, id: Id) -> Option<Vec<Listing>> {
        if let Some(version) = self.step(|exchange, _| exchange.pending.get(&id).cloned())? {
            return Some(vec![(id, version)]);
        }
        self.owner.ledger.index(Some(self.round.charter), |_| ()).await.ok()?;
        let entry = self.owner.ledger.entries(vec![id.clone()]).await.ok()?.pop().flatten();
        Some(entry.filter(|entry| entry.is_sound()).map(|entry| (id, entry.version)).into_iter().collect())
    }

    pub(super) async fn read_report(
        &self,
        lease: Option<LeaseId>,
        slices: Vec<(PartitionId, Slice, Vec<EntryHash>)>,
        last: bool,
    ) -> Answer {
        let (owner, reporter) = (self.owner, self.reporter());
        {
            let mut leases = owner.leases.lock();
            if !leases.claim(&reporter, lease, owner.host.now()) {
                return Answer::Refused;
            }
            leases.begin_part(&reporter);
        }
        let read = async {
            let (mut readings, mut failed) = (Vec::new(), false);
            for (partition, slice, reported) in slices {
                let own = self.unless_failing(owner.ledger.walk(partition, slice).await);
                failed |= own.is_none();
                let hashed =
                    |(id, version): Listing| (symbol(self.round.charter.key, &id, &version).entry, (id, version));
                readings.push(report::read(&reported, own.into_iter().flatten().map(hashed).collect()));
            }
            (Answer::Read(readings), failed)
        };
        let (answer, failed) = timeout(READ_WITHIN, read).await.unwrap_or((Answer::Refused, true));
        owner.leases.lock().end_part(&reporter, lease, !last && !failed, owner.host.now());
        answer
    }

    pub(super) fn reporter(&self) -> Reporter {
        (self.owner.catalog.clone(), self.keeper)
    }

    fn unless_failing<T>(&self, result: Result<T>) -> Option<T> {
        result.inspect_err(|_| _ = self.round.merges.get(&self.round.me).inspect(|own| own.compare_again())).ok()
    }
}
