//! This member's copy of one catalog.
//!
//! Users [`read`] and [`write`](mod@write) the copy whether or not the member is cut off. They can also
//! [`list`] it, follow its [`feed`], [`edit`] an id on a condition, and go back in its [`history`]. A new copy is [`filling`]
//! at first, perhaps by a [`bootstrap`], and must [`fetch`] what it is asked for. A keeper can also [`verify`] its
//! store, take part in a [`purge`] or in [`dropping`] the catalog, and take in what a [`service`] writes to its own table.
//! It reaches its own group through the owners, and other groups through its
//! [`partners`], with each of which it forms a [`pair`].

mod bootstrap;
mod carry_over;
mod dropping;
mod edit;
mod feed;
mod fetch;
mod filling;
mod history;
mod list;
pub(crate) mod pair;
mod partners;
mod purge;
mod read;
mod service;
mod share;
mod status;
mod verify;
mod wave;
mod write;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use filbert_core::reconcile::Key;
use filbert_protocol::{MemberId, Name};
pub use list::Place;
use pair::Pair;
use parking_lot::{Mutex, RwLock};
use status::Counters;
use tokio::sync::{Notify, Semaphore};
pub use write::Writes;

use crate::{
    context::Context,
    in_flight::InFlight,
    ledger::{Ledger, Watcher},
    message::{Answer, Ask, Call, MergeStatus, ViewId},
    metadata::{Metadata, Purge},
    owner::Owner,
    round::{Round, SharedProgress},
    signal::Signal,
    store::{self, Integrity},
    wants::Wants,
};

/// How long a read waits for its record to be healed, and a write for an owner that is getting ready.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// The pause before asking again of a keeper that was not ready. No keeper says when it has become so.
const RETRY_AFTER: Duration = Duration::from_millis(20);
const MAX_WRITES_IN_FLIGHT: usize = 1024;
const MAX_CAPTURES_IN_FLIGHT: usize = 4;

pub struct Keeper {
    pub name: Name,
    pub(crate) context: Arc<Context>,
    pub(crate) ledger: Arc<Ledger>,
    /// The member's other role in this catalog: it owns some of the partitions.
    owner: Owner,
    /// `None` while this member is cut off.
    round: RwLock<Option<Arc<Round>>>,
    /// That of the latest round. It outlasts the round.
    agreed: Mutex<Option<Metadata>>,
    /// With members of other groups, and with remotes.
    pub(crate) pairs: Mutex<Vec<Arc<Pair>>>,
    pub(crate) wants: Mutex<Wants>,
    write_slots: Arc<Semaphore>,
    /// For batches of the service's own writes, until they are shared.
    capture_slots: Arc<Semaphore>,
    /// Every change to the store, until it has been passed on or left to the next comparison.
    changing: InFlight,
    /// What other keepers have sent, until it is in the store.
    saving: InFlight,
    bootstrapping: InFlight,
    /// Work that may show the store to lack records. The store does not become whole while there is any.
    completing: InFlight,
    /// Notified after each commit.
    pub(crate) saved: Signal,
    /// The cluster is known to have this catalog.
    is_registered: AtomicBool,
    /// The store's file was found damaged, and its records are not all verified yet. An id may be hidden by the damage.
    may_hide_ids: AtomicBool,
    /// Notified when a write is acknowledged that no other keeper is known to have.
    has_unshared: Notify,
    settling: tokio::sync::Mutex<()>,
    /// The last thing that held up a merge, for the status.
    last_trouble: Mutex<Option<String>>,
    /// When the keepers last settled, one of them had a data directory.
    is_on_a_disk: AtomicBool,
    pub(crate) counters: Counters,
}

impl Keeper {
    /// Takes the catalog's store, so call it once for each name. The keeper is cut off until its first round.
    pub fn open(name: Name, context: Arc<Context>, watcher: Watcher) -> Arc<Self> {
        let store = context.stores.lock().take(&name);
        let calls = store.calls.clone();
        let former_store = context.stores.lock().in_file(&name).filter(|_| calls.is_some());
        let integrity = store.integrity;
        let ledger = Arc::new(Ledger::new(&context, &name, store, watcher));
        let keeper = Arc::new(Self {
            owner: Owner::new(name.clone(), context.clone(), ledger.clone()),
            name,
            context,
            ledger,
            round: RwLock::default(),
            agreed: Mutex::default(),
            pairs: Mutex::default(),
            wants: Mutex::default(),
            write_slots: Arc::new(Semaphore::new(MAX_WRITES_IN_FLIGHT)),
            capture_slots: Arc::new(Semaphore::new(MAX_CAPTURES_IN_FLIGHT)),
            changing: InFlight::default(),
            saving: InFlight::default(),
            bootstrapping: InFlight::default(),
            completing: InFlight::default(),
            saved: Signal::default(),
            is_registered: AtomicBool::new(false),
            may_hide_ids: AtomicBool::new(integrity == Integrity::Damaged),
            has_unshared: Notify::new(),
            settling: tokio::sync::Mutex::default(),
            last_trouble: Mutex::default(),
            is_on_a_disk: AtomicBool::new(false),
            counters: Counters::default(),
        });
        if let Some(former) = former_store {
            keeper.carry_over(Ledger::new(&keeper.context, &keeper.name, former, Box::new(drop)));
        }
        if integrity != Integrity::Intact {
            keeper.context.host.spawn(keeper.clone().verify_all());
        }
        if let Some(calls) = calls {
            keeper.context.host.spawn(keeper.clone().watch_for_hangs(calls));
        }
        if keeper.ledger.is_capturing {
            keeper.context.host.spawn(keeper.clone().keep_absorbing());
        }
        keeper.context.host.spawn(keeper.clone().count_down_unshared());
        keeper.context.host.spawn(keeper.clone().keep_expiring());
        keeper
    }

