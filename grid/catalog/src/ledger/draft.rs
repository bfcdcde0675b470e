//! The changes of one commit, as they build up over what the store holds.

use filbert_core::reconcile::Key;
use filbert_protocol::Data;
use indexmap::IndexMap;

use super::{
    index::Delta,
    notes::{self, Condition, Entry, Form},
    reader::Reader,
};
use crate::{
    conflict,
    record::{Id, Record},
    store::{Batch, Result, Row},
};

pub(super) struct Draft<'a> {
    pub(super) reader: Reader<'a>,
    slots: IndexMap<Id, Slot>,
    events: Vec<ContentChange>,
    /// The ids that have got a new sound entry, since this was last taken.
    pub(super) changed: Vec<Changed>,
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
}

/// One id's state in the store, and in the draft.
struct Slot {
    before: Option<Entry>,
    after: Option<Entry>,
    /// New content, or `Some(None)` for none.
    body: Option<Option<Data>>,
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
}

impl<'a> Draft<'a> {
    /// Reads the entries of these ids in one call. Any other is read when it is needed.
    pub(super) fn new(reader: Reader<'a>, ids: Vec<Id>) -> Result<Self> {
        let entries = reader.entries_of(&ids)?;
        let slot = |before: Option<Entry>| Slot { after: before.clone(), before, body: None };
        let slots = ids.into_iter().zip(entries.into_iter().map(slot)).collect();
        Ok(Self { reader, slots, events: Vec::new(), changed: Vec::new() })
    }

    pub(super) fn entry(&mut self, id: &Id) -> Result<Option<Entry>> {
        Ok(self.slot(id)?.after.clone())
    }

    /// `None` if the id has no entry, or its content fails its hash.
    pub(super) fn record(&mut self, id: &Id) -> Result<Option<Record>> {
        let reader = self.reader;
        match self.slot(id)? {
            Slot { after: None | Some(Entry { condition: Condition::Damaged, .. }), .. } => Ok(None),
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
        self.replace(&id, Some(Entry { version, condition: Condition::Sound, form }), body)
    }

    /// Changes an entry, and leaves its content as it is.
    pub(super) fn note(&mut self, id: &Id, entry: Entry) -> Result<()> {
        let slot = self.slot(id)?;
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
        let mut commit = Commit { events: self.events, ..Commit::default() };
        commit.transitions.reserve(self.slots.len());
        for (id, Slot { before, after, body }) in self.slots {
            let is_unsound = |entry: &Option<Entry>| entry.as_ref().is_some_and(|entry| !entry.is_sound());
            let unreadable = before.as_ref().is_some_and(|entry| *entry == Entry::read(&[]));
            if before == after && body.is_none() && !unreadable {
                continue;
            }
            let Batch { records, notes } = &mut commit.batch;
            notes.push((notes::entry_key(&id), after.as_ref().map(notes::seal)));
            if is_unsound(&before) || is_unsound(&after) {
                notes.push((notes::key(notes::UNSOUND, &id), is_unsound(&after).then(Vec::new)));
            }
            let bare = body.as_ref().map(|body| body.as_ref().map(|body| Form::unwrap(body).1.to_vec()));
            match bare {
                Some(bare) if conflict::is_conflict(&id) => notes.push((notes::key(notes::CONFLICTS, &id), bare)),
                Some(bare) => {
                    let own = after.as_ref().and_then(|entry| entry.version.stamp.own);
                    records.push((id.to_string(), bare.map(|bare| Row::new(bare, own))));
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

    fn replace(&mut self, id: &Id, entry: Option<Entry>, body: Option<Data>) -> Result<()> {
        let slot = self.slot(id)?;
        let content = |entry: &Option<Entry>| entry.as_ref().map_or(0, |entry| entry.version.stamp.hash);
        let is_event = content(&slot.after) != content(&entry) && !conflict::is_conflict(id);
        let had_one = content(&slot.after) != 0;
        let is_news = entry.is_some() && slot.after != entry;
        slot.after = entry;
        slot.body = Some(body.clone());
        self.changed.extend(is_news.then(|| Changed { id: id.clone(), has_new_content: true }));
        self.events.extend(is_event.then(|| ContentChange { id: id.clone(), record: body, had_one }));
        Ok(())
    }

    fn slot(&mut self, id: &Id) -> Result<&mut Slot> {
        use indexmap::map::Entry::{Occupied, Vacant};
        Ok(match self.slots.entry(id.clone()) {
            Occupied(slot) => slot.into_mut(),
            Vacant(place) => {
                let before = self.reader.entry(id)?;
                place.insert(Slot { after: before.clone(), before, body: None })
            }
        })
    }
}
