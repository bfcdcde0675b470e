//! Keys that are parked for a job, with their loading and their commit.

use std::{ops::Range, sync::Arc, time::Duration};

use filbert_protocol::{
    Backing, Data, DelayedWrite, Edit, Error, ErrorKind, Kind, Lifetime, Locking, Name, Output, ParkOp, Parked,
    PartitionId, Reply, Request, Result, Task,
};
use futures_util::future::join_all;
use tokio::time::Instant;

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
        let lease = context.settings.worker_timeout.of(map) + GRACE;
        let mut this = Self { context, map, job, deadline: Instant::now(), entries: Vec::with_capacity(keys.len()) };
        for (at, key) in keys.iter().enumerate() {
            // It is listed first, since a step that fails or is cancelled may still have parked the key.
            this.entries.push(ParkedEntry { key: key.clone(), parked: Parked::default(), loaded: None });
            let park = context.call(Request::Park(map.clone(), ParkOp::Park { key: key.clone(), job, lease, locking }));
            let reply = context.origin.gone.run_until_cancelled(park).await;
            this.entries[at].parked = match reply.unwrap_or_else(|| Err(Error::unavailable("the caller has gone"))) {
                Ok(Reply::Parked(parked)) => *parked,
                Ok(Reply::Flag(false)) => return Ok(None),
                Ok(_) => return Err(unexpected_reply()),
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                    return Err(Error::unavailable(error.to_string()));
                }
                Err(error) => return Err(error),
            };
        }
        this.deadline = context.deadline(map);
        Ok(Some(this))
    }

    /// The entry of a job that has one key.
    pub(super) fn entry(&self) -> &ParkedEntry {
        &self.entries[0]
    }

    /// Has a worker run a task while the keys are parked. All of a job's tasks share one `worker.timeout`.
    pub(super) async fn run(&self, task: Task) -> Result<Output> {
        self.run_on(self.map, task).await
    }

    /// The same, for another map than the one whose keys are parked.
    pub(super) async fn run_on(&self, map: &Name, task: Task) -> Result<Output> {
        self.context.run(Kind::Map, map, task, self.deadline).await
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
        if !asked.is_empty() {
            let keys = asked.iter().map(|&at| self.entries[at].key.clone()).collect();
            let values = self.run(Task::Load { from: from.clone(), keys }).await?.values;
            asked.into_iter().zip(values).for_each(|(at, value)| self.entries[at].loaded = value);
        }
        Ok(())
    }

    /// Gives the store its part of the edits, one for each entry, and then commits them. Says whether all were
    /// applied; if not, the job must begin again.
    pub(super) async fn commit(mut self, edits: Vec<Edit>, store: Option<&Store>) -> Result<bool> {
        // A write must not overtake one that is still delayed, even if the delay has since been turned off.
        let delay_of = |entry: &ParkedEntry| {
            store.map(|store| store.delay).filter(|delay| !delay.is_zero() || entry.parked.delayed.is_some())
        };
        let through = self.entries.iter().zip(&edits).filter(|(entry, _)| delay_of(entry).is_none());
        let through =
            Vec::from_iter(through.filter_map(|(entry, edit)| Some((entry.key.clone(), edit.for_store()?.cloned()))));
        let store = store.filter(|_| !through.is_empty());
        if let Some(Store { backing, .. }) = store {
            let is_single = through.len() == 1;
            if let Err(error) = self.run(Task::Store { to: backing.clone(), entries: through }).await {
                let may_be_stored =
                    error.kind() == ErrorKind::OutcomeUnknown || error.kind() == ErrorKind::UserCode && !is_single;
                if may_be_stored {
                    // The next read then finds out what the store has.
                    let evict = |edit: &Edit| if edit.for_store().is_some() { Edit::Evict } else { Edit::None };
                    let _ = self.apply(edits.iter().map(evict).collect(), |_| None, false).await;
                }
                return Err(error);
            }
            self.context.note_write();
        }
        self.apply(edits, delay_of, store.is_some()).await
    }

    async fn apply(
        &mut self,
        edits: Vec<Edit>,
        delay_of: impl Fn(&ParkedEntry) -> Option<Duration>,
        is_stored: bool,
    ) -> Result<bool> {
        let Self { context, map, job, .. } = *self;
        let commits = Vec::from_iter(self.entries.drain(..).zip(edits).map(|(entry, edit)| {
            let delay = delay_of(&entry);
            // The store has the value, so the map can do without it.
            let is_optional = is_stored && delay.is_none() || matches!(edit, Edit::Load(..));
            let writes = edit.for_store().is_some();
            let ParkedEntry { key, parked: Parked { value: expected, .. }, .. } = entry;
            async move {
                let commit =
                    |edit, delay| ParkOp::Commit { key: key.clone(), job, expected: expected.clone(), edit, delay };
                let mut result = send(&context.parts, map, commit(edit, delay)).await;
                if let Err(error) = &result {
                    if is_optional && error.kind() == ErrorKind::Full {
                        result = send(&context.parts, map, commit(Edit::Evict, None)).await;
                    } else {
                        free(&context.parts, map, key, job);
                    }
                }
                if writes && result == Ok(true) {
                    context.note_write();
                }
                result
            }
        }));
        let results = join_all(commits).await;
        Error::of_parts(&results).map_or_else(|| Ok(results.iter().all(|result| *result == Ok(true))), Err)
    }
}

impl Drop for ParkedKeys<'_> {
    fn drop(&mut self) {
        self.entries.drain(..).for_each(|entry| free(&self.context.parts, self.map, entry.key, self.job));
    }
}

fn free(parts: &Arc<Parts>, map: &Name, key: Data, job: u64) {
    let (owned, map) = (parts.clone(), map.clone());
    let op = ParkOp::Commit { key, job, expected: None, edit: Edit::None, delay: None };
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
