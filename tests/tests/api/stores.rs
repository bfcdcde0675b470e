//! Catalogs in the service's own stores.

use std::sync::Arc;

use filbert::{
    CatalogEvent, ErrorKind, Grid,
    store::{Batch, LocalStore, MemoryStore, Result, Row, SqliteStore, SqliteTable, StoreError},
};
use parking_lot::{Condvar, Mutex};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::{both_ways, config, eventually, in_time};

#[tokio::test]
async fn a_watch_shows_local_writes_and_other_keepers_in_order() {
    both_ways(async |name, actor, observer| {
        let (catalog, copy) = (actor.catalog::<u8>(name), observer.catalog::<u8>(name));
        let mut changes = copy.watch().await.unwrap();
        catalog.put("a", &1).await.unwrap();
        assert_eq!(changes.next().await, Some(Ok(CatalogEvent::Put { id: "a".into(), record: 1 })));
        copy.put("a", &1).await.unwrap();
        copy.remove("a").await.unwrap();
        assert_eq!(changes.next().await, Some(Ok(CatalogEvent::Removed { id: "a".into() })));
        assert_eq!(catalog.put("a\0", &1).await.unwrap_err().kind(), ErrorKind::Invalid);
    })
    .await;
}

#[tokio::test]
async fn a_services_table_is_adopted_and_goes_on_being_its_own() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("service.db");
    let database = Connection::open(&path).unwrap();
    let schema = r#"CREATE TABLE sets (doi TEXT PRIMARY KEY, meta JSON NOT NULL, rev INTEGER NOT NULL, views DEFAULT 0);
        INSERT INTO sets VALUES ('a', '{"title": "Kelp"}', 3, 17), ('b', '{"title": "Soil"}', 1, 0)"#;
    database.execute_batch(schema).unwrap();
    let rows = || {
        let sql = "SELECT group_concat(doi || ':' || (meta ->> 'title') || ':' || rev || ':' || views, ' ' ORDER BY doi) FROM sets";
        database.query_row(sql, [], |row| row.get::<_, String>(0)).unwrap()
    };
    let store = SqliteStore::open(&path, SqliteTable::new("sets").id("doi").record("meta").version("rev")).unwrap();
    let service = Grid::start(config().store("c", store)).await.unwrap();
    let other = Grid::start(config().join([service.address()])).await.unwrap();
    let catalog = other.catalog::<Value>("c");
    eventually(async || catalog.status().await.unwrap().records == 2).await;
    assert_eq!(catalog.get("a").await, Ok(Some(json!({"title": "Kelp"}))));

    let versions = [("a".into(), 4, json!({"title": "Giant kelp"})), ("b".into(), 0, json!({"title": "Older"}))];
    assert_eq!(catalog.put_versioned(versions).await.unwrap().outdated, 1);
    catalog.put("c", &json!({"title": "Ice"})).await.unwrap();
    eventually(async || rows() == "a:Giant kelp:4:17 b:Soil:1:0 c:Ice:0:0").await;

    let by_the_service = r#"UPDATE sets SET meta = '{"title": "Loam"}', rev = 2 WHERE doi = 'b';
        UPDATE sets SET meta = '{"title": "Slush"}' WHERE doi = 'c';
        INSERT INTO sets VALUES ('d', '{"title": "Moss"}', 1, 0);
        DELETE FROM sets WHERE doi = 'a'"#;
    database.execute_batch(by_the_service).unwrap();
    let status = catalog.converged(std::time::Duration::from_secs(30)).await.unwrap();
    let titles =
        catalog.get_many(["a", "b", "c", "d"]).await.unwrap().into_iter().flatten().map(|it| it["title"].clone());
    assert_eq!((Vec::from_iter(titles), status.conflicts), (vec![json!("Loam"), json!("Slush"), json!("Moss")], 0));
    assert_eq!(service.catalog::<Value>("c").verify().await.unwrap().damaged, [""; 0]);
    assert_eq!(rows(), "b:Loam:2:0 c:Slush:0:0 d:Moss:1:0");
}

#[tokio::test]
async fn a_catalog_that_is_given_a_store_brings_its_records_along() {
    let directory = tempfile::tempdir().unwrap();
    let config = || config().data_dir(directory.path());
    let before = Grid::start(config()).await.unwrap();
    in_time(before.ready()).await;
    before.catalog::<String>("c").put("a", "kept").await.unwrap();
    in_time(before.leave()).await.unwrap();

    let store = MemoryStore::new();
    let after = Grid::start(config().store("c", store.clone())).await.unwrap();
    in_time(after.ready()).await;
    assert_eq!(store.record("a"), Ok(Some(Row::new("kept", None))));
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Working,
    Hanging,
    Failing,
    Panicking,
}

