//! The inventory's part of the workload: reads that must find what is there, by every path, and
//! imports, edits and deletes. Members' services run it from their first moment, and so do clients.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use filbert::{Catalog, CatalogEvent, Client, Map, Receipt, Result};
use filbert_protocol::{CatalogOp, PartitionId, Reply, Request};
use futures_util::{FutureExt, TryStreamExt};
use tokio::time::sleep;

use super::{clients::Load, stores::Acknowledgement};
use crate::check::{
    CatalogCopy,
    inventory::{Answer, Change, EDITED, Inventory, Read, Write},
    workload::{self, Feature},
};

pub(super) const INVENTORY: &str = "inventory";
/// The same, as Hazelcast's clients see it.
const AS_MAP: &str = "catalog:inventory";
pub(super) const STOCK: u32 = 300;
/// How many of the ids that were changed last are imported again.
const REIMPORTED: u32 = 12;

/// What has been done to the inventory so far.
#[derive(Default)]
pub(super) struct InventoryLog {
    /// Whether a write lasts is known only at the end.
    pub(super) history: Inventory,
    pub(super) acknowledged: Vec<Acknowledged>,
    /// Some members have been cut off from each other since the last heal.
    pub(super) is_split: bool,
    added: u32,
    /// Ids of the stock are edited or deleted in order, and this many have been.
    changed: u32,
}

pub(super) struct Acknowledged {
    /// Its place among the writes.
    pub(super) write: usize,
    pub(super) at: crate::check::Time,
    pub(super) word: Acknowledgement,
}

struct User {
    /// The member that it is embedded in, if any.
    keeper: Option<usize>,
    client: Client,
    catalog: Catalog<u64>,
    map: Map<String, u64>,
    load: Load,
    rng: fastrand::Rng,
}

/// A read may wait for its keeper to fill. So writes go on beside the reads, and meet it unfilled too.
pub(super) async fn run(keeper: Option<usize>, client: Client, load: Load, seed: u64) {
    if !load.features.contains(&Feature::Inventory) {
        return;
    }
    let user = |seed| User {
        keeper,
        client: client.clone(),
        catalog: client.catalog(INVENTORY),
        map: client.map(AS_MAP),
        load: load.clone(),
        rng: fastrand::Rng::with_seed(seed),
    };
    futures_util::future::join(user(seed).keep_reading(), user(!seed).keep_writing()).await;
}

impl User {
    async fn keep_reading(mut self) {
        loop {
            sleep(Duration::from_millis(self.rng.u64(..500))).await;
            if let Some(_busy) = self.load.begin() {
                self.read().await;
            }
        }
    }

    async fn keep_writing(mut self) {
        loop {
            sleep(Duration::from_millis(self.rng.u64(..1500))).await;
            let Some(_busy) = self.load.begin() else { continue };
            match self.rng.u32(..16) {
                0 => self.add(10).await,
                1..4 => self.add(1).await,
                4..8 if self.keeper.is_some() => self.import_again().await,
                _ => self.change().await,
            }
        }
    }

    async fn read(&mut self) {
        let known = STOCK + self.load.inventory.lock().added;
        let (ids, choice) = ([(); 3].map(|()| self.rng.u32(..known)), self.rng.u32(..16));
        let Self { keeper, catalog, map, load, .. } = &*self;
        let (id, asked) = (name(ids[0]), load.history.now());
        let unless = |is_present: bool| Answer::Absent(if is_present { Vec::new() } else { vec![ids[0]] });
        let (call, answer) = match choice {
            0..4 => ("get", catalog.get(&id).await.map(|record| unless(record.is_some()))),
            4..7 => ("the map's get", map.get(&id).await.map(|record| unless(record.is_some()))),
            7..9 => ("the map's contains", map.contains_key(&id).await.map(unless)),
            9..11 => ("the map's get-all", self.absent_of(&ids).await),
            11..13 => ("the map's size", map.size().await.map(Answer::Size)),
            13 => ("a scan", catalog.iter().map_ok(|(id, _)| number(&id)).try_collect().await.map(Answer::Scan)),
            _ => ("a backup", self.is_in_a_backup(&id).await.map(unless)),
        };
        let Ok(answer) = answer else { return };
        let by = keeper.map_or(format!("{call} from a client"), |keeper| format!("{call} on m{keeper}"));
        let keeper_began = keeper.and_then(|keeper| load.stores.lock().of(keeper).began);
        let read = Read { by, keeper_began, during: asked..load.history.now(), answer };
        load.inventory.lock().history.reads.push(read);
    }

    async fn absent_of(&self, ids: &[u32]) -> Result<Answer> {
        let records = self.map.get_all(ids.iter().copied().map(name)).await?;
        Ok(Answer::Absent(ids.iter().zip(records).filter(|(_, record)| record.is_none()).map(|(&id, _)| id).collect()))
    }

