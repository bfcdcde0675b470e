//! One statement, from its start until its last row has been fetched.

use std::{
    collections::VecDeque,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_protocol::{Cells, Data, Error, Result, SqlColumn, SqlFailure, SqlPage};
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::Outcome;

/// A page ends with the row that takes it past this.
const PAGE_BYTES: usize = 1 << 20;
/// How long a page waits to be filled. It is well within any client's timeout.
const FILL_WITHIN: Duration = Duration::from_millis(500);

pub(super) struct Cursor {
    /// `None` once the statement has been ended.
    progress: Mutex<Option<Progress>>,
    why_ended: OnceLock<Error>,
    ended: CancellationToken,
    pub(super) closed: CancellationToken,
    was_fetched: AtomicBool,
}

enum Progress {
    Starting(BoxFuture<'static, Result<Outcome>>),
    Giving { columns: Vec<SqlColumn>, batches: BoxStream<'static, Result<Vec<Cells>>>, unsent: VecDeque<Cells> },
}

impl Cursor {
    pub(super) fn new(start: BoxFuture<'static, Result<Outcome>>) -> Self {
        Self {
            progress: Mutex::new(Some(Progress::Starting(start))),
            why_ended: OnceLock::new(),
            ended: CancellationToken::new(),
            closed: CancellationToken::new(),
            was_fetched: false.into(),
        }
    }

    pub(super) async fn next_page(&self, most_rows: usize, is_patient: bool) -> Result<SqlPage> {
        let progress = &mut *self.progress.lock().await;
        let page = match progress {
            Some(progress) => self.ended.run_until_cancelled(progress.next_page(most_rows.max(1), is_patient)).await,
            None => None,
        };
        self.was_fetched.store(true, Relaxed);
        page.unwrap_or_else(|| Err(self.why_ended.get_or_init(cancelled).clone()))
    }

    /// Stops the statement's work. The next fetch, or one that is waiting, gets this error.
    pub(super) fn end(&self, why: Error) {
        let _ = self.why_ended.set(why);
        self.ended.cancel();
        if let Ok(mut progress) = self.progress.try_lock() {
            *progress = None;
        }
    }

    pub(super) fn close(&self) {
        self.end(cancelled());
        self.closed.cancel();
    }

    pub(super) async fn until_idle(&self, period: Duration) {
        sleep(period).await;
        while self.was_fetched.swap(false, Relaxed) || self.progress.try_lock().is_err() {
            sleep(period).await;
        }
    }
}

impl Progress {
    async fn next_page(&mut self, most_rows: usize, is_patient: bool) -> Result<SqlPage> {
        let deadline = Instant::now() + FILL_WITHIN;
        let mut page = SqlPage { has_more: true, ..SqlPage::default() };
        let mut bytes = 0;
        loop {
            match self {
                Self::Starting(start) => {
                    let outcome = if is_patient { Ok(start.await) } else { timeout_at(deadline, start).await };
                    *self = match outcome.map_or(Ok(None), |outcome| outcome.map(Some))? {
                        None => return Ok(page),
                        Some(Outcome::Count(count)) => return Ok(SqlPage { count, ..SqlPage::default() }),
                        Some(Outcome::Rows(columns, batches)) => {
                            Self::Giving { columns, batches, unsent: VecDeque::new() }
                        }
                    };
                }
                Self::Giving { columns, batches, unsent } => {
                    page.columns.get_or_insert_with(|| columns.clone());
                    while let Some(row) = unsent.pop_front_if(|_| page.rows.len() < most_rows && bytes < PAGE_BYTES) {
                        bytes += row.iter().map(|cell| cell.as_ref().map_or(8, Data::size_in_list)).sum::<usize>();
                        page.rows.push(row);
                    }
                    if !unsent.is_empty() {
                        return Ok(page);
                    }
                    // Some of Hazelcast's clients take an empty page for a fault.
                    let waits = is_patient && page.rows.is_empty();
                    match if waits { Ok(batches.next().await) } else { timeout_at(deadline, batches.next()).await } {
                        Ok(Some(batch)) => *unsent = batch?.into(),
                        Ok(None) => return Ok(SqlPage { has_more: false, ..page }),
                        Err(_) => return Ok(page),
                    }
                }
            }
        }
    }
}

fn cancelled() -> Error {
    Error::sql(SqlFailure::Cancelled, "the statement was cancelled")
}
