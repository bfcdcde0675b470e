//! What open transactions have claimed in a partition. Only the primary knows of it.
//!
//! A claim on a key makes other writers wait, and a reservation makes other takers pass over an item of a queue. Both only
//! save transactions from conflicts, so they cost no replication: a commit checks everything again.
//!
//! A transaction's [`Attempt`] is kept here too, and that does matter. An attempt can commit only while it is here, and is
//! never put back. So once it is gone with no decision, whatever was prepared for it can be dropped.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{Attempt, Data, Moment, Name, PartitionId, Structure, Thread, TransactionId};

use crate::cluster::Epoch;

/// How long a transaction's claims outlive its coordinator.
pub const CLAIM_LEASE: Duration = Duration::from_secs(3);
/// Of transactions, and of claimed keys.
const MAX_CLAIMS: usize = 1 << 18;

pub(super) struct Claims {
    partition: PartitionId,
    epoch: Epoch,
    attempts: u64,
    claimants: BTreeMap<TransactionId, Claimant>,
    keys: BTreeMap<(Structure, Data), Holder>,
}

#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub transaction: TransactionId,
    pub by: Thread,
}

struct Claimant {
    attempt: Attempt,
    until: Moment,
    keys: Vec<(Structure, Data)>,
    /// By the queue, in the order of their taking.
    reserved: BTreeMap<Name, Vec<Data>>,
}

impl Claims {
    pub(super) fn new(partition: PartitionId, epoch: Epoch) -> Self {
        Self { partition, epoch, attempts: 0, claimants: BTreeMap::new(), keys: BTreeMap::new() }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.claimants.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.claimants.len().max(self.keys.len()) >= MAX_CLAIMS
    }

    pub(super) fn holder(&self, structure: &Structure, key: &Data) -> Option<Holder> {
        self.keys.get(&(structure.clone(), key.clone())).copied()
    }

    pub(super) fn claim(&mut self, holder: Holder, structure: &Structure, key: &Data, now: Moment) -> Attempt {
        let key = (structure.clone(), key.clone());
        let is_new = self.keys.insert(key.clone(), holder).is_none();
        let claimant = self.claimant(holder.transaction, now);
        claimant.keys.extend(is_new.then_some(key));
        claimant.attempt
    }

    pub(super) fn reserved(&self, queue: &Name) -> impl Iterator<Item = &Data> {
        self.claimants.values().filter_map(move |claimant| claimant.reserved.get(queue)).flatten()
    }

    /// The items that a transaction has reserved in a queue.
    pub(super) fn reservations(&mut self, transaction: TransactionId, queue: &Name, now: Moment) -> &mut Vec<Data> {
        self.claimant(transaction, now).reserved.entry(queue.clone()).or_default()
    }

    pub(super) fn begin_attempt(&mut self, transaction: TransactionId, now: Moment) -> Attempt {
        let attempt = self.next_attempt(transaction);
        self.claimant(transaction, now).attempt = attempt;
        attempt
    }

    pub(super) fn may_commit(&self, attempt: &Attempt) -> bool {
        self.claimants.get(&attempt.transaction).is_some_and(|claimant| claimant.attempt == *attempt)
    }

    pub(super) fn renew(&mut self, transaction: TransactionId, now: Moment) {
        self.claimants.entry(transaction).and_modify(|claimant| claimant.until = now + CLAIM_LEASE);
    }

    pub(super) fn release(&mut self, transaction: TransactionId) {
        self.claimants.remove(&transaction).iter().flat_map(|it| &it.keys).for_each(|key| _ = self.keys.remove(key));
    }

    /// Releases those whose leases have run out, and says whether there were any.
    pub(super) fn drop_lapsed(&mut self, now: Moment) -> bool {
        let lapsed = Vec::from_iter(self.claimants.iter().filter(|(_, it)| it.until <= now).map(|(&id, _)| id));
        lapsed.iter().for_each(|&transaction| self.release(transaction));
        !lapsed.is_empty()
    }

    fn claimant(&mut self, transaction: TransactionId, now: Moment) -> &mut Claimant {
        let attempt = self.next_attempt(transaction);
        let new = || Claimant { attempt, until: now, keys: Vec::new(), reserved: BTreeMap::new() };
        let claimant = self.claimants.entry(transaction).or_insert_with(new);
        claimant.until = now + CLAIM_LEASE;
        claimant
    }

    fn next_attempt(&mut self, transaction: TransactionId) -> Attempt {
        self.attempts += 1;
        Attempt { transaction, decider: self.partition, epoch: self.epoch.0, serial: self.attempts }
    }
}
