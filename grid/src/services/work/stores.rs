//! Maps that have a loader or a store: a miss is loaded, and a write goes to the store or to the map's backlog.

use std::{collections::BTreeMap, slice};

use filbert_protocol::{
    Backing, Data, DirectoryOp, Edit, Error, Kind, Lifetime, Locking, MapOp, Name, QueryOp, Reply, Request, Result,
    Structure, Task, Ticket,
};

use super::{
    context::{Context, each, value_of},
    parked::{ParkedEntry, ParkedKeys, Store, attempts, batches, disturbed},
    search::{self, Matcher},
};
use crate::data::router::{Numbering, unexpected_reply};

/// Marks a map whose store's keys have been loaded once.
const LOADED: &str = "loaded";

pub(super) fn store_of(context: &Context, map: &str) -> Option<Store> {
    let class = context.settings.store_of(map)?;
    Some(Store { backing: Backing::Store(class), delay: context.settings.write_delay.of(map) })
}

/// Whether a store has a part in the operation.
pub(super) fn serves(op: &MapOp) -> bool {
    match op {
        MapOp::Evict { .. } | MapOp::SetTransient { .. } => false,
        MapOp::Get { .. } | MapOp::ContainsKey { .. } | MapOp::GetAll { .. } | MapOp::PutAll { .. } | MapOp::Clear => {
            true
        }
        op => op.guarded().is_some(),
    }
}

pub(super) async fn serve(context: &Context, map: Name, op: MapOp, ticket: Option<Ticket>) -> Result<Reply> {
    let Some(store) = store_of(context, &map).filter(|_| serves(&op)) else {
        return pass_on(context, Request::Map(map, op), ticket).await;
    };
    if ticket.is_some_and(|ticket| ticket.in_doubt_since.is_some()) {
        return Err(Error::unknowable("a write to a map with a store may have been applied, and is not repeated"));
    }
    let (map, store) = (&map, &store);
    match op {
        MapOp::Get { key } => get(context, map, key, store).await.map(Reply::Value),
        MapOp::ContainsKey { key } => get(context, map, key, store).await.map(|value| Reply::Flag(value.is_some())),
        MapOp::GetAll { keys } => get_all(context, map, keys, store).await.map(Reply::Entries),
        MapOp::PutAll { entries } => {
            let entries = &BTreeMap::from_iter(entries);
            let put = |entry: &ParkedEntry| Edit::Put(entries[&entry.key].clone(), Lifetime::DEFAULT);
            edit_all(context, map, entries.keys().cloned().collect(), store, put).await
        }
        MapOp::Clear => {
            let delete = |entry: &ParkedEntry| if entry.parked.is_locked { Edit::None } else { Edit::Remove };
            edit_all(context, map, search::keys(context, map, None).await?, store, delete).await
        }
        op => write(context, map, op, store).await,
    }
}

/// Sends on a write that only came here to keep its place behind a job.
async fn pass_on(context: &Context, request: Request, ticket: Option<Ticket>) -> Result<Reply> {
    match request.partition().zip(ticket.as_ref()) {
        Some((partition, ticket)) => {
            context.parts.router.call_as(partition, request, Numbering::Client(ticket), context.origin.timeouts).await
        }
        None => context.call(request).await,
    }
}

async fn get(context: &Context, map: &Name, key: Data, store: &Store) -> Result<Option<Data>> {
    match value_of(context.call(Request::Map(map.clone(), MapOp::Get { key: key.clone() })).await?)? {
        None => Ok(load_batch(context, map, &[key], store, false).await?.pop().map(|(_, value)| value)),
        value => Ok(value),
    }
}

async fn get_all(context: &Context, map: &Name, mut keys: Vec<Data>, store: &Store) -> Result<Vec<(Data, Data)>> {
    let Reply::Entries(found) = context.call(Request::Map(map.clone(), MapOp::GetAll { keys: keys.clone() })).await?
    else {
        return Err(unexpected_reply());
    };
    let found = BTreeMap::from_iter(found);
    keys.retain(|key| !found.contains_key(key));
    let loaded = each(batches(keys), |keys| async move { load_batch(context, map, &keys, store, false).await }).await?;
    Ok(found.into_iter().chain(loaded.into_iter().flatten()).collect())
}

/// Answers the entries that the keys then have.
async fn load_batch(
    context: &Context,
    map: &Name,
    keys: &[Data],
    store: &Store,
    replaces: bool,
) -> Result<Vec<(Data, Data)>> {
    for _ in attempts() {
        let mut parked = ParkedKeys::all(context, map, keys).await?;
        parked.load(&store.backing, replaces).await?;
        let found =
            parked.entries.iter().filter_map(|entry| Some((entry.key.clone(), entry.value()?.clone()))).collect();
        let edits = parked.entries.iter().map(ParkedEntry::keep_loaded).collect();
        if parked.commit(edits, None).await? {
            return Ok(found);
        }
    }
    Err(disturbed())
}

/// Loads these keys, or else all that the store lists.
pub(super) async fn load(context: &Context, map: Name, keys: Option<Vec<Data>>, replaces: bool) -> Result<Reply> {
    let (map, store) = (&map, store_of(context, &map));
    let store = &store.ok_or_else(|| Error::invalid(format!("map `{map}` has no `store` to load from")))?;
    let keys = match keys {
        Some(keys) => keys,
        None => {
            let list = Task::ListKeys { from: store.backing.clone(), replaces };
            context.run(Kind::Map, map, list, Context::no_deadline()).await?.values.into_iter().flatten().collect()
        }
    };
    each(batches(keys), |keys| async move { load_batch(context, map, &keys, store, replaces).await.map(drop) }).await?;
    Ok(Reply::Done)
}

