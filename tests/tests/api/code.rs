//! Functions and stores that an embedded member registers.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    time::Duration,
};

use filbert::{CodeError, Entry, ErrorKind, Grid, MapStore, query::this};
use filbert_protocol::{DirectoryOp, Kind, Reply, Request, Structure};
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use crate::{cluster, eventually, in_time};

fn add(entry: &mut Entry<String, i64>, amount: i64) -> Result<i64, CodeError> {
    let sum = entry.get().unwrap_or(&0).checked_add(amount).ok_or("too much")?;
    entry.set(sum);
    Ok(sum)
}

#[derive(Clone, Default)]
struct Table {
    rows: Arc<Mutex<BTreeMap<String, i64>>>,
    is_down: Arc<AtomicBool>,
}

impl Table {
    fn open(&self) -> Result<parking_lot::MutexGuard<'_, BTreeMap<String, i64>>, CodeError> {
        if self.is_down.load(SeqCst) { Err("the database is down".into()) } else { Ok(self.rows.lock()) }
    }
}

impl MapStore<String, i64> for Table {
    async fn load(&self, key: String) -> Result<Option<i64>, CodeError> {
        Ok(self.open()?.get(&key).copied())
    }

    async fn store(&self, key: String, value: i64) -> Result<(), CodeError> {
        self.open()?.insert(key, value);
        Ok(())
    }

    async fn delete(&self, key: String) -> Result<(), CodeError> {
        self.open()?.remove(&key);
        Ok(())
    }

    async fn keys(&self) -> Result<Vec<String>, CodeError> {
        Ok(self.open()?.keys().cloned().collect())
    }
}

#[tokio::test]
async fn a_function_on_one_member_serves_every_caller_atomically() {
    let grids = cluster(3).await;
    grids[2].register_function("add", add);
    let clients = [grids[0].client(), filbert::connect(grids[1].address()).await.unwrap()];
    let calls = clients
        .iter()
        .cycle()
        .take(200)
        .map(async |client| client.map::<String, i64>("visits").execute::<_, _, i64>("home", "add", &1_i64).await);
    let mut sums = in_time(try_join_all(calls)).await.unwrap();
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=200));

    let visits = clients[1].map::<String, i64>("visits");
    let failed = visits.execute::<_, _, i64>("home", "add", &i64::MAX).await.unwrap_err();
    assert_eq!((failed.kind(), failed.to_string()), (ErrorKind::UserCode, "too much".into()));
    assert_eq!(visits.execute::<_, _, i64>("home", "subtract", &1).await.unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!(visits.get("home").await, Ok(Some(200)));
}

