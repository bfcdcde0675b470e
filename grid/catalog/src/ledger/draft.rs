//! The changes of one commit, as they build up over what the store holds.

use filbert_core::reconcile::Key;
use filbert_protocol::Data;
use indexmap::IndexMap;

use super::{
    index::Delta,
    log::{Item, Origin, Past},
    notes::{self, Condition, Entry, Form},
    reader::{Reader, checked},
};
use crate::{
    conflict,
    record::{Id, Record},
    store::{Batch, Result, Row},
};

/// How much of the content that one commit replaces is read, for the log and the watchers.
const MAX_REPLACED_BYTES: usize = 128 << 20;
const PREFETCHED_BYTES: usize = 16 << 20;

pub(super) struct Draft<'a> {
    pub(super) reader: Reader<'a>,
    logging: Logging,
    slots: IndexMap<Id, Slot>,
    commit: Commit,
    replaced_bytes: usize,
    /// Whether the change at hand is that of a user of this keeper.
    pub(super) is_local: bool,
    /// The ids that have got a new sound entry, since this was last taken.
    pub(super) changed: Vec<Changed>,
}

/// What a draft must know to make its items for the log.
#[derive(Clone, Copy)]
pub(super) struct Logging {
    /// The number of the last change before the draft.
    pub(super) last: u64,
    /// In microseconds since 1970.
    pub(super) now: u64,
    /// How much replaced content the log may keep.
    pub(super) max_bytes: u64,
}

/// An id that other keepers should hear of.
#[derive(Debug)]
pub(crate) struct Changed {
    pub(crate) id: Id,
    /// Otherwise only its version is new.
    pub(crate) has_new_content: bool,
}

/// What one commit does to one id's entry.
pub(super) struct Transition {
    pub(super) id: Id,
    pub(super) before: Option<Entry>,
    pub(super) after: Option<Entry>,
}

/// An id whose content changed.
pub struct ContentChange {
    pub id: Id,
    /// `None` if the record was deleted.
    pub record: Option<Data>,
    /// Whether the id had a record before.
    pub had_one: bool,
    /// That record, if it was read.
    pub old: Option<Data>,
}

/// One id's state in the store, and in the draft.
struct Slot {
    before: Option<Entry>,
    after: Option<Entry>,
    /// New content, or `Some(None)` for none.
    body: Option<Option<Data>>,
    /// The content of `before`, if it was read ahead.
    prefetched: Option<Vec<u8>>,
    /// What the store's service has put in its table, which then need not be written again.
    written_by_service: Option<Option<Row>>,
}

/// A draft, ready to commit.
#[derive(Default)]
pub(super) struct Commit {
    pub(super) batch: Batch,
    pub(super) deltas: Vec<Delta>,
    pub(super) transitions: Vec<Transition>,
    /// What watchers are to be told.
    pub(super) events: Vec<ContentChange>,
    /// The ids whose old entries were unreadable. No delta can take those out of their sketches.
    pub(super) unreadable: Vec<Id>,
    pub(super) items: Vec<Item>,
    /// See [`Extent::forgotten`](super::log::Extent::forgotten).
    pub(super) forgotten: u64,
    /// Records have appeared or gone in a way that `events` does not tell in full.
    pub(super) has_untold_changes: bool,
}

impl Slot {
    fn new(before: Option<Entry>) -> Self {
        Self { after: before.clone(), before, body: None, prefetched: None, written_by_service: None }
    }
}

impl<'a> Draft<'a> {
    /// Reads the entries of these ids in one call. Any other is read when it is needed.
    pub(super) fn new(reader: Reader<'a>, logging: Logging, ids: Vec<Id>) -> Result<Self> {
        let entries = reader.entries_of(&ids)?;
        let slots = ids.into_iter().zip(entries.into_iter().map(Slot::new)).collect();
        Ok(Self {
            reader,
            logging,
            slots,
            commit: Commit::default(),
            replaced_bytes: 0,
            is_local: false,
            changed: Vec::new(),
        })
    }

