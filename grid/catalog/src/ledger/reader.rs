//! What can be read from a store without its index. These calls block.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use filbert_core::reconcile::{IdHash, report::Slice};
use filbert_protocol::{Data, PartitionId};

use super::notes::{self, Condition, Entry};
use crate::{
    conflict,
    record::{Id, Listing, Record, check_id},
    store::{LocalStore, Result, StoreError},
};

/// Records are read in steps of so many, since it is not known ahead how many will fit.
const IDS_PER_READ: usize = 128;
const IDS_PER_COPY: usize = 4096;

/// What a store gives for an id.
pub(crate) enum ReadResult {
    Absent,
    /// A record or a tombstone.
    Found(Record),
    /// The record is known to be damaged.
    Damaged(Id),
    /// The content is not what the entry says, or a commit came between reading the two.
    Mismatch(Id),
}

/// Some of a store's ids, or their records, in order.
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// The id from which to go on, if there may be more.
    pub(crate) next: Option<String>,
}

impl ReadResult {
    pub(crate) fn found(self) -> Option<Record> {
        if let Self::Found(record) = self { Some(record) } else { None }
    }

    pub(crate) fn id(&self) -> Option<&Id> {
        match self {
            Self::Absent => None,
            Self::Found(Record { id, .. }) | Self::Damaged(id) | Self::Mismatch(id) => Some(id),
        }
    }

    pub(crate) fn mismatch(&self) -> Option<&Id> {
        if let Self::Mismatch(id) = self { Some(id) } else { None }
    }

    pub(crate) fn size(&self) -> usize {
        if let Self::Found(record) = self { record.size() } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) store: &'a dyn LocalStore,
    /// Whether the store is the service's own, so that its rows may change behind Filbert's back.
    pub(super) is_user_store: bool,
    /// Counts the entries that were read in walks, and not looked up.
    pub(super) walked: &'a AtomicU64,
}

