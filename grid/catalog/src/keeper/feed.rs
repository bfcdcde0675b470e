//! The change feed: every id that has changed in this keeper's copy since a cursor, with what it has now.
//!
//! A cursor is a place in the keeper's [log](crate::ledger::log), and the feed is that log from there on. An id that
//! has changed several times comes once, at its last change.
//!
//! Where the log does not reach back to the cursor, the entries stand in for it, since each has the number of its last
//! change. The feed then *walks* them, and goes on with the log from where that had got to when the walk began.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc, time::Duration};

use filbert_core::reconcile::{IdHash, report::Slice};
use filbert_protocol::{Error, ErrorKind, PartitionId, RecordPage, Result, StoredRecord};
use tokio::time::timeout;

use super::Keeper;
use crate::{
    conflict,
    ledger::{Class, log::Log},
    message::Position,
    record::Id,
};

/// The cursor of a reader who wants only what is yet to come.
const NOW: &str = "now";
/// A call waits no longer, so that it holds up no member that is stopping.
const MAX_WAIT: Duration = Duration::from_secs(2);
const WALKED_PER_READ: usize = 2048;
const WALKED_PER_PAGE: usize = 32_768;

#[derive(Clone, Copy)]
struct Cursor {
    run: u64,
    /// In the log.
    place: u64,
    walk: Option<Walk>,
}

/// The changes up to the cursor's place are being read from the entries.
#[derive(Clone, Copy)]
struct Walk {
    /// The reader has had the changes up to this one. With zero it has had nothing.
    since: u64,
    next: Position,
}

/// Some ids, each with the cursor just after it, and the cursor after them all.
struct Stretch {
    ids: Vec<(Id, Cursor)>,
    end: Cursor,
}

impl Keeper {
    /// A page of changes. If there are none, it waits a little for one.
    pub async fn changes(self: &Arc<Self>, cursor: Option<&str>, limit: usize, wait: Duration) -> Result<RecordPage> {
        let mut log = self.ledger.log().await?;
        let cursor = match cursor {
            None => Cursor::at(&log, 0),
            Some(NOW) => Cursor::at(&log, log.extent.last),
            Some(text) => text.parse()?,
        };
        if cursor.is_at_the_end_of(&log) && !wait.is_zero() {
            let has_news = || self.ledger.peek(|index| index.log.extent.last) != Some(cursor.place);
            let _ = timeout(wait.min(MAX_WAIT), self.context.changed.until(has_news)).await;
            log = self.ledger.log().await?;
        }
        if log.run_at(cursor.place) != Some(cursor.run) {
            return Err(refusal("it is another keeper's, or this keeper's store has been replaced or restored since"));
        }
        let stretch = match cursor.walk {
            Some(walk) => self.walk_entries(&log, cursor, walk, limit).await?,
            None => self.read_log(&log, cursor, limit).await?,
        };
        self.page_of(&log, stretch).await
    }

    /// The feed of a catalog that does not exist.
    pub fn no_changes(cursor: Option<&str>) -> Result<RecordPage> {
        let start = Cursor { run: 0, place: 0, walk: None };
        match cursor.filter(|&text| text != NOW).map_or(Ok(start), str::parse)? {
            Cursor { place: 0, .. } => Ok(RecordPage { next: start.to_string(), ..RecordPage::default() }),
            _ => Err(refusal("this member has no such catalog")),
        }
    }

    async fn read_log(&self, log: &Log, cursor: Cursor, limit: usize) -> Result<Stretch> {
        let last = log.extent.last;
        let limit = (last - cursor.place).min(limit as u64) as usize;
        if limit == 0 {
            return Ok(Stretch { ids: Vec::new(), end: cursor });
        }
        let items = self.ledger.items_after(cursor.place, limit, self.page_bytes()).await?;
        let Some(&(end, _)) = items.last() else {
            let first =
                Position { partition: PartitionId::all().next().expect("there are partitions"), hash: IdHash(0) };
            return self
                .walk_entries(log, Cursor::at(log, last), Walk { since: cursor.place, next: first }, limit)
                .await;
        };
        let entries = self.ledger.entries(items.iter().map(|(_, item)| item.id.clone()).collect()).await?;
        // A change beyond `last` does not count, or an id that is written all the time might never come.
        let comes_later = |number: u64, change: u64| number < change && change <= last;
        let latest = items.into_iter().zip(entries).filter_map(|((number, item), entry)| {
            entry.is_none_or(|entry| !comes_later(number, entry.change)).then(|| (item.id, Cursor::at(log, number)))
        });
        Ok(Stretch { ids: latest.collect(), end: Cursor::at(log, end) })
    }

