//! The rules for what a service writes to its own table.
//!
//! A store may *capture* those writes, as the SQL stores do with triggers, and each then becomes a catalog write. In any
//! other store a write is found only when its row is read, and counts only if it adds the row or raises its version.

use std::time::Duration;

use filbert_protocol::Data;

use super::{
    change::Rules,
    notes::{Condition, Entry, Form},
};
use crate::{
    record::{Id, Listing, Record, check_id},
    store::{Captured, Result, Row},
    version::Version,
};

impl Rules<'_, '_> {
    pub(super) fn capture(&mut self, Captured { id, row, written, .. }: Captured) -> Result<()> {
        if let Err(why) = check_id(&id) {
            tracing::warn!("a row of the table is not shared: {why}");
            return Ok(());
        }
        let id = Id::from(id);
        let held = self.draft.entry(&id)?;
        // The database's clock may be ahead, and a stamp from the future would beat later writes.
        let wall = written.min(self.wall);
        self.draft.note_row(&id, row.clone())?;
        let Some(Row { record, version }) = row else {
            let had_record = held.is_some_and(|held| !held.is_sound() || !held.version.stamp.is_tombstone());
            return if had_record { self.write_with(id, None, wall, None) } else { Ok(()) };
        };
        let Some(held) = held else { return self.write_with(id, Some(Data::document(&record)), wall, version) };
        let raised = version.filter(|_| is_raised(version, &held));
        let unchanged = Some(held.form.wrap(&record)).filter(|body| held.version.stamp.describes(Some(body)));
        match unchanged {
            // If the version was lowered, this puts it back.
            Some(body) if raised.is_none() && held.is_sound() => {
                self.draft.put(Record { id, version: held.version, body: Some(body) })
            }
            _ => self.write_with(id, Some(unchanged.unwrap_or_else(|| held.form.rewrap(&record))), wall, raised),
        }
    }

    /// A row that the service has added, or has given a higher version, counts as a write.
    pub(super) fn adopt(&mut self, id: &Id) -> Result<()> {
        if check_id(id).is_err() || self.draft.is_rewritten(id) {
            return Ok(());
        }
        let Some(row) = self.draft.reader.store.record(id)? else { return Ok(()) };
        let held = self.draft.entry(id)?;
        let is_known = |held: &Entry| !held.version.stamp.is_tombstone() && !is_raised(row.version, held);
        if held.as_ref().is_some_and(|held| !held.is_sound() || is_known(held)) {
            return Ok(());
        }
        let body = Data::document(&row.record);
        let held = held.map(|held| held.version);
        let given = Version::given(&body, row.version, held.as_ref())
            .filter(|given| held.as_ref().is_none_or(|held| given.stamp.own > held.stamp.own));
        let version =
            given.unwrap_or_else(|| Version::written(Some(&body), Duration::ZERO, *self.writer, held.as_ref()));
        self.outcome.to_offer.push(Listing::new(id, version.clone()));
        self.draft.is_local = true;
        self.draft.note_row(id, Some(row))?;
        self.draft.put(Record { id: id.clone(), version, body: Some(body) })
    }
}

/// The entry for a row that was in the store before Filbert. Keepers that adopt the same row make the same version.
pub(super) fn adopted(Row { record, version }: &Row) -> Option<Entry> {
    let body = Data::document(record);
    let version = Version::given(&body, *version, None)?;
    Some(Entry { version, condition: Condition::Sound, form: Form::unwrap(&body).0, change: 0 })
}

/// A column of versions that takes no null has zero for none.
fn is_raised(version: Option<i64>, held: &Entry) -> bool {
    version > held.version.stamp.own.or(Some(0))
}
