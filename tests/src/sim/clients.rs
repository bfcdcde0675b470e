//! The load on a simulated cluster, and the hosts that run the SDK.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert::{Client, Options, Status};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    Blueprint,
    inventory::{self, InventoryLog},
    keeper::Deeds,
    net::Interface,
    stores::Stores,
};
use crate::check::{
    Appends, Bank, Harm, History, Tally, Time,
    workload::{self, Feature, Worker},
};

/// What all callers share with the test that directs them.
#[derive(Clone)]
pub(super) struct Load {
    pub(super) history: History,
    pub(super) tally: Tally,
    pub(super) bank: Bank,
    pub(super) appends: Appends,
    pub(super) deeds: Arc<Mutex<Deeds>>,
    pub(super) features: Arc<[Feature]>,
    pub(super) inventory: Arc<Mutex<InventoryLog>>,
    pub(super) stores: Arc<Mutex<Stores>>,
    running: Arc<AtomicBool>,
    examination: Arc<Mutex<Option<Examination>>>,
    /// Each operation in flight holds a weak reference.
    busy: Arc<()>,
    pub(super) losses: Arc<Mutex<Losses>>,
}

/// A question to every member, of whether a catalog has converged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Examination {
    pub(super) catalog: &'static str,
    /// Tells an answer to this question from a late one to the last.
    began: Time,
}

/// What the members have reported lost.
#[derive(Default)]
pub(super) struct Losses {
    pub(super) accepted: u64,
    pub(super) restored: u64,
    /// Whether any partition has been lost, even if its holder came back with it.
    pub(super) any_reported: bool,
    /// What a restart from disk may do, and whether an accepted loss may go on from an older copy.
    restoration: Option<Harm>,
    persists: bool,
    /// No loss that is reported from now on can have come before this.
    pub(super) not_before: Time,
}

impl Losses {
    /// A story that changes `persistence` is promised no more than the weakest mode that it has had.
    pub(super) fn notice_setting(&mut self, key: &str, value: &str) {
        if key.ends_with("persistence") {
            self.persists = true;
            if value != "sync" {
                self.restoration = Some(Harm::Reverts);
            }
        }
    }
}

impl Load {
    pub(super) fn new(history: History, blueprint: &Blueprint) -> Self {
        let losses =
            Losses { restoration: blueprint.restoration(), persists: blueprint.persists(), ..Losses::default() };
        let deeds = Deeds { may_purge: blueprint.purges, ..Deeds::default() };
        Self {
            history,
            tally: Tally::default(),
            bank: Bank::default(),
            appends: Appends::default(),
            deeds: Arc::new(deeds.into()),
            features: blueprint.features.as_slice().into(),
            inventory: Arc::default(),
            stores: Arc::new(Stores::new(blueprint).into()),
            running: Arc::default(),
            examination: Arc::default(),
            busy: Arc::default(),
            losses: Arc::new(losses.into()),
        }
    }

    pub(super) fn set_running(&self, running: bool) {
        self.running.store(running, Relaxed);
    }

    /// Has the members report on a catalog, which takes too long to do throughout.
    pub(super) fn begin_examination(&self, catalog: &'static str) {
        *self.examination.lock() = Some(Examination { catalog, began: self.history.now() });
    }

    pub(super) fn end_examination(&self) {
        *self.examination.lock() = None;
    }

    pub(super) fn examination(&self) -> Option<Examination> {
        *self.examination.lock()
    }

    /// A token to hold during an operation, if one may begin.
    pub(super) fn begin(&self) -> Option<std::sync::Weak<()>> {
        self.running.load(Relaxed).then(|| Arc::downgrade(&self.busy))
    }

    pub(super) fn is_idle(&self) -> bool {
        Arc::weak_count(&self.busy) == 0
    }

    pub(super) fn notice_losses(&self, status: &Status) {
        let mut losses = self.losses.lock();
        losses.any_reported |= status.partitions.lost > 0;
        if status.partitions.losses_accepted > losses.accepted {
            losses.accepted = status.partitions.losses_accepted;
            self.history.loss(losses.not_before, if losses.persists { Harm::Reverts } else { Harm::Empties });
        }
        if status.partitions.restored > losses.restored {
            losses.restored = status.partitions.restored;
            losses.restoration.into_iter().for_each(|harm| self.history.loss(losses.not_before, harm));
        }
    }

    pub(super) async fn work(self, client: Client, seed: u64) {
        let (operate, glance) = (self.operate(client.clone(), seed), self.glance(client.clone(), seed.rotate_left(7)));
        futures_util::future::join3(operate, glance, self.transact(&client, seed.rotate_left(13))).await;
    }

    async fn transact(&self, client: &Client, seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        while self.features.contains(&Feature::Transactions) {
            sleep(Duration::from_millis(rng.u64(..600))).await;
            match self.begin() {
                Some(_busy) if rng.bool() => self.bank.step(client, &mut rng).await,
                Some(_busy) => self.appends.step(client, &mut rng).await,
                None => {}
            }
        }
    }

    /// A patient caller is soon stuck behind a fault. This one goes on asking whoever still
    /// answers, and so finds a primary that should have stopped.
    async fn glance(&self, client: Client, seed: u64) {
        let mut worker = Worker::new(client, self.history.clone(), seed);
        loop {
            sleep(Duration::from_millis(100)).await;
            if self.running.load(Relaxed) {
                let _ = tokio::time::timeout(Duration::from_millis(50), worker.glance()).await;
            }
        }
    }

    async fn keep_tally(&self, client: &Client, caller: u32) {
        while self.features.contains(&Feature::Tally) {
            sleep(Duration::from_millis(30)).await;
            if let Some(_busy) = self.begin() {
                self.tally.round(client, caller).await;
            }
        }
    }

    async fn operate(&self, client: Client, seed: u64) {
        let (mut worker, mut rng) = (
            Worker::new(client, self.history.clone(), seed).with(self.features.clone()),
            fastrand::Rng::with_seed(!seed),
        );
        loop {
            sleep(Duration::from_millis(rng.u64(..120))).await;
            if let Some(_busy) = self.begin() {
                worker.step().await;
            }
        }
    }
}

/// Connects, however long the cluster takes to come.
pub(super) async fn connect(interface: &Interface, addresses: &str, route: bool, seed: u64) -> Client {
    let options = Options::new().simulated(Arc::new(interface.clone()), seed).route_to_owners(route);
    options.connect_timeout(Duration::MAX).connect(addresses).await.expect("it never gives up")
}

/// A host with one SDK client, a few callers and a subscriber.
pub(super) async fn run(client: Client, load: Load, seed: u64) -> turmoil::Result {
    let listen = async {
        loop {
            match workload::listen(&client, load.history.clone()).await {
                Ok(listening) => return listening.await,
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    };
    let [first, second] = [seed, seed.rotate_left(32)].map(|seed| load.clone().work(client.clone(), seed));
    let inventory = inventory::run(None, client.clone(), load.clone(), seed.rotate_left(16));
    futures_util::future::join5(listen, first, second, inventory, load.keep_tally(&client, seed as u32)).await;
    Ok(())
}
