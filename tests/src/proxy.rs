//! A network that can be split, made of one loopback proxy in front of each member.
//!
//! Each member advertises its proxy's address. A peer's first message holds that address, so the
//! proxy knows who dials. A cut is silent, as a real one is: bytes vanish and sockets stay open.
//! The heal closes the connections that were cut, since their streams have holes.

use std::{collections::BTreeSet, io, sync::Arc};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional, sink},
    net::{TcpListener, TcpStream},
    runtime::{self, Runtime},
    sync::watch,
};

use crate::process::Port;

const PEER_PREAMBLE: &[u8] = b"FLB";

/// The proxies of some members, which are named by their index. Dropping it closes them.
#[derive(Debug)]
pub struct Proxies {
    runtime: Runtime,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    ports: Vec<Port>,
    targets: Vec<String>,
    cuts: watch::Sender<BTreeSet<Route>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    /// `None` is any client.
    from: Option<usize>,
    to: usize,
}

impl Proxies {
    /// One for each of these addresses. Each refuses connections until it is [opened](Self::open).
    pub fn new(targets: impl IntoIterator<Item = String>) -> Self {
        let targets = Vec::from_iter(targets);
        let ports = targets.iter().map(|_| Port::reserve()).collect();
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, shared: Arc::new(Shared { ports, targets, cuts: watch::Sender::default() }) }
    }

    /// What this member must advertise.
    pub fn address(&self, member: usize) -> String {
        self.shared.ports[member].address()
    }

    /// Every proxy's address, separated by commas.
    pub fn addresses(&self) -> String {
        Vec::from_iter(self.shared.ports.iter().map(Port::address)).join(",")
    }

    /// Begins to accept connections for this member.
    pub fn open(&self, member: usize) {
        let listener = self.runtime.block_on(TcpListener::bind(self.address(member))).unwrap();
        let shared = self.shared.clone();
        self.runtime.spawn(async move {
            loop {
                let (dialler, _) = listener.accept().await.expect("the proxy cannot accept");
                tokio::spawn(shared.clone().relay(dialler, member));
            }
        });
    }

    /// Cuts two members off from each other, whichever dials.
    pub fn cut(&self, one: usize, other: usize) {
        self.add_cuts([Route { from: Some(one), to: other }, Route { from: Some(other), to: one }]);
    }

    /// Cuts a member off from all the others. Clients still reach it.
    pub fn isolate(&self, member: usize) {
        (0..self.shared.ports.len()).filter(|&other| other != member).for_each(|other| self.cut(member, other));
    }

    /// Cuts off the clients that go through this member's proxy.
    pub fn cut_clients(&self, member: usize) {
        self.add_cuts([Route { from: None, to: member }]);
    }

    /// Ends every cut.
    pub fn heal(&self) {
        self.shared.cuts.send_modify(BTreeSet::clear);
    }

    fn add_cuts(&self, routes: impl IntoIterator<Item = Route>) {
        self.shared.cuts.send_modify(|cuts| cuts.extend(routes));
    }
}

impl Shared {
    async fn relay(self: Arc<Self>, mut dialler: TcpStream, to: usize) -> io::Result<()> {
        let (from, opening) = self.identify(&mut dialler).await?;
        let (route, mut cuts) = (Route { from, to }, self.cuts.subscribe());
        let mut callee = None;
        let pass = async {
            let callee = callee.insert(TcpStream::connect(&self.targets[to]).await?);
            dialler.set_nodelay(true)?;
            callee.set_nodelay(true)?;
            callee.write_all(&opening).await?;
            copy_bidirectional(&mut dialler, callee).await.map(drop)
        };
        tokio::select! {
            biased;
            _ = cuts.wait_for(|cuts| cuts.contains(&route)) => {}
            ended = pass => return ended,
        }
        // If one end hangs up, the other must not learn of it.
        let swallow = async |socket: Option<&mut TcpStream>| {
            if let Some(socket) = socket {
                let _ = copy(socket, &mut sink()).await;
            }
        };
        tokio::select! {
            _ = async { tokio::join!(swallow(Some(&mut dialler)), swallow(callee.as_mut())) } => {}
            _ = cuts.wait_for(|cuts| !cuts.contains(&route)) => {}
        }
        Ok(())
    }

    /// Who dials, and the bytes that were read to find out.
    async fn identify(&self, dialler: &mut TcpStream) -> io::Result<(Option<usize>, Vec<u8>)> {
        let mut opening = vec![0; PEER_PREAMBLE.len()];
        dialler.read_exact(&mut opening).await?;
        if opening != PEER_PREAMBLE {
            return Ok((None, opening));
        }
        let (versions, length) = (dialler.read_u32_le().await?, dialler.read_u32_le().await?);
        opening.extend(versions.to_le_bytes());
        opening.extend(length.to_le_bytes());
        dialler.take(length.into()).read_to_end(&mut opening).await?;
        let text = String::from_utf8_lossy(&opening);
        // To let a stranger through would leave a hole in every cut.
        let member = self.ports.iter().position(|port| text.contains(&port.address()));
        let member = member.ok_or_else(|| io::Error::other("the peer advertises none of the proxies"))?;
        Ok((Some(member), opening))
    }
}
