//! Connections between peers.
//!
//! Each kind of traffic has a [`Lane`], and each lane its own TCP connection from the member that
//! calls to the member that answers. So a heartbeat or an acknowledgement never queues behind a
//! forwarded request or a bulk copy. A link is dialled on first use and again after it breaks.
//! Messages on one link arrive in order, or not at all.
//!
//! A link begins with a [`handshake`], in which its two ends agree on a version of the peer protocol. The caller can
//! look that up with [`Links::version`], and the member that answers has it in [`Inbound::version`].
//!
//! Catalogs have a [`channel`] instead, which serves both ways and outlasts its connections. The [`mesh`] keeps one with
//! each member, and so also gives a way to [`dial`] one that is behind NAT.
//!
//! This module moves typed [`Call`]s and knows nothing of what they mean.

pub(crate) mod admission;
pub(crate) mod channel;
mod dial;
mod frame;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
pub(crate) mod handshake;
mod inbound;
pub(crate) mod mesh;
mod outbound;

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, time::Duration};

use channel::Channel;
use dial::Dialling;
use filbert_core::cluster::Start;
use filbert_io::{Dialer, Host, Socket};
use filbert_protocol::{MemberId, Moment, codec};
pub(crate) use handshake::{Claims, ClusterId, EntryId, Greeting, Hello, PREAMBLE, PeerInfo, Refusal, turn_away};
pub(crate) use inbound::{Caller, Inbound, Pusher};
use outbound::Link;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use thread_local::ThreadLocal;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

/// A kind of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Lane {
    Control,
    Replication,
    Copy,
    Forward,
    Events,
    /// For a [`Channel`].
    Catalog,
    Services,
    /// The member that has dialled will serve the connection, which then begins again with another lane.
    CallBack,
}

/// The message that travels on one lane, and the type of its answer.
pub(crate) trait Call: Serialize + DeserializeOwned {
    const LANE: Lane;
    type Answer: Serialize + DeserializeOwned;
}

/// Why a call got no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LinkError {
    /// The member never saw the call.
    #[error("member {0} cannot be reached")]
    Unsent(MemberId),
    /// The member may have seen the call, and acted on it.
    #[error("member {0} did not answer")]
    Unanswered(MemberId),
}

/// Where a member is, and which of its starts the cluster knows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) address: String,
    pub(crate) start: Option<Start>,
}

/// Handles a message that a called member pushes back without being asked.
pub(crate) type OnPush = Box<dyn Fn(&[u8]) -> Result<(), codec::Malformed> + Send + Sync>;

type LinkTable = BTreeMap<(MemberId, Lane), Arc<Link>>;

/// This member's links to the others.
pub(crate) struct Links {
    host: Host,
    /// Makes connections on which both sides have proved that they are members.
    dialer: Arc<dyn Dialer>,
    /// What this member says of itself in each handshake.
    info: Mutex<PeerInfo>,
    pub(crate) claims: Mutex<Claims>,
    contacts: Mutex<BTreeMap<MemberId, Contact>>,
    links: RwLock<LinkTable>,
    /// Those that each thread has used for [`tell`](Self::tell). Every write sends on one, and here takes no shared lock.
    told: ThreadLocal<RefCell<LinkTable>>,
    /// The members with which this one has a channel.
    pub(crate) neighbours: watch::Sender<BTreeMap<MemberId, Arc<Channel>>>,
    /// Which start of its member each channel leads to.
    neighbour_starts: Mutex<BTreeMap<MemberId, Start>>,
    /// When each member's last channel closed.
    lost: Mutex<BTreeMap<MemberId, Moment>>,
    dialling: Mutex<Dialling>,
    on_push: OnPush,
    /// Cancelled and replaced when this member's id or cluster changes.
    identity: Mutex<CancellationToken>,
    incompatible_peer: Mutex<Option<IncompatiblePeer>>,
}

/// The last peer that had no protocol version or credential in common with this member.
struct IncompatiblePeer {
    description: String,
    met: Moment,
}

impl Links {
    pub(crate) fn new(host: Host, info: PeerInfo, dialer: Arc<dyn Dialer>, on_push: OnPush) -> Arc<Self> {
        Arc::new(Self {
            host,
            dialer,
            info: Mutex::new(info),
            claims: Mutex::default(),
            contacts: Mutex::default(),
            links: RwLock::default(),
            told: ThreadLocal::new(),
            neighbours: watch::Sender::default(),
            neighbour_starts: Mutex::default(),
            lost: Mutex::default(),
            dialling: Mutex::default(),
            on_push,
            identity: Mutex::default(),
            incompatible_peer: Mutex::default(),
        })
    }

    /// Sends a call and waits for its answer.
    pub(crate) async fn call<C: Call>(
        self: &Arc<Self>,
        to: MemberId,
        call: &C,
        time_limit: Duration,
    ) -> Result<C::Answer, LinkError> {
        let answer = self.link(to, C::LANE).call(call, Instant::now() + time_limit).await?;
        codec::decode(&answer).map_err(|error| {
            tracing::warn!(member = %to, %error, "cannot read an answer");
            LinkError::Unanswered(to)
        })
    }

    /// Sends a call that has no answer. If the call is lost, so are all later ones until the link is redialled.
    pub(crate) fn tell<C: Call>(self: &Arc<Self>, to: MemberId, call: &C) {
        let mut told = self.told.get_or_default().borrow_mut();
        if let Some(link) = told.get(&(to, C::LANE)).filter(|link| !link.is_retired()) {
            return link.tell(call);
        }
        told.retain(|_, link| !link.is_retired());
        told.entry((to, C::LANE)).insert_entry(self.link(to, C::LANE)).get().tell(call);
    }

