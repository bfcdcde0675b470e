//! The catalog's part of the workload: each member's service writes to its own copy.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use filbert::{Catalog, CatalogEvent, Client, ErrorKind, Events, Keep};
use filbert_io::Clock;
use filbert_protocol::PartitionId;
use futures_util::FutureExt;
use tokio::time::sleep;

use super::{clients::Load, member::Host, stores::Acknowledgement};
use crate::check::{CatalogWrite, Loser, workload::Feature};

pub(super) const CATALOG: &str = "checked";
/// Half of the writes go to this few ids, and collide.
const CONTESTED: u32 = 12;
/// So many ids in one partition are more than its sketch can tell apart, so missing them takes a report.
const CROWD: usize = 70;

/// The most that a clock is set wrong by, unless it is the only one.
pub(super) const WIDEST_SKEW: Duration = Duration::from_secs(600);

/// All that the services have done to the catalog.
#[derive(Default)]
pub(super) struct Deeds {
    pub(super) promises: Vec<Promise>,
    pub(super) dismissed: BTreeSet<Loser>,
    /// Whether they purge, and whether one has tried to.
    pub(super) may_purge: bool,
    pub(super) purged: bool,
    /// One that has failed may have dropped tombstones on only some keepers, until their next merge.
    pub(super) unfinished_purges: usize,
    /// The changes that an indexer was not told of.
    pub(super) feed_faults: Vec<String>,
}

/// A write, with where it was promised to last.
#[derive(Clone)]
pub(super) struct Promise {
    pub(super) write: CatalogWrite,
    pub(super) word: Option<Acknowledgement>,
    pub(super) refused: bool,
}

struct Service {
    host: Arc<Host>,
    catalog: Catalog<u64>,
    load: Load,
}

pub(super) async fn write(host: Arc<Host>, client: Client, load: Load, mut rng: fastrand::Rng) {
    let service = Service { host, catalog: client.catalog(CATALOG), load: load.clone() };
    loop {
        sleep(Duration::from_millis(rng.u64(50..1500))).await;
        let Some(_busy) = load.begin() else { continue };
        let (value, few) = (load.history.fresh_value(), rng.u32(..CONTESTED));
        match rng.u32(..64) {
            _ if load.features.contains(&Feature::SerialVersions) && rng.bool() => {
                service.raise(format!("serial-{}", few % 2), value).await;
            }
            0..8 => service.write(vec![format!("contested-{few}")], None, None).await,
            8..30 => service.write(vec![format!("contested-{few}")], Some(value), None).await,
            30..36 => service.write(vec![format!("versioned-{}", few % 3)], Some(value), Some(rng.i64(0..4))).await,
            36..42 => service.write(vec![format!("twin-{}", few % 3)], Some(0), None).await,
            42 => service.write(crowd(value), Some(value), None).await,
            43..46 => service.resolve().await,
            46..50 if load.deeds.lock().may_purge => service.purge().await,
            _ => service.write(vec![format!("once-{value}")], Some(value), None).await,
        }
    }
}

fn crowd(name: u64) -> Vec<String> {
    let ids = (0..).map(|number| format!("crowd-{name}-{number}"));
    ids.filter(|id| PartitionId::of_text(id).index() == name as usize % PartitionId::COUNT).take(CROWD).collect()
}

impl Service {
    /// Edits a record and gives it the next version, or gives it the first, which is the same everywhere.
    async fn raise(&self, id: String, value: u64) {
        let Ok(held) = self.catalog.get(&id).await else { return };
        let Some(held) = held else { return self.write(vec![id], Some(0), Some(0)).await };
        let is_held = |promise: &&Promise| promise.write.id == id && promise.write.value == Some(held);
        let version = self.load.deeds.lock().promises.iter().find(is_held).and_then(|promise| promise.write.version);
        self.write(vec![id], Some(value), Some(version.expect("somebody wrote it") + 1)).await;
    }

