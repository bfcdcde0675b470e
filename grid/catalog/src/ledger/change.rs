//! What may happen to an id, and the rules by which it does. Each change is decided on the store's
//! writer, against all that came before it, and takes effect with its conflicts in one commit.

use std::time::Duration;

use filbert_protocol::{Data, Precondition, Settlement};

use super::{
    draft::{Changed, Draft},
    notes::{Condition, Entry, Header},
};
use crate::{
    conflict,
    metadata::Metadata,
    record::{Id, Listing, Record, StampedId},
    store::{Captured, Result},
    version::{Site, Version, Writer},
};

#[derive(Clone)]
pub(crate) enum Change {
    /// A user's write, to be stamped with this wall time or later.
    Write { id: Id, body: Option<Data>, wall: Duration },
    /// A user's write, if the id has what the user expects.
    WriteIf { id: Id, body: Option<Data>, wall: Duration, precondition: Precondition },
    /// What the store's service has written to its own table.
    Captured(Captured),
    /// A user resolves some conflicts of one id, and perhaps writes it.
    Settle { settlement: Settlement, wall: Duration },
    /// A user's write, unless the id has this content already.
    Import { id: Id, body: Data, wall: Duration },
    /// A user's write with the user's own version.
    Versioned { id: Id, body: Data, own: i64 },
    /// A user dismisses a conflict, and perhaps writes its content to the id that it lost.
    Resolve { conflict: Id, restore: bool, wall: Duration },
    /// A record from a backup, with the version that it had.
    Restore(Record),
    /// Another keeper's record.
    Save(Record),
    /// Another keeper's record, in a version that did not come by way of the owner and so may not be listed there.
    Fetched(Record),
    /// Another keeper's version, without its content.
    Learn(Listing),
    /// Looks at an id whose content seemed not to fit its entry.
    Examine(Id),
    /// Sets aside a record that a purge may have outlived.
    Doubt(Id),
    /// Turns a suspect record that no keeper knows into a conflict.
    Quarantine(Id),
    /// Leaves no trace of an id, since its catalog is dropped.
    Forget(Id),
    /// The changes after it in its group came from another keeper under this metadata, and count only if the store's
    /// is no later.
    Under(Metadata),
    /// Drops a tombstone, if it is still this one.
    Purge(StampedId),
    /// Takes away a record's own version, if it is still this one.
    ResetVersion(StampedId),
    /// The record of a remote that has missed a purge up to this horizon, and so may have been deleted.
    Doubtful { record: Record, horizon: u64 },
    /// Counts the writes that came before it in its group as unshared.
    CountUnshared,
    /// Adds to the count of unshared writes, or takes from it.
    AddUnshared(i64),
}

impl Change {
    /// The id whose row it may replace. It is empty if there is none.
    pub(crate) fn id(&self) -> Id {
        match self {
            Self::Write { id, .. } | Self::Import { id, .. } | Self::Versioned { id, .. } => id.clone(),
            Self::WriteIf { id, .. } | Self::Forget(id) => id.clone(),
            Self::Captured(captured) => captured.id.as_str().into(),
            Self::Settle { settlement, .. } => settlement.id.as_str().into(),
            Self::Learn(listing) => listing.id.clone(),
            Self::Restore(record) | Self::Save(record) | Self::Fetched(record) => record.id.clone(),
            Self::Examine(id) | Self::Doubt(id) | Self::Quarantine(id) => id.clone(),
            Self::Purge(version) | Self::ResetVersion(version) => version.id.clone(),
            Self::Doubtful { record, .. } => record.id.clone(),
            Self::CountUnshared | Self::AddUnshared(_) | Self::Under(_) => "".into(),
            Self::Resolve { conflict, .. } => conflict::parts(conflict).map_or("", |(id, _)| id).into(),
        }
    }

    /// The id and the content that it may get, for the changes that come in bulk.
    pub(super) fn content(&self) -> Option<(&Id, Option<&Data>)> {
        match self {
            Self::Write { id, body, .. } | Self::WriteIf { id, body, .. } => Some((id, body.as_ref())),
            Self::Import { id, body, .. } | Self::Versioned { id, body, .. } => Some((id, Some(body))),
            Self::Restore(record) | Self::Save(record) | Self::Fetched(record) => {
                Some((&record.id, record.body.as_ref()))
            }
            Self::Learn(Listing { id, version }) if version.stamp.is_tombstone() => Some((id, None)),
            _ => None,
        }
    }

    fn is_local(&self) -> bool {
        use Change::*;
        matches!(self, Write { .. } | WriteIf { .. } | Import { .. } | Versioned { .. } | Restore(_))
            || matches!(self, Captured(_) | Settle { .. } | Resolve { .. })
    }
}

