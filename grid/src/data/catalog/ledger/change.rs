//! What may happen to an id, and the rules by which it does. Each change is decided on the store's
//! writer, against all that came before it, and takes effect with its conflicts in one commit.

use std::time::Duration;

use filbert_protocol::Data;

use super::{
    draft::Draft,
    notes::{Condition, Entry, Form},
};
use crate::data::{
    catalog::{
        conflict,
        record::{Id, Listing, Record, fault_of_id},
        version::{Stamp, Version, Writer},
    },
    store::{Result, Row},
};

#[derive(Clone)]
pub(in crate::data::catalog) enum Change {
    /// A user's write, to be stamped with this wall time or later.
    Write(Id, Option<Data>, Duration),
    /// The same, unless the id has this content already.
    Import(Id, Data, Duration),
    /// A user's write with the user's own version.
    Give(Id, Data, i64),
    /// A user dismisses a conflict, and perhaps writes its content to the id that it lost.
    Resolve { conflict: Id, restore: bool, wall: Duration },
    /// A record from a backup, with the version that it had.
    Restore(Record),
    /// Another keeper's record.
    Save(Record),
    /// The same, but it did not come by way of the owner, which may not have listed it.
    Fetched(Record),
    /// Another keeper's version, without its content.
    Learn(Listing),
    /// Looks at an id whose content seemed not to fit its entry.
    Examine(Id),
    /// Sets aside a record that a purge may have outlived.
    Doubt(Id),
    /// Turns a suspect record that no keeper knows into a conflict.
    Quarantine(Id),
    /// Drops a tombstone, if it is still this one.
    Purge(Id, Stamp),
    /// Takes away a record's own version, if it is still this one.
    ResetVersion(Id, Stamp),
}

impl Change {
    /// The id whose row it may replace.
    pub(in crate::data::catalog) fn id(&self) -> Id {
        match self {
            Self::Write(id, ..) | Self::Import(id, ..) | Self::Give(id, ..) | Self::Learn((id, _)) => id.clone(),
            Self::Restore(record) | Self::Save(record) | Self::Fetched(record) => record.id.clone(),
            Self::Examine(id) | Self::Doubt(id) | Self::Quarantine(id) => id.clone(),
            Self::Purge(id, _) | Self::ResetVersion(id, _) => id.clone(),
            Self::Resolve { conflict, .. } => conflict::parts(conflict).map_or("", |(id, _)| id).into(),
        }
    }
}

/// What is left to do once changes are committed.
#[derive(Debug, Default)]
pub(in crate::data::catalog) struct Outcome {
    /// Users' writes, to be shared.
    pub(in crate::data::catalog) written: Vec<Record>,
    /// Users' changes that did nothing: older versions, and conflicts that were not there.
    pub(in crate::data::catalog) declined: u64,
    /// Imported records that the store had already.
    pub(in crate::data::catalog) unchanged: u64,
    /// Versions that others may lack, though nobody wrote them here. They are to be offered.
    pub(in crate::data::catalog) arisen: Vec<Listing>,
    /// Learnt versions whose content must be fetched.
    pub(in crate::data::catalog) lacking: Vec<Listing>,
    /// Others' versions that the store has now, or has gone past.
    pub(in crate::data::catalog) covered: Vec<Listing>,
    /// How many of those were deletes that it had missed.
    pub(in crate::data::catalog) deletes_learnt: u64,
    pub(in crate::data::catalog) damaged: Vec<Id>,
}

pub(super) struct Rules<'a, 'b> {
    pub(super) draft: &'a mut Draft<'b>,
    pub(super) writer: &'a mut Writer,
    pub(super) wall: Duration,
    pub(super) outcome: Outcome,
}

