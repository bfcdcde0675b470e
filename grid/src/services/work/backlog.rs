//! Write-behind: gives stores the writes that wait in their maps' backlogs.
//!
//! A backlog is an ordinary map with the same keys, so it is replicated, moved and persisted as its map is. Each primary
//! works off its own partitions' part. A write leaves the backlog only after the store has it, so after a failover it
//! may be stored twice.
//!
//! The same rounds clear up after jobs that died while they wrote to a store.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use filbert_protocol::{Backing, Data, DelayedWrite, Edit, Error, ErrorKind, Name, Reply, Result, Structure, Task};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    Origin,
    context::{Context, Parts, each},
    parked::{ParkedKeys, batches},
    search,
    stores::store_of,
};
use crate::{data::partition::Partitions, link::admission::Admission};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// How many keys of a map each partition gives to one round.
const PER_PARTITION: usize = 64;
/// After a batch has failed, its writes are tried singly until so many of those have failed.
const MAX_FAILURES: usize = 8;

/// Why each map's last round failed, if it did.
#[derive(Clone, Default)]
pub(crate) struct Trouble(Arc<Mutex<BTreeMap<Name, String>>>);

pub(crate) struct Backlogs {
    pub(crate) parts: Arc<Parts>,
    pub(crate) origin: Arc<Origin>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) trouble: Trouble,
}

impl Trouble {
    pub(crate) fn warnings(&self) -> Vec<String> {
        let warning = |(map, why)| format!("writes to map `{map}` are waiting for its store: {why}");
        self.0.lock().iter().map(warning).collect()
    }
}

impl Backlogs {
    pub(crate) async fn run(self) {
        let this = Arc::new(self);
        // Each map has a task of its own, so that a slow store holds up no other.
        let mut busy = BTreeMap::<Name, std::sync::Weak<()>>::new();
        while this.until_any_store().await {
            sleep(LOOK_EVERY).await;
            busy.retain(|_, task| task.strong_count() > 0);
            let due = this.due();
            this.trouble.0.lock().retain(|map, _| due.contains_key(&Structure::backlog_of(map)));
            for (name, keys) in due {
                busy.entry(name.clone()).or_insert_with(|| {
                    let (task, backlogs) = (Arc::new(()), this.clone());
                    let weak = Arc::downgrade(&task);
                    this.parts.host.spawn(async move {
                        if let Some(map) = Structure::map_of_backlog(&name) {
                            backlogs.work_off(map.into(), keys).await;
                        } else if let Some(map) = Structure::map_of_intents(&name) {
                            backlogs.end_intents(map.into(), keys).await;
                        }
                        drop(task);
                    });
                    weak
                });
            }
        }
    }

    /// Waits until some map may have a store, or there is a cache, which may have a writer. `false` if the member stops.
    async fn until_any_store(&self) -> bool {
        let (mut settings, mut states) = (self.parts.cluster.watch_settings(), self.parts.cluster.watch());
        let stores = async { settings.wait_for(|settings| settings.has_stores()).await.is_ok() };
        let caches = async { states.wait_for(|state| !state.caches.is_empty()).await.is_ok() };
        tokio::select! { biased; any = stores => any, any = caches => any }
    }

    fn due(&self) -> BTreeMap<Name, Vec<Data>> {
        let mut due = BTreeMap::<Name, Vec<Data>>::new();
        for (name, keys) in self.partitions.due(self.parts.host.wall(), PER_PARTITION) {
            due.entry(name).or_default().extend(keys);
        }
        due.retain(|_, keys| !keys.is_empty());
        due
    }

    fn context(&self) -> Context {
        Context::new(self.parts.clone(), self.origin.clone(), Admission::default())
    }

    /// To park a key ends its lapsed intent, and evicts its entry. What fails is due again in the next round.
    async fn end_intents(&self, map: Name, keys: Vec<Data>) {
        let (context, map) = (&self.context(), &map);
        let _ = each(batches(keys), |keys| async move { ParkedKeys::all(context, map, &keys).await.map(drop) }).await;
    }

