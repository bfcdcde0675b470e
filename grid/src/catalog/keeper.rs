//! This member's copy of one catalog, as its users see it.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use filbert_protocol::{CatalogStatus, Data, MemberId, Name, Receipt};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    exchange::IdentifierSet,
    merge::Merge,
    message::{Answer, Ask, Call},
    owner::Owner,
    record::{Id, Record, Stamp},
    round::Round,
    store::{Change, Store, damaged},
    wants::Wants,
};
use crate::{cluster::Revision, database::DiskError, env::Host, link::Links};

/// Longer than an owner makes any call wait.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a read waits to be healed, and a write for an owner that is getting ready.
const PATIENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(20);
const MAX_UNREACHABLE_LISTED: usize = 100;

pub(super) struct Keeper {
    pub(super) name: Name,
    pub(super) host: Host,
    links: Arc<Links>,
    pub(super) store: Arc<Store>,
    /// The same member's other part: it owns some of the catalog's partitions.
    pub(super) owner: Owner,
    /// `None` while this member is cut off.
    pub(super) round: watch::Sender<Option<Arc<Round>>>,
    pub(super) wants: Mutex<Wants>,
    /// Versions that failed their hash here. This keeper leaves them for others to answer.
    pub(super) damaged: Mutex<BTreeMap<Id, Stamp>>,
    saved: Notify,
    pub(super) tally: Tally,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) heal_puts: AtomicU64,
    healed: AtomicU64,
    /// Writes that have begun, and have not yet been shared or marked as unshared.
    writing: AtomicU64,
}

impl Tally {
    /// Rises for as long as this keeper takes part in healing.
    pub(super) fn work(&self) -> u64 {
        self.heal_puts.load(SeqCst) + self.healed.load(SeqCst)
    }
}

impl Keeper {
    pub(super) fn new(name: Name, host: Host, links: Arc<Links>, store: Arc<Store>) -> Self {
        let owner = Owner::new(host.clone());
        let (round, wants, damaged, saved, tally) = Default::default();
        Self { name, host, links, store, owner, round, wants, damaged, saved, tally }
    }

    /// Starts a round's tasks in `scope`, or with `None` goes on alone.
    pub(super) fn begin(self: &Arc<Self>, round: Option<Round>, scope: &Host) {
        let round = round.map(Arc::new);
        self.owner.begin(round.clone());
        self.round.send_replace(round.clone());
        let Some(round) = round else { return };
        scope.spawn(self.clone().seed(round.clone()));
        for &owner in round.merges.keys() {
            scope.spawn(Merge { keeper: self.clone(), round: round.clone(), owner }.run());
        }
    }

    /// Builds this member's part of the identifier set from its own store.
    async fn seed(self: Arc<Self>, round: Arc<Round>) {
        let mut identifiers = IdentifierSet::default();
        for partition in round.partitions_of(round.me) {
            // If the store is failing, the other keepers' offers fill the list.
            let mut entries = self.store.list(&self.name, partition).await.unwrap_or_default();
            let wall = self.host.wall();
            entries.retain(|(_, stamp)| !stamp.is_far_future(wall));
            identifiers.seed(partition, entries);
        }
        self.owner.open(&round, identifiers);
    }

    pub(super) async fn ask(&self, round: &Round, owner: MemberId, ask: Ask) -> Option<Answer> {
        if owner == round.me {
            return Some(self.owner.answer(round.me, round.placement, self.host.wall(), ask).await);
        }
        let call = Call { catalog: self.name.clone(), placement: round.placement, wall: self.host.wall(), ask };
        self.links.call(owner, &call, CALL_TIMEOUT).await.ok()
    }

    pub(super) async fn get(&self, id: Id) -> Result<Option<Data>, DiskError> {
        let deadline = Instant::now() + PATIENCE;
        let mut asked = false;
        loop {
            let mut saved = pin!(self.saved.notified());
            saved.as_mut().enable();
            match self.store.records(&self.name, vec![id.clone()], 0).await?.pop().flatten() {
                Some(record) if record.is_intact() => return Ok(record.body),
                Some(_) => return Err(damaged(&id)),
                None => {}
            }
            let heal = async {
                asked = asked || self.ask_for(&id).await;
                if asked {
                    saved.await;
                }
                asked
            };
            if timeout_at(deadline, heal).await != Ok(true) {
                return Ok(None);
            }
        }
    }

    /// Whether the master list knows the id, which is then on its way.
    async fn ask_for(&self, id: &Id) -> bool {
        let Some(round) = self.round.borrow().clone() else { return false };
        matches!(
            self.ask(&round, round.owner_of(id), Ask::Want(vec![(id.clone(), None)])).await,
            Some(Answer::Coming(1..))
        )
    }