/// What is left to do once changes are committed.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    /// Users' writes, to be shared.
    pub(crate) written: Vec<Record>,
    /// Users' changes that did nothing: older versions, conflicts that were not there, and unmet preconditions.
    pub(crate) declined: u64,
    /// How many conditional writes found a record.
    pub(crate) replaced: u64,
    /// How many of the service's own writes were taken from the store.
    pub(crate) captured: usize,
    /// The store may have more of those.
    pub(crate) has_more_captured: bool,
    /// The changes came [under](Change::Under) metadata that is out of date, and none was made.
    pub(crate) is_outdated: bool,
    /// Imported records that the store had already.
    pub(crate) unchanged: u64,
    /// Versions that others may lack, though nobody wrote them here. They are to be offered.
    pub(crate) to_offer: Vec<Listing>,
    /// Learnt versions whose content must be fetched.
    pub(crate) lacking: Vec<Listing>,
    /// Others' versions that the store has now, or has gone past.
    pub(crate) covered: Vec<Listing>,
    /// How many of those were deletes that it had missed.
    pub(crate) deletes_learnt: u64,
    /// The ids whose content was found to fail its hash.
    pub(crate) damaged: Vec<Id>,
    /// Every id that has a new version, however that came about.
    pub(crate) changed: Vec<Changed>,
}

/// Applies one caller's changes to a draft.
pub(super) struct Rules<'a, 'b> {
    pub(super) draft: &'a mut Draft<'b>,
    pub(super) writer: &'a mut Writer,
    pub(super) site: Option<Site>,
    pub(super) wall: Duration,
    pub(super) header: &'a mut Header,
    pub(super) outcome: Outcome,
}

