//! Keys that are parked for a job, with their loading and their commit.

use std::{ops::Range, pin::pin, time::Duration};

use filbert_protocol::{
    Backing, Data, DelayedWrite, Edit, Error, ErrorKind, Job, Kind, Lifetime, Locking, Name, Output, ParkOp, Parked,
    Reply, Request, Result, Task,
};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until, timeout};

use super::{commits::Commits, context::Context};
use crate::{data::router::unexpected_reply, services::workers::too_slow};

/// How often a job begins before its caller is told. Each new attempt means a failover, a move or a batch in between.
const ATTEMPTS: usize = 16;
/// A key stays parked this much longer than its worker may take, for the commit to arrive.
const GRACE: Duration = Duration::from_secs(1);
/// How many keys one job may park.
const BATCH: usize = 128;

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
    /// The store may have a write that the map lacks.
    is_in_doubt: bool,
}

/// Where a map's writes go besides.
#[derive(Clone)]
pub(super) struct Store {
    pub(super) backing: Backing,
    /// Zero for write-through.
    pub(super) delay: Duration,
}

impl ParkedEntry {
    fn of(key: Data) -> Self {
        Self { key, parked: Parked::default(), loaded: None, is_in_doubt: false }
    }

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
                    this.entries.push(ParkedEntry::of(key.clone()));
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
        let lease = self.lease();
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

    fn commits(&self) -> Commits {
        Commits { parts: self.context.parts.clone(), map: self.map.clone(), job: self.job, lease: self.lease() }
    }

    fn lease(&self) -> Duration {
        self.context.settings.worker_timeout.of(self.map) + GRACE
    }

    /// The entry of a job that has one key.
    pub(super) fn entry(&self) -> &ParkedEntry {
        &self.entries[0]
    }

    /// Has a worker run a task while the keys are parked. All of a job's tasks share one `worker.timeout`.
    pub(super) async fn run(&self, task: Task) -> Result<Output> {
        self.context.run(Kind::Map, self.map, task, self.deadline).await
    }

    /// Runs a task that may write these keys to a store. `None` if a key was lost before it began, so that the job must
    /// begin again.
    ///
    /// A call that takes too long could land after a later write. So its caller is told in time, but its keys are kept
    /// until it has ended.
    pub(super) async fn run_through(&mut self, keys: &[Data], task: Task) -> Result<Option<Output>> {
        let Self { context, map, deadline, .. } = *self;
        let commits = self.commits();
        if !commits.intend(keys).await? {
            return Ok(None);
        }
        let is_written = |entry: &&mut ParkedEntry| keys.contains(&entry.key);
        self.entries.iter_mut().filter(is_written).for_each(|entry| entry.is_in_doubt = true);

        let job = Job { interrupt_after: Some(deadline - Instant::now()), ..context.job(Kind::Map, map, task) };
        let (too_slow, workers, caller) = (too_slow(&job), context.parts.workers.clone(), context.origin.client);
        let mut call = Box::pin(async move { workers.run(&job, caller, Context::no_deadline()).await });
        let result = tokio::select! {
            biased;
            () = sleep_until(deadline) => {
                self.entries.retain(|entry| !entry.is_in_doubt);
                context.parts.host.spawn(commits.outlast(call, keys.to_vec()));
                return Err(too_slow);
            }
            result = &mut call => result,
        };
        // A store that throws may have taken a part of a batch.
        let may_have_stored = |error: &Error| match error.kind() {
            ErrorKind::UserCode => keys.len() > 1,
            kind => kind == ErrorKind::OutcomeUnknown,
        };
        if !result.as_ref().err().is_none_or(may_have_stored) {
            self.entries.iter_mut().for_each(|entry| entry.is_in_doubt = false);
        } else if result.is_err() {
            // Before the caller hears, so that its next read finds out what the store has.
            let doubtful = Vec::from_iter(self.entries.extract_if(.., |entry| entry.is_in_doubt).map(|it| it.key));
            commits.evict(&doubtful).await;
        }
        result.map(Some)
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
        let keys = Vec::from_iter(through.iter().map(|(key, _)| key.clone()));
        match self.run_through(&keys, Task::Store { to: backing.clone(), entries: through }).await? {
            Some(_) => self.commit_stored(edits, delay_of).await.map(|()| Vec::new()),
            None => Ok(self.entries.iter().map(|entry| entry.key.clone()).collect()),
        }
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
        Err(Error::outcome_unknown("the key was lost while its store was being written"))
    }

    /// Answers the keys whose edits were not made.
    async fn apply(
        &mut self,
        edits: Vec<Edit>,
        delay_of: impl Fn(&ParkedEntry) -> Option<Duration>,
        has_stored: bool,
    ) -> Result<Vec<Data>> {
        let (context, job, sender) = (self.context, self.job, &self.commits());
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
                let mut result = sender.send(commit(edit, delay)).await;
                if let Err(error) = &result {
                    if is_optional && error.kind() == ErrorKind::Full {
                        result = sender.send(commit(Edit::Evict, None)).await;
                    } else {
                        sender.free(key.clone(), is_stored);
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
        if !self.entries.is_empty() {
            let commits = self.commits();
            self.entries.drain(..).for_each(|entry| commits.free(entry.key, entry.is_in_doubt));
        }
    }
}
