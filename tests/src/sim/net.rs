//! turmoil's TCP, with names that follow members to new addresses, connections that can be broken, thin links, NAT,
//! and a hash of all that is sent.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use filbert_io::{Dialer, Listener, Network, Socket};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Sleep, sleep},
};
use turmoil::net::{TcpListener, TcpStream};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{machine::TrueTime, world::TICK};

/// On a thin link, connections take turns with so many bytes each.
const PACKET: usize = 4096;

/// What all hosts share.
#[derive(Default)]
pub(super) struct Internet {
    pub(super) time: TrueTime,
    pub(super) names: Mutex<BTreeMap<String, Vec<SocketAddr>>>,
    /// Stands for every byte sent so far, and when.
    pub(super) trace: AtomicU64,
    pub(super) bytes: AtomicU64,
    /// The members that no other can dial.
    pub(super) behind_nat: Mutex<BTreeSet<SocketAddr>>,
}

/// One host's way onto the network.
#[derive(Clone)]
pub(super) struct Interface {
    internet: Arc<Internet>,
    resets: Arc<AtomicU64>,
    is_member: bool,
    line: Arc<Mutex<Line>>,
}

#[derive(Default)]
struct Line {
    /// In bytes a second, each way. `None` has no limit.
    rate: Option<u32>,
    /// By [`Way`].
    busy_until: [Duration; 2],
}

#[derive(Clone, Copy)]
enum Way {
    In,
    Out,
}

impl Interface {
    pub(super) fn new(internet: Arc<Internet>) -> Self {
        Self { internet, resets: Arc::default(), is_member: false, line: Arc::default() }
    }

    pub(super) fn of_member(internet: Arc<Internet>) -> Self {
        Self { is_member: true, ..Self::new(internet) }
    }

    pub(super) fn set_rate(&self, rate: Option<u32>) {
        self.line.lock().rate = rate;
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
        Box::new(Connection {
            stream,
            interface: self.clone(),
            opened_after: self.resets.load(Relaxed),
            pauses: [None, None],
        })
    }
}

impl Dialer for Interface {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let address = *self.lookup(address).first().ok_or(io::ErrorKind::NotFound)?;
            if self.is_member && self.internet.behind_nat.lock().contains(&address) {
                return std::future::pending().await;
            }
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
    /// By [`Way`]: the wait until the last packet is through.
    pauses: [Option<Pin<Box<Sleep>>>; 2],
}

impl Connection {
    /// Waits for this connection's turn on the line, and says how many bytes may go.
    fn poll_turn(&mut self, way: Way, context: &mut Context<'_>) -> Poll<usize> {
        if let Some(pause) = &mut self.pauses[way as usize] {
            ready!(pause.as_mut().poll(context));
        }
        self.pauses[way as usize] = None;
        Poll::Ready(self.interface.line.lock().rate.map_or(usize::MAX, |_| PACKET))
    }

    fn occupy_line(&mut self, way: Way, bytes: usize) {
        let Line { rate: Some(rate), busy_until } = &mut *self.interface.line.lock() else { return };
        let (busy_until, now) = (&mut busy_until[way as usize], self.interface.internet.time.get());
        // A pause ends only at a tick, which must not count as time that the line was idle.
        *busy_until = now.saturating_sub(TICK * 2).max(*busy_until) + Duration::from_secs(bytes as u64) / *rate;
        self.pauses[way as usize] = busy_until.checked_sub(now).map(|pause| Box::pin(sleep(pause)));
    }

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
        let most = ready!(self.poll_turn(Way::In, context)).min(buffer.remaining());
        if most == buffer.remaining() && most > PACKET {
            return self.stream()?.poll_read(context, buffer);
        }
        let mut packet = ReadBuf::new(buffer.initialize_unfilled_to(most));
        ready!(self.stream()?.poll_read(context, &mut packet))?;
        let read = packet.filled().len();
        buffer.advance(read);
        self.occupy_line(Way::In, read);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let most = ready!(self.poll_turn(Way::Out, context)).min(bytes.len());
        let written = ready!(self.stream()?.poll_write(context, &bytes[..most]))?;
        self.occupy_line(Way::Out, written);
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
