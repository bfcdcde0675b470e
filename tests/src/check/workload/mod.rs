//! Random operations on a few keys, so that they collide, with all of them written down.

mod bulk;
mod expiry;
mod limits;
mod objects;
mod second_map;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use expiry::SHORT_TTL;
use filbert::{Client, ErrorKind, Map, MapEvent, query};
use futures_util::{Stream, StreamExt};
pub use limits::LIMITS;
pub use second_map::{SECOND_MAP, delete};
use serde::{Deserialize, Serialize};

use super::history::{self, Access, Call, Heard, History, Hold, Outcome, Register, Saw, Value};

const NAME: &str = "checked";
const KEYS: u32 = 24;
const ITEMS: u32 = 4;
const LOCKS: u32 = 2;

/// The longest lease on any lock that the workload takes.
pub const LONGEST_LEASE: Duration = Duration::from_secs(3);

/// A part of the workload beyond its core. A run has only a few, so that each gets enough of the calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    /// Entries with TTLs.
    Expiry,
    /// Maps at their limits. Members need the settings [`LIMITS`].
    Limits,
    /// `get_all` and `put_all`.
    Bulk,
    /// A second map, with `delete`, `clear` and `destroy`.
    SecondMap,
    /// The same, with some large values.
    LargeValues,
    /// The catalog that [`inventory`](super::inventory) checks. Only the simulator has it.
    Inventory,
    /// Edits of catalog records that each raise the record's own version. Only the simulator has them.
    SerialVersions,
    /// Callers that keep a [`Tally`](super::Tally), beside the others. Only the simulator starts them.
    Tally,
    /// Callers of a [`Bank`](super::Bank) and of [`Appends`](super::Appends). Only the simulator starts them.
    Transactions,
}

/// One caller, with one operation in flight.
pub struct Worker {
    client: Client,
    history: History,
    rng: fastrand::Rng,
    features: Arc<[Feature]>,
}

impl Worker {
    /// Its choices follow from the seed.
    pub fn new(client: Client, history: History, seed: u64) -> Self {
        Self { client, history, rng: fastrand::Rng::with_seed(seed), features: Arc::default() }
    }

    /// Adds to what it does.
    pub fn with(self, features: Arc<[Feature]>) -> Self {
        Self { features, ..self }
    }

    /// Does one random thing.
    pub async fn step(&mut self) {
        // The core is as likely as three features.
        match self.features.get(self.rng.usize(..self.features.len() + 3)) {
            Some(Feature::Expiry) => self.use_a_ttl().await,
            Some(Feature::Limits) => self.use_a_limit().await,
            Some(Feature::Bulk) => self.use_a_batch().await,
            Some(Feature::SecondMap | Feature::LargeValues) => self.use_the_second_map().await,
            Some(Feature::Inventory | Feature::SerialVersions | Feature::Tally | Feature::Transactions) | None => {
                self.use_the_core().await
            }
        }
    }

    async fn use_the_core(&mut self) {
        let (key, value) = (Register::Key(self.rng.u32(..KEYS)), self.history.fresh_value());
        let item = Register::Item(self.rng.u32(..ITEMS));
        let (register, access) = match self.rng.u32(..28) {
            0..6 => (key, Access::Get),
            6..8 => (key, Access::Set(value)),
            8..10 => (key, Access::Put(value)),
            10 => (key, Access::PutIfAbsent(value)),
            11 => (key, Access::Remove),
            12 | 13 => match self.access(key, Access::Get).await {
                Outcome::Done(Saw::Value(Some(old)), _) => (key, Access::CompareAndSet(old, value)),
                _ => return,
            },
            14 => (item, Access::Get),
            15 => (item, Access::PutIfAbsent(PRESENT)),
            16 => (item, Access::Remove),
            17 => return self.publish(value).await,
            18 | 19 => return self.hold_a_lock().await,
            20 => (key, Access::Query),
            21 => (key, Access::SetLocked(value)),
            _ => return self.use_an_object().await,
        };
        self.access(register, access).await;
    }

    /// Reads one random key. It is safe to give up on.
    pub async fn glance(&mut self) {
        let key = Register::Key(self.rng.u32(..KEYS));
        self.access(key, Access::Get).await;
    }

