//! The programs in `node/examples`.

use std::{
    collections::BTreeMap,
    process::{Child, Command},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{self, sleep},
    time::Duration,
};

use filbert_tests::process::{Cluster, Member, Port, ready, wait_until, with_client, with_options};
use futures_util::TryStreamExt;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::lab;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../node/examples");

struct Indexer(Child);

impl Indexer {
    fn start(http: &str, index: &str) -> Self {
        let mut command = Command::new("python3");
        command.args([&format!("{EXAMPLES}/indexer.py"), &format!("http://{http}"), "c", index]).env("no_proxy", "*");
        Self(command.spawn().unwrap())
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn indexed(index: &str) -> rusqlite::Result<BTreeMap<String, Value>> {
    let row = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, serde_json::from_str(&row.get::<_, String>(1)?).unwrap()));
    Connection::open(index)?.prepare("SELECT id, record FROM records")?.query_map([], row)?.collect()
}

/// The cursor that the indexer has saved, once it has one.
fn cursor(index: &str) -> Option<String> {
    let saved = "SELECT cursor FROM place WHERE cursor != ''";
    Connection::open(index).ok()?.query_row(saved, [], |row| row.get(0)).ok()
}

#[test]
fn an_indexer_that_is_killed_at_random_with_its_keeper_ends_equal_to_the_catalog() {
    let (lab, port) = (lab(), Port::reserve());
    let mut cluster = Cluster::start(&lab, 3);
    cluster.members[0].flags.extend(["--http".into(), port.address()]);
    let (index, other) = (lab.path("index.db"), cluster.members[1].address());
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let is_done = AtomicBool::new(false);
    let write = || {
        with_options(filbert::Options::new().route_to_owners(false), &other, async |client| {
            let (catalog, mut rng) = (client.catalog::<Value>("c"), fastrand::Rng::with_seed(seed));
            while !is_done.load(Relaxed) {
                catalog.remove_all((0..3).map(|_| rng.u32(..3000).to_string())).await?;
                catalog.put_all((0..20).map(|_| (rng.u32(..3000).to_string(), json!({ "n": rng.u32(..) })))).await?;
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        })
    };
    let kill = |keeper: &mut Member| {
        let mut rng = fastrand::Rng::with_seed(seed);
        for turn in 0..20 {
            let before = cursor(&index);
            let _indexer = Indexer::start(&port.address(), &index);
            // Every other turn strikes an indexer that is at work. The rest may find it, or its keeper, starting.
            if turn % 2 == 1 {
                wait_until("the indexer to go on", || cursor(&index), |now| now.is_some() && *now != before);
            }
            sleep(Duration::from_millis(rng.u64(..800)));
            // The keeper serves HTTP from its first restart on.
            if turn == 0 || rng.bool() {
                keeper.kill();
                keeper.start();
            }
        }
    };
    thread::scope(|scope| {
        let writer = scope.spawn(write);
        let killed = scope.spawn(|| kill(&mut cluster.members[0])).join();
        is_done.store(true, Relaxed);
        writer.join().unwrap().unwrap();
        killed.unwrap();
    });

    let _indexer = Indexer::start(&port.address(), &index);
    let catalog: BTreeMap<_, _> = with_client(&other, async |client| client.catalog("c").iter().try_collect().await);
    assert!(!catalog.is_empty(), "nothing was written");
    wait_until("the index to be equal", || indexed(&index).is_ok_and(|index| index == catalog), |&is_equal| is_equal);
    let restarts: u32 =
        Connection::open(&index).unwrap().query_row("SELECT restarts FROM place", [], |row| row.get(0)).unwrap();
    assert_eq!(restarts, 0, "a cursor was refused");
}

#[test]
fn the_calls_with_curl_get_the_answers_that_they_expect() {
    let (lab, port) = (lab(), Port::reserve());
    let _member = ready(&lab, &["--http", &port.address()]);
    let mut script = Command::new(format!("{EXAMPLES}/records.sh"));
    let done = script.arg(format!("http://{}", port.address())).env("no_proxy", "*").output().unwrap();
    let printed = String::from_utf8_lossy(&done.stdout);
    assert!(done.status.success() && printed.contains("<title>Arctic soil</title>"), "{done:?}");
}
