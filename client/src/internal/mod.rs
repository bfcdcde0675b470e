//! What the `filbert` crate shares with this one. None of it is for applications, and any of it
//! may change in any release.

mod answer;
mod cork;
mod feed;
mod line;
mod outbox;
mod retry;
pub mod tls;

use std::{io, sync::Arc};

pub use answer::Answer;
pub use cork::corked;
pub use feed::Feed;
use filbert_protocol::{Request, Result, Subscription};
use futures_util::future::BoxFuture;
pub use line::Line;
pub use outbox::Outbox;
pub use retry::Retry;
use tokio::io::{AsyncRead, AsyncWrite};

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

/// A connection's bytes.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

/// Opens connections. A simulation replaces it.
pub trait Dialer: Send + Sync + 'static {
    /// Connects to `host:port`.
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>>;
}

/// The operating system's TCP.
#[derive(Clone, Copy, Debug)]
pub struct Tcp;

impl Dialer for Tcp {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let stream = tokio::net::TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream) as Box<dyn Socket>)
        })
    }
}

/// Checks that `address` has the form `host:port`.
pub fn check_address(address: &str) -> Result<(), String> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(()),
        _ => Err(format!("`{address}` is not an address of the form host:port")),
    }
}
