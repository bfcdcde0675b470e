//! JCache, on the map of the cache's name.
//!
//! A write parks its key, since how long the entry lives depends on whether it was there. No worker is needed unless the
//! cache has a loader, a writer or an expiry policy of its own, or the call has an entry processor.

use std::{collections::BTreeMap, slice, time::Duration};

use filbert_protocol::{
    Backing, CacheOp, Data, Edit, Error, ErrorKind, FOREVER, Kind, Lifetime, MapOp, Name, Occasion, Plain, Reply,
    Request, Result, Structure, Task, wire::CacheConfig,
};

use super::{
    context::{Context, each, value_of},
    expiry::Policy,
    parked::{ParkedKeys, Store, attempts, disturbed},
    search,
};
use crate::services::misrouted;

struct Cache<'a> {
    context: &'a Context,
    map: &'a Name,
    config: CacheConfig,
    /// The configuration as workers get it.
    stored: Data,
    /// The call's own expiry policy.
    policy: Option<Data>,
}

/// What an operation on one key does, once it has seen the entry.
enum Step {
    Leave,
    /// It counts as read.
    Access,
    Put(Data),
    Remove,
}

struct Written {
    old: Option<Data>,
    /// Whether it was a removal, or a put of a value that did not expire at once.
    is_done: bool,
}

pub(super) async fn serve(context: &Context, map: Name, op: CacheOp) -> Result<Reply> {
    let cluster = &context.parts.cluster;
    if let CacheOp::Create { config } = op {
        if CacheConfig::from_data(&config)?.map != map {
            return Err(Error::invalid("the configuration is another cache's"));
        }
        if !cluster.state().caches.contains_key(&map) {
            cluster.definitions.add_cache(&map, config).await?;
            context.parts.survey.spread_settings().await;
        }
        return Ok(Reply::CacheConfig(None));
    }
    if !cluster.state().caches.contains_key(&map) {
        cluster.definitions.catch_up().await?;
    }
    let stored = cluster.state().caches.get(&map).cloned();
    if op == CacheOp::Describe {
        return Ok(Reply::CacheConfig(stored));
    }
    let missing = || Error::new(ErrorKind::IllegalState, format!("cache `{map}` has been destroyed, or never created"));
    let stored = stored.ok_or_else(missing)?;
    let policy = op.policy().cloned();
    Cache { context, map: &map, config: CacheConfig::from_data(&stored)?, stored, policy }.serve(op).await
}

/// Forgets the configuration of a map that is being destroyed, if it is a cache.
pub(super) async fn undefine(context: &Context, Structure { name, .. }: &Structure) -> Result<()> {
    if Structure::is_cache(name) {
        context.parts.cluster.definitions.drop_cache(name).await?;
        context.parts.survey.spread_settings().await;
        context.step_aside()?;
        context.parts.workers.tell_each(&context.job(Kind::Map, name, Task::Close)).await;
    }
    Ok(())
}

