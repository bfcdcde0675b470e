//! Cooperative scheduling for long loops, which would otherwise keep requests waiting for their thread.

use std::time::Duration;

use filbert_protocol::Moment;

use super::Host;

const LONG: Duration = Duration::from_micros(300);

/// The time for which a task has run since it last yielded.
pub struct TimeSlice<'a> {
    host: &'a Host,
    began: Moment,
}

impl<'a> TimeSlice<'a> {
    pub fn begin(host: &'a Host) -> Self {
        Self { host, began: host.now() }
    }

    /// Yields to other tasks and begins a new slice, if this one is used up.
    pub async fn end_if_long(&mut self) {
        if self.host.now() - self.began >= LONG {
            tokio::task::yield_now().await;
            self.began = self.host.now();
        }
    }
}
