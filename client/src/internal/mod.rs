//! What the `filbert` crate shares with this one. None of it is for applications, and any of it
//! may change in any release.

mod answer;
mod feed;
mod near_cache;
mod retry;
mod sequencer;

use std::sync::Arc;

pub use answer::Answer;
pub(crate) use answer::{PendingReply, Resend, Sent};
pub use feed::Feed;
use filbert_protocol::{Request, Result, Subscription};
use futures_util::future::BoxFuture;
pub(crate) use near_cache::{Lookup, NearCache};
pub use retry::Retry;
pub use sequencer::{Sequencer, Turn};

pub use crate::encoding::{decode, encode};

/// What the handles need of a remote client or an embedded peer.
pub trait Backend: Send + Sync + 'static {
    /// Runs a request, retrying as far as is safe. It may begin before the answer is awaited.
    fn call(&self, request: Request) -> Answer<'_>;

    /// Fills `feed` with a structure's events, from when this returns until the feed ends.
    fn subscribe(&self, subscription: Subscription, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>>;

    /// Runs a task for as long as the backend lives.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// A number that nobody else will draw.
    fn unique(&self) -> u128;
}
