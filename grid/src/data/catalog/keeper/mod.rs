//! This member's copy of one catalog: what its users [`read`] and [`write`](mod@write), its [`filling`]
//! and what it must [`fetch`] meanwhile, its [`upkeep`], and its part in a [`purge`].

mod carry_over;
mod fetch;
mod filling;
mod purge;
mod read;
mod status;
mod underway;
mod upkeep;
mod write;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use filbert_io::Host;
use filbert_protocol::{MemberId, Name};
use parking_lot::Mutex;
use status::Tally;
use tokio::sync::{Notify, Semaphore, watch};
use underway::Underway;

use super::{
    clock::StampClock,
    leases::Leases,
    ledger::Ledger,
    merge::Merge,
    message::{Answer, Ask, Call},
    owner::Owner,
    round::Round,
    wants::Wants,
};
use crate::{data::throttle::Throttles, link::Links};

/// Longer than an owner makes any call wait.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a read waits to be healed, and a write for an owner that is getting ready.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(20);
const MAX_WRITES_IN_FLIGHT: usize = 1024;

pub(super) struct Keeper {
    pub(super) throttles: Arc<Throttles>,
    pub(super) name: Name,
    pub(super) host: Host,
    links: Arc<Links>,
    clock: Arc<StampClock>,
    has_joined: Arc<AtomicBool>,
    /// The cluster is known to have this catalog.
    is_chartered: AtomicBool,
    is_carrying_over: AtomicBool,
    pub(super) ledger: Arc<Ledger>,
    /// The same member's other part: it owns some of the catalog's partitions.
    pub(super) owner: Owner,
    /// `None` while this member is cut off.
    round: watch::Sender<Option<Arc<Round>>>,
    pub(super) wants: Mutex<Wants>,
    writes: Arc<Semaphore>,
    /// Every change, until it has been passed on.
    underway: Underway,
    /// What owners have sent, until it is in the store.
    saving: Underway,
    /// A write has been acknowledged that no other keeper is known to have.
    has_local_writes: AtomicBool,
    /// When the keepers last settled, one of them had a data directory.
    is_on_a_disk: AtomicBool,
    pub(super) saved: Notify,
    pub(super) tally: Tally,
}

/// What all the keepers of one member have in common.
#[derive(Clone)]
pub(super) struct Common {
    pub(super) host: Host,
    pub(super) links: Arc<Links>,
    pub(super) leases: Arc<Mutex<Leases>>,
    pub(super) throttles: Arc<Throttles>,
    pub(super) clock: Arc<StampClock>,
    /// The member has been in a cluster, and has a store for each catalog that it heard of there.
    pub(super) has_joined: Arc<AtomicBool>,
}

impl Keeper {
    pub(super) fn new(name: Name, ledger: Ledger, common: Common) -> Self {
        let Common { host, links, leases, throttles, clock, has_joined } = common;
        let ledger = Arc::new(ledger);
        Self {
            owner: Owner::new(name.clone(), host.clone(), ledger.clone(), leases),
            name,
            host,
            links,
            throttles,
            clock,
            has_joined,
            ledger,
            is_chartered: AtomicBool::new(false),
            is_carrying_over: AtomicBool::new(false),
            round: watch::Sender::default(),
            wants: Mutex::default(),
            writes: Arc::new(Semaphore::new(MAX_WRITES_IN_FLIGHT)),
            underway: Underway::default(),
            saving: Underway::default(),
            has_local_writes: AtomicBool::new(false),
            is_on_a_disk: AtomicBool::new(false),
            saved: Notify::new(),
            tally: Tally::default(),
        }
    }

    /// Starts a round's tasks in `scope`, or with `None` goes on alone.
    pub(super) fn begin(self: &Arc<Self>, round: Option<Round>, scope: &Host) {
        let round = round.map(Arc::new);
        self.is_chartered.store(true, SeqCst);
        self.owner.begin(round.clone());
        self.round.send_replace(round.clone());
        let Some(round) = round else { return };
        for &owner in round.merges.keys() {
            scope.spawn(Merge { keeper: self.clone(), round: round.clone(), owner }.run());
        }
        scope.spawn(self.clone().quarantine_suspects(round));
    }

    pub(super) fn round(&self) -> Option<Arc<Round>> {
        self.round.borrow().clone()
    }

    pub(super) async fn ask(&self, round: &Round, member: MemberId, ask: Ask) -> Option<Answer> {
        let call = Call { catalog: self.name.clone(), placement: round.placement, wall: self.host.wall(), ask };
        if member == round.me {
            return Some(self.answer(round.me, call).await);
        }
        let answer = self.links.call(member, &call, CALL_TIMEOUT).await.ok();
        self.tally.count_traffic(&call, answer.as_ref());
        answer
    }

    pub(super) async fn answer(&self, from: MemberId, Call { placement, wall, ask, .. }: Call) -> Answer {
        self.hear_clock(from, wall);
        if let Ask::Pending { after: None } = ask {
            // It is about to compare with this store.
            self.finish_saving().await;
        }
        match ask {
            Ask::Fetch(ids) => self.answer_fetch(placement, ids).await.unwrap_or(Answer::Stale),
            Ask::Vouch { purge, versions } => self.vouch(placement, purge, versions).await,
            Ask::Purge(what, versions) => self.forget(placement, what, versions).await,
            ask => self.owner.answer(from, placement, ask).await,
        }
    }

    pub(super) fn hear_clock(&self, member: MemberId, wall: Duration) {
        if member != self.links.me() {
            self.clock.hear(member, wall);
        }
    }
}
