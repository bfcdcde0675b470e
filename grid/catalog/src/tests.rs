//! Stories of whole keepers, which reach each other through peers in memory.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, mpsc},
    time::Duration,
};

use filbert_core::reconcile::Key;
use filbert_io::{DataDir, Directory, Host, Seams};
use filbert_protocol::{Data, ErrorKind, MemberId, Name, PartitionId, Result};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

use crate::{
    ledger::{Change, ReadResult},
    record::Record,
    store::{self, Batch, LocalStore, MemoryStore, Row},
    *,
};

/// Ada owns every partition in every story.
const ADA: MemberId = MemberId(1);
const BEA: MemberId = MemberId(2);
const CAL: MemberId = MemberId(3);
const CATALOG: &str = "c";
const METADATA: Metadata = Metadata {
    key: Key([1, 2]),
    last_purge: Purge { number: 0, horizon: 0 },
    last_drop: crate::Dropped::NEVER,
    is_provisional: false,
};
/// Only a test that fails waits this long.
const LONG: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
struct Network(Arc<Mutex<BTreeMap<MemberId, Arc<Keeper>>>>);

struct MemoryPeers {
    view: View,
    reach: watch::Receiver<Arc<Reach>>,
    network: Network,
}

impl Peers for MemoryPeers {
    fn view(&self) -> &View {
        &self.view
    }

    fn reach(&self) -> &watch::Receiver<Arc<Reach>> {
        &self.reach
    }

    fn owner(&self, _: PartitionId) -> MemberId {
        ADA
    }

    fn ask<'a>(&'a self, keeper: MemberId, call: &'a Call) -> BoxFuture<'a, Option<Answer>> {
        let callee = self.network.0.lock().get(&keeper).cloned();
        Box::pin(async move { Some(callee?.answer(self.view.me, call.clone()).await) })
    }

    fn is_responsive(&self, _: MemberId) -> bool {
        true
    }

    fn header_bytes(&self) -> usize {
        0
    }

    fn throttle<'a>(&'a self, _: Direction, _: &'a Name, _: usize) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn ask_remotes<'a>(&'a self, _: &'a Name, _: &'a Vouch) -> BoxFuture<'a, Result<Vec<bool>>> {
        unreachable!("no story purges")
    }

    fn commit_purge<'a>(&'a self, _: &'a Name, _: Roster, _: Purge) -> BoxFuture<'a, Result<()>> {
        unreachable!("no story purges")
    }
}

struct Member {
    id: MemberId,
    keeper: Arc<Keeper>,
    network: Network,
    /// Stops the tasks of the member's round when it is dropped.
    round_guard: Option<Box<dyn Send>>,
}

impl Network {
    async fn start(&self, id: MemberId, directory: Option<Arc<dyn DataDir>>, store: Option<UserStore>) -> Member {
        let host = Host::new(Seams::default()).unwrap();
        let user_stores = BTreeMap::from_iter(store.map(|store| (CATALOG.into(), store)));
        let stores = Stores::open(&host, directory, &user_stores).await.unwrap();
        let context = Context::new(host, stores, watch::channel(Arc::default()).1);
        let keeper = Keeper::open(CATALOG.into(), Arc::new(context), Box::new(drop));
        self.0.lock().insert(id, keeper.clone());
        Member { id, keeper, network: self.clone(), round_guard: None }
    }

    async fn start_in(&self, id: MemberId, directory: &Path) -> Member {
        self.start(id, Some(Arc::new(Directory::lock(directory).unwrap())), None).await
    }
}

impl Member {
    fn begin_round(&mut self, group: u32, keepers: &[MemberId]) {
        let view = View { group, me: self.id, keepers: keepers.into() };
        let others = |me| keepers.iter().copied().filter(move |&other| other != me);
        let nodes = keepers.iter().map(|&id| (id, Node { neighbours: others(id).collect(), ..Node::default() }));
        let (_, reach) = watch::channel(Arc::new(Reach {
            topology: Topology::of(self.id, &nodes.collect()),
            neighbours: others(self.id).collect(),
            roster: Some(Roster { revision: 0, is_within_reach: true }),
            ..Reach::default()
        }));
        let (scope, guard) = self.keeper.context.host.scope();
        self.round_guard = Some(Box::new(guard));
        begin_round(
            &self.keeper,
            Some(Arc::new(MemoryPeers { view, reach, network: self.network.clone() })),
            METADATA,
            &scope,
        );
    }

    async fn until(&self, condition: impl Fn(&Keeper) -> bool) {
        timeout(LONG, self.keeper.context.changed.until(|| condition(&self.keeper))).await.unwrap();
    }

