//! What an id had before, as far as the [`log`](super::log) tells. These run on the store's writer, so that no commit
//! or trim comes between two reads.

use filbert_protocol::{Data, Error, ErrorKind, Result, RevertTo};

use super::{
    blocking::BlockingLedger,
    log::{Item, Origin, Past},
    notes::Entry,
};
use crate::{conflict, record::Id, version::Stamp};

const PAGE_VERSIONS: usize = 256;
const STEP_ITEMS: usize = 1024;
const STEP_BYTES: usize = 4 << 20;

/// A version in an id's history.
pub(crate) struct Dated {
    pub(crate) past: Past,
    /// When it came here, if the log has that.
    pub(crate) logged: Option<u64>,
}

/// The writes with which a revert goes on.
#[derive(Default)]
pub(crate) struct RevertPlan {
    pub(crate) writes: Vec<Restoration>,
    /// The ids of which the log cannot tell what they had.
    pub(crate) unknown: Vec<Id>,
    pub(crate) next: Option<RevertCursor>,
    bytes: usize,
}

pub(crate) struct Restoration {
    pub(crate) id: Id,
    /// That of the version which is to be replaced.
    pub(crate) stamp: Stamp,
    pub(crate) body: Option<Data>,
}

/// The part of the log that a revert has yet to read. It ends where the revert began, and so leaves later writes alone.
#[derive(Clone, Copy)]
pub(crate) struct RevertCursor {
    pub(crate) after: u64,
    pub(crate) end: u64,
}

/// What an id had at some time.
enum Then {
    SameAsNow,
    Had(Option<Data>),
    Unknown,
}

/// A time, and what the log knows of it.
#[derive(Clone, Copy)]
struct PointInTime {
    time: u64,
    /// The changes up to this one were made by then. `None` if the log does not reach back that far.
    place: Option<u64>,
    /// An id that has no earlier version may have had one that was purged.
    is_before_a_purge: bool,
}

impl BlockingLedger {
    /// An id's versions from the newest back, or from the one that the item `after` replaced. With them comes the item
    /// from which to go on.
    pub(crate) fn history(&self, id: &Id, after: Option<u64>, max_bytes: usize) -> Result<(Vec<Dated>, Option<u64>)> {
        let mut next = match after {
            Some(number) => self.reader().item(number, id)?.and_then(|item| item.replaced),
            None => self.current(id)?,
        };
        let mut page = Vec::<Dated>::new();
        let mut bytes = 0;
        while let Some(past) = next {
            bytes += past.body.as_ref().map_or(0, Data::size);
            if let Some(last) = page.last().filter(|_| bytes > max_bytes || page.len() == PAGE_VERSIONS) {
                let from = last.past.change;
                return Ok((page, Some(from)));
            }
            let item = self.reader().item(past.change, id)?;
            let logged = item.as_ref().map(|item| item.written);
            next = item.and_then(|item| item.replaced).filter(|earlier| earlier.change < past.change);
            page.push(Dated { past, logged });
        }
        Ok((page, None))
    }

    pub(crate) fn plan_revert_of(&self, id: &Id, to: &RevertTo) -> Result<RevertPlan> {
        let entry = self.reader().entry(id)?;
        let then = match (to, &entry) {
            (RevertTo::Revision(revision), _) => Then::Had(self.body_of_revision(id, revision)?),
            (&RevertTo::Time(time), Some(entry)) => self.as_of(id, entry, self.point(time)?, None)?,
            (&RevertTo::Time(time), None) if self.point(time)?.is_before_a_purge => Then::Unknown,
            (RevertTo::Time(_), None) => Then::SameAsNow,
        };
        let mut plan = RevertPlan::default();
        plan.add(id.clone(), entry.map(|entry| entry.version.stamp).unwrap_or_default(), then);
        match plan.unknown.is_empty() {
            true => Ok(plan),
            false => Err(out_of_reach(format!("this keeper does not know what `{id}` had then; name a revision"))),
        }
    }