impl Rules<'_, '_> {
    pub(super) fn apply(&mut self, change: Change) -> Result<()> {
        if self.draft.reader.is_the_users {
            self.adopt(&change.id())?;
        }
        match change {
            Change::Write(id, body, wall) => self.write(id, body, wall),
            Change::Import(id, body, wall) => self.import(id, body, wall),
            Change::Give(id, body, own) => self.give(id, body, own),
            Change::Resolve { conflict, restore, wall } => self.resolve(conflict, restore, wall),
            Change::Restore(record) => self.restore(record),
            Change::Save(record) => {
                let (id, theirs) = (record.id.clone(), record.version.clone());
                self.save(record)?;
                // Its writer may have purged what it would otherwise have heard of by now.
                let ahead = self.draft.entry(&id)?.filter(|held| held.is_sound() && !theirs.covers(&held.version));
                self.outcome.arisen.extend(ahead.map(|held| (id.clone(), held.version)));
                self.outcome.covered.push((id, theirs));
                Ok(())
            }
            Change::Fetched(record) => {
                self.outcome.arisen.push((record.id.clone(), record.version.clone()));
                self.apply(Change::Save(record))
            }
            Change::Learn(listing) => self.learn(listing),
            Change::Examine(id) => self.examine(id),
            Change::Doubt(id) => match self.draft.entry(&id)? {
                Some(entry) if entry.is_sound() => {
                    self.draft.note(&id, Entry { condition: Condition::Suspect, ..entry })
                }
                _ => Ok(()),
            },
            Change::Quarantine(id) => self.quarantine(id),
            Change::Purge(id, stamp) => match self.draft.entry(&id)? {
                Some(entry) if entry.version.stamp == stamp && stamp.is_tombstone() => {
                    self.break_with(&entry.version);
                    self.draft.forget(&id)
                }
                _ => Ok(()),
            },
            Change::ResetVersion(id, stamp) => match self.draft.record(&id)? {
                Some(record) if record.version.stamp == stamp => {
                    self.draft.put(Record { version: record.version.without_own(), ..record })
                }
                _ => Ok(()),
            },
        }
    }

    fn write(&mut self, id: Id, body: Option<Data>, wall: Duration) -> Result<()> {
        let held = self.draft.entry(&id)?;
        if held.as_ref().is_some_and(|held| held.condition == Condition::Suspect && !held.version.stamp.is_tombstone())
        {
            // The writer could not read it, so it has not chosen to replace it.
            self.keep_held_as_conflict(&id)?;
        }
        let version = Version::written(body.as_ref(), wall, *self.writer, held.as_ref().map(|held| &held.version));
        self.outcome.written.push(Record { id: id.clone(), version: version.clone(), body: body.clone() });
        self.draft.put(Record { id, version, body })
    }

    /// A new stamp on old content would beat every edit and delete that this keeper has not heard of.
    fn import(&mut self, id: Id, body: Data, wall: Duration) -> Result<()> {
        let seems_unchanged = |held: Entry| held.is_sound() && held.version.stamp.describes(Some(&body));
        match self.draft.entry(&id)?.is_some_and(seems_unchanged).then(|| self.draft.record(&id)).transpose()? {
            Some(Some(held)) => {
                // It is shared all the same, so that the receipt holds for it.
                self.outcome.unchanged += 1;
                self.outcome.written.push(held);
                Ok(())
            }
            _ => self.write(id, Some(body), wall),
        }
    }

    fn give(&mut self, id: Id, body: Data, own: i64) -> Result<()> {
        let held = self.draft.entry(&id)?.map(|held| held.version);
        let has_lost_before = match Version::given(&body, Some(own), None) {
            Some(first) => self.draft.entry(&conflict::id_of_loser(&id, first.stamp))?.is_some(),
            None => false,
        };
        let is_held = |version: &Version| held.as_ref() == Some(version);
        let version = Version::given(&body, Some(own), held.as_ref());
        let Some(version) = version.filter(|version| held.is_none() || is_held(version) || !has_lost_before) else {
            self.outcome.declined += 1;
            return Ok(());
        };
        let record = Record { id, version, body: Some(body) };
        self.outcome.written.push(record.clone());
        self.save(record)
    }