    /// Reads in one call the rows that these new contents are likely to replace.
    pub(super) fn prefetch<'c>(&mut self, contents: impl Iterator<Item = (&'c Id, Option<&'c Data>)>) -> Result<()> {
        let is_replaced = |&(id, body): &(&Id, Option<&Data>)| {
            let stamp = self.slots.get(id).and_then(|slot| slot.before.as_ref()).map(|entry| entry.version.stamp);
            !conflict::is_conflict(id) && stamp.is_some_and(|stamp| !stamp.is_tombstone() && !stamp.describes(body))
        };
        let ids = Vec::from_iter(contents.filter(is_replaced).map(|(id, _)| id.clone()));
        if ids.len() > 1 {
            for (id, row) in ids.iter().zip(self.reader.rows(&ids, PREFETCHED_BYTES)?) {
                self.slots[id].prefetched = row;
            }
        }
        Ok(())
    }

    pub(super) fn entry(&mut self, id: &Id) -> Result<Option<Entry>> {
        Ok(self.slot(id)?.after.clone())
    }

    /// `None` if the id has no entry, or its content fails its hash.
    pub(super) fn record(&mut self, id: &Id) -> Result<Option<Record>> {
        let reader = self.reader;
        match self.slot(id)? {
            Slot { after: None | Some(Entry { condition: Condition::Damaged, .. }), .. } => Ok(None),
            Slot { after: Some(entry), body: None, prefetched: Some(row), .. } => {
                Ok(checked(id, entry, Some(entry.form.wrap(row))))
            }
            Slot { after: Some(entry), body: None, .. } => reader.record(id, entry),
            Slot { after: Some(entry), body: Some(body), .. } => {
                Ok(Some(Record { id: id.clone(), version: entry.version.clone(), body: body.clone() }))
            }
        }
    }

    /// Whether the store's row is about to be replaced.
    pub(super) fn is_rewritten(&self, id: &Id) -> bool {
        self.slots.get(id).is_some_and(|slot| slot.body.is_some())
    }

    pub(super) fn put(&mut self, Record { id, version, body }: Record) -> Result<()> {
        let form = body.as_ref().map_or(Form::Opaque, |body| Form::unwrap(body).0);
        self.replace(&id, Some(Entry { version, condition: Condition::Sound, form, change: 0 }), body)
    }

    /// Notes what the store's service has put in its table.
    pub(super) fn note_row(&mut self, id: &Id, row: Option<Row>) -> Result<()> {
        self.slot(id).map(|slot| slot.written_by_service = Some(row))
    }

    /// Changes an entry, and leaves its content as it is.
    pub(super) fn note(&mut self, id: &Id, entry: Entry) -> Result<()> {
        let slot = self.slot(id)?;
        let entry = Entry { change: slot.after.as_ref().map_or(0, |held| held.change), ..entry };
        let is_news = entry.is_sound() && slot.after.as_ref() != Some(&entry);
        slot.after = Some(entry);
        self.changed.extend(is_news.then(|| Changed { id: id.clone(), has_new_content: false }));
        Ok(())
    }

    /// Leaves no trace of an id.
    pub(super) fn forget(&mut self, id: &Id) -> Result<()> {
        self.replace(id, None, None)
    }

    pub(super) fn finish(self, key: Key) -> Commit {
        let mut commit = self.commit;
        commit.transitions.reserve(self.slots.len());
        for (id, Slot { before, after, body, written_by_service, .. }) in self.slots {
            let is_unsound = |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| !entry.is_sound());
            let unreadable = before.as_ref().is_some_and(|entry| *entry == Entry::read(&[]));
            if before == after && body.is_none() && !unreadable {
                continue;
            }
            let Batch { records, notes, .. } = &mut commit.batch;
            notes.push((notes::entry_key(&id), after.as_ref().map(Entry::note)));
            if is_unsound(&before) || is_unsound(&after) {
                notes.push((notes::key(notes::UNSOUND, &id), is_unsound(&after).then(Vec::new)));
                commit.has_untold_changes = true;
            }
            let bare = body.as_ref().map(|body| body.as_ref().map(|body| Form::unwrap(body).1.to_vec()));
            match bare {
                Some(bare) if conflict::is_conflict(&id) => notes.push((notes::key(notes::CONFLICTS, &id), bare)),
                Some(bare) => {
                    let own = after.as_ref().and_then(|entry| entry.version.stamp.own);
                    let row = bare.map(|bare| Row::new(bare, own));
                    if written_by_service.is_none_or(|written| !is_same_row(written.as_ref(), row.as_ref())) {
                        records.push((id.to_string(), row));
                    }
                }
                None => {}
            }
            commit.deltas.extend(before.iter().map(|entry| Delta::new(key, &id, entry, false)));
            commit.deltas.extend(after.iter().map(|entry| Delta::new(key, &id, entry, true)));
            commit.unreadable.extend(unreadable.then(|| id.clone()));
            commit.transitions.push(Transition { id, before, after });
        }
        commit
    }

    fn replace(&mut self, id: &Id, mut entry: Option<Entry>, body: Option<Data>) -> Result<()> {
        let held = self.entry(id)?;
        let content = |entry: &Option<Entry>| entry.as_ref().map_or(0, |entry| entry.version.stamp.hash);
        let mut change = held.as_ref().map_or(0, |held| held.change);
        // A first tombstone is logged too, since a reader of the log may have had the id from before a purge.
        if content(&held) != content(&entry) || held.is_none() && entry.is_some() {
            let old = self.log(id, held.as_ref(), entry.as_ref())?;
            change = self.logging.last + self.commit.items.len() as u64;
            let event = ContentChange { id: id.clone(), record: body.clone(), had_one: content(&held) != 0, old };
            let is_event = content(&held) != content(&entry) && !conflict::is_conflict(id);
            self.commit.has_untold_changes |= is_event && event.had_one && event.old.is_none();
            self.commit.events.extend(is_event.then_some(event));
        }
        match &mut entry {
            Some(entry) => entry.change = change,
            None => self.commit.forgotten = self.commit.forgotten.max(change),
        }
        self.changed
            .extend((entry.is_some() && held != entry).then(|| Changed { id: id.clone(), has_new_content: true }));
        let slot = self.slot(id)?;
        slot.after = entry;
        slot.body = Some(body);
        Ok(())
    }

    /// Makes the item for a change of content, and returns the content that is replaced.
    fn log(&mut self, id: &Id, held: Option<&Entry>, new: Option<&Entry>) -> Result<Option<Data>> {
        let Logging { now, max_bytes, .. } = self.logging;
        let Some(new) = new.map(|new| &new.version).filter(|_| !conflict::is_conflict(id)) else {
            let origin = if self.is_local { Origin::Here } else { Origin::Elsewhere };
            self.commit.items.push(Item { id: id.clone(), written: now, origin, replaced: None });
            return Ok(None);
        };
        let old = if self.replaced_bytes < MAX_REPLACED_BYTES { self.record(id)? } else { None };
        let old_body = old.as_ref().and_then(|old| old.body.clone());
        self.replaced_bytes += old_body.as_ref().map_or(0, Data::size);
        let replaced = old.zip(held).filter(|_| self.replaced_bytes as u64 <= max_bytes);
        let replaced = replaced.map(|(old, held)| Past { version: old.version, body: old.body, change: held.change });
        let written = new.time_of_writing();
        let origin = match held {
            Some(_) if replaced.is_none() => Origin::AfterGap,
            _ if self.is_local => Origin::Here,
            // A record without a time may have been written long before it came here.
            _ if written.is_none() => Origin::AfterGap,
            _ if new.skips_over(held.map(|held| &held.version)) => Origin::AfterGap,
            _ => Origin::Elsewhere,
        };
        let written = written.map_or(now, |time| time.min(now));
        self.commit.items.push(Item { id: id.clone(), written, origin, replaced });
        Ok(old_body)
    }

    fn slot(&mut self, id: &Id) -> Result<&mut Slot> {
        use indexmap::map::Entry::{Occupied, Vacant};
        Ok(match self.slots.entry(id.clone()) {
            Occupied(slot) => slot.into_mut(),
            Vacant(place) => place.insert(Slot::new(self.reader.entry(id)?)),
        })
    }
}

/// A column of versions that takes no null has zero for none.
fn is_same_row(written: Option<&Row>, wanted: Option<&Row>) -> bool {
    written.map(|row| (&row.record, row.version.unwrap_or(0)))
        == wanted.map(|row| (&row.record, row.version.unwrap_or(0)))
}
