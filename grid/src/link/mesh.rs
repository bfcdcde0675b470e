//! Keeps a [`Channel`] with every member that this one can dial, or that can dial it. No quorum is needed.
//!
//! Either end dials whenever a channel has no connection. If both get through, the connection that the lower id made
//! stays.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use bytes::Bytes;
use filbert_core::cluster::Start;
use filbert_io::{Host, Socket, corked};
use filbert_protocol::MemberId;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    Inbound, Lane, Links,
    channel::{Channel, Incoming, Limits, Responder, Resume},
    handshake,
};

const LIMITS: Limits =
    Limits { keepalive_every: Duration::from_millis(500), patience: PATIENCE, calls: 1 << 16, sets_timing: true };
/// How long a member may be silent before its channel closes.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
const LOOK_FOR_CONTACTS_EVERY: Duration = Duration::from_millis(100);
/// The pause between two dials doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const RESUME_WITHIN: Duration = Duration::from_secs(3);

/// Takes the connections of peers that have proved themselves.
pub(crate) trait PeerServer: Send + Sync {
    fn serve_peer(&self, socket: Box<dyn Socket>) -> BoxFuture<'_, io::Result<()>>;
}

/// Takes what comes over the channels.
pub(crate) trait Recipient: Send + Sync {
    fn call(self: Arc<Self>, from: MemberId, call: Bytes, responder: Responder);

    fn notice(&self, from: MemberId, notice: Bytes);
}

pub(crate) struct Mesh {
    host: Host,
    links: Arc<Links>,
    recipient: Arc<dyn Recipient>,
    /// The way to the task that tends each member's channel.
    tended: Mutex<BTreeMap<MemberId, mpsc::Sender<Offered>>>,
    call_backs: mpsc::Sender<MemberId>,
}

/// A connection for a channel. If the other member made it, that has already said where it is.
struct Offered {
    socket: Box<dyn Socket>,
    start: Start,
    theirs: Option<Resume>,
}

impl Mesh {
    /// Also returns the members that ask to be called back, for [`run`](Self::run).
    pub(crate) fn new(
        host: Host,
        links: Arc<Links>,
        recipient: Arc<dyn Recipient>,
    ) -> (Arc<Self>, mpsc::Receiver<MemberId>) {
        let (call_backs, asked) = mpsc::channel(256);
        (Arc::new(Self { host, links, recipient, tended: Mutex::default(), call_backs }), asked)
    }

    pub(crate) async fn run(self: Arc<Self>, server: Arc<dyn PeerServer>, mut asked: mpsc::Receiver<MemberId>) {
        loop {
            let own = self.links.own_info();
            let contacts = Vec::from_iter(self.links.contacts.lock().keys().copied());
            let others = contacts.into_iter().filter(|&member| member != own.member && own.cluster.is_some());
            others.for_each(|member| drop(self.tender(member)));
            tokio::select! {
                biased;
                Some(member) = asked.recv() => {
                    let call_back = call_back(self.links.clone(), server.clone(), member);
                    self.host.spawn(async move { drop(corked(call_back).await) });
                }
                () = self.host.tick(LOOK_FOR_CONTACTS_EVERY) => {}
            }
        }
    }

    /// Takes a connection that a member has made for its channel, or for a call-back.
    pub(crate) async fn accept(self: &Arc<Self>, link: Inbound) -> io::Result<()> {
        let Inbound { mut socket, from, start, lane, outdated, .. } = link;
        if lane == Lane::CallBack {
            self.links.take_call_back(from, socket);
            return Ok(());
        }
        // The caller may yet drop this connection for one that we have made. Once it has spoken, it will not.
        let theirs = timeout(RESUME_WITHIN, handshake::receive(&mut socket)).await??.message;
        if !outdated.is_cancelled() {
            let _ = self.tender(from).try_send(Offered { socket, start, theirs: Some(theirs) });
        }
        Ok(())
    }

    fn tender(self: &Arc<Self>, member: MemberId) -> mpsc::Sender<Offered> {
        let start = || {
            let (sender, offers) = mpsc::channel(1);
            self.host.spawn(self.clone().tend(member, offers));
            sender
        };
        self.tended.lock().entry(member).or_insert_with(start).clone()
    }