    async fn write(&self, ids: Vec<String>, value: Option<u64>, version: Option<i64>) {
        let Self { host, catalog, load } = self;
        let changes = catalog.watch().await;
        let is_an_edit = ids[0].starts_with("contested") || ids[0].starts_with("serial") && version > Some(0);
        let held = if is_an_edit { catalog.get(&ids[0]).await.ok() } else { None };
        let (wall, called) = (host.machine.wall(), load.history.now());
        // A keeper whose clock is wrong may go by the others'.
        let true_wall = host.machine.true_wall();
        let promise = |id: &String| {
            // Until it returns, its stamp may be of any later time.
            let (during, wall) = ((called, None), wall.min(true_wall)..=Duration::MAX / 2);
            let (id, replaced) = (id.clone(), held.flatten());
            let write =
                CatalogWrite { id, value, version, replaced, may_have_replaced: None, during, wall, must_last: false };
            Promise { write, word: None, refused: false }
        };
        let first = load.deeds.lock().promises.len();
        load.deeds.lock().promises.extend(ids.iter().map(promise));
        let result = match (value, version) {
            (None, _) => catalog.remove(&ids[0]).await.map(Some),
            (Some(value), None) => catalog.put_all(ids.iter().map(|id| (id.clone(), value))).await.map(Some),
            (Some(value), Some(version)) => {
                let imported = catalog.put_versioned([(ids[0].clone(), version, value)]).await;
                imported.map(|imported| (imported.outdated == 0).then_some(imported.receipt))
            }
        };
        let later = host.machine.wall();
        // The clock may have stepped in between, and have run on for the write's length either side.
        let slack = Duration::from_secs(if later < wall || later - wall > Duration::from_secs(5) { 60 } else { 0 });
        // Where several clocks are wrong, the one that it goes by may be any of them.
        let slack = slack + if load.history.log().clocks_mostly_wrong.is_some() { WIDEST_SKEW } else { Duration::ZERO };
        let seen = changes
            .ok()
            .zip(held)
            .filter(|_| result.is_ok())
            .and_then(|(changes, held)| seen(changes, &ids[0], held, value));
        for promise in &mut load.deeds.lock().promises[first..][..ids.len()] {
            promise.write.during.1 = Some(load.history.now());
            promise.write.wall =
                wall.min(later).min(true_wall) - slack..=wall.max(later).max(host.machine.true_wall()) + slack;
            promise.write.may_have_replaced = seen.clone();
            promise.refused =
                result.as_ref().map_or_else(|error| error.kind() != ErrorKind::OutcomeUnknown, Option::is_none);
            let receipt = result.clone().unwrap_or(None);
            promise.word = receipt.map(|receipt| Acknowledgement { keeper: Some(host.number), called, receipt });
        }
    }

    async fn resolve(&self) {
        if let Some(Ok(conflict)) = self.catalog.conflicts().next().await {
            self.load.deeds.lock().dismissed.insert((conflict.id.clone(), conflict.record));
            let _ = self.catalog.resolve(&conflict, Keep::Current).await;
        }
    }

    async fn purge(&self) {
        self.load.deeds.lock().purged = true;
        self.load.deeds.lock().unfinished_purges += 1;
        let purged = self.catalog.purge().await;
        self.load.deeds.lock().unfinished_purges -= usize::from(purged.is_ok());
    }
}

/// What the keeper held for an id until it stored `written`. `None` after a gap.
fn seen(
    mut changes: Events<CatalogEvent<u64>>,
    of: &str,
    held: Option<u64>,
    written: Option<u64>,
) -> Option<Vec<Option<u64>>> {
    let mut seen = vec![held];
    while let Some(Some(change)) = changes.next().now_or_never() {
        match change.ok()? {
            CatalogEvent::Put { record, .. } if Some(record) == written => break,
            CatalogEvent::Put { id, record } if id == of => seen.push(Some(record)),
            CatalogEvent::Removed { id } if id == of => seen.push(None),
            _ => {}
        }
    }
    Some(seen)
}
