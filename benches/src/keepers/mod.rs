//! Real members that keep one catalog, each with a client of its own.

pub(crate) mod records;

use std::{
    fs,
    os::unix::fs::MetadataExt,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use filbert::{Catalog, CatalogStatus, Client, Options};
use filbert_tests::process::{Lab, Member};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Runtime;

use self::records::{BATCH, IN_FLIGHT, RECORD_BYTES};

const CATALOG: &str = "measured";
const DEADLINE: Duration = Duration::from_secs(1800);

pub(crate) struct Keepers<'a> {
    pub(crate) runtime: &'a Runtime,
    lab: Lab,
    /// Each with a client while it is up.
    members: Vec<(Member, Option<Client>)>,
    /// How many records each has once they have converged.
    pub(crate) records: u64,
    pub(crate) record_bytes: u64,
    flags: Vec<String>,
}

impl<'a> Keepers<'a> {
    pub(crate) fn start(lab: &Lab, runtime: &'a Runtime, size: usize) -> Result<Self> {
        let mut keepers = Self::new(lab, runtime, size, &[]);
        keepers.launch(0..size)?;
        keepers.converge().map(|_| keepers)
    }

    /// Founders that have not started.
    pub(crate) fn new(lab: &Lab, runtime: &'a Runtime, size: usize, flags: &[&str]) -> Self {
        let members = Vec::from_iter((0..size).map(|_| (Member::new(lab), None)));
        let join = Vec::from_iter(members.iter().map(|(member, _)| member.address())).join(",");
        let flags = ["--join", &join].iter().chain(flags).map(|flag| flag.to_string()).collect();
        Self { runtime, lab: lab.clone(), members, records: 0, record_bytes: RECORD_BYTES, flags }
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn grow_to(&mut self, size: usize) -> Result<()> {
        let had = self.len();
        self.members.resize_with(size, || (Member::new(&self.lab), None));
        self.launch(had..size)?;
        self.converge().map(drop)
    }

    /// Starts keepers, and does not wait for them to join.
    pub(crate) fn launch(&mut self, keepers: impl IntoIterator<Item = usize>) -> Result<()> {
        for keeper in keepers {
            let (member, client) = &mut self.members[keeper];
            member.flags.clone_from(&self.flags);
            member.start();
            let options = Options::new().route_to_owners(false).timeout(Duration::from_secs(60));
            *client = Some(self.runtime.block_on(options.connect(member.address()))?);
        }
        Ok(())
    }

    pub(crate) fn stop(&mut self, keepers: impl IntoIterator<Item = usize>) {
        for keeper in keepers {
            let (member, client) = &mut self.members[keeper];
            *client = None;
            let outcome = member.terminate();
            // A keeper that was written to while it was alone says so, and fails. Its records go on when it returns.
            if !outcome.stderr.contains("which stay on its disk") {
                outcome.success();
            }
        }
    }

    pub(crate) fn kill_all(&mut self) {
        self.members.iter_mut().for_each(|(member, _)| member.process().kill());
        self.members.iter_mut().for_each(|(member, client)| drop((member.finish(), client.take())));
    }

    /// Stops a keeper, and leaves it an empty directory.
    pub(crate) fn wipe(&mut self, keeper: usize) -> Result<()> {
        let id = self.runtime.block_on(self.client(keeper).status())?.member;
        self.stop([keeper]);
        fs::remove_dir_all(&self.members[keeper].0.data_dir)?;
        Ok(self.runtime.block_on(self.client(0).remove_member(id))?)
    }

    pub(crate) fn catalog(&self, keeper: usize) -> Catalog<String> {
        self.catalog_of(keeper)
    }

    pub(crate) fn catalog_of<T: filbert::Value>(&self, keeper: usize) -> Catalog<T> {
        self.client(keeper).catalog(CATALOG)
    }

    pub(crate) fn write(&self, keeper: usize, numbers: impl Iterator<Item = u64>, edition: u64) -> Result<()> {
        let catalog = self.catalog(keeper);
        let records = numbers.map(|number| (records::id(number), records::record(number, edition, self.record_bytes)));
        let puts = stream::iter(records).chunks(BATCH).map(|batch| catalog.put_all(batch)).buffered(IN_FLIGHT);
        Ok(self.runtime.block_on(puts.try_for_each(async |_| Ok(())))?)
    }

    /// Checks that the last keeper has this edition of these records.
    pub(crate) fn check(&self, numbers: impl Iterator<Item = u64>, edition: u64) -> Result<()> {
        for number in numbers {
            let found = self.runtime.block_on(self.catalog(self.len() - 1).get(&records::id(number)))?;
            ensure!(
                found == Some(records::record(number, edition, self.record_bytes)),
                "record {number} is stale after a merge"
            );
        }
        Ok(())
    }

    /// Waits until all that are up are one cluster and have every record, and returns their statuses.
    pub(crate) fn converge(&self) -> Result<Vec<CatalogStatus>> {
        let clients = Vec::from_iter(self.members.iter().filter_map(|(_, client)| client.as_ref()));
        let converged = async |client: &Client| {
            let joined = client.status().await?.members.len() == clients.len();
            let status = client.catalog::<String>(CATALOG).status().await?;
            Ok((joined && status.converged && status.records == self.records).then_some(status))
        };
        // The last keeper is the one that returns. Once it is done, the others' counts are final.
        let statuses = clients.iter().rev().map(|client| wait("a merge", || self.runtime.block_on(converged(client))));
        Ok(statuses.collect::<Result<Vec<_>>>()?.into_iter().rev().collect())
    }

    pub(crate) fn bytes_on_disk(&self, keeper: usize) -> Result<u64> {
        Ok(fs::metadata(format!("{}/catalogs.redb", self.members[keeper].0.data_dir))?.blocks() * 512)
    }

    /// The most that its process has had resident. This needs Linux.
    pub(crate) fn peak_memory(&mut self, keeper: usize) -> Result<u64> {
        Ok(self.figure(keeper, "status", "VmHWM:")? * 1024)
    }

    /// What its process has written to disk. This needs Linux too.
    pub(crate) fn bytes_written(&mut self, keeper: usize) -> Result<u64> {
        self.figure(keeper, "io", "write_bytes:")
    }

    fn figure(&mut self, keeper: usize, file: &str, label: &str) -> Result<u64> {
        let figures = fs::read_to_string(format!("/proc/{}/{file}", self.members[keeper].0.process().id()))?;
        let figure = figures.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
        Ok(figure.context("the system does not say")?.parse()?)
    }

    fn client(&self, keeper: usize) -> &Client {
        self.members[keeper].1.as_ref().expect("the keeper is up")
    }
}

impl Drop for Keepers<'_> {
    fn drop(&mut self) {
        for (member, _) in std::mem::take(&mut self.members) {
            let directory = member.data_dir.clone();
            drop(member);
            let _ = fs::remove_dir_all(directory);
        }
    }
}

/// Looks often at first, and then at about a hundredth of the time so far.
fn wait<T>(what: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < DEADLINE {
        if let Some(found) = look()? {
            return Ok(found);
        }
        sleep((began.elapsed() / 100).clamp(Duration::from_millis(2), Duration::from_millis(200)));
    }
    bail!("gave up waiting for {what}")
}