    /// Reads everything and takes every lock, and says whether all of that worked.
    pub async fn sweep(&mut self) -> bool {
        let mut whole = self.sweep_timed().await;
        let keys = (0..KEYS).map(Register::Key).chain((0..second_map::KEYS).map(Register::SecondKey));
        for register in keys.chain((0..ITEMS).map(Register::Item)) {
            whole &= matches!(self.access(register, Access::Get).await, Outcome::Done(..));
        }
        for lock in 0..LOCKS {
            whole &= self.hold(lock, LONGEST_LEASE * 2, LONGEST_LEASE, Some(Duration::ZERO)).await;
        }
        self.sweep_objects().await;
        whole
    }

    async fn access(&self, register: Register, access: Access) -> Outcome<Saw> {
        let call = Call { asked: (register, access), at: self.history.now(), outcome: Outcome::Unknown };
        let index = push(&mut self.history.log().accesses, call);
        let (map, set) = (self.client.map::<u32, Value>(NAME), self.client.set::<u32>(NAME));
        let presence = |present: bool| Saw::Value(present.then_some(PRESENT));
        let result = match (register, access) {
            (Register::Key(key), Access::Get) => map.get(&key).await.map(Saw::Value),
            (Register::Key(key), Access::Set(value)) => map.set(&key, &value).await.map(|()| Saw::Nothing),
            (Register::Key(key), Access::Put(value)) => map.put(&key, &value).await.map(Saw::Value),
            (Register::Key(key), Access::PutIfAbsent(value)) => map.put_if_absent(&key, &value).await.map(Saw::Value),
            (Register::Key(key), Access::CompareAndSet(old, new)) => {
                map.compare_and_set(&key, &old, &new).await.map(Saw::Match)
            }
            (Register::Key(key), Access::Query) => query(&map, key).await.map(Saw::Value),
            (Register::Key(key), Access::SetLocked(value)) => set_locked(&map, key, value).await.map(|()| Saw::Nothing),
            (Register::Key(key), Access::Remove) => map.remove(&key).await.map(Saw::Value),
            (Register::Key(_), Access::Delete | Access::Clear) => panic!("subscribers could not account for it"),
            (Register::SecondKey(key), _) => self.access_second(key, access).await,
            (Register::Item(item), Access::Get) => set.contains(&item).await.map(presence),
            (Register::Item(item), Access::Remove) => set.remove(&item).await.map(presence),
            (Register::Item(item), _) => set.add(&item).await.map(|added| presence(!added)),
        };
        let outcome = self.history.outcome(result);
        self.history.log().accesses[index].outcome = outcome;
        outcome
    }

    /// Writes down one call as an access to each of several registers.
    async fn access_all(
        &self,
        accesses: Vec<(Register, Access)>,
        call: impl Future<Output = filbert::Result<Vec<Saw>>>,
    ) {
        let at = self.history.now();
        let begin = |asked| push(&mut self.history.log().accesses, Call { asked, at, outcome: Outcome::Unknown });
        let indexes = Vec::from_iter(accesses.into_iter().map(begin));
        let outcome = self.history.outcome(call.await);
        for (place, index) in indexes.into_iter().enumerate() {
            self.history.log().accesses[index].outcome = match &outcome {
                Outcome::Done(seen, returned) => Outcome::Done(seen[place], *returned),
                Outcome::NotApplied => Outcome::NotApplied,
                Outcome::Unknown => Outcome::Unknown,
            };
        }
    }

    async fn publish(&self, message: Value) {
        let call = Call { asked: message, at: self.history.now(), outcome: Outcome::Unknown };
        let index = push(&mut self.history.log().publications, call);
        let outcome = self.history.outcome(self.client.topic::<Value>(NAME).publish(&message).await);
        self.history.log().publications[index].outcome = outcome;
    }

    async fn hold_a_lock(&mut self) {
        let mut millis = |most: u64| Duration::from_millis(self.rng.u64(..most));
        let (wait, lease, work) = (millis(200), LONGEST_LEASE - millis(2900), millis(150));
        // Now and then the holder vanishes, and only its lease frees the lock.
        let (lock, work) = (self.rng.u32(..LOCKS), Some(work).filter(|_| self.rng.u32(..20) > 0));
        self.hold(lock, wait.saturating_sub(Duration::from_millis(100)), lease, work).await;
    }