impl Reader<'_> {
    pub(super) fn entry(self, id: &str) -> Result<Option<Entry>> {
        Ok(self.store.note(&notes::entry_key(id))?.map(|note| Entry::read(&note)))
    }

    pub(super) fn entries_of<'a>(self, ids: impl IntoIterator<Item = &'a Id>) -> Result<Vec<Option<Entry>>> {
        let keys = Vec::from_iter(ids.into_iter().map(|id| notes::entry_key(id)));
        let found = Some(self.store.notes_by_key(&keys)?).filter(|found| found.len() == keys.len());
        let found =
            found.ok_or_else(|| StoreError::Failed("`notes_by_key` did not give one result for each key".into()))?;
        Ok(found.iter().map(|note| note.as_deref().map(Entry::read)).collect())
    }

    pub(super) fn has_entries(self) -> Result<bool> {
        let mut has_entries = false;
        self.store.notes(notes::ENTRIES, &mut |key, _| {
            has_entries = key.starts_with(notes::ENTRIES);
            false
        })?;
        Ok(has_entries)
    }

    /// The entry's record, unless its content fails its hash.
    pub(super) fn record(self, id: &Id, entry: &Entry) -> Result<Option<Record>> {
        let bare = match entry.version.stamp.is_tombstone() {
            true => None,
            false if conflict::is_conflict(id) => self.store.note(&notes::key(notes::CONFLICTS, id))?,
            false => self.store.record(id)?.map(|row| row.record),
        };
        Ok(checked(id, entry, bare.map(|bare| entry.form.wrap(&bare))))
    }

    /// The first of these ids, up to about `max_bytes`.
    pub(super) fn records(self, ids: &[Id], max_bytes: usize) -> Result<Vec<ReadResult>> {
        let mut found = Vec::new();
        let mut bytes = 0;
        while found.len() < ids.len() {
            let ids = &ids[found.len()..ids.len().min(found.len() + IDS_PER_READ)];
            let rows = self.rows(ids, max_bytes - bytes)?;
            let entries = self.entries_of(&ids[..rows.len()])?;
            for ((id, row), entry) in ids.iter().zip(rows).zip(entries) {
                let result = match row {
                    Some(_) if self.may_be_untracked(id, entry.as_ref()) => ReadResult::Mismatch(id.clone()),
                    Some(row) if entry.as_ref().is_some_and(|entry| !entry.version.stamp.is_tombstone()) => {
                        classify(id, entry, |entry| Ok(checked(id, entry, Some(entry.form.wrap(&row)))))?
                    }
                    _ => classify(id, entry, |entry| self.record(id, entry))?,
                };
                bytes += result.size();
                found.push(result);
                if bytes >= max_bytes {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    /// The rows of the first of these ids, and of one at least. A conflict has none, and no store is asked for its id.
    pub(super) fn rows(self, ids: &[Id], max_bytes: usize) -> Result<Vec<Option<Vec<u8>>>> {
        let ids = Vec::from_iter(ids.iter().take_while(|id| !conflict::is_conflict(id)).map(|id| &**id));
        let mut rows = Vec::new();
        let mut bytes = 0;
        self.store.records_by_id(&ids, &mut |row| {
            bytes += rows.push_mut(row.map(|row| row.record)).as_ref().map_or(0, Vec::len);
            bytes < max_bytes
        })?;
        rows.resize(rows.len().min(ids.len()).max(1), None);
        Ok(rows)
    }

    /// The records from the id `from` on, and the damaged ids among them.
    pub(super) fn page(self, from: &str, limit: usize, max_bytes: usize) -> Result<Page<ReadResult>> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        let mut next = None;
        self.store.records(from, &mut |id, row| {
            if rows.len() == limit || bytes >= max_bytes {
                next = Some(id.to_owned());
            } else {
                bytes += id.len() + row.record.len();
                rows.push((Id::from(id), row.record));
            }
            next.is_none()
        })?;
        // A damaged record may have lost its row, and must not be passed over for that.
        self.store.notes(&notes::key(notes::UNSOUND, from), &mut |key, _| {
            let id = key.strip_prefix(notes::UNSOUND).map(String::from_utf8_lossy);
            let Some(id) = id.filter(|id| next.as_deref().is_none_or(|next| &**id < next)) else { return false };
            if !conflict::is_conflict(&id) {
                rows.push((Id::from(id), Vec::new()));
            }
            true
        })?;
        rows.sort_by(|(one, _), (other, _)| one.cmp(other));
        rows.dedup_by(|(one, _), (other, _)| one == other);
        let entries = self.entries_of(rows.iter().map(|(id, _)| id))?;
        let read = |((id, bare), entry): ((Id, Vec<u8>), Option<Entry>)| match entry {
            entry if self.may_be_untracked(&id, entry.as_ref()) => Ok(ReadResult::Mismatch(id)),
            entry => classify(&id, entry, |entry| Ok(checked(&id, entry, Some(entry.form.wrap(&bare))))),
        };
        Ok(Page { items: rows.into_iter().zip(entries).map(read).collect::<Result<_>>()?, next })
    }

    /// Whether a row with this id, if there is one, was added by the service whose store this is.
    pub(super) fn may_be_untracked(self, id: &str, entry: Option<&Entry>) -> bool {
        let has_no_row = |entry: &Entry| entry.is_sound() && entry.version.stamp.is_tombstone();
        self.is_user_store && entry.is_none_or(has_no_row) && check_id(id).is_ok()
    }

    /// Up to `limit` ids of records from `from` on.
    pub(super) fn record_ids(self, from: &str, limit: usize) -> Result<Page<Id>> {
        let mut ids = Vec::new();
        self.store.records(from, &mut |id, _| {
            ids.push(Id::from(id));
            ids.len() <= limit
        })?;
        let next = if ids.len() > limit { ids.pop().map(|id| id.to_string()) } else { None };
        Ok(Page { items: ids, next })
    }

    /// Up to `limit` ids of the notes of one kind, from `from` on, that begin with `prefix`.
    pub(super) fn ids(self, kind: &[u8], prefix: &str, from: &str, limit: usize) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        let start = notes::key(kind, prefix);
        self.store.notes(&notes::key(kind, from.max(prefix)), &mut |key, _| {
            let fits = key.starts_with(&start);
            ids.extend(fits.then(|| Id::from(String::from_utf8_lossy(&key[kind.len()..]))));
            fits && ids.len() < limit
        })?;
        Ok(ids)
    }

    /// The sound entries with this id hash: nearly always one at most.
    pub(super) fn look_up(self, partition: PartitionId, hash: IdHash) -> Result<Vec<Listing>> {
        self.entries(partition, Slice::only(hash), usize::MAX).map(listings)
    }

    pub(super) fn walk(self, partition: PartitionId, slice: Slice) -> Result<Vec<(Id, Entry)>> {
        let entries = self.entries(partition, slice, usize::MAX)?;
        self.walked.fetch_add(entries.len() as u64, Relaxed);
        Ok(entries)
    }

    /// The first records and tombstones of a slice, up to about `max_bytes`, and the id hash from which to go on. A record
    /// that is damaged, or is being written just now, is left out.
    pub(super) fn copy(
        self,
        partition: PartitionId,
        slice: Slice,
        max_bytes: usize,
    ) -> Result<(Vec<Record>, Option<IdHash>)> {
        let entries = self.entries(partition, slice, IDS_PER_COPY)?;
        let ids = Vec::from_iter(entries.iter().map(|(id, _)| id.clone()));
        let mut records = Vec::new();
        let (mut read, mut bytes) = (0, 0);
        while read < ids.len() && bytes < max_bytes {
            let rows = self.rows(&ids[read..], max_bytes - bytes)?;
            for ((id, entry), row) in entries[read..].iter().zip(rows) {
                let record = match row {
                    _ if !entry.is_sound() => None,
                    Some(row) => checked(id, entry, Some(entry.form.wrap(&row))),
                    None => self.record(id, entry)?,
                };
                read += 1;
                bytes += record.as_ref().map_or(0, Record::size);
                records.extend(record);
            }
        }
        let last = ids[..read].last().filter(|_| read < ids.len() || read == IDS_PER_COPY);
        Ok((records, last.and_then(|id| IdHash::of(id.as_bytes()).0.checked_add(1)).map(IdHash)))
    }

    pub(super) fn entries(self, partition: PartitionId, slice: Slice, limit: usize) -> Result<Vec<(Id, Entry)>> {
        let mut entries = Vec::new();
        self.store.notes(&notes::entries_from(partition, slice.first), &mut |key, note| {
            let within = notes::entry_of(partition, key).filter(|&(hash, _)| hash <= slice.last);
            let Some((hash, id)) = within else { return false };
            // An id that does not fit its hash is damaged, and may by now spell another record's.
            if hash == IdHash::of(id.as_bytes()) {
                entries.push((id, Entry::read(note)));
            }
            entries.len() < limit
        })?;
        Ok(entries)
    }
}

/// The entries that others are told of.
pub(super) fn listings(entries: Vec<(Id, Entry)>) -> Vec<Listing> {
    entries
        .into_iter()
        .filter(|(_, entry)| entry.is_sound())
        .map(|(id, entry)| Listing { id, version: entry.version })
        .collect()
}

pub(super) fn checked(id: &Id, entry: &Entry, body: Option<Data>) -> Option<Record> {
    Some(Record { id: id.clone(), version: entry.version.clone(), body }).filter(Record::is_intact)
}

fn classify(id: &Id, entry: Option<Entry>, read: impl FnOnce(&Entry) -> Result<Option<Record>>) -> Result<ReadResult> {
    Ok(match entry {
        None | Some(Entry { condition: Condition::Suspect, .. }) => ReadResult::Absent,
        Some(Entry { condition: Condition::Damaged, .. }) => ReadResult::Damaged(id.clone()),
        Some(entry) => read(&entry)?.map_or_else(|| ReadResult::Mismatch(id.clone()), ReadResult::Found),
    })
}