    /// The protocol version of the present link to a member, once its handshake is done.
    #[expect(dead_code, reason = "a message needs this only once there are two versions to choose from")]
    pub(crate) fn version(&self, to: MemberId, lane: Lane) -> Option<u16> {
        self.links.read().get(&(to, lane))?.version()
    }

    /// Whether calls to a member on this lane go to this very start of it.
    pub(crate) fn is_open_to(&self, member: MemberId, start: Start, lane: Lane) -> bool {
        self.links.read().get(&(member, lane)).is_some_and(|link| link.callee_start() == Some(start))
    }

    /// Closes the links and the channel that lead to any other start of a member than this one.
    pub(crate) fn hang_up_on_other_starts(&self, member: MemberId, start: Start) {
        for (&(to, _), link) in self.links.read().iter() {
            if to == member && link.callee_start().is_some_and(|callee| callee != start) {
                link.close();
            }
        }
        if self.neighbour_starts.lock().get(&member).is_some_and(|&neighbour| neighbour != start) {
            self.channel(member).inspect(|channel| channel.close());
        }
    }

    pub(crate) fn channel(&self, member: MemberId) -> Option<Arc<Channel>> {
        self.neighbours.borrow().get(&member).cloned()
    }

    /// Since when a member seems to be gone: its process has ended, or it has long been silent. That is only a guess. It
    /// stands for a while even if the member is back, since that may be a new start.
    pub(crate) fn gone_since(&self, member: MemberId) -> Option<Moment> {
        let lost = self.lost.lock().get(&member).copied();
        lost.filter(|&lost| self.channel(member).is_none() || self.host.now() - lost < mesh::PATIENCE)
    }

    /// Fails the calls on one lane to a member, whose answers are no longer worth waiting for.
    pub(crate) fn hang_up(&self, member: MemberId, lane: Lane) {
        self.links.read().get(&(member, lane)).inspect(|link| link.close());
    }

    /// The round trip to a member on an empty link, once that has been measured.
    pub(crate) fn round_trip(&self, member: MemberId) -> Option<Duration> {
        self.channel(member)?.round_trip()
    }

    /// Answers the hello that follows a peer's preamble. Returns `None` if the peer was refused, or wanted no link.
    pub(crate) async fn accept(
        &self,
        socket: Box<dyn Socket>,
        greet: impl FnOnce(&Hello) -> Greeting,
    ) -> std::io::Result<Option<Inbound>> {
        let outdated = self.identity.lock().clone();
        Inbound::accept(self.host.clone(), socket, greet, outdated).await
    }

    /// Does only the handshake with whoever is at `address`, of whatever cluster.
    pub(crate) async fn introduce(&self, address: &str) -> Option<Greeting> {
        let hello = self.hello(None);
        let exchange = async { handshake::greet(&mut self.dialer.dial(address).await?, &hello).await };
        match self.within_time(address, exchange).await {
            Ok(greeting) => Some(greeting.message),
            Err(error) => {
                tracing::debug!(address, %error, "no introduction");
                if matches!(error.kind(), std::io::ErrorKind::Unsupported | std::io::ErrorKind::PermissionDenied) {
                    let description = format!("the peer at {address} {error}");
                    *self.incompatible_peer.lock() = Some(IncompatiblePeer { description, met: self.host.now() });
                }
                None
            }
        }
    }

    /// Describes a peer that this member has lately been unable to talk to, because of its release or credentials.
    pub(crate) fn incompatible_peer(&self) -> Option<String> {
        let is_recent = |peer: &&IncompatiblePeer| self.host.now() - peer.met < Duration::from_secs(30);
        self.incompatible_peer.lock().as_ref().filter(is_recent).map(|peer| peer.description.clone())
    }

    pub(crate) fn own_info(&self) -> PeerInfo {
        self.info.lock().clone()
    }

    pub(crate) fn me(&self) -> MemberId {
        self.info.lock().member
    }

    /// Changes this member's id or cluster, and closes the links that were opened under the old ones.
    pub(crate) fn set_identity(&self, member: MemberId, cluster: Option<ClusterId>) {
        let mut info = self.info.lock();
        let has_changed = info.member != member || info.cluster != cluster;
        info.member = member;
        info.cluster = cluster;
        drop(info);
        if has_changed {
            self.links.read().values().for_each(|link| link.close());
            std::mem::take(&mut *self.identity.lock()).cancel();
        }
    }

    pub(crate) fn contacts(&self) -> BTreeMap<MemberId, Contact> {
        self.contacts.lock().clone()
    }

    pub(crate) fn update_contacts(&self, change: impl FnOnce(&mut BTreeMap<MemberId, Contact>)) {
        change(&mut self.contacts.lock());
    }

    /// Notes where a member says that it is.
    pub(crate) fn note_address(&self, member: MemberId, address: &str) {
        self.contacts.lock().entry(member).or_default().address = address.into();
    }

    fn hello(&self, purpose: Option<handshake::Purpose>) -> Hello {
        Hello { info: self.own_info(), claims: *self.claims.lock(), purpose }
    }

    fn link(self: &Arc<Self>, to: MemberId, lane: Lane) -> Arc<Link> {
        if let Some(link) = self.links.read().get(&(to, lane)) {
            return link.clone();
        }
        let dial = || {
            let links = self.clone();
            let link = Arc::new(Link::new(to, lane));
            let running = link.clone();
            let host = if lane == Lane::Control { self.host.for_control() } else { self.host.clone() };
            host.spawn(async move {
                running.run(&links).await;
                // First, so that no thread prefers this link to its successor.
                running.retire();
                links.links.write().remove(&(to, lane));
            });
            link
        };
        self.links.write().entry((to, lane)).or_insert_with(dial).clone()
    }
}
