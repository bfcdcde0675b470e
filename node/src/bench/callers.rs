//! A caller performs one operation at a time, and checks its result.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use filbert::{Client, Events, Map, Topic};
use tokio::{sync::Semaphore, time::timeout};

use super::{KeyText, Keys, Operation, Values, Workload};

/// Hazelcast can drop an event without saying so.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
/// A message begins with the number of the caller that sent it, in this many bytes.
const SENDER_BYTES: usize = 4;

/// A semaphore for each caller. Each subscriber adds a permit when that caller's message arrives.
pub(super) type Deliveries = Arc<[Semaphore]>;

pub(super) struct Caller {
    number: u32,
    workload: Workload,
    client: Client,
    name: Arc<str>,
    map: Map<String, Vec<u8>>,
    topic: Topic<Vec<u8>>,
    deliveries: Deliveries,
    keys: Keys,
    values: Values,
}

impl Caller {
    pub(super) fn new(
        number: u32,
        workload: &Workload,
        client: &Client,
        name: &Arc<str>,
        deliveries: Deliveries,
    ) -> Self {
        Self {
            number,
            workload: *workload,
            client: client.clone(),
            name: name.clone(),
            map: client.map(name),
            topic: client.topic(name),
            deliveries,
            keys: Keys::new(workload.keys, workload.distribution),
            values: values_of(workload),
        }
    }

    pub(super) async fn operate(&mut self) -> Result<()> {
        let reads = match self.workload.operation {
            Operation::Get => true,
            Operation::Put => false,
            Operation::Mix => fastrand::u8(..10) > 0,
            Operation::Lock => return Box::pin(self.lock()).await,
            Operation::Topic => return Box::pin(self.publish()).await,
        };
        if self.workload.batch > 1 {
            return Box::pin(self.batch(reads)).await;
        }
        let key = self.keys.draw();
        if reads {
            let value = self.map.get(&*KeyText::of(key)).await?;
            self.check(key, value)
        } else {
            Ok(self.map.set(&*KeyText::of(key), self.values.make(key)).await?)
        }
    }

    async fn batch(&mut self, reads: bool) -> Result<()> {
        let keys = Vec::from_iter((0..self.workload.batch).map(|_| self.keys.draw()));
        let text = |key: u32| KeyText::of(key).to_string();
        if reads {
            let values = self.map.get_all(Vec::from_iter(keys.iter().copied().map(text))).await?;
            keys.into_iter().zip(values).try_for_each(|(key, value)| self.check(key, value))
        } else {
            let entries = Vec::from_iter(keys.into_iter().map(|key| (text(key), self.values.make(key).to_vec())));
            Ok(self.map.put_all(entries).await?)
        }
    }

    /// A lock that another caller holds is refused, and that is an operation too.
    async fn lock(&mut self) -> Result<()> {
        let lock = self.client.lock(&format!("{}-{}", self.name, self.keys.draw()));
        if let Some(guard) = lock.try_lock().await? {
            guard.unlock().await?;
        }
        Ok(())
    }

    async fn publish(&mut self) -> Result<()> {
        self.topic.publish(&[&self.number.to_le_bytes(), self.values.make(self.number)].concat()).await?;
        let delivered = self.deliveries[self.number as usize].acquire_many(self.workload.subscribers);
        timeout(DELIVERY_TIMEOUT, delivered).await.context("a message did not reach every subscriber")??.forget();
        Ok(())
    }

    fn check(&self, key: u32, value: Option<Vec<u8>>) -> Result<()> {
        let value = value.with_context(|| format!("`{}` was stored, and now has no value", &*KeyText::of(key)))?;
        ensure!(self.values.fits(key, &value), "`{}` has a value that was never stored", &*KeyText::of(key));
        Ok(())
    }
}

/// Checks each message, and tells its sender that it came.
pub(super) async fn subscribe(mut messages: Events<Vec<u8>>, workload: Workload, deliveries: Deliveries) -> Result<()> {
    let values = values_of(&workload);
    loop {
        let message = messages.next().await.context("the subscription ended")??;
        let sent = message.split_first_chunk::<SENDER_BYTES>().map(|(from, value)| (u32::from_le_bytes(*from), value));
        let delivery = sent.filter(|&(from, value)| values.fits(from, value));
        let delivery = delivery.and_then(|(from, _)| deliveries.get(from as usize));
        delivery.context("a message came that was never published")?.add_permits(1);
    }
}

fn values_of(workload: &Workload) -> Values {
    Values::new(workload.value_bytes - if workload.operation == Operation::Topic { SENDER_BYTES as u32 } else { 0 })
}