    /// Lets go of the store. Later calls fail.
    pub fn close(&self) {
        self.ledger.close();
        self.pairs.lock().clear();
    }

    /// The key under which the store's entries are hashed. This loads the store, if nothing else has.
    pub async fn key(&self) -> store::Result<Key> {
        self.ledger.index(None, |index| index.header.key).await
    }

    /// What the store itself knows, once it is loaded. The members must hear of that before they merge with it: the
    /// others may all have been restored, or may have yet to read their cluster's state.
    pub fn metadata(&self) -> Option<Metadata> {
        self.ledger.peek(|index| index.header.metadata())
    }

    pub fn last_purge(&self) -> Purge {
        let agreed = *self.agreed.lock();
        agreed.into_iter().chain(self.metadata()).map(|metadata| metadata.last_purge).max().unwrap_or_default()
    }

    /// Makes the copy show what its user is entitled to see: any drop that this member has heard of, and what the
    /// service has written to its own table.
    pub async fn refresh(self: &Arc<Self>) -> store::Result<()> {
        self.carry_out_drop().await?;
        self.absorb_briefly().await.map(drop)
    }

    /// Answers another member's keeper.
    pub async fn answer(self: &Arc<Self>, from: MemberId, call: Call) -> Answer {
        self.context.clock.hear(from, call.wall);
        let Call { view, ask, .. } = call;
        let answer = match ask {
            Ask::Relay(wave) => self.answer_relay(view, wave).await,
            Ask::Census => self.answer_census(view).await,
            Ask::Copy(partition, first) => self.answer_copy(view, partition, first).await,
            Ask::OpenPair(id) => self.accept_pair(from, view, id).await,
            Ask::Pair(id, step) => self.answer_partner(from, id, step).await,
            Ask::CatchUp if !self.has_absorbed().await => Some(Answer::CaughtUp(MergeStatus::default())),
            ask => Some(self.dispatch(from, view, ask).await),
        };
        answer.unwrap_or(Answer::Stale)
    }

    /// Asks any neighbour, or this member itself.
    pub(crate) async fn ask(&self, round: &Round, keeper: MemberId, ask: Ask) -> Option<Answer> {
        if keeper == round.view().me {
            return Some(self.dispatch(keeper, round.id, ask).await);
        }
        let call = Call { catalog: self.name.clone(), view: round.id, wall: self.context.host.wall(), ask };
        let answer = round.peers.ask(keeper, &call).await;
        self.counters.count_traffic(&call, answer.as_ref(), round.peers.header_bytes());
        answer
    }

    /// Answers the calls that a keeper may also make to itself.
    async fn dispatch(&self, from: MemberId, view: ViewId, ask: Ask) -> Answer {
        if let Ask::Pending { after: None } = ask {
            // The caller is about to compare its store with this member's.
            self.finish_saving().await;
        }
        match ask {
            Ask::Fetch(ids) => self.answer_fetch(view, ids).await.unwrap_or(Answer::Stale),
            Ask::Vouch(vouch) => self.vouch(view, vouch).await,
            Ask::Purge(what, versions) => self.forget(from, view, what, versions).await,
            ask => self.owner.answer(from, view, ask).await,
        }
    }

    pub(crate) fn enter_round(&self, round: Option<Arc<Round>>, metadata: Metadata) {
        self.is_registered.store(true, SeqCst);
        let before = self.agreed.lock().replace(metadata);
        if before.is_some_and(|before| before.last_drop < metadata.last_drop) {
            *self.wants.lock() = Wants::default();
        }
        self.last_trouble.lock().take();
        self.owner.enter_round(round.clone());
        *self.round.write() = round;
        self.end_pairs(|_| true);
        let remotes = self.pairs.lock().clone();
        remotes.iter().for_each(|pair| pair.end_if_left_out());
        self.context.changed.notify();
    }

    pub(crate) fn round(&self) -> Option<Arc<Round>> {
        self.round.read().clone()
    }

    pub(crate) fn is_in(&self, round: &Arc<Round>) -> bool {
        self.round().is_some_and(|current| Arc::ptr_eq(&current, round))
    }

    /// The present round, if it has the same metadata as a caller's view. The group may be another.
    fn round_under(&self, view: ViewId) -> Option<Arc<Round>> {
        self.round().filter(|round| round.id.metadata == view.metadata)
    }

    /// The store has changed in a way that nobody has heard of. With no round, the next one's merge finds that.
    fn compare_again(&self) {
        self.round().iter().flat_map(|round| round.merges.values()).for_each(SharedProgress::compare_again);
        self.pairs.lock().clone().iter().for_each(|pair| pair.compare_again());
    }
}
