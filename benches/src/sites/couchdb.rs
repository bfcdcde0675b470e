//! The same heal in CouchDB and in Filbert: two single servers, with half of the difference on each.
//!
//! CouchDB replicates both ways at once, with its default settings, and is driven with `curl`.

use std::{
    fmt, fs,
    ops::Range,
    path::Path,
    process::{Child, Command, Stdio},
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use filbert::Remote;
use filbert_tests::process::{Lab, Member, Port, wait_for};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{runtime::Runtime, time::sleep};

use super::{CATALOG, DIFFERING, RECORD_BYTES, connect, id, link::Link, until, until_it_has};

const RECORDS: u64 = 100_000;
const MEGABITS: f64 = 100.0;
const ROUND_TRIP: Duration = Duration::from_millis(20);

#[derive(Serialize)]
pub(super) struct Heals {
    filbert: Cost,
    with_checkpoint: Cost,
    without_checkpoint: Cost,
}

#[derive(Serialize)]
struct Cost {
    seconds: f64,
    bytes: u64,
}

struct Server {
    process: Child,
    port: Port,
}

pub(super) fn run(lab: &Lab, runtime: &Runtime, installation: &Path) -> Result<Heals> {
    let filbert = runtime.block_on(heal_filbert(lab))?;
    let (near, far) = (Server::start(lab, installation)?, Server::start(lab, installation)?);
    let link = runtime.block_on(Link::to(far.port.address(), MEGABITS, ROUND_TRIP))?;
    let (own, other) = (database_at(&near.port.address()), database_at(&link.address));
    let replicate = |use_checkpoints: bool| {
        let one_way = |source: &str, target: &str| {
            let job = json!({ "source": source, "target": target, "use_checkpoints": use_checkpoints });
            call(lab, "POST", &own.replace(CATALOG, "_replicate"), &job)
        };
        link.bytes.store(0, Relaxed);
        let began = Instant::now();
        thread::scope(|scope| {
            let pull = scope.spawn(|| one_way(&other, &own));
            one_way(&own, &other).and(pull.join().ok().context("the pull has panicked")?)
        })?;
        anyhow::Ok(Cost { seconds: began.elapsed().as_secs_f64(), bytes: link.bytes.load(Relaxed) })
    };
    near.write(lab, 0..RECORDS)?;
    far.write(lab, 0..RECORDS)?;
    replicate(true)?;
    let heal = |held: u64, use_checkpoints: bool| {
        near.write(lab, held..held + DIFFERING / 2)?;
        far.write(lab, held + DIFFERING / 2..held + DIFFERING)?;
        let cost = replicate(use_checkpoints)?;
        for server in [&near, &far] {
            let database = call(lab, "GET", &database_at(&server.port.address()), &Value::Null)?;
            ensure!(database["doc_count"] == held + DIFFERING, "CouchDB has not healed: {database}");
        }
        Ok(cost)
    };
    let with_checkpoint = heal(RECORDS, true)?;
    // A replication that writes no checkpoint still starts from one that it finds.
    for server in [&near, &far] {
        server.forget_checkpoints(lab)?;
    }
    Ok(Heals { filbert, with_checkpoint, without_checkpoint: heal(RECORDS + DIFFERING, false)? })
}

async fn heal_filbert(lab: &Lab) -> Result<Cost> {
    let members = [(); 2].map(|()| Member::alone(lab));
    let (near, far) = (connect(&members[0]).await?, connect(&members[1]).await?);
    let link = Link::to(members[1].address(), MEGABITS, ROUND_TRIP).await?;
    let write = async |client: &filbert::Client, numbers: Range<u64>| {
        for batch in Vec::from_iter(numbers).chunks(500) {
            let records = batch.iter().map(|&number| (id(number), text(number)));
            client.catalog::<String>(CATALOG).put_all(Vec::from_iter(records)).await?;
        }
        anyhow::Ok(())
    };
    write(&near, 0..RECORDS).await?;
    near.add_remote(Remote::new("far", [members[1].address()], CATALOG)).await?;
    until_it_has(&far, RECORDS).await?;
    near.remove_remote("far").await?;
    sleep(Duration::from_secs(1)).await;
    write(&near, RECORDS..RECORDS + DIFFERING / 2).await?;
    write(&far, RECORDS + DIFFERING / 2..RECORDS + DIFFERING).await?;
    let began = Instant::now();
    near.add_remote(Remote::new("far", [&link.address], CATALOG)).await?;
    tokio::try_join!(until_it_has(&near, RECORDS + DIFFERING), until_it_has(&far, RECORDS + DIFFERING))?;
    let seconds = began.elapsed().as_secs_f64();
    until(async || Ok(near.remotes().await?[0].in_step)).await?;
    Ok(Cost { seconds, bytes: link.bytes.load(Relaxed) })
}

impl Server {
    fn start(lab: &Lab, installation: &Path) -> Result<Self> {
        let port = Port::reserve();
        let data = lab.path("couchdb");
        fs::create_dir(&data)?;
        let settings = format!(
            "[couchdb]\ndatabase_dir = {data}\nview_index_dir = {data}\nsingle_node = true\n\
             [chttpd]\nbind_address = 127.0.0.1\nport = {}\n[admins]\nbench = bench\n",
            port.address().trim_start_matches("127.0.0.1:"),
        );
        let files = format!("{}/etc/default.ini {}", installation.display(), lab.file("local.ini", settings));
        let mut command = Command::new(installation.join("bin/couchdb"));
        // A node with no name opens no port for Erlang's own traffic.
        command.env("COUCHDB_INI_FILES", files).env("COUCHDB_ARGS_FILE", lab.file("vm.args", "+SDio 16 +Bd -noinput"));
        let server = Self { process: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, port };
        wait_for("CouchDB", || call(lab, "PUT", &database_at(&server.port.address()), &Value::Null));
        Ok(server)
    }

    /// Equal documents get equal revisions, so two servers can be loaded apart.
    fn write(&self, lab: &Lab, numbers: Range<u64>) -> Result<()> {
        Vec::from_iter(numbers).chunks(5000).try_for_each(|batch| {
            let docs = Vec::from_iter(batch.iter().map(|&number| json!({ "_id": id(number), "text": text(number) })));
            let url = format!("{}/_bulk_docs", database_at(&self.port.address()));
            call(lab, "POST", &url, &json!({ "docs": docs })).map(drop)
        })
    }

    fn forget_checkpoints(&self, lab: &Lab) -> Result<()> {
        let database = database_at(&self.port.address());
        let listed = call(lab, "GET", &format!("{database}/_local_docs"), &Value::Null)?;
        let mut ids = listed["rows"].as_array().into_iter().flatten().filter_map(|row| row["id"].as_str());
        ids.try_for_each(|id| call(lab, "DELETE", &format!("{database}/{id}"), &Value::Null).map(drop))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn database_at(address: &str) -> String {
    format!("http://bench:bench@{address}/{CATALOG}")
}

fn text(number: u64) -> String {
    crate::keepers::records::record(number, 0, RECORD_BYTES as u64)
}

fn call(lab: &Lab, method: &str, url: &str, body: &Value) -> Result<Value> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail-with-body", "--noproxy", "*", "--request", method, url]);
    if !body.is_null() {
        curl.args(["--json", &format!("@{}", lab.file("body", body.to_string()))]);
    }
    let output = curl.output().context("cannot run curl")?;
    ensure!(output.status.success(), "{method} {url}: {}", String::from_utf8_lossy(&output.stdout));
    Ok(serde_json::from_slice(&output.stdout)?)
}

impl fmt::Display for Heals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            ("Filbert", &self.filbert),
            ("CouchDB with a checkpoint", &self.with_checkpoint),
            ("CouchDB without", &self.without_checkpoint),
        ];
        rows.into_iter().try_for_each(|(who, Cost { seconds, bytes })| {
            writeln!(f, "{DIFFERING} of {RECORDS} in {who}: {seconds:.2} s, {:.2} MB", *bytes as f64 / 1e6)
        })
    }
}
