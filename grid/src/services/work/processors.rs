//! Entry processors, and the functions of embedded members. Each is atomic for one key.

use filbert_protocol::{Data, Edit, Locking, Name, Reply, Result, Task, Thread};

use super::{
    context::{Context, each},
    parked::{ParkedKeys, attempts, disturbed},
    search::{self, Matcher},
    stores::store_of,
};
use crate::data::router::unexpected_reply;

pub(super) async fn process(context: &Context, map: Name, processor: Data, key: Data, by: Thread) -> Result<Reply> {
    on_key(context, &map, &processor, key, Locking::Wait(by), None).await.map(Reply::Value)
}

pub(super) async fn process_keys(context: &Context, map: Name, processor: Data, mut keys: Vec<Data>) -> Result<Reply> {
    keys.sort_unstable();
    keys.dedup();
    on_keys(context, &map, &processor, keys, None).await
}

pub(super) async fn process_all(context: &Context, map: Name, processor: Data, filter: Option<Data>) -> Result<Reply> {
    let keys = search::keys(context, &map, filter.clone()).await?;
    on_keys(context, &map, &processor, keys, Some(&Matcher::new(context, &map, filter))).await
}

async fn on_keys(
    context: &Context,
    map: &Name,
    processor: &Data,
    keys: Vec<Data>,
    matcher: Option<&Matcher>,
) -> Result<Reply> {
    let results = each(keys, |key| async move {
        let result = on_key(context, map, processor, key.clone(), Locking::Ignore, matcher).await?;
        Ok(result.map(|result| (key, result)))
    });
    Ok(Reply::Entries(results.await?.into_iter().flatten().collect()))
}

/// With a `matcher`, the key was found by a search, and is skipped if its entry has since gone or no longer matches.
async fn on_key(
    context: &Context,
    map: &Name,
    processor: &Data,
    key: Data,
    locking: Locking,
    matcher: Option<&Matcher>,
) -> Result<Option<Data>> {
    let store = store_of(context, map);
    for _ in attempts() {
        let parked = ParkedKeys::take(context, map, std::slice::from_ref(&key), locking).await?;
        let mut parked = parked.ok_or_else(unexpected_reply)?;
        match (matcher, &store) {
            (Some(matcher), _) if !matcher.admits(context, &parked, parked.entry()).await? => return Ok(None),
            (None, Some(store)) => parked.load(&store.backing, false).await?,
            _ => {}
        }
        let entry = parked.entry();
        let task = Task::Process {
            processor: processor.clone(),
            key: key.clone(),
            value: entry.value().cloned(),
            is_locked: entry.parked.is_locked,
        };
        let output = parked.run(task).await?;
        let result = output.value();
        let edit = if output.edit == Edit::None { entry.keep_loaded() } else { output.edit };
        // One that only read has seen the entry as it was while the call lasted, whatever has happened since.
        let is_read = edit == Edit::None;
        if parked.commit(vec![edit], store.as_ref()).await? || is_read {
            return Ok(result);
        }
    }
    Err(disturbed())
}
