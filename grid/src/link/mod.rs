//! Connections between peers.
//!
//! Each kind of traffic has a [`Lane`], and each lane its own TCP connection from the member that
//! calls to the member that answers. So a heartbeat or an acknowledgement never queues behind a
//! forwarded request or a bulk copy. A link is dialled on first use and again after it breaks.
//! Messages on one link arrive in order, or not at all.
//!
//! This module moves typed [`Call`]s and knows nothing of what they mean.

pub(crate) mod admission;
mod frame;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod handshake;
mod inbound;
mod outbound;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::Start;
use filbert_io::{Dialer, Host, Socket};
use filbert_protocol::{MemberId, Moment, codec};
pub(crate) use frame::HEADER as FRAME_HEADER;
pub(crate) use handshake::{Card, Claims, ClusterId, EntryId, Greeting, Hello, PREAMBLE, Refusal, turn_away};
pub(crate) use inbound::{Caller, Inbound, Pusher};
use outbound::Link;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// A kind of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Lane {
    Control,
    Replication,
    Copy,
    Forward,
    Events,
    Catalog,
    Services,
}

/// What travels on a lane.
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
    /// It may have.
    #[error("member {0} did not answer")]
    Unanswered(MemberId),
}

/// Where a member is, and which of its starts the cluster knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) address: String,
    pub(crate) start: Option<Start>,
}

/// Takes what a called member sends unasked.
pub(crate) type OnPush = Box<dyn Fn(&[u8]) -> Result<(), codec::Malformed> + Send + Sync>;

/// This member's links to the others.
pub(crate) struct Links {
    host: Host,
    /// Makes connections on which both sides have proved that they are members.
    dialer: Arc<dyn Dialer>,
    /// How this member presents itself.
    card: Mutex<Card>,
    pub(crate) claims: Mutex<Claims>,
    contacts: Mutex<BTreeMap<MemberId, Contact>>,
    links: RwLock<BTreeMap<(MemberId, Lane), Arc<Link>>>,
    on_push: OnPush,
    /// Cancelled and replaced when this member's id or cluster changes.
    identity: Mutex<CancellationToken>,
    /// What was last seen of a peer with no protocol or credential in common, and when.
    stranger: Mutex<Option<(String, Moment)>>,
}

impl Links {
    pub(crate) fn new(host: Host, card: Card, dialer: Arc<dyn Dialer>, on_push: OnPush) -> Arc<Self> {
        let (claims, contacts, links, identity, stranger) = Default::default();
        Arc::new(Self { host, dialer, card: Mutex::new(card), claims, contacts, links, on_push, identity, stranger })
    }

    /// Sends a call and waits for its answer.
    pub(crate) async fn call<C: Call>(
        self: &Arc<Self>,
        to: MemberId,
        call: &C,
        patience: Duration,
    ) -> Result<C::Answer, LinkError> {
        let answer = self.link(to, C::LANE).call(call, Instant::now() + patience).await?;
        codec::decode(&answer).map_err(|error| {
            tracing::warn!(member = %to, %error, "cannot read an answer");
            LinkError::Unanswered(to)
        })
    }

    /// Sends a call that has no answer. It may be lost, with all after it until the link is new.
    pub(crate) fn tell<C: Call>(self: &Arc<Self>, to: MemberId, call: &C) {
        self.link(to, C::LANE).tell(call);
    }

    /// Answers the hello that follows a peer's preamble. `None` if nothing more is to come.
    pub(crate) async fn accept(
        &self,
        socket: Box<dyn Socket>,
        greet: impl FnOnce(&Hello) -> Greeting,
    ) -> std::io::Result<Option<Inbound>> {
        let outdated = self.identity.lock().clone();
        Inbound::accept(socket, greet, outdated).await
    }

    /// Exchanges cards with whoever is at `address`, of whatever cluster.
    pub(crate) async fn introduce(&self, address: &str) -> Option<Greeting> {
        let hello = self.hello(None);
        let exchange = async { handshake::greet(&mut self.dialer.dial(address).await?, &hello).await };
        match timeout(handshake::TIMEOUT, exchange).await {
            Ok(Ok(greeting)) => Some(greeting),
            Ok(Err(error)) => {
                tracing::debug!(address, %error, "no introduction");
                if matches!(error.kind(), std::io::ErrorKind::Unsupported | std::io::ErrorKind::PermissionDenied) {
                    *self.stranger.lock() = Some((format!("the peer at {address} {error}"), self.host.now()));
                }
                None
            }
            Err(_) => None,
        }
    }

    pub(crate) fn stranger(&self) -> Option<String> {
        let is_recent = |(_, met): &(String, Moment)| self.host.now() - *met < Duration::from_secs(30);
        self.stranger.lock().clone().filter(is_recent).map(|(complaint, _)| complaint)
    }

    pub(crate) fn card(&self) -> Card {
        self.card.lock().clone()
    }

    pub(crate) fn me(&self) -> MemberId {
        self.card.lock().member
    }

    /// Changes how this member presents itself. Links opened under another identity are closed.
    pub(crate) fn present(&self, change: impl FnOnce(&mut Card)) {
        let mut card = self.card.lock();
        let before = (card.member, card.cluster);
        change(&mut card);
        let changed = before != (card.member, card.cluster);
        drop(card);
        if changed {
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
    pub(crate) fn meet(&self, member: MemberId, address: &str) {
        let mut contacts = self.contacts.lock();
        address
            .clone_into(&mut contacts.entry(member).or_insert(Contact { address: String::new(), start: None }).address);
    }

    fn hello(&self, purpose: Option<handshake::Purpose>) -> Hello {
        Hello { card: self.card(), claims: *self.claims.lock(), purpose }
    }

    fn link(self: &Arc<Self>, to: MemberId, lane: Lane) -> Arc<Link> {
        if let Some(link) = self.links.read().get(&(to, lane)) {
            return link.clone();
        }
        let dial = || {
            let (links, link) = (self.clone(), Arc::new(Link::new(to, lane)));
            let running = link.clone();
            self.host.spawn(async move {
                running.run(&links).await;
                links.links.write().remove(&(to, lane));
            });
            link
        };
        self.links.write().entry((to, lane)).or_insert_with(dial).clone()
    }
}