    async fn walk_entries(
        &self,
        log: &Log,
        cursor: Cursor,
        Walk { since, next }: Walk,
        limit: usize,
    ) -> Result<Stretch> {
        let at = |next: Option<Position>| Cursor { walk: next.map(|next| Walk { since, next }), ..cursor };
        let mut next = Some(next);
        let mut ids = Vec::new();
        let mut walked = 0;
        while let Some(Position { partition, hash }) = next.filter(|_| ids.len() < limit && walked < WALKED_PER_PAGE) {
            let most = if since == 0 { (limit - ids.len() + 1).min(WALKED_PER_READ) } else { WALKED_PER_READ };
            let slice = Slice { first: hash, ..Slice::ALL };
            let mut entries = self.ledger.entries_in(partition, slice, most).await?;
            walked += entries.len();
            next = match entries.len() == most {
                true => entries.pop().map(|(id, _)| Position::of(&id)),
                false => PartitionId::all()
                    .nth(partition.index() + 1)
                    .map(|partition| Position { partition, hash: IdHash(0) }),
            };
            let following = entries.iter().skip(1).map(|(id, _)| Some(Position::of(id))).chain([next]);
            for ((id, entry), following) in entries.iter().zip(following) {
                if (since == 0 || entry.change > since) && entry.change <= cursor.place {
                    ids.push((id.clone(), at(following)));
                }
            }
        }
        // This is read after the entries, since a purge may have taken some of them meanwhile.
        let forgotten = self.ledger.log().await?.extent.forgotten.max(log.extent.forgotten);
        if since > 0 && forgotten > since {
            return Err(refusal("the catalog has been dropped since, or purged of deletes that the log no longer has"));
        }
        if ids.len() > limit {
            ids.truncate(limit);
            return Ok(Stretch { end: ids[limit - 1].1, ids });
        }
        Ok(Stretch { ids, end: at(next) })
    }

    /// Reads what the ids have now, as many as fit in a page.
    async fn page_of(self: &Arc<Self>, log: &Log, Stretch { ids, mut end }: Stretch) -> Result<RecordPage> {
        // A conflict is a change of the id that it is about.
        let mut changed =
            Vec::from_iter(ids.into_iter().map(|(id, cursor)| (Id::from(conflict::user_id(&id)), cursor)));
        // An id may have come twice by that. It stays where it came first: a page may end, or a reader stop, at any line.
        let mut seen = BTreeSet::new();
        changed.retain(|(id, _)| seen.insert(id.clone()));
        let (ids, mut cursors): (Vec<Id>, Vec<Cursor>) = changed.into_iter().unzip();
        cursors.last_mut().into_iter().for_each(|last| *last = end);
        let mut records = self.held(ids.clone()).await?;
        if records.len() < ids.len() {
            end = cursors[records.len() - 1];
        }
        self.check_none_is_set_aside(&records).await?;
        if self.ledger.index(None, |index| index.count(Class::Conflict)).await? > 0 {
            let counts = self.ledger.conflict_counts(ids[..records.len()].into()).await?;
            records.iter_mut().zip(counts).for_each(|(record, count)| record.conflicts = count as u32);
        }
        records.iter_mut().zip(cursors).for_each(|(record, cursor)| record.cursor = Some(cursor.to_string()));
        Ok(RecordPage { records, next: end.to_string(), has_more: !end.is_at_the_end_of(log) })
    }

    /// A record that is set aside reads as absent, but may yet turn out to be sound, with no change to tell of that.
    async fn check_none_is_set_aside(&self, records: &[StoredRecord]) -> Result<()> {
        let absent = Vec::from_iter(records.iter().filter(|it| it.revision.is_empty()).map(|it| Id::from(&*it.id)));
        let entries = if absent.is_empty() { Vec::new() } else { self.ledger.entries(absent).await? };
        match entries.iter().flatten().next() {
            Some(_) => {
                Err(Error::unavailable("this member missed a purge, and has yet to learn which records are deleted"))
            }
            None => Ok(()),
        }
    }
}

impl Cursor {
    fn at(log: &Log, place: u64) -> Self {
        Self { run: log.run_at(place).unwrap_or_default(), place, walk: None }
    }

    fn is_at_the_end_of(self, log: &Log) -> bool {
        self.walk.is_none() && self.place == log.extent.last
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{:x}", self.run, self.place)?;
        let Some(Walk { since, next }) = self.walk else { return Ok(()) };
        write!(f, "-{since:x}-{:x}-{:x}", next.partition.index(), next.hash.0)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let numbers: Option<Vec<_>> = text.split('-').map(|part| u64::from_str_radix(part, 16).ok()).collect();
            match numbers?[..] {
                [run, place] => Some(Self { run, place, walk: None }),
                [run, place, since, partition, hash] => {
                    let partition = PartitionId::all().nth(partition.try_into().ok()?)?;
                    let next = Position { partition, hash: IdHash(hash) };
                    Some(Self { run, place, walk: Some(Walk { since, next }) })
                }
                _ => None,
            }
        };
        parse().ok_or_else(|| Error::invalid(format!("`{text:.80}` is not a cursor that a change came with")))
    }
}

fn refusal(why: &str) -> Error {
    Error::new(ErrorKind::Overwritten, format!("the cursor cannot be used: {why}; begin again without one"))
}
