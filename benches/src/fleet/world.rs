//! The seams of a member that runs with hundreds of others on one thread, by tokio's paused clock.

use std::{
    collections::BTreeMap,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::BytesMut;
use filbert_io::{Clock, Dialer, Job, Listener, Moment, Network, Scheduler, Seams, Socket, Worker};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split},
    sync::mpsc,
    time::{Instant, sleep},
};

/// One way. It is the least that tokio's timers can do.
const LATENCY: Duration = Duration::from_millis(1);
const SOCKET_BUFFER: usize = 256 << 10;
const BACKLOG: usize = 4096;

/// What all hosts share.
pub(super) struct World {
    began: Instant,
    ports: Mutex<BTreeMap<String, (Arc<Host>, Arrivals)>>,
}

type Arrivals = mpsc::Sender<Box<dyn Socket>>;

/// One member's machine.
pub(super) struct Host {
    world: Arc<World>,
    sent: AtomicU64,
}

#[derive(Clone)]
struct Seam(Arc<Host>);

struct Port {
    address: SocketAddr,
    arrivals: tokio::sync::Mutex<mpsc::Receiver<Box<dyn Socket>>>,
}

impl World {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { began: Instant::now(), ports: Mutex::default() })
    }

    pub(super) fn add_host(self: &Arc<Self>, seed: u64) -> (Arc<Host>, Seams) {
        let host = Arc::new(Host { world: self.clone(), sent: 0.into() });
        let seam = Arc::new(Seam(host.clone()));
        let (network, clock, scheduler) = (Some(seam.clone() as _), Some(seam.clone() as _), Some(seam as _));
        (host, Seams { network, clock, scheduler, seed: Some(seed), ..Seams::default() })
    }
}

impl Host {
    /// Without the headers of TCP and IP.
    pub(super) fn bytes_sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// Carries one direction of a connection on which this host sends.
    async fn carry(
        self: Arc<Self>,
        mut from: impl AsyncRead + Unpin,
        mut to: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut bytes = BytesMut::new();
        while let length @ 1.. = from.read_buf(&mut bytes).await? {
            self.sent.fetch_add(length as u64, Relaxed);
            sleep(LATENCY).await;
            to.write_all_buf(&mut bytes).await?;
            // A long message goes in larger pieces, and an idle connection stays small.
            bytes = BytesMut::with_capacity((length * 8).min(SOCKET_BUFFER));
        }
        to.shutdown().await
    }
}

impl Dialer for Seam {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            sleep(LATENCY * 2).await;
            let port = self.0.world.ports.lock().get(address).cloned();
            let (other, arrivals) = port.ok_or(io::ErrorKind::ConnectionRefused)?;
            let [(own, near), (theirs, far)] = [(); 2].map(|()| duplex(SOCKET_BUFFER));
            arrivals.try_send(Box::new(theirs)).map_err(|_| io::ErrorKind::ConnectionRefused)?;
            let ((from_near, to_near), (from_far, to_far)) = (split(near), split(far));
            tokio::spawn(self.0.clone().carry(from_near, to_far));
            tokio::spawn(other.carry(from_far, to_near));
            Ok(Box::new(own) as Box<dyn Socket>)
        })
    }
}

impl Network for Seam {
    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let (sender, arrivals) = mpsc::channel(BACKLOG);
            self.0.world.ports.lock().insert(address.into(), (self.0.clone(), sender));
            let address = address.parse().map_err(io::Error::other)?;
            Ok(Box::new(Port { address, arrivals: arrivals.into() }) as Box<dyn Listener>)
        })
    }

    fn resolve<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Box::pin(async move { Ok(vec![address.into()]) })
    }
}

impl Listener for Port {
    fn accept(&self) -> BoxFuture<'_, io::Result<Box<dyn Socket>>> {
        Box::pin(async move { Ok(self.arrivals.lock().await.recv().await.ok_or(io::ErrorKind::NotConnected)?) })
    }

    fn address(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

impl Clock for Seam {
    fn now(&self) -> Moment {
        Moment(self.0.world.began.elapsed())
    }

    fn wall(&self) -> Duration {
        Duration::from_secs(1_800_000_000) + self.now().0
    }
}

impl Scheduler for Seam {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        tokio::spawn(task);
    }

    fn worker(&self, _: &str, _: usize) -> io::Result<Box<dyn Worker>> {
        Ok(Box::new(self.clone()))
    }
}

/// A job takes no simulated time.
impl Worker for Seam {
    fn submit(&self, job: Job) {
        tokio::spawn(async move { job() });
    }
}