    async fn until_converged(&self) {
        let converge = async {
            while !self.keeper.status(true).await.unwrap().converged {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(LONG, converge).await.unwrap();
    }

    async fn put(&self, id: &str) {
        let writes = Writes::put(&self.keeper.context, vec![(id.into(), Some("record".into()))]).unwrap();
        self.keeper.write(writes).await.unwrap();
    }

    /// Looks in the member's own store, and asks nobody.
    async fn stored(&self, id: &str) -> Option<Record> {
        self.keeper.ledger.records(vec![id.into()], 0).await.unwrap().pop().and_then(ReadResult::found)
    }
}

/// Has the members begin a round together, and waits until it has settled.
async fn merge(view: u32, members: &mut [&mut Member]) {
    let keepers = Vec::from_iter(members.iter().map(|member| member.id));
    members.iter_mut().for_each(|member| member.begin_round(view, &keepers));
    for member in members {
        member.until(|keeper| keeper.has_settled()).await;
    }
}

fn has_compared(keeper: &Keeper) -> bool {
    keeper.round().is_some_and(|round| round.merges[&ADA].get().has_compared)
}

/// A store whose next commit of a record can be held back.
#[derive(Clone, Default)]
struct SlowStore {
    store: MemoryStore,
    gate: Arc<Mutex<Option<Gate>>>,
}

struct Gate {
    reached: oneshot::Sender<()>,
    /// The commit goes on once the sender is dropped.
    opened: mpsc::Receiver<()>,
}

impl SlowStore {
    /// The receiver hears when the commit begins, and the commit goes on once the sender is dropped.
    fn hold_next_commit(&self) -> (oneshot::Receiver<()>, mpsc::Sender<()>) {
        let (reached, is_committing) = oneshot::channel();
        let (open_gate, opened) = mpsc::channel();
        *self.gate.lock() = Some(Gate { reached, opened });
        (is_committing, open_gate)
    }
}

impl LocalStore for SlowStore {
    fn record(&self, id: &str) -> store::Result<Option<Row>> {
        self.store.record(id)
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> store::Result<()> {
        self.store.records(from, visit)
    }

    fn note(&self, key: &[u8]) -> store::Result<Option<Vec<u8>>> {
        self.store.note(key)
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> store::Result<()> {
        self.store.notes(from, visit)
    }

    fn commit(&self, batch: &Batch) -> store::Result<()> {
        let gate = self.gate.lock().take_if(|_| !batch.records.is_empty());
        if let Some(Gate { reached, opened }) = gate {
            reached.send(()).unwrap();
            let _ = opened.recv();
        }
        self.store.commit(batch)
    }
}

#[tokio::test]
async fn a_comparison_waits_for_the_news_that_its_owner_is_still_saving() {
    let network = Network::default();
    let store = SlowStore::default();
    let mut ada = network.start(ADA, None, Some(UserStore::new(store.clone()))).await;
    let mut bea = network.start(BEA, None, None).await;
    let mut cal = network.start(CAL, None, None).await;
    merge(1, &mut [&mut ada, &mut bea, &mut cal]).await;

    // While Cal is away, Bea writes, and Ada's store is slow to commit that.
    merge(2, &mut [&mut ada, &mut bea]).await;
    let (is_committing, open_gate) = store.hold_next_commit();
    bea.put("x").await;
    is_committing.await.unwrap();

    // Cal returns. If it could compare now it would find no difference, and after the commit neither would Bea.
    ada.begin_round(3, &[ADA, BEA, CAL]);
    cal.begin_round(3, &[ADA, BEA, CAL]);
    let _ = timeout(Duration::from_millis(500), cal.until(has_compared)).await;
    drop(open_gate);
    // Commits come in order, so this empty one returns once the record is in the store.
    ada.keeper.ledger.apply(Vec::new()).await.unwrap();
    bea.begin_round(3, &[ADA, BEA, CAL]);

    cal.until_converged().await;
    assert!(cal.stored("x").await.is_some(), "Cal has converged without the record");
}

#[tokio::test]
async fn news_of_an_old_round_is_not_saved_between_two_comparisons() {
    let network = Network::default();
    let mut ada = network.start(ADA, None, None).await;
    let mut bea = network.start(BEA, None, None).await;
    let mut cal = network.start(CAL, None, None).await;
    merge(1, &mut [&mut ada, &mut bea, &mut cal]).await;
    let old_round = ada.keeper.round().unwrap();
    begin_round(&bea.keeper, None, METADATA, &bea.keeper.context.host);
    bea.put("x").await;

    ada.begin_round(2, &[ADA, BEA, CAL]);
    cal.begin_round(2, &[ADA, BEA, CAL]);
    cal.until(has_compared).await;
    // A task of Ada's old round has not seen yet that it is to stop.
    let late_news = vec![Change::Save(bea.stored("x").await.unwrap())];
    ada.keeper.save_news(&old_round, late_news).await.unwrap();
    bea.begin_round(2, &[ADA, BEA, CAL]);

    cal.until_converged().await;
    assert!(cal.stored("x").await.is_some(), "Cal has converged without the record");
}

#[tokio::test]
async fn a_history_that_one_keeper_heard_in_an_earlier_round_reaches_the_others() {
    let network = Network::default();
    let mut ada = network.start(ADA, None, None).await;
    let mut bea = network.start(BEA, None, None).await;
    let cal = network.start(CAL, None, None).await;
    // Bea has heard of Cal's version, and Cal has gone. Ada has written the same content since.
    cal.put("x").await;
    cal.put("x").await;
    let heard = cal.stored("x").await.unwrap().listing();
    bea.keeper.wants.lock().note(&heard);
    ada.put("x").await;

    merge(1, &mut [&mut ada, &mut bea]).await;
    for member in [&bea, &ada] {
        member.until_converged().await;
        assert!(member.stored("x").await.unwrap().version.covers(&heard.version));
    }
}

#[tokio::test]
async fn the_owners_hear_of_a_store_that_an_earlier_round_has_made_whole() {
    let network = Network::default();
    let mut ada = network.start(ADA, None, None).await;
    let mut bea = network.start(BEA, None, None).await;
    let mut cal = network.start(CAL, None, None).await;
    ada.begin_round(2, &[ADA, BEA, CAL]);
    bea.begin_round(2, &[ADA, BEA, CAL]);
    bea.until(has_compared).await;
    assert!(!bea.keeper.is_whole());
    // A task of Bea's old round begins this, and is stopped while it waits.
    assert!(bea.keeper.become_whole().now_or_never().is_none());

    cal.begin_round(2, &[ADA, BEA, CAL]);
    for member in [ada, bea, cal].iter() {
        member.until(Keeper::has_settled).await;
    }
}

#[tokio::test]
async fn a_want_that_an_old_round_notes_late_is_still_asked_for() {
    let network = Network::default();
    let store = SlowStore::default();
    let mut ada = network.start(ADA, None, None).await;
    let mut bea = network.start(BEA, None, Some(UserStore::new(store.clone()))).await;
    let mut cal = network.start(CAL, None, None).await;
    merge(1, &mut [&mut ada, &mut bea]).await;
    cal.put("x").await;
    ada.begin_round(2, &[ADA, BEA, CAL]);
    bea.begin_round(2, &[ADA, BEA, CAL]);
    bea.until(has_compared).await;

    // Bea hears that she lacks Cal's record, and saves that news behind a slow commit.
    let (is_committing, open_gate) = store.hold_next_commit();
    let keeper = bea.keeper.clone();
    let slow = Writes::put(&keeper.context, vec![("slow".into(), Some("record".into()))]).unwrap();
    tokio::spawn(async move { keeper.write(slow).await });
    is_committing.await.unwrap();
    cal.begin_round(2, &[ADA, BEA, CAL]);
    cal.until(has_compared).await;
    sleep(Duration::from_millis(100)).await;

    // The task that waits for the commit has not seen yet that it is to stop.
    let _old_round = bea.round_guard.take();
    [&mut ada, &mut bea, &mut cal].into_iter().for_each(|member| member.begin_round(3, &[ADA, BEA, CAL]));
    cal.until(has_compared).await;
    drop(open_gate);

    bea.until(Keeper::has_settled).await;
    assert!(bea.stored("x").await.is_some());
}

/// Ada and Bea both have a record. Ada is stopped, its id is damaged in her file, and she starts again, cut off.
async fn with_a_damaged_id(network: &Network, directory: &Path) -> [Member; 2] {
    let first_run = directory.join("first");
    let mut ada = network.start_in(ADA, &first_run).await;
    let mut bea = network.start(BEA, None, None).await;
    merge(1, &mut [&mut ada, &mut bea]).await;
    ada.put("fragile-id").await;
    bea.until_converged().await;
    ada.keeper.context.host.stop();
    ada.keeper.close();
    ada.keeper.context.close();

    let mut file = std::fs::read(first_run.join(Stores::FILE)).unwrap();
    while let Some(place) = file.windows(10).position(|bytes| bytes == b"fragile-id") {
        file[place] = b'F';
    }
    std::fs::write(directory.join(Stores::FILE), file).unwrap();
    [network.start_in(ADA, directory).await, bea]
}

#[tokio::test]
async fn an_id_that_damage_has_hidden_is_never_called_absent() {
    let directory = tempfile::tempdir().unwrap();
    let [mut ada, mut bea] = with_a_damaged_id(&Network::default(), directory.path()).await;
    let keeper = ada.keeper.clone();
    let is_refused = async || {
        let read = keeper.get("fragile-id", Duration::ZERO).await.map_err(|error| error.kind());
        read == Err(ErrorKind::Unavailable) && keeper.until_readable(Duration::ZERO).await.is_err()
    };
    assert!(is_refused().await, "while the store is being verified");
    ada.until(|keeper| !keeper.why_not_whole().contains("verifying")).await;
    assert!(is_refused().await, "until another keeper has been heard");

    merge(2, &mut [&mut ada, &mut bea]).await;
    assert_eq!(keeper.page(None, 9).await.unwrap(), [("fragile-id".into(), Data::from("record"))]);
    assert_eq!(keeper.get("never written", LONG).await, Ok(None));
}

#[tokio::test]
async fn a_store_that_has_lost_an_id_is_whole_again_if_there_is_no_other_keeper() {
    let directory = tempfile::tempdir().unwrap();
    let [mut ada, _] = with_a_damaged_id(&Network::default(), directory.path()).await;
    ada.begin_round(2, &[ADA]);
    ada.keeper.until_readable(LONG).await.unwrap();
    assert_eq!(ada.keeper.count().await, Ok(0));
}
