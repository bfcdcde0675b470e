//! The Raft log and vote.
//!
//! The log is short, since a snapshot replaces it every few hundred entries. So all of it is kept in memory, where
//! Raft can read an entry as soon as it has appended it. The [`Writer`] repeats each change in the control file,
//! which is read only when Raft starts.

use std::{collections::BTreeMap, fmt::Debug, io, ops::RangeBounds, sync::Arc};

use bytes::Bytes;
use filbert_io::database::{Database, DiskError, existing};
use filbert_protocol::codec::{self, Malformed};
use openraft::{
    LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
};
use parking_lot::Mutex;
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Types,
    types::{Entry, LogId, RaftEntry, RaftVote, Vote, entry_id, log_id},
    writer::Writer,
};
use crate::link::EntryId;

pub(super) const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("raft-entries");
pub(super) const SLOTS: TableDefinition<u8, &[u8]> = TableDefinition::new("raft-slots");

/// The single values that Raft keeps beside its entries.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Vote = 0,
    Committed = 1,
    Purged = 2,
    /// This is only read. It is removed when the next snapshot is stored.
    SnapshotOfFormat1 = 3,
    Snapshot = 4,
}

impl Slot {
    pub(super) fn get<T: DeserializeOwned>(
        self,
        slots: &impl ReadableTable<u8, &'static [u8]>,
    ) -> Result<Option<T>, DiskError> {
        Ok(slots.get(self as u8)?.map(|bytes| codec::decode(bytes.value())).transpose()?)
    }

    pub(super) fn set(self, transaction: &WriteTransaction, value: &impl Serialize) -> Result<(), DiskError> {
        transaction.open_table(SLOTS)?.insert(self as u8, &*codec::encode(value))?;
        Ok(())
    }
}

/// Removes the vote, the log and the snapshot.
pub(in crate::control) fn erase(transaction: &WriteTransaction) -> Result<(), DiskError> {
    transaction.open_table(ENTRIES)?.retain(|_, _| false)?;
    Ok(transaction.open_table(SLOTS)?.retain(|_, _| false)?)
}

/// All that Raft stores, except its snapshot.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) vote: Option<Vote>,
    /// The last entry that this member knows to be committed.
    pub(super) committed: Option<EntryId>,
    /// The last entry that was removed because a snapshot covers it.
    purged: Option<EntryId>,
    /// Each is an encoded [`Entry`], under its index.
    pub(super) entries: BTreeMap<u64, Bytes>,
}

impl Contents {
    pub(super) fn load(transaction: &ReadTransaction) -> Result<Self, DiskError> {
        let mut contents = Self::default();
        if let Some(slots) = existing(transaction.open_table(SLOTS))? {
            contents.vote = Slot::Vote.get(&slots)?;
            contents.committed = Slot::Committed.get(&slots)?.flatten();
            contents.purged = Slot::Purged.get(&slots)?;
        }
        if let Some(entries) = existing(transaction.open_table(ENTRIES))? {
            for row in entries.iter()? {
                let (index, entry) = row?;
                contents.entries.insert(index.value(), Bytes::copy_from_slice(entry.value()));
            }
        }
        Ok(contents)
    }

    pub(super) fn entries_in(&self, range: impl RangeBounds<u64>) -> impl Iterator<Item = Result<Entry, Malformed>> {
        self.entries.iter().filter(move |(index, _)| range.contains(index)).map(|(_, entry)| codec::decode(entry))
    }

    /// The id of the last entry, even if that has been purged.
    pub(super) fn end(&self) -> Result<Option<EntryId>, Malformed> {
        let last = self.entries.last_key_value().map(|(_, entry)| codec::decode::<Entry>(entry)).transpose()?;
        Ok(last.map(|entry| entry.id).or(self.purged))
    }
}

#[derive(Clone)]
pub(super) struct Log {
    contents: Arc<Mutex<Contents>>,
    writer: Writer,
}

impl Log {
    pub(super) async fn open(database: &Database, writer: Writer) -> io::Result<Self> {
        Ok(Self { contents: Arc::new(Mutex::new(database.read(Contents::load).await?)), writer })
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<RaftEntry>> {
        self.contents.lock().entries_in(range).map(|entry| Ok(entry?.into())).collect()
    }

    async fn read_vote(&mut self) -> io::Result<Option<RaftVote>> {
        Ok(self.contents.lock().vote.map(RaftVote::from))
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents.lock();
        Ok(LogState { last_log_id: contents.end()?.map(log_id), last_purged_log_id: contents.purged.map(log_id) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &RaftVote) -> io::Result<()> {
        let vote = Vote::from(vote);
        // The vote is written twice, because one bit without a checksum says which of redb's last two commits counts.
        for _ in 0..2 {
            self.writer.write(move |transaction| Slot::Vote.set(transaction, &vote)).await?;
        }
        self.contents.lock().vote = Some(vote);
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let committed = committed.map(entry_id);
        self.contents.lock().committed = committed;
        // The leader would tell a restarted member again, so this needs no sync of its own.
        self.writer.queue_unsynced(move |transaction| Slot::Committed.set(transaction, &committed)).await;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.contents.lock().committed.map(log_id))
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = RaftEntry> + Send,
    {
        let encode = |entry: RaftEntry| (entry.log_id.index, codec::encode(&Entry::from(entry)).freeze());
        let entries = Vec::from_iter(entries.into_iter().map(encode));
        self.contents.lock().entries.extend(entries.iter().cloned());
        let insert = move |transaction: &WriteTransaction| {
            let mut table = transaction.open_table(ENTRIES)?;
            entries.iter().try_for_each(|(index, entry)| Ok(table.insert(index, &**entry).map(drop)?))
        };
        self.writer.queue(insert, flushed).await;
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let first_gone = last.map_or(0, |last| last.index + 1);
        self.contents.lock().entries.retain(|&index, _| index < first_gone);
        let remove = move |transaction: &WriteTransaction| {
            Ok(transaction.open_table(ENTRIES)?.retain_in(first_gone.., |_, _| false)?)
        };
        self.writer.write(remove).await
    }

    async fn purge(&mut self, last_gone: LogId) -> io::Result<()> {
        let last_gone = entry_id(last_gone);
        {
            let mut contents = self.contents.lock();
            contents.entries.retain(|&index, _| index > last_gone.index);
            contents.purged = Some(last_gone);
        }
        let remove = move |transaction: &WriteTransaction| {
            transaction.open_table(ENTRIES)?.retain_in(..=last_gone.index, |_, _| false)?;
            Slot::Purged.set(transaction, &last_gone)
        };
        // Nothing waits for this. After a crash, Raft finds the snapshot and purges again.
        self.writer.queue(remove, IOFlushed::noop()).await;
        Ok(())
    }
}