    pub(crate) fn plan_revert(&self, time: u64, cursor: Option<RevertCursor>) -> Result<RevertPlan> {
        let point = self.point(time)?;
        let advice = "name a later time, or restore the catalog from a backup";
        let Some(place) = point.place else {
            return Err(out_of_reach(format!("this keeper's history does not reach back that far; {advice}")));
        };
        if point.is_before_a_purge {
            return Err(out_of_reach(format!("deletes since then have been purged; {advice}")));
        }
        let last = self.index()?.log.extent.last;
        let RevertCursor { after, end } = cursor.unwrap_or(RevertCursor { after: place, end: last });
        let mut plan = RevertPlan::default();
        let left = end.min(last).saturating_sub(after).min(STEP_ITEMS as u64) as usize;
        if left == 0 {
            return Ok(plan);
        }
        let items = self.reader().items_after(after, left, STEP_BYTES)?;
        if items.is_empty() {
            return Err(Error::new(ErrorKind::Storage, "this keeper's history is damaged; ask another"));
        }
        let entries = self.reader().entries_of(items.iter().map(|(_, item)| &item.id))?;
        for ((number, item), entry) in items.into_iter().zip(entries) {
            // Each id is decided at its latest change.
            if let Some(entry) = entry.filter(|entry| entry.change == number && !conflict::is_conflict(&item.id)) {
                let id = item.id.clone();
                let then = self.as_of(&id, &entry, point, Some(item))?;
                plan.add(id, entry.version.stamp, then);
            }
            plan.next = (number < end).then_some(RevertCursor { after: number, end });
            if plan.bytes >= STEP_BYTES {
                break;
            }
        }
        Ok(plan)
    }

    fn point(&self, time: u64) -> Result<PointInTime> {
        let (log, horizon) = self.index().map(|index| (index.log.clone(), index.header.last_purge.horizon))?;
        let place = (time >= log.extent.complete_since).then(|| log.place_at(self.reader(), time)).transpose()?;
        Ok(PointInTime { time, place, is_before_a_purge: time < horizon })
    }

    /// Follows an id's items back to a point in time. `latest` is the first of them, if that is at hand.
    fn as_of(&self, id: &Id, entry: &Entry, point: PointInTime, mut latest: Option<Item>) -> Result<Then> {
        if !entry.is_sound() {
            return Ok(Then::Unknown);
        }
        let mut then = Then::SameAsNow;
        let mut change = entry.change;
        let mut written = entry.version.time_of_writing();
        while point.place.is_none_or(|place| change > place) {
            let item = match latest.take() {
                Some(item) => Some(item),
                None => self.reader().item(change, id)?,
            };
            let Some(item) = item else {
                return Ok(if written.is_some_and(|time| time <= point.time) { then } else { Then::Unknown });
            };
            if item.written <= point.time {
                break;
            }
            let is_certain = item.origin != Origin::AfterGap;
            let Some(past) = item.replaced.filter(|past| past.change < change) else {
                return Ok(if is_certain && !point.is_before_a_purge { Then::Had(None) } else { Then::Unknown });
            };
            change = past.change;
            written = past.version.time_of_writing();
            then = if is_certain { Then::Had(past.body) } else { Then::Unknown };
        }
        Ok(then)
    }

    fn body_of_revision(&self, id: &Id, revision: &str) -> Result<Option<Data>> {
        let mut after = None;
        loop {
            let (page, next) = self.history(id, after, STEP_BYTES)?;
            if let Some(found) = page.into_iter().find(|it| it.past.version.stamp.revision() == revision) {
                return Ok(found.past.body);
            }
            let absent = || out_of_reach(format!("this keeper has no revision `{revision:.40}` of `{id}`"));
            after = Some(next.ok_or_else(absent)?);
        }
    }

    fn current(&self, id: &Id) -> Result<Option<Past>> {
        let Some(entry) = self.reader().entry(id)? else { return Ok(None) };
        let record = self.reader().record(id, &entry)?.filter(|_| entry.is_sound());
        let record = record.ok_or_else(|| Error::unavailable(format!("`{id}` is being healed here")))?;
        Ok(Some(Past { version: record.version, body: record.body, change: entry.change }))
    }
}

impl RevertPlan {
    fn add(&mut self, id: Id, stamp: Stamp, then: Then) {
        match then {
            Then::Had(body) if !stamp.describes(body.as_ref()) => {
                self.bytes += body.as_ref().map_or(0, Data::size);
                self.writes.push(Restoration { id, stamp, body });
            }
            Then::Had(_) | Then::SameAsNow => {}
            Then::Unknown => self.unknown.push(id),
        }
    }
}

fn out_of_reach(why: String) -> Error {
    Error::new(ErrorKind::Overwritten, why)
}