impl Rules<'_, '_> {
    pub(super) fn apply(&mut self, change: Change) -> Result<()> {
        if self.outcome.is_outdated {
            return Ok(());
        }
        // A store that captures its service's writes has no others, unless a read has just met one.
        let reader = self.draft.reader;
        if reader.is_user_store && (!reader.store.is_capturing() || matches!(change, Change::Examine(_))) {
            self.adopt(&change.id())?;
        }
        self.draft.is_local = change.is_local();
        match change {
            Change::WriteIf { id, body, wall, precondition } => self.write_if(id, body, wall, &precondition),
            Change::Captured(captured) => self.capture(captured),
            Change::Settle { settlement, wall } => self.settle(settlement, wall),
            Change::Forget(id) => {
                self.draft.entry(&id)?.inspect(|entry| self.retire_writer_of(&entry.version));
                self.draft.forget(&id)
            }
            Change::Under(metadata) => {
                self.outcome.is_outdated = !self.header.takes_news_under(metadata);
                Ok(())
            }
            Change::Write { id, body, wall } => self.write(id, body, wall),
            Change::Import { id, body, wall } => self.import(id, body, wall),
            Change::Versioned { id, body, own } => self.give(id, body, own),
            Change::Resolve { conflict, restore, wall } => self.resolve(conflict, restore, wall),
            Change::Restore(record) => self.restore(record),
            Change::Save(record) => {
                let Listing { id, version: theirs } = record.listing();
                self.save(record)?;
                // If this store is ahead, it says so. The record's writer may have purged what would have told it.
                let ahead = self.draft.entry(&id)?.filter(|held| held.is_sound() && !theirs.covers(&held.version));
                self.outcome.to_offer.extend(ahead.map(|held| Listing::new(&id, held.version)));
                self.outcome.covered.push(Listing { id, version: theirs });
                Ok(())
            }
            Change::Fetched(record) => {
                self.outcome.to_offer.push(record.listing());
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
            Change::Purge(StampedId { id, stamp }) => match self.draft.entry(&id)? {
                Some(entry) if entry.version.stamp == stamp && stamp.is_tombstone() => {
                    self.retire_writer_of(&entry.version);
                    self.draft.forget(&id)
                }
                _ => Ok(()),
            },
            Change::ResetVersion(StampedId { id, stamp }) => match self.draft.record(&id)? {
                Some(record) if record.version.stamp == stamp => {
                    self.draft.put(Record { version: record.version.without_own(), ..record })
                }
                _ => Ok(()),
            },
            Change::Doubtful { record, horizon } => self.doubt(record, horizon),
            Change::CountUnshared => {
                let writes = self.outcome.written.len() as u64 - self.outcome.unchanged;
                self.apply(Change::AddUnshared(writes as i64))
            }
            Change::AddUnshared(writes) => {
                self.header.unshared = self.header.unshared.saturating_add_signed(writes);
                Ok(())
            }
        }
    }

    /// A record that may have been deleted and purged is deleted again, on the remote too. But it may also be a write
    /// that was never shared, so it is kept as a conflict.
    fn doubt(&mut self, record: Record, horizon: u64) -> Result<()> {
        let Listing { id, version } = record.listing();
        let is_old = version.stamp.own.is_some() || version.stamp.time <= horizon;
        if !is_old || record.body.is_none() || conflict::is_conflict(&id) || self.draft.entry(&id)?.is_some() {
            return self.apply(Change::Save(record));
        }
        self.keep_as_conflict(record)?;
        let version = Version::written(None, self.wall, *self.writer, Some(&version)).at(self.site);
        self.outcome.to_offer.push(Listing::new(&id, version.clone()));
        self.draft.put(Record { id, version, body: None })
    }

    fn write(&mut self, id: Id, body: Option<Data>, wall: Duration) -> Result<()> {
        self.write_with(id, body, wall, None)
    }

    /// With `own`, the write raises the user's own version to that.
    pub(super) fn write_with(&mut self, id: Id, body: Option<Data>, wall: Duration, own: Option<i64>) -> Result<()> {
        let held = self.draft.entry(&id)?;
        if held.as_ref().is_some_and(|held| held.condition == Condition::Suspect && !held.version.stamp.is_tombstone())
        {
            // The user could not read the suspect record, and so has not chosen to replace it.
            self.keep_held_as_conflict(&id)?;
        }
        let version = Version::written(body.as_ref(), wall, *self.writer, held.as_ref().map(|held| &held.version));
        let version = own.into_iter().fold(version, |version, own| version.raised_to(own, *self.writer)).at(self.site);
        self.outcome.written.push(Record { id: id.clone(), version: version.clone(), body: body.clone() });
        self.draft.put(Record { id, version, body })
    }

    fn write_if(&mut self, id: Id, body: Option<Data>, wall: Duration, precondition: &Precondition) -> Result<()> {
        let held = self.draft.entry(&id)?.filter(|held| held.condition != Condition::Suspect);
        let has_record = held.as_ref().is_some_and(|held| !held.version.stamp.is_tombstone());
        let is_met = match precondition {
            Precondition::None => true,
            Precondition::Absent => !has_record,
            Precondition::Present => has_record,
            Precondition::Revision(expected) => expected.contains(&revision_of(held.as_ref())),
        };
        if !is_met {
            self.outcome.declined += 1;
            return Ok(());
        }
        self.outcome.replaced += u64::from(has_record);
        self.write(id, body, wall)
    }

    /// A new stamp on old content would beat every edit and delete that this keeper has not heard of.
    fn import(&mut self, id: Id, body: Data, wall: Duration) -> Result<()> {
        match self.record_like(&id, &body)? {
            Some(held) => {
                // The record is shared all the same, so that the receipt holds for it.
                self.outcome.unchanged += 1;
                self.outcome.written.push(held);
                Ok(())
            }
            None => self.write(id, Some(body), wall),
        }
    }

    /// The id's record, if it is the same document as `body`, and `body` gives it no other content type.
    fn record_like(&mut self, id: &Id, body: &Data) -> Result<Option<Record>> {
        let is_like = |held: &Data| {
            held.is_same_document(body) && body.given_content_type().is_none_or(|given| given == held.content_type())
        };
        let is_sound = self.draft.entry(id)?.is_some_and(|held| held.is_sound());
        let held = if is_sound { self.draft.record(id)? } else { None };
        Ok(held.filter(|held| held.body.as_ref().is_some_and(is_like)))
    }

    fn give(&mut self, id: Id, body: Data, own: i64) -> Result<()> {
        let body = self.record_like(&id, &body)?.and_then(|held| held.body).unwrap_or(body);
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

    fn settle(&mut self, Settlement { id, revision, keys, writes, record }: Settlement, wall: Duration) -> Result<()> {
        let conflicts = Vec::from_iter(keys.iter().map(|key| conflict::id(&id, key)));
        let id = Id::from(id);
        let held = self.draft.entry(&id)?.filter(|held| held.condition != Condition::Suspect);
        let mut is_as_seen = revision_of(held.as_ref()) == revision;
        for conflict in &conflicts {
            is_as_seen &= self.draft.entry(conflict)?.is_some_and(|entry| !entry.version.stamp.is_tombstone());
        }
        if !is_as_seen {
            self.outcome.declined += 1;
            return Ok(());
        }
        if writes {
            self.write(id, record, wall)?;
        }
        conflicts.into_iter().try_for_each(|conflict| self.write(conflict, None, wall))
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
            let is_conflict = version.conflicts_with(&record.version) && !self.holds_the_document_of(&record)?;
            return if is_conflict { self.keep_as_conflict(record) } else { Ok(()) };
        }
        if held.is_sound()
            && !conflict::is_conflict(&id)
            && let Some(version) = held.version.reasserted_over(&version, self.wall)
        {
            self.outcome.to_offer.push(Listing::new(&id, version.clone()));
            self.draft.note(&id, Entry { version, ..held })?;
            return self.keep_as_conflict(record);
        }
        if version.conflicts_with(&held.version) && !self.holds_the_document_of(&record)? {
            self.keep_held_as_conflict(&id)?;
        }
        if !version.descends_from(&held.version) {
            self.retire_writer_of(&held.version);
        }
        self.draft.put(record)
    }

    /// One document that came in by two doors may have two types, and so two hashes. It is no conflict.
    fn holds_the_document_of(&mut self, other: &Record) -> Result<bool> {
        let held = self.draft.record(&other.id)?.and_then(|held| held.body);
        Ok(held.zip(other.body.as_ref()).is_some_and(|(held, other)| held.is_same_document(other)))
    }

    fn learn(&mut self, Listing { id, version }: Listing) -> Result<()> {
        let held = self.vouched_entry(&id, &version)?;
        let same_content = held.as_ref().is_some_and(|held| held.version.stamp.hash == version.stamp.hash);
        let is_newer = held.as_ref().is_none_or(|held| version.stamp > held.version.stamp);
        match held {
            // A tombstone has no content, so its version is all that is needed.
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
                self.outcome.lacking.push(Listing { id, version });
                return Ok(());
            }
            _ => {}
        }
        // This keeper's own version may have been passed over for another, and its history with it.
        let joint = self.draft.entry(&id)?.filter(|held| same_content && held.version.has_seen_more_than(&version));
        self.outcome.to_offer.extend(joint.map(|held| Listing::new(&id, held.version)));
        self.outcome.covered.push(Listing { id, version });
        Ok(())
    }