impl Cache<'_> {
    async fn serve(&self, op: CacheOp) -> Result<Reply> {
        let put = |value: &Data| Step::Put(value.clone());
        // A condition that fails has still read the entry.
        let matching = |old: Option<&Data>, expected: &Option<Data>, step: Step| match (old, expected) {
            (None, _) => Step::Leave,
            (Some(old), Some(expected)) if old != expected => Step::Access,
            _ => step,
        };
        Ok(match op {
            CacheOp::Create { .. } | CacheOp::Describe => return Err(misrouted()),
            CacheOp::Get { key, .. } => Reply::Value(self.get(key).await?),
            CacheOp::GetAll { keys, .. } => {
                let found = each(keys, |key| async move { Ok(self.get(key.clone()).await?.map(|value| (key, value))) });
                Reply::Entries(found.await?.into_iter().flatten().collect())
            }
            CacheOp::Put { key, value, answers_old, .. } => {
                Reply::Value(self.write(key, |_| put(&value)).await?.old.filter(|_| answers_old))
            }
            CacheOp::PutAll { entries, .. } => {
                let entries = Vec::from_iter(BTreeMap::from_iter(entries));
                each(entries, |(key, value)| async move { self.write(key, |_| put(&value)).await.map(drop) }).await?;
                Reply::Done
            }
            CacheOp::PutIfAbsent { key, value, .. } => {
                Reply::Flag(self.write(key, |old| if old.is_none() { put(&value) } else { Step::Leave }).await?.is_done)
            }
            CacheOp::Replace { key, expected, value, .. } => {
                let written = self.write(key, |old| matching(old, &expected, put(&value))).await?;
                Reply::Value(Some(Plain::Bool(written.is_done).into()))
            }
            CacheOp::GetAndReplace { key, value, .. } => {
                Reply::Value(self.write(key, |old| matching(old, &None, put(&value))).await?.old)
            }
            CacheOp::Remove { key, expected: None, .. } => Reply::Flag(self.remove(key).await?.is_some()),
            CacheOp::Remove { key, expected, .. } => {
                Reply::Flag(self.write(key, |old| matching(old, &expected, Step::Remove)).await?.is_done)
            }
            CacheOp::GetAndRemove { key, .. } => Reply::Value(self.remove(key).await?),
            CacheOp::RemoveKeys { keys, .. } => self.remove_all(keys).await?,
            CacheOp::RemoveAll { .. } => self.remove_all(search::keys(self.context, self.map, None).await?).await?,
            CacheOp::Load { keys, replaces } => {
                let keys = if self.config.has_loader { keys } else { Vec::new() };
                each(keys, |key| async move { self.read(key, Some(replaces), false).await.map(drop) }).await?;
                Reply::Done
            }
            CacheOp::Invoke { key, processor, arguments, .. } => {
                Reply::Value(self.invoke(key, processor, arguments).await?)
            }
        })
    }

    async fn get(&self, key: Data) -> Result<Option<Data>> {
        if self.standard_policy().is_some_and(|policy| policy.after(Occasion::Access).is_none()) {
            let value =
                value_of(self.context.call(Request::Map(self.map.clone(), MapOp::Get { key: key.clone() })).await?)?;
            if value.is_some() || !self.config.reads_through {
                return Ok(value);
            }
        }
        self.read(key, self.config.reads_through.then_some(false), true).await
    }

    /// Answers a key's value. With `replaces` it is loaded, if that is true or if there is none.
    async fn read(&self, key: Data, replaces: Option<bool>, is_access: bool) -> Result<Option<Data>> {
        for _ in attempts() {
            let mut parked = ParkedKeys::all(self.context, self.map, slice::from_ref(&key)).await?;
            if let Some(replaces) = replaces {
                parked.load(&Backing::Cache(self.stored.clone()), replaces).await?;
            }
            let value = parked.entry().value().cloned();
            let edit = match (parked.entry().loaded.clone(), &value) {
                (Some(loaded), _) => self.lifetime(&parked).await?.map_or(Edit::None, |it| Edit::Load(loaded, it)),
                (None, Some(_)) if is_access => self.access(&parked).await?,
                _ => Edit::None,
            };
            if parked.commit(vec![edit], None).await? {
                return Ok(value);
            }
        }
        Err(disturbed())
    }

    async fn remove(&self, key: Data) -> Result<Option<Data>> {
        Ok(self.write(key, |_| Step::Remove).await?.old)
    }

    async fn remove_all(&self, keys: Vec<Data>) -> Result<Reply> {
        each(keys, |key| async move { self.remove(key).await.map(drop) }).await.map(|_| Reply::Done)
    }

    async fn write(&self, key: Data, decide: impl Fn(Option<&Data>) -> Step) -> Result<Written> {
        let writer = Store { backing: Backing::Cache(self.stored.clone()), delay: Duration::ZERO };
        for _ in attempts() {
            let mut parked = ParkedKeys::all(self.context, self.map, slice::from_ref(&key)).await?;
            let old = parked.entry().value().cloned();
            let edit = match decide(old.as_ref()) {
                Step::Leave => Edit::None,
                Step::Access => self.access(&parked).await?,
                Step::Put(value) => match self.lifetime(&parked).await? {
                    Some(lifetime) => Edit::Put(value, lifetime),
                    None if self.config.writes_through => {
                        let task =
                            Task::Store { to: writer.backing.clone(), entries: vec![(key.clone(), Some(value))] };
                        let Some(_stored) = parked.run_through(slice::from_ref(&key), task).await? else { continue };
                        Edit::None
                    }
                    None => Edit::None,
                },
                Step::Remove => Edit::Remove,
            };
            let is_done = match &edit {
                Edit::Put(_, lifetime) => *lifetime != living(Duration::ZERO),
                edit => *edit == Edit::Remove,
            };
            if parked.commit(vec![edit], Some(&writer).filter(|_| self.config.writes_through)).await? {
                return Ok(Written { old, is_done });
            }
        }
        Err(disturbed())
    }

    /// The worker loads, writes and asks the expiry policy as the processor goes along.
    async fn invoke(&self, key: Data, processor: Data, arguments: Vec<Data>) -> Result<Option<Data>> {
        for _ in attempts() {
            let mut parked = ParkedKeys::all(self.context, self.map, slice::from_ref(&key)).await?;
            let task = Task::Invoke {
                config: self.stored.clone(),
                processor: processor.clone(),
                arguments: arguments.clone(),
                key: key.clone(),
                value: parked.entry().value().cloned(),
            };
            let output = match self.config.writes_through {
                true => parked.run_through(slice::from_ref(&key), task).await?,
                false => Some(parked.run(task).await?),
            };
            let Some(output) = output else { continue };
            let result = output.value();
            let edit = match output.edit {
                Edit::Put(value, Lifetime::New { ttl, .. }) => Edit::Put(value, living(ttl.unwrap_or(FOREVER))),
                edit => edit,
            };
            if self.config.writes_through && edit.for_store().is_some() {
                return parked.commit_stored(vec![edit], |_| None).await.map(|()| result);
            }
            if parked.commit(vec![edit], None).await? {
                return Ok(result);
            }
        }
        Err(disturbed())
    }

    async fn access(&self, parked: &ParkedKeys<'_>) -> Result<Edit> {
        Ok(self.expiry(parked, Occasion::Access).await?.map_or(Edit::None, |ttl| Edit::Retime(Some(ttl))))
    }

    /// The lifetime of a value that is put. `None` if a new entry would expire at once, and so is not made.
    async fn lifetime(&self, parked: &ParkedKeys<'_>) -> Result<Option<Lifetime>> {
        Ok(match parked.entry().parked.value {
            Some(_) => Some(self.expiry(parked, Occasion::Update).await?.map_or(Lifetime::Unchanged, living)),
            None => {
                let ttl = self.expiry(parked, Occasion::Creation).await?.unwrap_or(FOREVER);
                (!ttl.is_zero()).then(|| living(ttl))
            }
        })
    }

    async fn expiry(&self, parked: &ParkedKeys<'_>, occasion: Occasion) -> Result<Option<Duration>> {
        if let Some(policy) = self.standard_policy() {
            return Ok(policy.after(occasion));
        }
        let output =
            parked.run(Task::Expiry { config: self.stored.clone(), policy: self.policy.clone(), occasion }).await?;
        Ok(match output.value().as_ref().and_then(Data::plain) {
            Some(Plain::I64(millis)) => u64::try_from(millis).ok().map(Duration::from_millis),
            _ => None,
        })
    }

    fn standard_policy(&self) -> Option<Policy> {
        Policy::read(self.policy.as_ref().unwrap_or(&self.config.expiry))
    }
}

/// A cache's entries follow its expiry policy alone, and not the settings of maps.
fn living(ttl: Duration) -> Lifetime {
    Lifetime::New { ttl: Some(ttl), max_idle: Some(FOREVER) }
}
