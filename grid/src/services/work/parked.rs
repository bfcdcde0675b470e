//! Keys that are parked for a job, with their loading and their commit.

use std::{ops::Range, pin::pin, sync::Arc, time::Duration};

use filbert_protocol::{
    Backing, Data, DelayedWrite, Edit, Error, ErrorKind, Kind, Lifetime, Locking, Name, Output, ParkOp, Parked,
    PartitionId, Reply, Request, Result, Task,
};
use futures_util::future::join_all;
use tokio::time::{Instant, timeout};

use super::context::{Context, Parts};
use crate::data::router::{Numbering, Timeouts, unexpected_reply};

/// How often a job begins before its caller is told. Each new attempt means a failover, a move or a batch in between.
const ATTEMPTS: usize = 16;
/// A key stays parked this much longer than its worker may take, for the commit to arrive.
const GRACE: Duration = Duration::from_secs(1);
/// How many keys one job may park.
const BATCH: usize = 128;
/// A commit has cost a worker's time, and perhaps a store's, so it outwaits a failover whoever its caller is.
const COMMIT_WITHIN: Duration = Duration::from_secs(15);

/// Keys that are parked for one job. Those that are not committed are freed when this is dropped.
pub(super) struct ParkedKeys<'a> {
    context: &'a Context,
    map: &'a Name,
    job: u64,
    deadline: Instant,
    pub(super) entries: Vec<ParkedEntry>,
}

pub(super) struct ParkedEntry {
    pub(super) key: Data,
    pub(super) parked: Parked,
    /// What the system of record has, if it was asked.
    pub(super) loaded: Option<Data>,
}

/// Where a map's writes go besides.
#[derive(Clone)]
pub(super) struct Store {
    pub(super) backing: Backing,
    /// Zero for write-through.
    pub(super) delay: Duration,
}

impl ParkedEntry {
    pub(super) fn value(&self) -> Option<&Data> {
        self.loaded.as_ref().or(self.parked.value.as_ref())
    }

    /// The edit that keeps what was loaded.
    pub(super) fn keep_loaded(&self) -> Edit {
        self.loaded.clone().map_or(Edit::None, |value| Edit::Load(value, Lifetime::DEFAULT))
    }
}

/// The attempts that a job may make. After the last, its caller gets [`disturbed`].
pub(super) fn attempts() -> Range<usize> {
    0..ATTEMPTS
}

pub(super) fn disturbed() -> Error {
    Error::unavailable("the entry changed or moved each time that the job ran")
}

/// Cuts keys into batches. They are sorted, so that two jobs never each wait for a key that the other has.
pub(super) fn batches(mut keys: Vec<Data>) -> Vec<Vec<Data>> {
    keys.sort_unstable();
    keys.dedup();
    keys.chunks(BATCH).map(<[_]>::to_vec).collect()
}

impl<'a> ParkedKeys<'a> {
    /// Parks one of the [`batches`], whoever has locked its keys.
    pub(super) async fn all(context: &'a Context, map: &'a Name, keys: &[Data]) -> Result<Self> {
        Self::take(context, map, keys, Locking::Ignore).await?.ok_or_else(unexpected_reply)
    }

    /// `None` if the wait for a key's lock ran out.
    pub(super) async fn take(
        context: &'a Context,
        map: &'a Name,
        keys: &[Data],
        locking: Locking,
    ) -> Result<Option<Self>> {
        context.step_aside()?;
        let job = context.parts.host.random();
        let mut this = Self { context, map, job, deadline: Instant::now(), entries: Vec::with_capacity(keys.len()) };
        for _round in 0..2 {
            let mut first_parked = None;
            for (at, key) in keys.iter().enumerate() {
                if at == this.entries.len() {
                    // It is listed first, since a step that fails or is cancelled may still have parked the key.
                    this.entries.push(ParkedEntry { key: key.clone(), parked: Parked::default(), loaded: None });
                }
                let Some(parked) = this.park(key, locking).await? else { return Ok(None) };
                this.entries[at].parked = parked;
                first_parked.get_or_insert_with(Instant::now);
            }
            // While it waited for a later key, the leases of the earlier ones were running out.
            if first_parked.is_none_or(|since| since.elapsed() < GRACE / 2) {
                break;
            }
        }
        this.deadline = context.deadline(map);
        Ok(Some(this))
    }

