//! Real members that keep one catalog, each with a client of its own.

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

use super::records::{self, BATCH, IN_FLIGHT};

const CATALOG: &str = "measured";
const DEADLINE: Duration = Duration::from_secs(900);

pub(super) struct Keepers<'a> {
    pub(super) runtime: &'a Runtime,
    lab: Lab,
    /// Each with a client while it is up.
    members: Vec<(Member, Option<Client>)>,
    /// How many records each has once they have converged.
    pub(super) records: u64,
    flags: Vec<String>,
}

impl<'a> Keepers<'a> {
    pub(super) fn start(lab: &Lab, runtime: &'a Runtime, size: usize) -> Result<Self> {
        let mut keepers = Self::new(lab, runtime, size, &[]);
        keepers.launch(0..size)?;
        keepers.converge().map(|_| keepers)
    }

    /// Founders that have not started.
    pub(super) fn new(lab: &Lab, runtime: &'a Runtime, size: usize, flags: &[&str]) -> Self {
        let members = Vec::from_iter((0..size).map(|_| (Member::new(lab), None)));
        let join = Vec::from_iter(members.iter().map(|(member, _)| member.address())).join(",");
        let flags = ["--join", &join].iter().chain(flags).map(|flag| flag.to_string()).collect();
        Self { runtime, lab: lab.clone(), members, records: 0, flags }
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    pub(super) fn grow_to(&mut self, size: usize) -> Result<()> {
        let had = self.len();
        self.members.resize_with(size, || (Member::new(&self.lab), None));
        self.launch(had..size)?;
        self.converge().map(drop)
    }

    /// Starts keepers, and does not wait for them to join.
    pub(super) fn launch(&mut self, keepers: impl IntoIterator<Item = usize>) -> Result<()> {
        for keeper in keepers {
            let (member, client) = &mut self.members[keeper];
            member.flags.clone_from(&self.flags);
            member.start();
            let options = Options::new().route_to_owners(false).timeout(Duration::from_secs(60));
            *client = Some(self.runtime.block_on(options.connect(member.address()))?);
        }
        Ok(())
    }

    pub(super) fn stop(&mut self, keepers: impl IntoIterator<Item = usize>) {
        for keeper in keepers {
            let (member, client) = &mut self.members[keeper];
            *client = None;
            member.terminate().success();
        }
    }

    pub(super) fn kill_all(&mut self) {
        self.members.iter_mut().for_each(|(member, _)| member.process().kill());
        self.members.iter_mut().for_each(|(member, client)| drop((member.finish(), client.take())));
    }

    /// Stops a keeper, and leaves it an empty directory.
    pub(super) fn wipe(&mut self, keeper: usize) -> Result<()> {
        let id = self.runtime.block_on(self.client(keeper).status())?.member;
        self.stop([keeper]);
        fs::remove_dir_all(&self.members[keeper].0.data_dir)?;
        Ok(self.runtime.block_on(self.client(0).remove_member(id))?)
    }

    pub(super) fn catalog(&self, keeper: usize) -> Catalog<String> {
        self.client(keeper).catalog(CATALOG)
    }

    pub(super) fn write(&self, keeper: usize, numbers: impl Iterator<Item = u64>, edition: u64) -> Result<()> {
        let (catalog, records) = (self.catalog(keeper), numbers.map(|n| (records::id(n), records::record(n, edition))));
        let puts = stream::iter(records).chunks(BATCH).map(|batch| catalog.put_all(batch)).buffered(IN_FLIGHT);
        Ok(self.runtime.block_on(puts.try_for_each(async |_| Ok(())))?)
    }

    /// Checks that the last keeper has this edition of these records.
    pub(super) fn check(&self, numbers: impl Iterator<Item = u64>, edition: u64) -> Result<()> {
        for number in numbers {
            let found = self.runtime.block_on(self.catalog(self.len() - 1).get(&records::id(number)))?;
            ensure!(found == Some(records::record(number, edition)), "record {number} is stale after a merge");
        }
        Ok(())
    }

    pub(super) fn await_session(&self, keeper: usize) -> Result<()> {
        wait("a session", || Ok(self.runtime.block_on(self.client(keeper).status())?.connected.then_some(())))
    }

    /// Waits until all that are up are one cluster and have every record, and returns their statuses.
    pub(super) fn converge(&self) -> Result<Vec<CatalogStatus>> {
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

    pub(super) fn bytes_on_disk(&self, keeper: usize) -> Result<u64> {
        Ok(fs::metadata(format!("{}/catalogs.redb", self.members[keeper].0.data_dir))?.blocks() * 512)
    }

    /// The most that its process has had resident. This needs Linux.
    pub(super) fn peak_memory(&mut self, keeper: usize) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.members[keeper].0.process().id()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the system does not say")?.trim().parse::<u64>()? * 1024)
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
