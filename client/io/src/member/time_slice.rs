//! Cooperative scheduling for long loops, which would otherwise keep requests waiting for their thread.

use std::time::Duration;

use filbert_protocol::Moment;
use futures_util::future::OptionFuture;
use tokio::sync::Semaphore;

use super::Host;

const LONG: Duration = Duration::from_micros(300);

/// The time for which a task has run since it last yielded.
pub struct TimeSlice<'a> {
    host: &'a Host,
    began: Moment,
    turns: Option<&'a Semaphore>,
}

impl<'a> TimeSlice<'a> {
    pub fn begin(host: &'a Host) -> Self {
        Self { host, began: host.now(), turns: None }
    }

    /// For work of which there may be any amount. It waits for each next slice among the `turns`, and not among the tasks
    /// that are ready to run, so that those stay few.
    pub fn taking_turns(host: &'a Host, turns: &'a Semaphore) -> Self {
        Self { turns: Some(turns), ..Self::begin(host) }
    }

    /// Yields to other tasks and begins a new slice, if this one is used up.
    pub async fn end_if_long(&mut self) {
        if self.host.now() - self.began >= LONG {
            let _turn = OptionFuture::from(self.turns.map(Semaphore::acquire)).await;
            tokio::task::yield_now().await;
            self.began = self.host.now();
        }
    }
}
