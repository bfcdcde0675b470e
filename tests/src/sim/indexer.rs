//! An indexer beside each member, which follows the change feed of that member's copy and outlasts its crashes.
//!
//! Whenever the feed has nothing more to tell, the index must equal the copy. Otherwise a change was skipped.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert::{Catalog, Client, ErrorKind, Result};
use futures_util::TryStreamExt;
use tokio::time::sleep;

use super::{clients::Load, keeper::CATALOG, member::Host};

#[derive(Default)]
pub(super) struct Index {
    cursor: Option<String>,
    records: BTreeMap<String, u64>,
}

pub(super) async fn follow(host: Arc<Host>, client: Client, load: Load, mut rng: fastrand::Rng) {
    let catalog = client.catalog(CATALOG);
    loop {
        sleep(Duration::from_millis(rng.u64(200..4000))).await;
        match check(&host, &catalog, rng.u32(1..100)).await {
            Ok(difference) => load.deeds.lock().feed_faults.extend(difference),
            Err(error) if error.kind() == ErrorKind::Overwritten => host.state.lock().index = Index::default(),
            Err(_) => {}
        }
    }
}

/// A record that is set aside after a purge is hidden for a while, with no change to tell of that. So a difference counts
/// only if it is still there when nothing is set aside.
async fn check(host: &Host, catalog: &Catalog<u64>, page_size: u32) -> Result<Option<String>> {
    if compare(host, catalog, page_size).await?.is_none() || catalog.status().await?.missing > 0 {
        return Ok(None);
    }
    compare(host, catalog, page_size).await
}

/// How the index differs from the copy, if nothing changed while that was read.
async fn compare(host: &Host, catalog: &Catalog<u64>, page_size: u32) -> Result<Option<String>> {
    catch_up(host, catalog, page_size).await?;
    let cursor = host.state.lock().index.cursor.clone();
    let copy: BTreeMap<_, _> = catalog.iter().try_collect().await?;
    catch_up(host, catalog, page_size).await?;
    let index = &host.state.lock().index;
    let differing = copy.keys().chain(index.records.keys()).find(|&id| copy.get(id) != index.records.get(id));
    let describe = |id| {
        format!("{} has {:?} for `{id}`, and its feed told of {:?}", host.name, copy.get(id), index.records.get(id))
    };
    Ok(differing.filter(|_| index.cursor == cursor).map(describe))
}

async fn catch_up(host: &Host, catalog: &Catalog<u64>, page_size: u32) -> Result<()> {
    let mut changes = catalog.changes(host.state.lock().index.cursor.as_deref());
    while changes.has_more() {
        let page = changes.page(page_size, Duration::ZERO).await?;
        let index = &mut host.state.lock().index;
        for change in page {
            match change.current.record {
                Some(record) => index.records.insert(change.current.id, record),
                None => index.records.remove(&change.current.id),
            };
        }
        index.cursor = changes.cursor().map(String::from);
    }
    Ok(())
}