#[derive(Clone, Default)]
struct Moody(
    MemoryStore,
    Arc<(Mutex<Mood>, Condvar)>,
    #[expect(dead_code, reason = "it is only dropped")] Option<Arc<dyn Send + Sync>>,
);

impl Moody {
    fn set(&self, mood: Mood) {
        *self.1.0.lock() = mood;
        self.1.1.notify_all();
    }

    fn store(&self) -> Result<&MemoryStore> {
        let mut mood = self.1.0.lock();
        self.1.1.wait_while(&mut mood, |mood| *mood == Mood::Hanging);
        match *mood {
            Mood::Failing => Err(StoreError::Failed("the database is away".into())),
            Mood::Panicking => std::panic::resume_unwind(Box::new(())),
            Mood::Working | Mood::Hanging => Ok(&self.0),
        }
    }
}

impl LocalStore for Moody {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        self.store()?.record(id)
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        self.store()?.records(from, visit)
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.store()?.note(key)
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.store()?.notes(from, visit)
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        self.store()?.commit(batch)
    }
}

#[tokio::test]
async fn a_store_that_hangs_fails_or_panics_holds_up_only_its_own_catalog() {
    let store = Moody::default();
    // On this test's one thread, so that any call to the store from a task would stop everything.
    let config = config().on_current_runtime().set("session.lease", "1s").unwrap();
    let grid = Grid::start(config.store("moody", store.clone())).await.unwrap();
    let catalog = grid.catalog::<u8>("moody");
    in_time(catalog.put("before", &1)).await.unwrap();

    store.set(Mood::Hanging);
    let stuck = tokio::spawn({
        let catalog = catalog.clone();
        async move { catalog.put("during", &2).await }
    });
    let outlasting_the_lease = std::time::Instant::now() + std::time::Duration::from_millis(2500);
    while std::time::Instant::now() < outlasting_the_lease {
        in_time(grid.map::<u8, u8>("m").set(&1, &1)).await.unwrap();
        in_time(grid.catalog::<u8>("other").put("id", &1)).await.unwrap();
    }
    assert!(grid.status().await.unwrap().connected && !stuck.is_finished());
    store.set(Mood::Working);
    in_time(stuck).await.unwrap().unwrap();

    store.set(Mood::Failing);
    assert_eq!(catalog.put("refused", &3).await.unwrap_err().kind(), ErrorKind::Storage);
    store.set(Mood::Panicking);
    assert_eq!(catalog.put("in doubt", &4).await.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    store.set(Mood::Working);
    eventually(async || catalog.status().await.is_ok_and(|status| status.converged && status.records == 2)).await;
}

#[tokio::test]
async fn a_record_that_the_table_refuses_keeps_no_other_out() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("service.db");
    let schema = "CREATE TABLE t (id TEXT PRIMARY KEY, record TEXT CHECK (record != 'bad'), version INTEGER) STRICT";
    Connection::open(&path).unwrap().execute_batch(schema).unwrap();
    let other = Grid::start(config()).await.unwrap();
    let records =
        (0..200).map(|number| (number.to_string(), if number == 7 { "bad".into() } else { number.to_string() }));
    other.catalog::<String>("c").put_all(records).await.unwrap();

    let store = SqliteStore::open(&path, SqliteTable::new("t")).unwrap();
    let service = Grid::start(config().join([other.address()]).store("c", store)).await.unwrap();
    let catalog = service.catalog::<String>("c");
    eventually(async || catalog.status().await.is_ok_and(|status| (status.records, status.missing) == (199, 1))).await;
    assert!(catalog.put("8", "bad").await.unwrap_err().to_string().starts_with("the table does not take `8`"));
    catalog.put("7", "good").await.unwrap();
    eventually(async || catalog.status().await.is_ok_and(|status| status.converged)).await;
}

#[tokio::test]
async fn a_store_is_dropped_where_it_may_block() {
    struct Blocking(MemoryStore, std::sync::mpsc::Sender<bool>);

    impl Drop for Blocking {
        fn drop(&mut self) {
            self.1.send(tokio::runtime::Handle::try_current().is_ok()).unwrap();
        }
    }

    let (sender, was_in_a_runtime) = std::sync::mpsc::channel();
    let blocking = Blocking(MemoryStore::new(), sender);
    let store = Moody(blocking.0.clone(), Arc::default(), Some(Arc::new(blocking)));
    let grid = Grid::start(config().store("c", store)).await.unwrap();
    grid.catalog::<u8>("c").put("a", &1).await.unwrap();
    grid.shutdown().await;
    let mut answer = None;
    eventually(async || answer.insert(was_in_a_runtime.try_recv()).is_ok()).await;
    assert_eq!(answer, Some(Ok(false)));
}