    async fn hold(&self, lock: u32, wait: Duration, lease: Duration, work: Option<Duration>) -> bool {
        let asked = self.history.now();
        let attempt = self.client.lock(&format!("{NAME}-{lock}")).with_lease(lease).try_lock_for(wait).await;
        let Outcome::Done(Some(guard), granted) = self.history.outcome(attempt) else { return false };
        let hold = Hold { lock, token: guard.token(), lease, asked, granted, unlock: None };
        let index = push(&mut self.history.log().holds, hold);
        // The guard unlocks when it is dropped, as it is if this task is, so that is a call too.
        let unlock = UnlockCall { history: &self.history, index };
        match work {
            Some(work) => tokio::time::sleep(work).await,
            None => {
                tokio::spawn(async move { guard.lost().await });
                std::mem::forget(unlock);
                return true;
            }
        }
        drop(unlock);
        let outcome = self.history.outcome(match guard.unlock().await {
            Err(error) if error.kind() == ErrorKind::NotHolder => Ok(false),
            result => result.map(|()| true),
        });
        self.history.log().holds[index].unlock.iter_mut().for_each(|unlock| unlock.outcome = outcome);
        true
    }
}

/// What the maps without TTLs hold, under a name for each key or partition. It is not written down.
pub async fn contents(client: &Client) -> filbert::Result<BTreeMap<String, Vec<u64>>> {
    let first = client.map::<u32, Value>(NAME).get_all(0..KEYS).await?;
    let second =
        client.map::<String, String>(SECOND_MAP).get_all((0..second_map::KEYS).map(|key| key.to_string())).await?;
    let second = Vec::from_iter(second.iter().map(|text| text.as_deref().map(second_map::unpadded)));
    let mut contents = BTreeMap::new();
    for (map, values) in [(NAME, first), (SECOND_MAP, second)] {
        contents.extend(values.into_iter().enumerate().map(|(key, it)| (format!("{map}/{key}"), Vec::from_iter(it))));
    }
    for map in [limits::REFUSING, limits::EVICTING] {
        contents.insert(map.into(), limits::entries(client, map).await?);
    }
    Ok(contents)
}

async fn query(map: &Map<u32, Value>, key: u32) -> filbert::Result<Option<Value>> {
    // The answer must be the same whether this works or not.
    let _ = map.add_hash_index("__key").await;
    let values = map.matching(&query::key().eq(key)).values().await?;
    assert!(values.len() < 2, "a query found key {key} twice");
    Ok(values.first().copied())
}

/// With a max-idle, so that later reads of the key are writes.
async fn set_locked(map: &Map<u32, Value>, key: u32, value: Value) -> filbert::Result<()> {
    let guard = map.lock_key(&key, Duration::from_millis(300), Duration::from_millis(50)).await;
    let writer = guard.as_ref().ok().and_then(Option::as_deref).unwrap_or(map);
    writer.set(&key, &value).max_idle(Duration::from_secs(3600)).await
}

/// An item of the set is a register that holds this or nothing.
const PRESENT: Value = 0;

struct UnlockCall<'a> {
    history: &'a History,
    index: usize,
}

impl Drop for UnlockCall<'_> {
    fn drop(&mut self) {
        let call = Call { asked: (), at: self.history.now(), outcome: Outcome::Unknown };
        self.history.log().holds[self.index].unlock = Some(call);
    }
}

/// Subscribes to the map and the topic. The future that it returns writes down what they give.
pub async fn listen(client: &Client, history: History) -> filbert::Result<impl Future<Output = ()> + use<>> {
    let changes = client.map::<u32, Value>(NAME).watch().await?.map(|event| {
        event.map(|event| match event {
            MapEvent::Added { key, value } => Heard::Change { key, old: None, new: Some(value) },
            MapEvent::Updated { key, old, value } => Heard::Change { key, old: Some(old), new: Some(value) },
            MapEvent::Removed { key, old } => Heard::Change { key, old: Some(old), new: None },
            other => panic!("nothing in the workload causes {other:?}"),
        })
    });
    let messages = client.topic::<Value>(NAME).subscribe().await?.map(|message| message.map(Heard::Message));
    let (changes, messages) = (record(history.clone(), false, changes), record(history, true, messages));
    Ok(async move { futures_util::future::join(changes, messages).await.0 })
}

fn record(
    history: History,
    of_topic: bool,
    events: impl Stream<Item = filbert::Result<Heard>>,
) -> impl Future<Output = ()> {
    let stream = history::Stream { of_topic, since: history.now(), heard: Vec::new() };
    let index = push(&mut history.log().streams, stream);
    events.for_each(move |event| {
        let heard = event.unwrap_or_else(|error| {
            assert_eq!(error.kind(), ErrorKind::Gap, "{error}");
            Heard::Gap
        });
        let now = history.now();
        history.log().streams[index].heard.push((now, heard));
        std::future::ready(())
    })
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}
