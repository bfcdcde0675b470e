//! What each operation within a transaction answers, and what it adds to the draft.

use std::time::Duration;

use filbert_protocol::{
    Data, Error, Kind, ListOp, MapOp, MultiMapOp, ParticipantOp, PartitionId, QueueOp, Reply, Request, Result, SetOp,
    Structure, TransactedOp, Ttl,
};
use tokio::time::{Instant, sleep};

use super::{
    MAX_DURATION, RENEW_EVERY, STEP_WITHIN, Transaction, Transactions,
    draft::{Draft, partition_of},
};
use crate::data::router::unexpected_reply;

/// How often an offer looks for room in a full queue.
const LOOK_EVERY: Duration = Duration::from_millis(20);

pub(super) struct Operation<'a> {
    pub(super) service: &'a Transactions,
    pub(super) transaction: &'a Transaction,
    pub(super) draft: &'a mut Draft,
    pub(super) structure: Structure,
}

impl Operation<'_> {
    pub(super) async fn run(mut self, op: TransactedOp) -> Result<Reply> {
        use TransactedOp::*;
        let name = self.structure.name.clone();
        let value_of = |contents: Vec<Data>| Reply::Value(contents.into_iter().next());
        Ok(match op {
            Get { key } => value_of(self.read(&key).await?),
            GetForUpdate { key } => value_of(self.claim(&key).await?),
            ContainsKey { key } | IsInSet { item: key } => Reply::Flag(!self.read(&key).await?.is_empty()),
            Put { key, value, ttl } => value_of(self.change(&key, ttl, |_| Some(vec![value])).await?),
            Set { key, value } => self.change(&key, None, |_| Some(vec![value])).await.map(|_| Reply::Done)?,
            PutIfAbsent { key, value } => {
                value_of(self.change(&key, None, |old| old.is_empty().then(|| vec![value])).await?)
            }
            Replace { key, value } => value_of(self.change(&key, None, |old| old.first().map(|_| vec![value])).await?),
            CompareAndSet { key, expected, value } => self.change_if(&key, &[expected], vec![value]).await?,
            Remove { key } => value_of(self.change(&key, None, |_| Some(Vec::new())).await?),
            Delete { key } => self.change(&key, None, |_| Some(Vec::new())).await.map(|_| Reply::Done)?,
            CompareAndRemove { key, expected } => self.change_if(&key, &[expected], Vec::new()).await?,
            GetValues { key } => Reply::Values(self.read(&key).await?),
            CountValues { key } => Reply::Count(self.read(&key).await?.len() as u64),
            PutValue { key, value } => {
                let add = |old: &[Data]| {
                    let at = old.binary_search(&value).err()?;
                    Some([&old[..at], std::slice::from_ref(&value), &old[at..]].concat())
                };
                Reply::Flag(!self.change(&key, None, add).await?.contains(&value))
            }
            RemoveValue { key, value } => {
                let remove = |old: &[Data]| Some(old.iter().filter(|&it| *it != value).cloned().collect());
                Reply::Flag(self.change(&key, None, remove).await?.contains(&value))
            }
            RemoveValues { key } => Reply::Values(self.change(&key, None, |_| Some(Vec::new())).await?),
            AddToSet { item } => self.change_if(&item, &[], vec![item.clone()]).await?,
            RemoveFromSet { item } => self.change_if(&item, std::slice::from_ref(&item), Vec::new()).await?,
            AddToList { item } => {
                self.draft.append(&self.structure, item);
                Reply::Flag(true)
            }
            RemoveFromList { item } => Reply::Flag(self.remove_from_list(item).await?),
            Offer { item, wait } => Reply::Flag(self.offer(item, wait).await?),
            Poll { wait } => Reply::Value(self.first_item(true, wait).await?),
            Peek { wait } => Reply::Value(self.first_item(false, wait).await?),
            IsEmpty => Reply::Flag(self.size(Request::Map(name, MapOp::Size)).await? == 0),
            MapSize => Reply::Count(self.size(Request::Map(name, MapOp::Size)).await?),
            MultiMapSize => Reply::Count(self.size(Request::MultiMap(name, MultiMapOp::Size)).await?),
            SetSize => Reply::Count(self.size(Request::Set(name, SetOp::Size)).await?),
            ListSize => Reply::Count(self.size(Request::List(name, ListOp::Size)).await?),
            QueueSize => Reply::Count(self.size(Request::Queue(name, QueueOp::Size)).await?),
            ContainsValue { .. } | Keys { .. } | Values { .. } => return Err(Error::invalid("this is a query")),
        })
    }

    /// A key's contents as the transaction sees them. Only the first read asks the partition.
    async fn read(&mut self, key: &Data) -> Result<Vec<Data>> {
        if let Some(known) = self.draft.key(&self.structure, key) {
            return Ok(known.contents().to_vec());
        }
        let read = ParticipantOp::Read { structure: self.structure.clone(), key: key.clone() };
        let Reply::Values(contents) = self.service.step(partition_of(&self.structure, key), read).await? else {
            return Err(unexpected_reply());
        };
        self.draft.see(&self.structure, key, contents.clone(), false).map(|()| contents)
    }

    /// The same, once the transaction has claimed the key.
    async fn claim(&mut self, key: &Data) -> Result<Vec<Data>> {
        if !self.draft.key(&self.structure, key).is_some_and(|known| known.is_claimed) {
            let claim = self.service.claim(self.transaction, &self.structure, key).await?;
            self.draft.attempts.insert(claim.attempt.decider, claim.attempt);
            self.draft.see(&self.structure, key, claim.contents, true)?;
        }
        self.read(key).await
    }

    /// Claims a key, and gives it the contents that `decide` answers, if any. Returns those that it had.
    async fn change(
        &mut self,
        key: &Data,
        ttl: Ttl,
        decide: impl FnOnce(&[Data]) -> Option<Vec<Data>>,
    ) -> Result<Vec<Data>> {
        let old = self.claim(key).await?;
        decide(&old).into_iter().for_each(|new| self.draft.write(&self.structure, key, new, ttl));
        Ok(old)
    }

    async fn change_if(&mut self, key: &Data, expected: &[Data], new: Vec<Data>) -> Result<Reply> {
        let old = self.change(key, None, |old| (old == expected).then_some(new)).await?;
        Ok(Reply::Flag(old == expected))
    }

    /// As in Hazelcast, an item that the transaction has added goes before one that the list had.
    async fn remove_from_list(&mut self, item: Data) -> Result<bool> {
        let added = &mut self.draft.sequence(&self.structure).added;
        if let Some(at) = added.iter().position(|it| *it == item) {
            return Ok(added.remove(at).is_some());
        }
        let copies = self.claim(&item).await?.len();
        let is_there = copies > self.draft.sequence(&self.structure).removed.iter().filter(|&it| *it == item).count();
        if is_there {
            self.draft.remove(&self.structure, item);
        }
        Ok(is_there)
    }

    async fn offer(&mut self, item: Data, wait: Duration) -> Result<bool> {
        let until = Instant::now() + wait.min(MAX_DURATION);
        let room = Request::Queue(self.structure.name.clone(), QueueOp::RemainingCapacity);
        while self.count(room.clone()).await?.saturating_sub_signed(self.draft.growth(&self.structure)) == 0 {
            if Instant::now() >= until {
                return Ok(false);
            }
            sleep(LOOK_EVERY).await;
        }
        self.draft.append(&self.structure, item);
        Ok(true)
    }

    /// The transaction's own offers come after all that the queue has.
    async fn first_item(&mut self, takes: bool, wait: Duration) -> Result<Option<Data>> {
        let Structure { kind: Kind::Queue, name: queue } = self.structure.clone() else { return Ok(None) };
        let (partition, transaction) = (PartitionId::of_name(&queue), self.transaction.id);
        let own = self.draft.sequence(&self.structure);
        let place = takes.then_some(own.removed.len() as u32);
        let until = Instant::now() + if own.added.is_empty() { wait.min(MAX_DURATION) } else { Duration::ZERO };
        self.transaction.visited.lock().insert(partition);
        loop {
            let wait = RENEW_EVERY.min(until - Instant::now());
            let reserve = ParticipantOp::Reserve { transaction, queue: queue.clone(), place, wait };
            let Reply::Value(first) = self.service.step(partition, reserve).await? else {
                return Err(unexpected_reply());
            };
            if let Some(item) = first.as_ref().filter(|_| takes) {
                self.draft.remove(&self.structure, item.clone());
            }
            if first.is_some() || Instant::now() >= until {
                let added = &mut self.draft.sequence(&self.structure).added;
                return Ok(first.or_else(|| if takes { added.pop_front() } else { added.front().cloned() }));
            }
        }
    }

    /// The committed size, with the transaction's own changes.
    async fn size(&self, request: Request) -> Result<u64> {
        Ok(self.count(request).await?.saturating_add_signed(self.draft.growth(&self.structure)))
    }

    async fn count(&self, request: Request) -> Result<u64> {
        let reply = match request.partition() {
            Some(partition) => self.service.router.call(partition, request, STEP_WITHIN).await?,
            None => self.service.router.scatter(request, None, STEP_WITHIN).await?,
        };
        if let Reply::Count(count) = reply { Ok(count) } else { Err(unexpected_reply()) }
    }
}