    /// A partition of the inventory fits one page, which has each id as it is.
    async fn is_in_a_backup(&self, id: &str) -> Result<bool> {
        let dump = CatalogOp::Dump { partition: PartitionId::of_text(id), after: None };
        let reply = self.client.backend().call(Request::Catalog(INVENTORY.into(), dump)).await?;
        let Reply::Records(pages) = reply else { panic!("a dump was answered with {reply:?}") };
        Ok(pages.iter().any(|(_, page)| page.as_bytes().windows(id.len()).any(|bytes| bytes == id.as_bytes())))
    }

    async fn add(&self, count: u32) {
        let ids = self.load.inventory.lock().unused_ids(count);
        write(&self.load, self.keeper, ids.clone(), Change::Add, self.catalog.put_all(originals(ids))).await;
    }

    async fn change(&mut self) {
        let Some(number) = self.load.inventory.lock().unchanged_id() else { return };
        let (id, choice) = (name(number), self.rng.u32(..5));
        let call = async {
            // The map gives no receipt, so only its own keeper is sure to have the change.
            match choice {
                0 => self.catalog.put(&id, &EDITED).await,
                1 => self.map.set(&id, &EDITED).await.map(|()| Receipt::Local),
                2 => self.catalog.remove(&id).await,
                3 => self.map.remove(&id).await.map(|_| Receipt::Local),
                _ => workload::delete(&self.client, AS_MAP, &id).await.map(|()| Receipt::Local),
            }
        };
        let change = if choice < 2 { Change::Edit } else { Change::Delete };
        write(&self.load, self.keeper, number..number + 1, change, call).await;
    }

    /// Imports records just as this keeper holds them, although others may have changed them.
    async fn import_again(&self) {
        let Ok(mut changes) = self.catalog.watch().await else { return };
        let changed = self.load.inventory.lock().changed;
        let mut unchanged = Vec::new();
        for id in changed.saturating_sub(REIMPORTED)..changed {
            unchanged.extend((self.catalog.get(&name(id)).await == Ok(Some(id.into()))).then_some(id));
        }
        if unchanged.is_empty() {
            return;
        }
        // Until it is known that no change arrived in between, which a crash leaves unknown.
        self.load.inventory.lock().history.overwritten.extend(&unchanged);
        if self.catalog.import(originals(unchanged.clone())).await.is_err() {
            return;
        }
        while let Some(Some(change)) = changes.next().now_or_never() {
            let Ok(CatalogEvent::Put { id, .. } | CatalogEvent::Removed { id }) = change else { return };
            unchanged.retain(|&unchanged| unchanged != number(&id));
        }
        let overwritten = &mut self.load.inventory.lock().history.overwritten;
        for id in unchanged {
            overwritten.swap_remove(overwritten.iter().position(|&other| other == id).expect("it was added above"));
        }
    }
}

impl InventoryLog {
    pub(super) fn unused_ids(&mut self, count: u32) -> Range<u32> {
        self.added += count;
        STOCK + self.added - count..STOCK + self.added
    }

    /// Half of the stock is never changed.
    fn unchanged_id(&mut self) -> Option<u32> {
        let id = Some(self.changed).filter(|&id| id < STOCK / 2)?;
        self.changed += 1;
        Some(id)
    }
}

/// Makes a write, and writes it down.
pub(super) async fn write(
    load: &Load,
    keeper: Option<usize>,
    ids: Range<u32>,
    change: Change,
    call: impl Future<Output = Result<Receipt>>,
) {
    let called = load.history.now();
    let write = {
        let log = &mut *load.inventory.lock();
        log.history.writes.push(Write {
            ids,
            change,
            called,
            lasts_from: None,
            is_shared: false,
            is_during_a_split: log.is_split,
        });
        log.history.writes.len() - 1
    };
    if let Ok(receipt) = call.await {
        let word = Acknowledgement { keeper, called, receipt };
        load.inventory.lock().acknowledged.push(Acknowledged { write, at: load.history.now(), word });
    }
}

/// The records that these ids are added with.
pub(super) fn originals(ids: impl IntoIterator<Item = u32>) -> Vec<(String, u64)> {
    ids.into_iter().map(|id| (name(id), id.into())).collect()
}

pub(super) fn converged(copy: &CatalogCopy) -> Answer {
    Answer::Converged {
        records: copy.records.iter().map(|(id, &record)| (number(id), record)).collect(),
        conflicts: BTreeSet::from_iter(copy.conflicts.iter().map(|(id, _)| number(id))),
    }
}

/// No name is a part of another.
fn name(id: u32) -> String {
    format!("item-{id:05}")
}

fn number(name: &str) -> u32 {
    name.strip_prefix("item-").and_then(|id| id.parse().ok()).unwrap_or_else(|| panic!("nobody wrote `{name}`"))
}