#[tokio::test]
async fn a_callers_writes_keep_their_order_around_its_functions() {
    let grids = cluster(3).await;
    grids[0].register_function("add", add);
    for client in [grids[1].client(), filbert::connect(grids[1].address()).await.unwrap()] {
        let map = &client.map::<String, i64>("ordered");
        let steps = (0..60_i64).map(async |step| match step % 3 {
            0 => map.set("key", &(step * 10)).await.map(|()| step * 10),
            _ => map.execute("key", "add", &1_i64).await,
        });
        let seen = in_time(try_join_all(steps)).await.unwrap();
        assert_eq!(seen, Vec::from_iter((0..60).map(|step| step / 3 * 30 + step % 3)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_function_that_hangs_frees_its_key_and_holds_up_no_other() {
    let grid = &cluster(1).await[0];
    grid.settings().set("structure.slow.worker.timeout", "500ms").await.unwrap();
    let (release, released) = mpsc::channel::<()>();
    let (begun, mut has_begun) = tokio::sync::mpsc::unbounded_channel();
    let released = Mutex::new(released);
    grid.register_function("hang", move |entry: &mut Entry<String, i64>, (): ()| {
        begun.send(())?;
        let _ = released.lock().recv();
        entry.set(-1);
        Ok(())
    });
    let (slow, patient) = (grid.map::<String, i64>("slow"), grid.map::<String, i64>("patient"));
    grid.settings().set("structure.patient.worker.timeout", "1h").await.unwrap();
    let hung = tokio::spawn({
        let patient = patient.clone();
        async move { patient.execute::<_, _, ()>("key", "hang", &()).await }
    });
    has_begun.recv().await;
    let others = Vec::from_iter((0..1000).map(|key| key.to_string()));
    in_time(try_join_all(others.iter().map(async |key| patient.set(key, &1).await))).await.unwrap();
    assert_eq!(patient.get("key").await, Ok(None));

    assert_eq!(in_time(slow.execute::<_, _, ()>("key", "hang", &())).await.unwrap_err().kind(), ErrorKind::UserCode);
    slow.set("key", &7).await.unwrap();
    drop(release);
    assert_eq!(in_time(hung).await.unwrap(), Ok(()));
    assert_eq!((slow.get("key").await, patient.get("key").await), (Ok(Some(7)), Ok(Some(-1))));
}

#[tokio::test]
async fn every_write_goes_through_to_the_store_and_every_miss_to_its_loader() {
    let grids = cluster(3).await;
    let table = Table::default();
    table.rows.lock().insert("first".into(), 1);
    grids[0].register_function("add", add);
    grids[0].register_store("rows", table.clone()).await.unwrap();
    let map = filbert::connect(grids[1].address()).await.unwrap().map::<String, i64>("rows");
    assert_eq!(map.size().await, Ok(1));

    table.rows.lock().extend([("a".into(), 2), ("b".into(), 3), ("c".into(), 4), ("d".into(), 5)]);
    assert_eq!(map.get("a").await, Ok(Some(2)));
    assert_eq!(map.put("b", &30).await, Ok(Some(3)));
    assert_eq!(map.put_if_absent("c", &40).await, Ok(Some(4)));
    assert_eq!(map.execute("d", "add", &1_i64).await, Ok(6_i64));
    assert_eq!(map.remove("first").await, Ok(Some(1)));
    map.put_all([("e".to_string(), 100), ("f".to_string(), 7)]).await.unwrap();
    map.matching(&this().eq(100)).remove().await.unwrap();
    assert_eq!(Vec::from_iter(table.rows.lock().values().copied()), [2, 30, 4, 6, 7]);

    table.is_down.store(true, SeqCst);
    assert_eq!(map.set("a", &20).await.unwrap_err().kind(), ErrorKind::UserCode);
    assert_eq!(map.get("a").await, Ok(Some(2)));
    assert_eq!(map.get("unknown").await.unwrap_err().kind(), ErrorKind::UserCode);
    table.is_down.store(false, SeqCst);
    map.clear().await.unwrap();
    assert!(table.rows.lock().is_empty());
}

#[tokio::test]
async fn delayed_writes_outlive_eviction_a_store_that_is_down_and_a_crash() {
    let mut grids = cluster(3).await;
    let table = Table::default();
    let settings =
        [("structure.rows.store.write-delay", Some("100ms")), ("ttl", Some("1h")), ("eviction", Some("lru"))];
    grids[0].settings().change(settings).await.unwrap();
    table.rows.lock().insert("gone".into(), 1);
    for registered in join_all(grids.iter().map(|grid| grid.register_store("rows", table.clone()))).await {
        registered.unwrap();
    }
    table.is_down.store(true, SeqCst);
    let map = grids[0].map::<String, i64>("rows");
    map.put_all((0..500).map(|n| (n.to_string(), n))).await.unwrap();
    map.remove("gone").await.unwrap();
    assert_eq!(map.evict("7").await, Ok(true));
    assert_eq!((map.get("7").await, map.get("gone").await), (Ok(Some(7)), Ok(None)));
    let is_warned = async |grid: &Grid| grid.status().await.unwrap().warnings.iter().any(|it| it.contains("is down"));
    eventually(async || is_warned(&grids[0]).await).await;

    drop(grids.pop());
    table.is_down.store(false, SeqCst);
    eventually(async || *table.rows.lock() == BTreeMap::from_iter((0..500).map(|n| (n.to_string(), n)))).await;

    grids[0].settings().set("structure.rows.store.write-delay", "1h").await.unwrap();
    map.set("late", &1).ttl(Duration::from_secs(60)).await.unwrap();
    assert_eq!(table.rows.lock().get("late"), None);
    in_time(map.flush()).await.unwrap();
    assert_eq!(table.rows.lock().get("late"), Some(&1));
}

/// It says when it has been given a write, and then waits to be let go.
#[derive(Clone)]
struct SlowTable {
    table: Table,
    has_written: Arc<Notify>,
    turns: Arc<Semaphore>,
}

impl MapStore<String, i64> for SlowTable {
    async fn load(&self, key: String) -> Result<Option<i64>, CodeError> {
        self.table.load(key).await
    }

    async fn store(&self, key: String, value: i64) -> Result<(), CodeError> {
        self.table.store(key, value).await?;
        self.has_written.notify_one();
        Ok(self.turns.acquire().await.map(drop)?)
    }

    async fn delete(&self, key: String) -> Result<(), CodeError> {
        self.table.delete(key).await
    }
}

#[tokio::test]
async fn an_entry_that_expires_while_its_store_is_written_is_changed_once() {
    let grid = &cluster(1).await[0];
    let slow = SlowTable::with_row("key", 5);
    grid.settings().set("structure.rows.ttl", "1s").await.unwrap();
    grid.register_function("add", add);
    grid.register_store("rows", slow.clone()).await.unwrap();
    let map = grid.map::<String, i64>("rows");
    assert_eq!(map.get("key").await, Ok(Some(5)));

    let expire = async {
        slow.has_written.notified().await;
        eventually(async || map.size().await == Ok(0)).await;
        slow.turns.add_permits(1);
    };
    let (sum, ()) = in_time(async { tokio::join!(map.execute("key", "add", &1_i64), expire) }).await;
    assert_eq!((sum, slow.table.rows.lock()["key"]), (Ok(6_i64), 6));
}

impl SlowTable {
    fn with_row(key: &str, value: i64) -> Self {
        let slow = Self { table: Table::default(), has_written: Arc::default(), turns: Arc::new(Semaphore::new(0)) };
        slow.table.rows.lock().insert(key.into(), value);
        slow
    }
}

#[tokio::test]
async fn a_map_agrees_with_its_store_after_the_asked_member_dies_between_the_two() {
    let mut grids = cluster(3).await;
    let slow = SlowTable::with_row("key", 1);
    grids[0].settings().set("structure.rows.worker.timeout", "2s").await.unwrap();
    grids[0].register_store("rows", slow.clone()).await.unwrap();
    let (map, doomed) = (grids[0].map::<String, i64>("rows"), grids[2].map::<String, i64>("rows"));
    assert_eq!(map.get("key").await, Ok(Some(1)));

    tokio::spawn(async move { doomed.set("key", &2).await });
    in_time(slow.has_written.notified()).await;
    drop(grids.pop());
    eventually(async || map.get("key").await == Ok(Some(2))).await;
}

#[tokio::test]
async fn a_store_call_that_times_out_keeps_its_key_until_it_ends() {
    let grid = &cluster(1).await[0];
    let slow = SlowTable::with_row("key", 1);
    grid.settings().set("structure.rows.worker.timeout", "500ms").await.unwrap();
    grid.register_function("add", add);
    grid.register_store("rows", slow.clone()).await.unwrap();
    let map = grid.map::<String, i64>("rows");
    assert_eq!(in_time(map.set("key", &2)).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);

    // For twice the lease of the key.
    let mut later = std::pin::pin!(map.execute::<_, _, i64>("key", "add", &10_i64).into_future());
    assert!(tokio::time::timeout(Duration::from_secs(3), &mut later).await.is_err());
    assert_eq!(slow.table.rows.lock()["key"], 2);
    slow.turns.add_permits(1);
    assert_eq!((in_time(later).await, slow.table.rows.lock()["key"]), (Ok(12), 12));
}

#[tokio::test]
async fn a_write_through_outlasts_the_move_of_its_partition() {
    let mut grids = cluster(3).await;
    let slow = SlowTable::with_row("", 0);
    grids[0].settings().set("structure.rows.worker.timeout", "1h").await.unwrap();
    grids[0].register_store("rows", slow.clone()).await.unwrap();
    let (map, leaving) = (grids[0].map::<String, i64>("rows"), grids.pop().unwrap());
    let writes = try_join_all((1..=30).map(async |n| map.set(&n.to_string(), &n).await));
    let leave = async {
        eventually(async || slow.table.rows.lock().len() == 31).await;
        leaving.shutdown().await;
        slow.turns.add_permits(1);
    };
    in_time(async { tokio::join!(writes, leave) }).await.0.unwrap();
    assert_eq!(map.size().await, Ok(30));
}

#[tokio::test]
async fn a_backlog_is_not_listed_and_cannot_be_flushed_without_its_store() {
    let grid = &cluster(1).await[0];
    grid.settings().set("structure.rows.store.write-delay", "1h").await.unwrap();
    grid.register_store("rows", Table::default()).await.unwrap();
    let map = grid.map::<String, i64>("rows");
    map.set("key", &1).await.unwrap();
    let listed = grid.client().backend().call(Request::Directory(DirectoryOp::List)).await;
    assert_eq!(listed, Ok(Reply::Structures(vec![Structure::new(Kind::Map, &"rows".into())])));

    grid.settings().change([("structure.rows.store", None)]).await.unwrap();
    assert_eq!(map.flush().await.unwrap_err().kind(), ErrorKind::IllegalState);
}
