use std::time::Duration;

use filbert_protocol::Moment;

use super::Host;

const LONG: Duration = Duration::from_micros(300);

/// A task's stay on its thread. Bulk work ends it now and then, so that requests do not wait.
pub struct Turn<'a> {
    host: &'a Host,
    began: Moment,
}

impl<'a> Turn<'a> {
    pub fn begin(host: &'a Host) -> Self {
        Self { host, began: host.now() }
    }

    pub async fn end_if_long(&mut self) {
        if self.host.now() - self.began >= LONG {
            tokio::task::yield_now().await;
            self.began = self.host.now();
        }
    }
}
