//! This member's copy of one catalog: what its users [`read`] and [`write`](mod@write), its
//! [`upkeep`] and its part in a [`purge`].

mod purge;
mod read;
mod status;
mod underway;
mod upkeep;
mod write;

use std::{sync::Arc, time::Duration};

use filbert_protocol::{MemberId, Name};
use parking_lot::Mutex;
use status::Tally;
use tokio::sync::{Notify, Semaphore, watch};
use underway::Underway;

use super::{
    leases::Leases,
    ledger::Ledger,
    merge::Merge,
    message::{Answer, Ask, Call},
    owner::Owner,
    round::Round,
    wants::Wants,
};
use crate::{env::Host, link::Links, throttle::Throttles};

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
    pub(super) ledger: Arc<Ledger>,
    /// The same member's other part: it owns some of the catalog's partitions.
    pub(super) owner: Owner,
    /// `None` while this member is cut off.
    round: watch::Sender<Option<Arc<Round>>>,
    pub(super) wants: Mutex<Wants>,
    writes: Arc<Semaphore>,
    underway: Underway,
    pub(super) saved: Notify,
    pub(super) tally: Tally,
}

impl Keeper {
    pub(super) fn new(
        name: Name,
        host: Host,
        links: Arc<Links>,
        ledger: Ledger,
        (leases, throttles): (Arc<Mutex<Leases>>, Arc<Throttles>),
    ) -> Self {
        let ledger = Arc::new(ledger);
        let owner = Owner::new(name.clone(), host.clone(), ledger.clone(), leases);
        let (round, wants, underway, saved, tally) = Default::default();
        let writes = Arc::new(Semaphore::new(MAX_WRITES_IN_FLIGHT));
        Self { name, host, links, ledger, owner, round, wants, writes, underway, saved, tally, throttles }
    }

    /// Starts a round's tasks in `scope`, or with `None` goes on alone.
    pub(super) fn begin(self: &Arc<Self>, round: Option<Round>, scope: &Host) {
        let round = round.map(Arc::new);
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
        match ask {
            Ask::Vouch { purge, tombstones } => self.vouch(placement, purge, tombstones).await,
            Ask::Purge(tombstones) => self.drop_tombstones(placement, tombstones).await,
            ask => self.owner.answer(from, placement, wall, ask).await,
        }
    }
}
