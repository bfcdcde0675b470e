//! Raft's state machine, which applies the log to the [`ClusterState`].
//!
//! The state lives in memory. Each start rebuilds it from the last [`Snapshot`] and the entries after that.

use std::{io, sync::Arc};

use filbert_core::cluster::{ClusterState, WithoutParts};
use filbert_io::database::{Database, DiskError, existing};
use filbert_protocol::PartitionId;
use futures_util::{Stream, TryStreamExt};
use openraft::{
    RaftSnapshotBuilder,
    storage::{EntryResponder, RaftStateMachine},
    type_config::alias::{SnapshotMetaOf, SnapshotOf, StoredMembershipOf},
};
use redb::{ReadTransaction, ReadableTable, WriteTransaction};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    Types,
    log::{Contents, SLOTS, Slot, erase},
    types::{Entry, LogId, Membership, Payload, Vote, log_id},
    writer::Writer,
};
use crate::link::EntryId;

/// The state, and how much of the log it stands for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot<State = ClusterState> {
    applied: Option<EntryId>,
    /// The entry that holds `membership`.
    membership_entry: Option<EntryId>,
    membership: Membership,
    pub(super) state: State,
}

impl Snapshot {
    pub(super) fn apply(&mut self, Entry { id, payload }: Entry) {
        self.applied = Some(id);
        match payload {
            Payload::Blank => {}
            Payload::Command(command) => self.state.apply(command, id.term),
            Payload::Membership(membership) => {
                self.state.voters.clone_from(&membership.voters);
                self.membership_entry = Some(id);
                self.membership = membership;
            }
        }
    }

    pub(super) fn with_meta(self) -> SnapshotOf<Types, Self> {
        SnapshotOf::<Types, Self> { meta: self.meta(), snapshot: self }
    }

    pub(super) fn meta(&self) -> SnapshotMetaOf<Types> {
        let membership = self.membership.clone().into();
        let last_membership = StoredMembershipOf::<Types>::new(self.membership_entry.map(log_id), membership);
        SnapshotMetaOf::<Types> { last_log_id: self.applied.map(log_id), last_membership }
    }

    fn load(transaction: &ReadTransaction) -> Result<Option<Self>, DiskError> {
        let Some(slots) = existing(transaction.open_table(SLOTS))? else { return Ok(None) };
        Ok(Self::stored_in(&slots)?.map(Self::checked).transpose()?)
    }

    pub(super) fn stored_in(slots: &impl ReadableTable<u8, &'static [u8]>) -> Result<Option<Self>, DiskError> {
        match Slot::SnapshotOfFormat1.get::<Snapshot<WithoutParts>>(slots)? {
            Some(Snapshot { applied, membership_entry, membership, state }) => {
                Ok(Some(Self { applied, membership_entry, membership, state: state.0 }))
            }
            None => Slot::Snapshot.get(slots),
        }
    }

    /// Refuses a table that could not be indexed by partition.
    fn checked(self) -> io::Result<Self> {
        match self.state.table.len() {
            PartitionId::COUNT => Ok(self),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "a snapshot has the wrong number of partitions")),
        }
    }

    async fn save(self, writer: &Writer) -> io::Result<()> {
        let save = move |transaction: &WriteTransaction| {
            let stored = Self::stored_in(&transaction.open_table(SLOTS)?)?;
            // A snapshot that was built in the background must not replace a later one from the leader.
            if stored.is_some_and(|stored| stored.applied > self.applied) {
                return Ok(());
            }
            transaction.open_table(SLOTS)?.remove(Slot::SnapshotOfFormat1 as u8)?;
            Slot::Snapshot.set(transaction, &self)
        };
        writer.write(save).await
    }
}

/// The state at the very end of the stored log, committed or not.
pub(in crate::control) async fn replay(database: &Database) -> io::Result<ClusterState> {
    Ok(replay_through(database, |_| u64::MAX).await?.state)
}

/// The state at the last entry that the file calls committed.
pub(super) async fn replay_committed(database: &Database) -> io::Result<Snapshot> {
    replay_through(database, |log| log.committed.map_or(0, |committed| committed.index)).await
}

async fn replay_through(database: &Database, last_index: fn(&Contents) -> u64) -> io::Result<Snapshot> {
    let read = database.read(|transaction| Ok((Snapshot::load(transaction)?, Contents::load(transaction)?)));
    let (snapshot, log) = read.await?;
    let mut snapshot = snapshot.unwrap_or_default();
    let first_index = snapshot.applied.map_or(0, |applied| applied.index.saturating_add(1));
    for entry in log.entries_in(first_index..=last_index(&log)) {
        snapshot.apply(entry?);
    }
    Ok(snapshot)
}

/// Replaces the log by another member's committed state, if the log ends before that. Raft must not be running.
pub(in crate::control) async fn adopt(database: &Database, snapshot: Snapshot) -> io::Result<()> {
    let snapshot = snapshot.checked()?;
    let log = database.read(Contents::load).await?;
    let log_end = log.end()?;
    let Some(applied) = snapshot.applied.filter(|&applied| log_end < Some(applied)) else { return Ok(()) };
    // This member's next term must come after the terms that it has forgotten.
    let vote = log.vote.filter(|vote| !vote.precedes(applied));
    let vote = vote.unwrap_or(Vote { term: applied.term, leader: applied.leader, is_committed: false });
    let write = database.write(move |transaction| {
        erase(transaction)?;
        Slot::Vote.set(transaction, &vote)?;
        Slot::Purged.set(transaction, &applied)?;
        Slot::Committed.set(transaction, &Some(applied))?;
        Slot::Snapshot.set(transaction, &snapshot)
    });
    Ok(write.await?)
}

#[derive(Clone)]
pub(super) struct StateMachine {
    current: Snapshot,
    database: Database,
    writer: Writer,
    published: watch::Sender<Arc<ClusterState>>,
}

impl StateMachine {
    pub(super) async fn open(
        database: Database,
        writer: Writer,
        published: watch::Sender<Arc<ClusterState>>,
    ) -> io::Result<Self> {
        let current = database.read(Snapshot::load).await?.unwrap_or_default();
        let machine = Self { current, database, writer, published };
        machine.publish();
        Ok(machine)
    }

    /// When Raft restarts in a running process, it replays states that the member has already acted on. Those are
    /// not published again, because an old table would make the member drop copies that it holds.
    fn publish(&self) {
        self.published.send_if_modified(|published| {
            let is_forward = self.current.state.revision >= published.revision;
            if is_forward {
                *published = Arc::new(self.current.state.clone());
            }
            is_forward
        });
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Snapshot;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        let meta = self.current.meta();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut responders = Vec::new();
        while let Some((entry, responder)) = entries.try_next().await? {
            self.current.apply(entry.into());
            responders.extend(responder);
        }
        // The state is published first, so that a proposer finds its command's effect there.
        self.publish();
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, _: &SnapshotMetaOf<Types>, snapshot: Snapshot) -> io::Result<()> {
        let snapshot = snapshot.checked()?;
        snapshot.clone().save(&self.writer).await?;
        self.current = snapshot;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, Snapshot>>> {
        Ok(self.database.read(Snapshot::load).await?.map(Snapshot::with_meta))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, Snapshot>> {
        self.current.clone().save(&self.writer).await?;
        Ok(self.current.clone().with_meta())
    }
}

#[test]
fn a_snapshot_that_lacks_a_partition_is_refused() {
    let mut snapshot = <Snapshot>::default().checked().unwrap();
    snapshot.state.table.pop();
    assert!(snapshot.checked().is_err());
}
