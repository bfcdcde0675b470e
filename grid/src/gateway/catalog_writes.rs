//! Keeps one connection's writes to a catalog in order.
//!
//! Two things could put them out of order. Each request runs as a task of its own, so a write waits here for the one
//! before it to the same id. And the client may have made its last write at another keeper. If this keeper had not heard
//! of that yet, the two would look concurrent and make a conflict. So it catches up before a connection's first write,
//! and again whenever clients may have moved.

use std::{collections::BTreeMap, sync::Arc};

use filbert_core::cluster::MAX_CATALOGS;
use filbert_protocol::{CatalogOp, Data, Name, Payload, Plain, Request, Structure};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::data::catalogs::Catalogs;

#[derive(Default)]
pub(super) struct CatalogWrites(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    /// The latest unfinished write to each id, whatever its catalog.
    latest: BTreeMap<String, Arc<CancellationToken>>,
    /// The catalogs that have caught up, or are doing so, under this version of the partition table.
    caught_up: BTreeMap<Name, Arc<OnceCell<()>>>,
    version: i32,
}

/// One write's place behind the earlier ones, until this is dropped.
pub(super) struct Place {
    lines: Arc<Mutex<Lines>>,
    catalog: Name,
    ids: Vec<String>,
    caught_up: Arc<OnceCell<()>>,
    earlier: Vec<Arc<CancellationToken>>,
    finished: Arc<CancellationToken>,
    _lets_later_go: DropGuard,
}

impl CatalogWrites {
    /// `None` unless the request writes records. `version` is that of the partition table which clients follow.
    pub(super) fn join(&self, request: &Request, version: i32) -> Option<Place> {
        let (catalog, ids) = written_by(request)?;
        let lines = &mut *self.0.lock();
        if std::mem::replace(&mut lines.version, version) != version || lines.caught_up.len() > MAX_CATALOGS {
            lines.caught_up.clear();
        }
        let caught_up = lines.caught_up.entry(catalog.clone()).or_default().clone();
        let finished = Arc::new(CancellationToken::new());
        let mut earlier = Vec::from_iter(ids.iter().filter_map(|id| lines.latest.insert(id.clone(), finished.clone())));
        // A batch may have an id twice.
        earlier.retain(|write| !Arc::ptr_eq(write, &finished));
        let _lets_later_go = CancellationToken::clone(&finished).drop_guard();
        Some(Place { lines: self.0.clone(), catalog, ids, caught_up, earlier, finished, _lets_later_go })
    }
}

impl Place {
    /// Waits until the write may be made.
    pub(super) async fn until_next(&self, catalogs: &Catalogs) {
        self.caught_up.get_or_init(|| catalogs.catch_up_for_a_writer(&self.catalog)).await;
        for write in &self.earlier {
            write.cancelled().await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let latest = &mut self.lines.lock().latest;
        for id in &self.ids {
            if latest.get(id).is_some_and(|write| Arc::ptr_eq(write, &self.finished)) {
                latest.remove(id);
            }
        }
    }
}

/// The catalog, and the ids.
fn written_by(request: &Request) -> Option<(Name, Vec<String>)> {
    let id = |key: &Data| if let Some(Plain::Text(id)) = key.plain() { Some(id.into()) } else { None };
    match request {
        Request::Catalog(name, CatalogOp::Write { changes }) => {
            Some((name.clone(), changes.iter().map(|(id, _)| id.clone()).collect()))
        }
        Request::Catalog(name, CatalogOp::WriteIf { id, .. }) => Some((name.clone(), vec![id.clone()])),
        Request::Map(map, _) if !request.is_read() => {
            let ids = match request.describe().payload {
                Payload::Key(key) => Vec::from_iter(id(key)),
                Payload::Entries(entries) => entries.iter().filter_map(|(key, _)| id(key)).collect(),
                _ => return None,
            };
            Some((Structure::catalog_behind(map)?.into(), ids))
        }
        _ => None,
    }
}
