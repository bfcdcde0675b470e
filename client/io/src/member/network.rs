//! The seam for listening and for resolving names, and its implementation over TCP.

use std::io;

use futures_util::future::BoxFuture;
use tokio::net::TcpListener;

use super::roaming::Roaming;
use crate::{Dialer, Socket, Tcp};

/// Connections in both directions, and names.
pub trait Network: Dialer {
    /// Starts to accept connections at `host:port`.
    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>>;

    /// Every `ip:port` that `host:port` stands for.
    fn resolve<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>>;
}

/// An open port.
pub trait Listener: Send + Sync {
    /// The next connection.
    fn accept(&self) -> BoxFuture<'_, io::Result<Box<dyn Socket>>>;

    /// The address that was bound.
    fn address(&self) -> io::Result<std::net::SocketAddr>;
}

/// How many sockets this process can have besides its files and its links to peers.
pub fn sockets_available() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    let limit = limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    limit - (limit / 2).min(512)
}

impl Network for Tcp {
    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let listener = TcpListener::bind(address).await?;
            // With the usual 128, some of the clients that come back after a restart would wait a second for each try.
            rustix::net::listen(&listener, 4096)?;
            Ok(Box::new(listener) as Box<dyn Listener>)
        })
    }

    fn resolve<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async move { Ok(tokio::net::lookup_host(address).await?.map(|found| found.to_string()).collect()) })
    }
}

impl Listener for TcpListener {
    fn accept(&self) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let (stream, _) = TcpListener::accept(self).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(Roaming::new(stream)) as Box<dyn Socket>)
        })
    }

    fn address(&self) -> io::Result<std::net::SocketAddr> {
        self.local_addr()
    }
}