    /// Must run to its end: a write that is stored must be shared, or marked as unshared.
    pub(super) async fn write(&self, changes: Vec<(Id, Option<Data>)>) -> Result<Receipt, DiskError> {
        self.tally.writing.fetch_add(1, SeqCst);
        let wall = self.host.wall();
        let receipt =
            match self.apply(changes.into_iter().map(|(id, body)| Change::Write(id, body, wall)).collect()).await {
                Ok(records) => Ok(self.share(records).await),
                Err(error) => {
                    // It may be on the disk all the same.
                    self.round
                        .borrow()
                        .iter()
                        .flat_map(|round| round.merges.values())
                        .for_each(|merge| merge.unshared.store(true, SeqCst));
                    Err(error)
                }
            };
        self.tally.writing.fetch_sub(1, SeqCst);
        receipt
    }

    async fn share(&self, mut records: Vec<Record>) -> Receipt {
        // Of several writes to one id, only the last need travel.
        records =
            BTreeMap::from_iter(records.into_iter().map(|record| (record.id.clone(), record))).into_values().collect();
        let (deadline, mut receipt) = (Instant::now() + PATIENCE, Receipt::Shared);
        while !records.is_empty() {
            // With no round, the next one's merge finds these.
            let Some(round) = self.round.borrow().clone() else { return Receipt::Local };
            let mut by_owner = BTreeMap::<_, Vec<_>>::new();
            records.drain(..).for_each(|record| by_owner.entry(round.owner_of(&record.id)).or_default().push(record));
            let share = |(&owner, records): (&MemberId, &Vec<Record>)| {
                self.ask(&round, owner, Ask::Share { records: records.clone(), copies: round.copies_needed() })
            };
            let answers = join_all(by_owner.iter().map(share)).await;
            for ((owner, part), answer) in by_owner.into_iter().zip(answers) {
                match answer {
                    Some(Answer::Shared { enough: true, .. }) => {}
                    Some(Answer::Shared { refused: false, .. }) => receipt = Receipt::Local,
                    Some(Answer::Stale) if Instant::now() < deadline => records.extend(part),
                    _ => {
                        round.merges[&owner].unshared.store(true, SeqCst);
                        receipt = Receipt::Local;
                    }
                }
            }
            if !records.is_empty() {
                sleep(RETRY_AFTER).await;
            }
        }
        receipt
    }

    /// Stores changes, and strikes off the wants that they satisfy.
    pub(super) async fn apply(&self, changes: Vec<Change>) -> Result<Vec<Record>, DiskError> {
        let stored = self.store.apply(&self.name, changes).await?;
        let mut wants = self.wants.lock();
        let healed = stored.iter().filter(|record| wants.satisfy(&record.id, record.stamp)).count();
        self.tally.healed.fetch_add(healed as u64, SeqCst);
        self.saved.notify_waiters();
        Ok(stored)
    }

    /// Waits a little for the first merge, so that a new catalog's first writes go to every keeper
    /// directly and need no healing.
    pub(super) async fn first_merge(&self) {
        let merged = async {
            while !self.round.borrow().as_ref().is_some_and(|round| round.is_healed()) {
                sleep(RETRY_AFTER / 4).await;
            }
        };
        let _ = timeout(PATIENCE, merged).await;
    }

    /// Whether the merge at this placement is over for every keeper, and this one has saved each
    /// write that had reached an owner when it was asked.
    pub(super) async fn is_level(&self, placement: Option<Revision>) -> bool {
        let round = self.round.borrow().clone().filter(|round| Some(round.placement) == placement && round.is_healed());
        let Some(round) = &round else { return false };
        let answers =
            timeout(PATIENCE, join_all(round.merges.keys().map(|&owner| self.ask(round, owner, Ask::CatchUp)))).await;
        answers.is_ok_and(|answers| answers.iter().all(|answer| matches!(answer, Some(Answer::CaughtUp(true)))))
    }

    /// `placement` is the one at which this member is connected, if it is.
    pub(super) async fn status(&self, placement: Option<Revision>) -> Result<CatalogStatus, DiskError> {
        let mut status = CatalogStatus::default();
        let idle = self.tally.writing.load(SeqCst) == 0;
        let healed = self.is_level(placement).await;
        {
            let wants = self.wants.lock();
            status.missing = wants.len() as u64;
            status.unreachable =
                wants.unlisted().filter(|_| healed).take(MAX_UNREACHABLE_LISTED).map(|id| id.to_string()).collect();
        }
        status.converged = idle && healed && status.missing == 0;
        status.heal_puts = self.tally.heal_puts.load(SeqCst);
        status.healed = self.tally.healed.load(SeqCst);
        for summary in self.store.summaries(&self.name).await? {
            status.records += summary.records;
            status.tombstones += summary.tombstones;
        }
        Ok(status)
    }
}