    /// For a key that this job has already, it renews the lease.
    async fn park(&self, key: &Data, locking: Locking) -> Result<Option<Parked>> {
        let Self { context, map, job, .. } = *self;
        let lease = context.settings.worker_timeout.of(map) + GRACE;
        let park = context.call(Request::Park(map.clone(), ParkOp::Park { key: key.clone(), job, lease, locking }));
        let reply = context.origin.gone.run_until_cancelled(park).await;
        match reply.unwrap_or_else(|| Err(Error::unavailable("the caller has gone"))) {
            Ok(Reply::Parked(parked)) => Ok(Some(*parked)),
            Ok(Reply::Flag(false)) => Ok(None),
            Ok(_) => Err(unexpected_reply()),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(Error::unavailable(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// The entry of a job that has one key.
    pub(super) fn entry(&self) -> &ParkedEntry {
        &self.entries[0]
    }

    /// Has a worker run a task while the keys are parked. All of a job's tasks share one `worker.timeout`.
    pub(super) async fn run(&self, task: Task) -> Result<Output> {
        self.context.run(Kind::Map, self.map, task, self.deadline).await
    }

    /// Has a worker run a task on another map, and keeps the keys parked for as long as that takes.
    pub(super) async fn run_to_its_end(&self, map: &Name, task: Task) -> Result<Output> {
        let mut job = pin!(self.context.run(Kind::Map, map, task, Context::no_deadline()));
        loop {
            if let Ok(result) = timeout(self.context.settings.worker_timeout.of(self.map) / 2, &mut job).await {
                return result;
            }
            join_all(self.entries.iter().map(|entry| self.park(&entry.key, Locking::Ignore))).await;
        }
    }

    /// Loads the entries that have no value, or all of them if it `replaces`. A write that the store has yet to get
    /// is newer than what it has.
    pub(super) async fn load(&mut self, from: &Backing, replaces: bool) -> Result<()> {
        let mut asked = Vec::new();
        for (at, entry) in self.entries.iter_mut().enumerate() {
            match entry.parked.delayed.as_ref().and_then(DelayedWrite::from_data) {
                _ if entry.parked.value.is_some() && !replaces => {}
                Some(delayed) => entry.loaded = delayed.value,
                None => asked.push(at),
            }
        }
        while !asked.is_empty() {
            let keys = asked.iter().map(|&at| self.entries[at].key.clone()).collect();
            let values = self.run(Task::Load { from: from.clone(), keys }).await?.values;
            if !(1..=asked.len()).contains(&values.len()) {
                return Err(Error::invalid("a worker's answer does not fit the keys that it was to load"));
            }
            asked.drain(..values.len()).zip(values).for_each(|(at, value)| self.entries[at].loaded = value);
        }
        Ok(())
    }

    /// Says whether all the edits were applied. If not, the job must begin again.
    pub(super) async fn commit(self, edits: Vec<Edit>, store: Option<&Store>) -> Result<bool> {
        Ok(self.commit_each(edits, store).await?.is_empty())
    }

    /// Gives the store its part of the edits, one for each entry, and then commits them. Answers the keys for which the job
    /// must begin again.
    pub(super) async fn commit_each(mut self, edits: Vec<Edit>, store: Option<&Store>) -> Result<Vec<Data>> {
        // A write must not overtake one that is still delayed, even if the delay has since been turned off.
        let delay_of = |entry: &ParkedEntry| {
            store.map(|store| store.delay).filter(|delay| !delay.is_zero() || entry.parked.delayed.is_some())
        };
        let through = self.entries.iter().zip(&edits).filter(|(entry, _)| delay_of(entry).is_none());
        let through =
            Vec::from_iter(through.filter_map(|(entry, edit)| Some((entry.key.clone(), edit.for_store()?.cloned()))));
        let Some(Store { backing, .. }) = store.filter(|_| !through.is_empty()) else {
            return self.apply(edits, delay_of, false).await;
        };
        let is_single = through.len() == 1;
        if let Err(error) = self.run(Task::Store { to: backing.clone(), entries: through }).await {
            if error.kind() == ErrorKind::OutcomeUnknown || error.kind() == ErrorKind::UserCode && !is_single {
                // It may have stored some. The next read then finds out what it has.
                let evict = |edit: &Edit| if edit.for_store().is_some() { Edit::Evict } else { Edit::None };
                let _ = self.apply(edits.iter().map(evict).collect(), |_| None, false).await;
            }
            return Err(error);
        }
        self.commit_stored(edits, delay_of).await.map(|()| Vec::new())
    }

    /// Commits edits that the store already has. The job must not begin again now, or it would load its own write.
    pub(super) async fn commit_stored(
        mut self,
        edits: Vec<Edit>,
        delay_of: impl Fn(&ParkedEntry) -> Option<Duration>,
    ) -> Result<()> {
        self.context.note_write();
        let lost = self.apply(edits, delay_of, true).await?;
        if lost.is_empty() {
            return Ok(());
        }
        // Another write may have come between, so only the store knows which is the last.
        Self::all(self.context, self.map, &lost).await?.apply(vec![Edit::Evict; lost.len()], |_| None, false).await?;
        Err(Error::outcome_unknown("the key's partition moved while its store was being written"))
    }

    /// Answers the keys whose edits were not made.
    async fn apply(
        &mut self,
        edits: Vec<Edit>,
        delay_of: impl Fn(&ParkedEntry) -> Option<Duration>,
        has_stored: bool,
    ) -> Result<Vec<Data>> {
        let Self { context, map, job, .. } = *self;
        let commits = Vec::from_iter(self.entries.drain(..).zip(edits).map(|(entry, edit)| {
            let (delay, writes) = (delay_of(&entry), edit.for_store().is_some());
            let is_stored = has_stored && writes && delay.is_none();
            // The store has the value, so the map can do without it.
            let is_optional = is_stored || matches!(edit, Edit::Load(..));
            let ParkedEntry { key, parked: Parked { value: expected, .. }, .. } = entry;
            async move {
                let commit = |edit, delay| ParkOp::Commit {
                    key: key.clone(),
                    job,
                    expected: expected.clone(),
                    edit,
                    delay,
                    is_stored,
                };
                let mut result = send(&context.parts, map, commit(edit, delay)).await;
                if let Err(error) = &result {
                    if is_optional && error.kind() == ErrorKind::Full {
                        result = send(&context.parts, map, commit(Edit::Evict, None)).await;
                    } else {
                        free(&context.parts, map, key.clone(), job);
                    }
                }
                if writes && result == Ok(true) {
                    context.note_write();
                }
                result.map(|is_applied| (!is_applied).then_some(key))
            }
        }));
        let results = join_all(commits).await;
        Error::of_parts(&results).map_or_else(|| Ok(results.into_iter().flatten().flatten().collect()), Err)
    }
}

impl Drop for ParkedKeys<'_> {
    fn drop(&mut self) {
        self.entries.drain(..).for_each(|entry| free(&self.context.parts, self.map, entry.key, self.job));
    }
}

fn free(parts: &Arc<Parts>, map: &Name, key: Data, job: u64) {
    let (owned, map) = (parts.clone(), map.clone());
    let op = ParkOp::Commit { key, job, expected: None, edit: Edit::None, delay: None, is_stored: false };
    parts.host.spawn(async move { _ = send(&owned, &map, op).await });
}

async fn send(parts: &Parts, map: &Name, commit: ParkOp) -> Result<bool> {
    let partition = PartitionId::of(commit.key());
    let numbering = Numbering::Member(&parts.commits);
    let timeouts = Timeouts::from(COMMIT_WITHIN);
    match parts.router.call_as(partition, Request::Park(map.clone(), commit), numbering, timeouts).await? {
        Reply::Flag(is_applied) => Ok(is_applied),
        _ => Err(unexpected_reply()),
    }
}
