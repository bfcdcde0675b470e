//! The Raft log and vote, in redb.

use std::{
    fmt::Debug,
    io,
    ops::{Bound, RangeBounds},
};

use filbert_io::database::{Database, DiskError, existing};
use filbert_protocol::codec;
use openraft::{
    LogState, RaftLogReader,
    storage::{IOFlushed, RaftLogStorage},
    type_config::alias::{EntryOf, LogIdOf, VoteOf},
};
use redb::{Durability, ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};

use super::Types;

pub(super) const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("raft-entries");
const SLOTS: TableDefinition<u8, &[u8]> = TableDefinition::new("raft-slots");

/// The single values that Raft keeps beside its entries.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Vote = 0,
    Committed = 1,
    Purged = 2,
    Snapshot = 3,
}

impl Slot {
    pub(super) fn get<T: DeserializeOwned>(self, transaction: &ReadTransaction) -> Result<Option<T>, DiskError> {
        let Some(slots) = existing(transaction.open_table(SLOTS))? else { return Ok(None) };
        Ok(slots.get(self as u8)?.map(|bytes| codec::decode(bytes.value())).transpose()?)
    }

    pub(super) fn set(self, transaction: &WriteTransaction, value: &impl Serialize) -> Result<(), DiskError> {
        transaction.open_table(SLOTS)?.insert(self as u8, &*codec::encode(value))?;
        Ok(())
    }
}

pub(in crate::control) fn erase(transaction: &WriteTransaction) -> Result<(), DiskError> {
    transaction.open_table(ENTRIES)?.retain(|_, _| false)?;
    Ok(transaction.open_table(SLOTS)?.retain(|_, _| false)?)
}

#[derive(Clone)]
pub(super) struct Log(Database);

impl Log {
    pub(super) async fn open(database: Database) -> io::Result<Self> {
        database.write(|transaction| Ok(transaction.open_table(ENTRIES).map(drop)?)).await?;
        Ok(Self(database))
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let range: (Bound<u64>, Bound<u64>) = (range.start_bound().cloned(), range.end_bound().cloned());
        let read = self.0.read(move |transaction| {
            transaction.open_table(ENTRIES)?.range(range)?.map(|entry| Ok(codec::decode(entry?.1.value())?)).collect()
        });
        Ok(read.await?)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.0.read(|transaction| Slot::Vote.get(transaction)).await?)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let read = self.0.read(|transaction| {
            let last_purged_log_id = Slot::Purged.get(transaction)?;
            let entries = transaction.open_table(ENTRIES)?;
            let last = entries.last()?.map(|(_, entry)| codec::decode::<EntryOf<Types>>(entry.value())).transpose()?;
            Ok(LogState { last_log_id: last.map(|entry| entry.log_id).or(last_purged_log_id), last_purged_log_id })
        });
        Ok(read.await?)
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, &vote: &VoteOf<Types>) -> io::Result<()> {
        // Twice, because one bit without a checksum says which of redb's last two commits counts.
        for _ in 0..2 {
            self.0.write(move |transaction| Slot::Vote.set(transaction, &vote)).await?;
        }
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        let write = self.0.write(move |transaction| {
            // Only a head start after a restart, so it can wait for the next sync.
            transaction.set_durability(Durability::None)?;
            Slot::Committed.set(transaction, &committed)
        });
        Ok(write.await?)
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(self.0.read(|transaction| Slot::Committed.get(transaction)).await?.flatten())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        let entries = Vec::from_iter(entries.into_iter().map(|entry| (entry.log_id.index, codec::encode(&entry))));
        let write = self.0.write(move |transaction| {
            let mut table = transaction.open_table(ENTRIES)?;
            entries.iter().try_for_each(|(index, entry)| Ok(table.insert(index, &**entry).map(drop)?))
        });
        write.await?;
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let first_gone = last.map_or(0, |last| last.index + 1);
        let write = self
            .0
            .write(move |transaction| Ok(transaction.open_table(ENTRIES)?.retain_in(first_gone.., |_, _| false)?));
        Ok(write.await?)
    }

    async fn purge(&mut self, last_gone: LogIdOf<Types>) -> io::Result<()> {
        let write = self.0.write(move |transaction| {
            transaction.open_table(ENTRIES)?.retain_in(..=last_gone.index, |_, _| false)?;
            Slot::Purged.set(transaction, &last_gone)
        });
        Ok(write.await?)
    }
}