/// Lists a map, and fills it from its store unless that has been done. With no worker it is left for the next to open.
pub(super) async fn open(context: &Context, structure: Structure) -> Result<Reply> {
    let map = structure.name.clone();
    context.directory(DirectoryOp::Create { structure }).await?;
    if store_of(context, &map).is_some() && !context.has_mark(&map, LOADED).await? {
        match load(context, map.clone(), None, false).await {
            Ok(_) => context.set_mark(&map, LOADED, true).await?,
            Err(error) if error.needs_code() => tracing::warn!(%map, %error, "a map is not filled from its store"),
            Err(error) => return Err(error),
        }
    }
    Ok(Reply::Done)
}

/// A map that is destroyed is filled again when it is next opened.
pub(super) async fn forget_loading(context: &Context, map: &Name) -> Result<()> {
    if store_of(context, map).is_some() { context.set_mark(map, LOADED, false).await } else { Ok(()) }
}

/// A query, or a removal by one. The store must hear of each entry that is removed.
pub(super) async fn query(context: &Context, map: Name, op: QueryOp) -> Result<Reply> {
    let QueryOp::Remove { filter } = &op else { return search::serve(context, &map, op).await };
    let (map, filter, store) = (&map, filter.clone(), &store_of(context, &map));
    if store.is_none() && !search::names_extractor(&context.settings, map, &[&filter]) {
        match context.query(map, op).await {
            Err(error) if error.needs_code() => {}
            result => return result,
        }
    }
    let keys = search::keys(context, map, Some(filter.clone())).await?;
    let matcher = &Matcher::new(context, map, Some(filter));
    let remove = |key: Data| async move {
        for _ in attempts() {
            let parked = ParkedKeys::all(context, map, slice::from_ref(&key)).await?;
            let is_spared =
                parked.entry().parked.is_locked || !matcher.admits(context, &parked, parked.entry()).await?;
            if is_spared || parked.commit(vec![Edit::Remove], store.as_ref()).await? {
                return Ok(());
            }
        }
        Err(disturbed())
    };
    each(keys, remove).await.map(|_| Reply::Done)
}

async fn edit_all(
    context: &Context,
    map: &Name,
    keys: Vec<Data>,
    store: &Store,
    edit: impl Fn(&ParkedEntry) -> Edit + Sync,
) -> Result<Reply> {
    let edit = &edit;
    let edit_batch = |mut keys: Vec<Data>| async move {
        for _ in attempts() {
            let parked = ParkedKeys::all(context, map, &keys).await?;
            let edits = parked.entries.iter().map(edit).collect();
            keys = parked.commit_each(edits, Some(store)).await?;
            if keys.is_empty() {
                return Ok(());
            }
        }
        Err(disturbed())
    };
    each(batches(keys), edit_batch).await.map(|_| Reply::Done)
}

async fn write(context: &Context, map: &Name, op: MapOp, store: &Store) -> Result<Reply> {
    let (key, &by) = op.guarded().ok_or_else(unexpected_reply)?;
    let locking = match op {
        MapOp::TryPut { wait, .. } | MapOp::TryRemove { wait, .. } => Locking::Try(by, wait),
        _ => Locking::Wait(by),
    };
    for _ in attempts() {
        let Some(mut parked) = ParkedKeys::take(context, map, slice::from_ref(key), locking).await? else {
            return Ok(Reply::Flag(false));
        };
        if !matches!(op, MapOp::Set { .. } | MapOp::TryPut { .. } | MapOp::Delete { .. }) {
            parked.load(&store.backing, false).await?;
        }
        let (reply, edit) = decide(&op, parked.entry().value())?;
        let edit = edit.unwrap_or_else(|| parked.entry().keep_loaded());
        if parked.commit(vec![edit], Some(store)).await? {
            return Ok(reply);
        }
    }
    Err(disturbed())
}

/// What a write answers and changes, given the key's value.
fn decide(op: &MapOp, old: Option<&Data>) -> Result<(Reply, Option<Edit>)> {
    let put = |value: &Data, ttl, max_idle| Edit::Put(value.clone(), Lifetime::New { ttl, max_idle });
    let answer_old = |edit| (Reply::Value(old.cloned()), edit);
    let answer_whether = |edit: Option<Edit>| (Reply::Flag(edit.is_some()), edit);
    let holding = |expected| old.filter(|&old| old == expected);
    Ok(match op {
        MapOp::Set { value, ttl, max_idle, .. } => (Reply::Done, Some(put(value, *ttl, *max_idle))),
        MapOp::Put { value, ttl, max_idle, .. } => answer_old(Some(put(value, *ttl, *max_idle))),
        MapOp::PutIfAbsent { value, ttl, max_idle, .. } => {
            answer_old(old.is_none().then(|| put(value, *ttl, *max_idle)))
        }
        MapOp::TryPut { value, .. } => answer_whether(Some(put(value, None, None))),
        MapOp::Replace { value, .. } => answer_old(old.map(|_| put(value, None, None))),
        MapOp::CompareAndSet { expected, value, .. } => {
            answer_whether(holding(expected).map(|_| put(value, None, None)))
        }
        MapOp::Remove { .. } => answer_old(old.map(|_| Edit::Remove)),
        MapOp::Delete { .. } => (Reply::Flag(old.is_some()), Some(Edit::Delete)),
        MapOp::TryRemove { .. } => answer_whether(old.map(|_| Edit::Remove)),
        MapOp::CompareAndRemove { expected, .. } => answer_whether(holding(expected).map(|_| Edit::Remove)),
        _ => return Err(unexpected_reply()),
    })
}