    async fn work_off(&self, map: Name, mut keys: Vec<Data>) {
        let context = &self.context();
        let Some(store) = store_of(context, &map) else {
            self.trouble.0.lock().insert(map, "it no longer has a `store`".into());
            return;
        };
        let result = {
            let mut round = pin!(store_all(context, &map, &store.backing, keys.clone()));
            match timeout(context.settings.worker_timeout.of(&map), &mut round).await {
                Ok(result) => result,
                Err(_) => {
                    self.trouble.0.lock().insert(map.clone(), "it has not answered within `worker.timeout`".into());
                    round.await
                }
            }
        };
        let Err(error) = result else {
            self.trouble.0.lock().remove(&map);
            return;
        };
        if self.trouble.0.lock().insert(map.clone(), error.to_string()).is_none() {
            tracing::warn!(%map, %error, "delayed writes cannot be stored, and are kept");
        }
        // One write that the store refuses must not keep the rest of its batch waiting.
        let first = self.parts.host.random() as usize % keys.len();
        keys.rotate_left(first);
        let mut failures = 0;
        while let Some(key) = keys.pop().filter(|_| failures < MAX_FAILURES && !error.needs_code()) {
            failures += usize::from(store_batch(context, &map, &store.backing, &[key]).await.is_err());
        }
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

/// Stores all of a map's delayed writes, due or not.
pub(super) async fn flush(context: &Context, map: Name) -> Result<Reply> {
    let keys = search::keys(context, &Structure::backlog_of(&map), None).await?;
    match store_of(context, &map) {
        Some(store) => store_all(context, &map, &store.backing, keys).await?,
        None if keys.is_empty() => {}
        None => return Err(Error::new(ErrorKind::IllegalState, format!("map `{map}` has a backlog, and no `store`"))),
    }
    Ok(Reply::Done)
}

async fn store_all(context: &Context, map: &Name, to: &Backing, keys: Vec<Data>) -> Result<()> {
    each(batches(keys), |keys| async move { store_batch(context, map, to, &keys).await }).await.map(drop)
}

/// The backlog's keys are parked, so that no two jobs store different writes to a key at once. The map's are not.
/// The job has no time limit, since a call that was given up could still land, after a later write.
async fn store_batch(context: &Context, map: &Name, to: &Backing, keys: &[Data]) -> Result<()> {
    let backlog = Structure::backlog_of(map);
    let parked = ParkedKeys::all(context, &backlog, keys).await?;
    let writes = parked
        .entries
        .iter()
        .filter_map(|entry| Some((entry.key.clone(), DelayedWrite::from_data(entry.parked.value.as_ref()?)?.value)));
    let entries = Vec::from_iter(writes);
    if !entries.is_empty() {
        parked.run_to_its_end(map, Task::Store { to: to.clone(), entries }).await?;
    }
    // A key that has been written again meanwhile fails its commit, and so stays for the next round.
    let disturbed = parked.commit_each(vec![Edit::Evict; keys.len()], None).await?;
    if disturbed.is_empty() { Ok(()) } else { store_if_overtaken(context, map, to, &disturbed).await }
}

/// If a partition moved during a job, its new primary may have stored a later write before the job's own landed. Such
/// a key has nothing left in the backlog, so the store is given its value once more.
async fn store_if_overtaken(context: &Context, map: &Name, to: &Backing, keys: &[Data]) -> Result<()> {
    let parked = ParkedKeys::all(context, map, keys).await?;
    let overtaken = parked.entries.iter().filter(|entry| entry.parked.delayed.is_none() && entry.value().is_some());
    let entries = Vec::from_iter(overtaken.map(|entry| (entry.key.clone(), entry.value().cloned())));
    if !entries.is_empty() {
        parked.run(Task::Store { to: to.clone(), entries }).await?;
    }
    Ok(())
}
