use std::{fs, path::Path, sync::mpsc};

use filbert_io::{
    Directory, Disk, Host, Seams,
    database::{DiskError, IfDamaged, Layout},
};
use filbert_protocol::codec;
use futures_util::FutureExt;
use openraft::{
    RaftLogReader, RaftSnapshotBuilder, StorageError, StorageHelper,
    storage::{IOFlushed, RaftLogStorage, RaftStateMachine},
    testing::log::{StoreBuilder, Suite},
    type_config::TypeConfigExt,
};
use tempfile::TempDir;

use super::{
    log::Contents,
    types::{Entry, Payload, RaftEntry},
    *,
};

/// Raft's storage, in a temporary directory.
struct Storage {
    directory: TempDir,
    database: Database,
    writer: Writer,
    log: Log,
    machine: StateMachine,
}

impl Storage {
    async fn open(directory: TempDir) -> Self {
        let disk: Arc<dyn Disk> = Arc::new(Directory::lock(directory.path()).unwrap());
        let layout =
            Layout { file: "control.redb", format: 2, cache_bytes: 1 << 20, if_damaged: IfDamaged::Refuse("") };
        let database = Database::open(&Host::new(Seams::default()).unwrap(), Some(disk), layout).await.unwrap();
        let writer = Writer::start(database.clone());
        let log = Log::open(&database, writer.clone()).await.unwrap();
        let machine = StateMachine::open(database.clone(), writer.clone(), watch::Sender::default()).await.unwrap();
        Self { directory, database, writer, log, machine }
    }

    async fn empty() -> Self {
        Self::open(tempfile::tempdir().unwrap()).await
    }

    async fn stored_indexes(&self) -> Vec<u64> {
        self.database.read(Contents::load).await.unwrap().entries.into_keys().collect()
    }

    /// Appends an entry, and returns the wait for its sync.
    async fn append(&mut self, index: u64) -> impl Future<Output = io::Result<()>> + Unpin + use<> {
        let entry = Entry { id: EntryId { term: 1, leader: MemberId(1), index }, payload: Payload::Blank };
        let (done, synced) = Types::oneshot();
        self.log.append([entry.into()], IOFlushed::signal(done)).await.unwrap();
        synced.map(Result::unwrap)
    }
}

struct OnDisk;

impl StoreBuilder<Types, Log, StateMachine, TempDir> for OnDisk {
    async fn build(&self) -> Result<(TempDir, Log, StateMachine), StorageError<Types>> {
        let Storage { directory, log, machine, .. } = Storage::empty().await;
        Ok((directory, log, machine))
    }
}

#[tokio::test]
async fn the_log_passes_openrafts_storage_suite() {
    Runtime::scope(0, Suite::test_all(OnDisk)).await.unwrap();
}

#[tokio::test]
async fn an_entry_can_be_read_while_the_disk_is_busy_and_is_confirmed_only_once_synced() {
    let mut storage = Storage::empty().await;
    let (release, busy) = mpsc::channel::<()>();
    storage.writer.queue_unsynced(move |_| Ok(_ = busy.recv())).await;
    let mut synced = storage.append(0).await;
    assert_eq!(storage.log.try_get_log_entries(..).await.unwrap().len(), 1);
    assert!(storage.stored_indexes().await.is_empty());
    assert!((&mut synced).now_or_never().is_none());
    drop(release);
    synced.await.unwrap();
    assert_eq!(storage.stored_indexes().await, [0]);
}

#[tokio::test]
async fn nothing_is_written_after_a_write_that_failed() {
    let mut storage = Storage::empty().await;
    storage.append(0).await.await.unwrap();
    storage.writer.queue_unsynced(|_| Err(DiskError::Failed("no space".into()))).await;
    assert_eq!(storage.writer.failed().await.to_string(), "control.redb: no space");
    assert!(storage.append(1).await.await.is_err());
    assert_eq!(storage.stored_indexes().await, [0]);
}

#[tokio::test]
async fn closing_finishes_the_queued_writes_and_refuses_a_late_snapshot() {
    let mut storage = Storage::empty().await;
    drop(storage.append(0).await);
    storage.writer.close().await;
    assert_eq!(storage.stored_indexes().await, [0]);
    assert!(storage.machine.build_snapshot().await.is_err());
}

#[tokio::test]
async fn a_control_file_of_format_1_opens_whole() {
    let directory = tempfile::tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/1/data/control.redb");
    fs::copy(fixture, directory.path().join("control.redb")).unwrap();
    let mut storage = Storage::open(directory).await;

    let stored = storage.database.read(Contents::load).await.unwrap();
    assert!(stored.vote.is_some_and(|vote| vote.is_committed) && stored.entries.len() > 5);
    for bytes in stored.entries.values() {
        let entry = RaftEntry::from(codec::decode::<Entry>(bytes).unwrap());
        assert_eq!(codec::encode(&Entry::from(entry)), bytes);
    }

    let state = replay(&storage.database).await.unwrap();
    assert_eq!(state.voters, [Members::from_iter(state.members.keys().copied())]);
    assert_eq!([state.members.len(), state.schemas.len(), state.indexes.len()], [1, 1, 1]);
    let mut helper = StorageHelper::new(&mut storage.log, &mut storage.machine);
    let initial = Runtime::scope(0, helper.get_initial_state()).await.unwrap();
    assert_eq!(initial.local_committed().copied().map(entry_id), stored.committed);
}

/// A snapshot as format 1 has it, with a sample in every field.
const SNAPSHOT_OF_FORMAT_1: &str = "\
    010405060107080901010a010b0c010d0231340102313501023137121301023230010232310232320102323301191a1b01010001023239\
    001e1f202101222301000125260127280129012a2b2c012d2e2f0130313201333435013637013839013a3b013c3d3e0236330140414243\
    0001440102363946474849010237340102373598010237370101023738004f010238300238310152010238330238340100010238350056\
    57010158";

#[tokio::test]
async fn a_snapshot_of_format_1_is_read_until_a_later_one_replaces_it() {
    let digits = |pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap();
    let bytes = Vec::from_iter(SNAPSHOT_OF_FORMAT_1.as_bytes().chunks(2).map(digits));
    let mut storage = Storage::empty().await;
    let read = storage.database.write(move |transaction| {
        let mut slots = transaction.open_table(log::SLOTS)?;
        slots.insert(3, &*bytes)?;
        Snapshot::stored_in(&slots)
    });
    let snapshot = read.await.unwrap().unwrap();
    let meta = snapshot.meta();
    assert_eq!(meta.last_log_id.map(entry_id), Some(EntryId { term: 4, leader: MemberId(5), index: 6 }));
    assert_eq!(meta.last_membership.get_joint_config(), &[Members::from([MemberId(10)])]);
    assert!(meta.last_membership.get_node(&MemberId(11)).is_some());
    assert_eq!(snapshot.state.revision.0, 12);
    assert_eq!(snapshot.state.voters, [Members::from([MemberId(0x58)])]);

    let mut later = <Snapshot>::default();
    later.apply(Entry { id: EntryId { term: 5, leader: MemberId(5), index: 7 }, payload: Payload::Blank });
    let meta = later.meta();
    storage.machine.install_snapshot(&meta, later).await.unwrap();
    assert_eq!(storage.machine.get_current_snapshot().await.unwrap().unwrap().meta, meta);
}