    fn restore(&mut self, record: Record) -> Result<()> {
        self.outcome.written.push(record.clone());
        self.save(record.clone())?;
        let is_held =
            self.draft.entry(&record.id)?.is_some_and(|it| it.version.stamp.hash == record.version.stamp.hash);
        self.outcome.declined += u64::from(!is_held && record.body.is_some() && !conflict::is_conflict(&record.id));
        Ok(())
    }

    fn resolve(&mut self, conflict: Id, restore: bool, wall: Duration) -> Result<()> {
        let loser = self.draft.record(&conflict)?.and_then(|record| record.body);
        let (Some(loser), Some((id, _))) = (loser, conflict::parts(&conflict)) else {
            self.outcome.declined += 1;
            return Ok(());
        };
        if restore {
            self.write(id.into(), conflict::content(loser), wall)?;
        }
        self.write(conflict, None, wall)
    }

    fn save(&mut self, record: Record) -> Result<()> {
        let id = record.id.clone();
        let Some(held) = self.vouched_entry(&id, &record.version)? else { return self.draft.put(record) };
        let version = held.version.join(&record.version);
        if held.version.stamp.hash == record.version.stamp.hash {
            let rewrites = !held.is_sound() || version.stamp.own != held.version.stamp.own;
            return if rewrites {
                self.draft.put(Record { version, ..record })
            } else {
                self.draft.note(&id, Entry { version, ..held })
            };
        }
        // A write that arrives too late is kept too, so that a receipt of `shared` holds for it.
        if version == held.version {
            return if version.conflicts_with(&record.version) { self.keep_as_conflict(record) } else { Ok(()) };
        }
        if held.is_sound()
            && !conflict::is_conflict(&id)
            && let Some(version) = held.version.reasserted_over(&version, self.wall)
        {
            self.outcome.arisen.push((id.clone(), version.clone()));
            self.draft.note(&id, Entry { version, ..held })?;
            return self.keep_as_conflict(record);
        }
        if version.conflicts_with(&held.version) {
            self.keep_held_as_conflict(&id)?;
        }
        if !version.descends_from(&held.version) {
            self.break_with(&held.version);
        }
        self.draft.put(record)
    }

    fn learn(&mut self, (id, version): Listing) -> Result<()> {
        let held = self.vouched_entry(&id, &version)?;
        let same_content = held.as_ref().is_some_and(|held| held.version.stamp.hash == version.stamp.hash);
        let is_newer = held.as_ref().is_none_or(|held| version.stamp > held.version.stamp);
        match held {
            // All that there is to a tombstone has come.
            _ if version.stamp.is_tombstone() && (is_newer || same_content) => {
                self.outcome.deletes_learnt += u64::from(!same_content);
                self.save(Record { id: id.clone(), version: version.clone(), body: None })?;
            }
            Some(held) if same_content && held.is_sound() && version.stamp.own <= held.version.stamp.own => {
                self.draft.note(&id, Entry { version: held.version.join(&version), ..held })?;
            }
            // The row has the version in it, so it must be written again.
            Some(_) if same_content && let Some(record) = self.draft.record(&id)? => {
                self.save(Record { version: version.clone(), ..record })?;
            }
            _ if is_newer || same_content => {
                self.outcome.lacking.push((id, version));
                return Ok(());
            }
            _ => {}
        }
        // This keeper's own version may have been passed over for another, and its history with it.
        let joint = self.draft.entry(&id)?.filter(|held| same_content && held.version.has_seen_more_than(&version));
        self.outcome.arisen.extend(joint.map(|held| (id.clone(), held.version)));
        self.outcome.covered.push((id, version));
        Ok(())
    }