    /// The id's entry, now that another keeper has shown a version of it. That makes a suspect record sound again,
    /// unless the suspect would beat a version that it has not seen, which may have been written after a purge.
    fn vouched_entry(&mut self, id: &Id, theirs: &Version) -> Result<Option<Entry>> {
        let held = self.draft.entry(id)?;
        let Some(held @ Entry { condition: Condition::Suspect, .. }) = held else { return Ok(held) };
        let ours = &held.version;
        // An own version may have been imported again, unchanged, after its delete was purged.
        let may_replace = ours.descends_from(theirs) && !(ours.stamp.is_tombstone() && ours.stamp.own.is_some());
        let is_equal = (ours.stamp.own, ours.stamp.hash) == (theirs.stamp.own, theirs.stamp.hash);
        let is_unrelated = ours.stamp > theirs.stamp && !is_equal && !may_replace;
        if is_unrelated && !conflict::is_conflict(id) {
            self.keep_held_as_conflict(id)?;
            self.quarantine(id.clone())?;
        } else {
            self.outcome.to_offer.extend((!theirs.covers(ours)).then(|| Listing::new(id, ours.clone())));
            self.draft.note(id, Entry { condition: Condition::Sound, ..held })?;
        }
        self.draft.entry(id)
    }

    /// Makes this keeper a new writer if it had a part in a version that is gone. Its next write to the id would
    /// otherwise pass for that version's descendant, or its ancestor.
    fn retire_writer_of(&mut self, gone: &Version) {
        if gone.involves(*self.writer) {
            *self.writer = self.writer.successor();
        }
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
            // No keeper has the id, so the tombstone has nothing left to delete.
            Some(Entry { condition: Condition::Suspect, version, .. }) if version.stamp.is_tombstone() => {
                self.retire_writer_of(&version);
                self.draft.forget(&id)
            }
            // The conflict may have been dismissed, but it does no harm to show it again.
            Some(entry @ Entry { condition: Condition::Suspect, .. }) if conflict::is_conflict(&id) => {
                self.outcome.to_offer.push(Listing::new(&id, entry.version.clone()));
                self.draft.note(&id, Entry { condition: Condition::Sound, ..entry })
            }
            Some(Entry { condition: Condition::Suspect, version, .. }) => {
                self.retire_writer_of(&version);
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
        let id = kept.id.clone();
        let before = self.draft.entry(&id)?;
        self.save(kept)?;
        let changed = self.draft.entry(&id)?.filter(|after| Some(after) != before.as_ref());
        self.outcome.to_offer.extend(changed.map(|entry| Listing { id, version: entry.version }));
        Ok(())
    }
}

/// An id without an entry has the empty revision.
fn revision_of(entry: Option<&Entry>) -> String {
    entry.map(|entry| entry.version.stamp.revision()).unwrap_or_default()
}
