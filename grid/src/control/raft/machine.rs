//! Applies the log to the [`ClusterState`], which lives in memory and is rebuilt at each start from
//! the last snapshot and the log after it.

use std::{io, sync::Arc};

use filbert_core::cluster::ClusterState;
use filbert_io::database::Database;
use filbert_protocol::PartitionId;
use futures_util::{Stream, TryStreamExt};
use openraft::{
    EntryPayload, RaftLogReader, RaftSnapshotBuilder,
    storage::{EntryResponder, RaftLogStorage, RaftStateMachine},
    type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf, VoteOf},
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    Types,
    log::{ENTRIES, Log, Slot},
};

/// The state, and how much of the log it stands for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Image {
    applied: Option<LogIdOf<Types>>,
    membership: StoredMembershipOf<Types>,
    pub(super) state: ClusterState,
}

impl Image {
    pub(super) fn apply(&mut self, entry: EntryOf<Types>) {
        self.applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Blank => {}
            EntryPayload::Normal(command) => self.state.apply(command, entry.log_id.leader_id.term),
            EntryPayload::Membership(membership) => {
                self.state.voters.clone_from(membership.get_joint_config());
                self.membership = StoredMembershipOf::<Types>::new(self.applied, membership);
            }
        }
    }

    pub(super) fn into_snapshot(self) -> SnapshotOf<Types, Self> {
        let meta = SnapshotMetaOf::<Types> { last_log_id: self.applied, last_membership: self.membership.clone() };
        SnapshotOf::<Types, Self> { meta, snapshot: self }
    }

    async fn load(database: &Database) -> io::Result<Option<Self>> {
        let stored: Option<Self> = database.read(|transaction| Slot::Snapshot.get(transaction)).await?;
        stored.map(Self::checked).transpose()
    }

    /// The table is indexed by partition.
    fn checked(self) -> io::Result<Self> {
        match self.state.table.len() {
            PartitionId::COUNT => Ok(self),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "a snapshot has the wrong number of partitions")),
        }
    }

    /// A snapshot built in the background must not replace a later one from the leader.
    async fn save(self, database: &Database) -> io::Result<()> {
        let write = database.on_writer(move |file| {
            let stored: Option<Self> = file.read(|transaction| Slot::Snapshot.get(transaction))?;
            if stored.is_some_and(|stored| stored.applied > self.applied) {
                return Ok(());
            }
            file.write(|transaction| Slot::Snapshot.set(transaction, &self))
        });
        Ok(write.await?)
    }
}

/// The state at the very end of this member's log, committed or not.
pub(in crate::control) async fn replay(database: &Database) -> io::Result<ClusterState> {
    Ok(replay_through(database, u64::MAX).await?.state)
}

/// The state at the last entry that this member knows to be committed.
pub(in crate::control) async fn replay_committed(database: &Database) -> io::Result<Image> {
    let committed = Log::open(database.clone()).await?.read_committed().await?;
    replay_through(database, committed.map_or(0, |committed| committed.index)).await
}

async fn replay_through(database: &Database, last_index: u64) -> io::Result<Image> {
    let mut image = Image::load(database).await?.unwrap_or_default();
    let next_index = |image: &Image| image.applied.map_or(0, |applied| applied.index.saturating_add(1));
    for entry in Log::open(database.clone()).await?.try_get_log_entries(next_index(&image)..).await? {
        // If Raft is running, it may have purged some since the snapshot was read.
        if entry.log_id.index > last_index || entry.log_id.index != next_index(&image) {
            break;
        }
        image.apply(entry);
    }
    Ok(image)
}

/// Replaces the log by another member's committed state, if the log ends before that. Raft must not be running.
pub(in crate::control) async fn adopt(database: &Database, image: Image) -> io::Result<()> {
    let (image, mut log) = (image.checked()?, Log::open(database.clone()).await?);
    let log_end = log.get_log_state().await?.last_log_id;
    let Some(applied) = image.applied.filter(|&applied| log_end < Some(applied)) else { return Ok(()) };
    // Its next term must come after those that it has forgotten.
    let vote = log.read_vote().await?.filter(|vote| vote.leader_id >= applied.leader_id);
    let vote = vote.unwrap_or(VoteOf::<Types>::new(applied.leader_id.term, applied.leader_id.node_id));
    let write = database.write(move |transaction| {
        transaction.open_table(ENTRIES)?.retain(|_, _| false)?;
        Slot::Vote.set(transaction, &vote)?;
        Slot::Purged.set(transaction, &applied)?;
        Slot::Committed.set(transaction, &Some(applied))?;
        Slot::Snapshot.set(transaction, &image)
    });
    Ok(write.await?)
}

#[derive(Clone)]
pub(super) struct Machine {
    image: Image,
    database: Database,
    publish: watch::Sender<Arc<ClusterState>>,
}

impl Machine {
    pub(super) async fn open(database: Database, publish: watch::Sender<Arc<ClusterState>>) -> io::Result<Self> {
        let machine = Self { image: Image::load(&database).await?.unwrap_or_default(), database, publish };
        machine.publish();
        Ok(machine)
    }

    /// When Raft starts again within one run, it replays states that the member has already acted
    /// on. Those must not be seen twice: an old table would make it drop copies that it holds.
    fn publish(&self) {
        self.publish.send_if_modified(|published| {
            let forward = self.image.state.revision >= published.revision;
            if forward {
                *published = Arc::new(self.image.state.clone());
            }
            forward
        });
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.image.applied, self.image.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut responders = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            self.image.apply(entry);
            responders.extend(responder);
        }
        // First, so that a proposer finds its command's effect in the state.
        self.publish();
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, image: Image) -> io::Result<()> {
        let image = image.checked()?;
        image.clone().save(&self.database).await?;
        self.image = image;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Image>>> {
        Ok(Image::load(&self.database).await?.map(Image::into_snapshot))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Image>> {
        self.image.clone().save(&self.database).await?;
        Ok(self.image.clone().into_snapshot())
    }
}

#[test]
fn a_snapshot_that_lacks_a_partition_is_refused() {
    let mut image = Image::default().checked().unwrap();
    image.state.table.pop();
    assert!(image.checked().is_err());
}