    /// A suspect record is sound again once another keeper has the id, unless it would beat a version
    /// that it knows nothing of. That may have been written after a purge.
    fn vouched_entry(&mut self, id: &Id, theirs: &Version) -> Result<Option<Entry>> {
        let held = self.draft.entry(id)?;
        let Some(held @ Entry { condition: Condition::Suspect, .. }) = held else { return Ok(held) };
        let ours = &held.version;
        // An own version may have been imported again, unchanged, after its delete was purged.
        let may_replace = ours.descends_from(theirs) && !(ours.stamp.is_tombstone() && ours.stamp.own.is_some());
        let is_equal = (ours.stamp.own, ours.stamp.hash) == (theirs.stamp.own, theirs.stamp.hash);
        let is_stranger = ours.stamp > theirs.stamp && !is_equal && !may_replace;
        if is_stranger && !conflict::is_conflict(id) {
            self.keep_held_as_conflict(id)?;
            self.quarantine(id.clone())?;
        } else {
            self.outcome.arisen.extend((!theirs.covers(ours)).then(|| (id.clone(), ours.clone())));
            self.draft.note(id, Entry { condition: Condition::Sound, ..held })?;
        }
        self.draft.entry(id)
    }

    /// Were a writer to go on after its version of an id has gone, its next write to the id would
    /// pass for that version's descendant, or its ancestor.
    fn break_with(&mut self, gone: &Version) {
        if gone.involves(*self.writer) {
            *self.writer = self.writer.successor();
        }
    }

    /// A row that the store's owner has added, or has given a higher version, is a write.
    fn adopt(&mut self, id: &Id) -> Result<()> {
        if fault_of_id(id).is_some() || self.draft.is_rewritten(id) {
            return Ok(());
        }
        let Some(Row { record, version: own }) = self.draft.reader.store.record(id)? else { return Ok(()) };
        let held = self.draft.entry(id)?;
        let is_known = |held: &Entry| !held.version.stamp.is_tombstone() && own <= held.version.stamp.own.or(Some(0));
        if held.as_ref().is_some_and(|held| !held.is_sound() || is_known(held)) {
            return Ok(());
        }
        let form = Form::guess(&record);
        let (body, held) = (form.dress(record), held.map(|held| held.version));
        let given = Version::given(&body, own, held.as_ref())
            .filter(|given| held.as_ref().is_none_or(|held| given.stamp.own > held.stamp.own));
        let version =
            given.unwrap_or_else(|| Version::written(Some(&body), Duration::ZERO, *self.writer, held.as_ref()));
        self.outcome.arisen.push((id.clone(), version.clone()));
        self.draft.note(id, Entry { version, condition: Condition::Sound, form })
    }

    fn examine(&mut self, id: Id) -> Result<()> {
        match self.draft.entry(&id)? {
            Some(held) if self.draft.record(&id)?.is_none() => {
                self.outcome.damaged.push(id.clone());
                self.draft.note(&id, Entry { condition: Condition::Damaged, ..held })
            }
            _ => Ok(()),
        }
    }

    fn quarantine(&mut self, id: Id) -> Result<()> {
        match self.draft.entry(&id)? {
            // There is nothing left for it to delete.
            Some(Entry { condition: Condition::Suspect, version, .. }) if version.stamp.is_tombstone() => {
                self.break_with(&version);
                self.draft.forget(&id)
            }
            // A conflict is no more trouble for having been dismissed before.
            Some(entry @ Entry { condition: Condition::Suspect, .. }) if conflict::is_conflict(&id) => {
                self.outcome.arisen.push((id.clone(), entry.version.clone()));
                self.draft.note(&id, Entry { condition: Condition::Sound, ..entry })
            }
            Some(Entry { condition: Condition::Suspect, version, .. }) => {
                self.break_with(&version);
                self.keep_held_as_conflict(&id)?;
                self.draft.forget(&id)
            }
            _ => Ok(()),
        }
    }

    fn keep_held_as_conflict(&mut self, id: &Id) -> Result<()> {
        self.draft.record(id)?.map_or(Ok(()), |loser| self.keep_as_conflict(loser))
    }

    fn keep_as_conflict(&mut self, loser: Record) -> Result<()> {
        if conflict::is_conflict(&loser.id) {
            return Ok(());
        }
        let kept = conflict::keep(loser);
        let (id, before) = (kept.id.clone(), self.draft.entry(&kept.id)?);
        self.save(kept)?;
        let changed = self.draft.entry(&id)?.filter(|after| Some(after) != before.as_ref());
        self.outcome.arisen.extend(changed.map(|entry| (id, entry.version)));
        Ok(())
    }
}
