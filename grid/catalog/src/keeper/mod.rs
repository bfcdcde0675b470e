//! This member's copy of one catalog.
//!
//! Users [`read`] and [`write`](mod@write) the copy whether or not the member is cut off. A new copy is [`filling`]
//! at first, and must [`fetch`] what it is asked for. A keeper can also [`verify`] its store, and take part in a
//! [`purge`].

mod carry_over;
mod fetch;
mod filling;
mod in_flight;
mod purge;
mod read;
mod status;
mod verify;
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
use in_flight::InFlight;
use parking_lot::{Mutex, RwLock};
use status::Counters;
use tokio::sync::Semaphore;
pub use write::Writes;

use crate::{
    context::Context,
    ledger::{Ledger, Watcher},
    message::{Answer, Ask, Call, ViewId},
    owner::Owner,
    round::{Round, SharedProgress},
    signal::Signal,
    store::{self, Integrity},
    wants::Wants,
};

/// Longer than an owner makes any call wait.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a read waits for its record to be healed, and a write for an owner that is getting ready.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// The pause before asking again of a keeper that was not ready. No keeper says when it has become so.
const RETRY_AFTER: Duration = Duration::from_millis(20);
const MAX_WRITES_IN_FLIGHT: usize = 1024;

pub struct Keeper {
    pub name: Name,
    pub(crate) context: Arc<Context>,
    pub(crate) ledger: Arc<Ledger>,
    /// The member's other role in this catalog: it owns some of the partitions.
    owner: Owner,
    /// `None` while this member is cut off.
    round: RwLock<Option<Arc<Round>>>,
    pub(crate) wants: Mutex<Wants>,
    write_slots: Arc<Semaphore>,
    /// Every change to the store, until it has been passed on or left to the next comparison.
    changing: InFlight,
    /// What other keepers have sent, until it is in the store.
    saving: InFlight,
    /// Work that may show the store to lack records. The store does not become whole while there is any.
    completing: InFlight,
    /// Notified after each commit.
    pub(crate) saved: Signal,
    /// The cluster is known to have this catalog.
    is_registered: AtomicBool,
    /// The store's file was found damaged, and its records are not all verified yet. An id may be hidden by the damage.
    may_hide_ids: AtomicBool,
    /// A write has been acknowledged that no other keeper is known to have.
    has_local_writes: AtomicBool,
    /// When the keepers last settled, one of them had a data directory.
    is_on_a_disk: AtomicBool,
    pub(crate) counters: Counters,
}

impl Keeper {
    /// Takes the catalog's store, so call it once for each name. The keeper is cut off until its first round.
    pub fn open(name: Name, context: Arc<Context>, watcher: Watcher) -> Arc<Self> {
        let store = context.stores.lock().take(&name);
        let former_store = context.stores.lock().in_file(&name).filter(|_| store.is_user_store);
        let integrity = store.integrity;
        let ledger = Arc::new(Ledger::new(&context, store, watcher));
        let keeper = Arc::new(Self {
            owner: Owner::new(name.clone(), context.clone(), ledger.clone()),
            name,
            context,
            ledger,
            round: RwLock::default(),
            wants: Mutex::default(),
            write_slots: Arc::new(Semaphore::new(MAX_WRITES_IN_FLIGHT)),
            changing: InFlight::default(),
            saving: InFlight::default(),
            completing: InFlight::default(),
            saved: Signal::default(),
            is_registered: AtomicBool::new(false),
            may_hide_ids: AtomicBool::new(integrity == Integrity::Damaged),
            has_local_writes: AtomicBool::new(false),
            is_on_a_disk: AtomicBool::new(false),
            counters: Counters::default(),
        });
        if let Some(former) = former_store {
            keeper.carry_over(Ledger::new(&keeper.context, former, Box::new(drop)));
        }
        if integrity != Integrity::Intact {
            keeper.context.host.spawn(keeper.clone().verify_all());
        }
        keeper
    }

    /// Lets go of the store. Later calls fail.
    pub fn close(&self) {
        self.ledger.close();
    }

    /// The key under which the store's entries are hashed. This loads the store, if nothing else has.
    pub async fn key(&self) -> store::Result<Key> {
        self.ledger.index(None, |index| index.header.key).await
    }

    /// Answers another member's keeper.
    pub async fn answer(&self, from: MemberId, call: Call) -> Answer {
        self.context.clock.hear(from, call.wall);
        self.dispatch(from, call.view, call.ask).await
    }

    /// Asks any keeper of the round, this member's included.
    pub(crate) async fn ask(&self, round: &Round, keeper: MemberId, ask: Ask) -> Option<Answer> {
        let view = round.view();
        if keeper == view.me {
            return Some(self.dispatch(keeper, view.id, ask).await);
        }
        let call = Call { catalog: self.name.clone(), view: view.id, wall: self.context.host.wall(), ask };
        let answer = round.peers.ask(keeper, &call, CALL_TIMEOUT).await;
        self.counters.count_traffic(&call, answer.as_ref(), round.peers.header_bytes());
        answer
    }

    async fn dispatch(&self, from: MemberId, view: ViewId, ask: Ask) -> Answer {
        if let Ask::Pending { after: None } = ask {
            // The caller is about to compare its store with this member's.
            self.finish_saving().await;
        }
        match ask {
            Ask::Fetch(ids) => self.answer_fetch(view, ids).await.unwrap_or(Answer::Stale),
            Ask::Vouch { purge, versions } => self.vouch(view, purge, versions).await,
            Ask::Purge(what, versions) => self.forget(view, what, versions).await,
            ask => self.owner.answer(from, view, ask).await,
        }
    }

    pub(crate) fn enter_round(&self, round: Option<Arc<Round>>) {
        self.is_registered.store(true, SeqCst);
        self.owner.enter_round(round.clone());
        *self.round.write() = round;
        self.context.changed.notify();
    }

    pub(crate) fn round(&self) -> Option<Arc<Round>> {
        self.round.read().clone()
    }

    /// The present round, if it is under this view.
    fn round_in(&self, view: ViewId) -> Option<Arc<Round>> {
        self.round().filter(|round| round.view().id == view)
    }

    /// The store has changed in a way that no owner has heard of. With no round, the next one's merge finds that.
    fn compare_again(&self) {
        self.round().iter().flat_map(|round| round.merges.values()).for_each(SharedProgress::compare_again);
    }
}
