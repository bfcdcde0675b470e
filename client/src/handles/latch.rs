//! The count-down latch's handle. A count-down names its round, so that a repeat cannot lower a later count.

use std::time::Duration;

use filbert_protocol::{LatchOp, Request, Result};

use super::Named;

/// Lets any number of callers wait until a count has gone down to zero.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let loaded = client.count_down_latch("loaded");
/// loaded.try_set_count(1).await?;
/// loaded.count_down().await?;
/// assert!(loaded.wait(std::time::Duration::from_secs(60)).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct CountDownLatch(pub(crate) Named);

impl CountDownLatch {
    /// Gives the latch a count if it is at zero, and returns whether it did.
    pub async fn try_set_count(&self, count: i32) -> Result<bool> {
        self.0.call(Request::Latch, LatchOp::TrySetCount { count }).await
    }

    /// Lowers the count by one, unless it is zero.
    pub async fn count_down(&self) -> Result<()> {
        let round = self.0.call(Request::Latch, LatchOp::Round).await?;
        self.0.call(Request::Latch, LatchOp::CountDown { invocation: self.0.unique(), round }).await
    }

    /// The count.
    pub async fn count(&self) -> Result<i32> {
        self.0.call(Request::Latch, LatchOp::Count).await
    }

    /// Waits up to `wait` for the count to be zero, and returns whether it is.
    pub async fn wait(&self, wait: Duration) -> Result<bool> {
        self.0.call(Request::Latch, LatchOp::Await { invocation: self.0.unique(), wait }).await
    }
}