    /// Opens one channel after another, for as long as the member is known and this one stays who it is.
    async fn tend(self: Arc<Self>, member: MemberId, mut offers: mpsc::Receiver<Offered>) {
        let outdated = self.links.identity.lock().clone();
        while self.is_known(member) && !outdated.is_cancelled() {
            let channel = Channel::new(self.host.secret(), LIMITS);
            tokio::select! {
                biased;
                () = outdated.cancelled() => {}
                () = self.keep_connected(member, &channel, &mut offers) => {}
                () = channel.watch() => {}
            }
            channel.close();
            self.links.neighbour_starts.lock().remove(&member);
            if self.links.channel(member).is_some() {
                self.links.lost.lock().insert(member, self.host.now());
                self.links.neighbours.send_modify(|neighbours| _ = neighbours.remove(&member));
            }
            sleep(FIRST_PAUSE).await;
        }
        self.links.lost.lock().remove(&member);
        self.tended.lock().remove(&member);
    }

    /// Returns if the member is gone.
    async fn keep_connected(&self, member: MemberId, channel: &Arc<Channel>, offers: &mut mpsc::Receiver<Offered>) {
        let is_lower = self.links.me() < member;
        let mut replacement = None;
        loop {
            let offered = match replacement.take() {
                Some(offered) => Some(offered),
                None => tokio::select! {
                    biased;
                    offered = offers.recv() => offered,
                    dialled = self.dial(member) => dialled,
                },
            };
            let Some(offered) = offered else { return };
            let is_final = is_lower && offered.theirs.is_none();
            let replaced = async {
                loop {
                    if let offered @ Some(_) = offers.recv().await.filter(|_| !is_final) {
                        return offered;
                    }
                }
            };
            tokio::select! {
                biased;
                Err(error) = self.carry(member, channel, offered) => {
                    tracing::debug!(%member, %error, "a channel's connection ended");
                    sleep(if is_lower { Duration::ZERO } else { FIRST_PAUSE }).await;
                }
                offered = replaced => replacement = offered,
            }
        }
    }

    /// Dials until it gets through. `None` if the member is no longer known, or its process has ended.
    async fn dial(&self, member: MemberId) -> Option<Offered> {
        let mut pause = FIRST_PAUSE;
        loop {
            let error = match self.links.dial(member, Lane::Catalog).await {
                Ok((socket, callee)) => return Some(Offered { socket, start: callee.start, theirs: None }),
                Err(error) => error,
            };
            let is_open = self.links.channel(member).is_some();
            let has_ended = error.kind() == io::ErrorKind::ConnectionRefused
                && !self.links.dialling.lock().behind_nat.contains(&member);
            if if is_open { has_ended } else { !self.is_known(member) } {
                return None;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn carry(&self, member: MemberId, channel: &Arc<Channel>, offered: Offered) -> io::Result<()> {
        let Offered { mut socket, start, theirs } = offered;
        let (connection, ours) = channel.connect();
        let exchange = async {
            handshake::send(&mut socket, &[], &ours).await?;
            match theirs {
                Some(theirs) => Ok(theirs),
                None => handshake::receive(&mut socket).await.map(|received| received.message),
            }
        };
        connection.resume(timeout(RESUME_WITHIN, exchange).await??)?;
        self.links.neighbour_starts.lock().insert(member, start);
        self.links.neighbours.send_if_modified(|neighbours| neighbours.insert(member, channel.clone()).is_none());
        let handle = |incoming| match incoming {
            Incoming::Call(call, responder) => self.recipient.clone().call(member, call, responder),
            Incoming::Notice(notice) => self.recipient.notice(member, notice),
            Incoming::CallBack => drop(self.call_backs.try_send(member)),
        };
        Err(connection.carry(socket, handle).await)
    }

    fn is_known(&self, member: MemberId) -> bool {
        member != self.links.me() && self.links.contacts.lock().contains_key(&member)
    }
}

/// Dials a member, and then serves the connection as if that member had dialled.
async fn call_back(links: Arc<Links>, server: Arc<dyn PeerServer>, member: MemberId) -> io::Result<()> {
    let (mut socket, _) = links.dial(member, Lane::CallBack).await?;
    timeout(RESUME_WITHIN, socket.read_exact(&mut [0; handshake::PREAMBLE.len()])).await??;
    server.serve_peer(socket).await
}
