//! turmoil's TCP, with names that follow members to new addresses, connections that can be broken,
//! and a hash of all that is sent.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use filbert_io::{Dialer, Listener, Network, Socket};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use turmoil::net::{TcpListener, TcpStream};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::machine::TrueTime;

/// What all hosts share.
#[derive(Default)]
pub(super) struct Internet {
    pub(super) time: TrueTime,
    pub(super) names: Mutex<BTreeMap<String, Vec<SocketAddr>>>,
    /// Stands for every byte sent so far, and when.
    pub(super) trace: AtomicU64,
    pub(super) bytes: AtomicU64,
}

/// One host's way onto the network.
#[derive(Clone)]
pub(super) struct Interface {
    internet: Arc<Internet>,
    resets: Arc<AtomicU64>,
}

impl Interface {
    pub(super) fn new(internet: Arc<Internet>) -> Self {
        Self { internet, resets: Arc::default() }
    }

    /// Breaks every connection that is open now.
    pub(super) fn reset(&self) {
        self.resets.fetch_add(1, Relaxed);
    }

    fn lookup(&self, address: &str) -> Vec<SocketAddr> {
        address
            .parse()
            .map_or_else(|_| self.internet.names.lock().get(address).cloned().unwrap_or_default(), |ip| vec![ip])
    }

    fn wrap(&self, stream: TcpStream) -> Box<dyn Socket> {
        Box::new(Connection { stream, interface: self.clone(), opened_after: self.resets.load(Relaxed) })
    }
}

impl Dialer for Interface {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let address = *self.lookup(address).first().ok_or(io::ErrorKind::NotFound)?;
            Ok(self.wrap(TcpStream::connect(address).await?))
        })
    }
}

impl Network for Interface {
    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let address: SocketAddr = address.parse().map_err(io::Error::other)?;
            Ok(Box::new(Port(TcpListener::bind(address).await?, self.clone())) as Box<dyn Listener>)
        })
    }

    fn resolve<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async move { Ok(self.lookup(address).iter().map(SocketAddr::to_string).collect()) })
    }
}

struct Port(TcpListener, Interface);

impl Listener for Port {
    fn accept(&self) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { Ok(self.1.wrap(self.0.accept().await?.0)) })
    }

    fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

struct Connection {
    stream: TcpStream,
    interface: Interface,
    opened_after: u64,
}

impl Connection {
    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        let intact = self.interface.resets.load(Relaxed) == self.opened_after;
        if intact { Ok(Pin::new(&mut self.stream)) } else { Err(io::ErrorKind::ConnectionReset.into()) }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream()?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(self.stream()?.poll_write(context, bytes))?;
        let Internet { time, trace, bytes: sent, .. } = &*self.interface.internet;
        sent.fetch_add(written as u64, Relaxed);
        trace.store(xxh3_64_with_seed(&bytes[..written], trace.load(Relaxed) ^ time.get().as_micros() as u64), Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_shutdown(context)
    }
}
