//! Records with their revisions, an id's earlier versions, and reverts.
//!
//! A revert makes new writes, which spread as any others do. So it undoes something on every keeper, and can itself
//! be undone.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use filbert_protocol::{Error, Precondition, RecordPage, Result, RevertTo, Reverted, StoredRecord};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Keeper, MAX_WAIT, Writes};
use crate::{
    ledger::{
        Change, ReadResult,
        history::{Dated, Restoration, RevertCursor, RevertPlan},
    },
    record::{Id, Record, check_id},
};

/// How many ids that the store lacks are asked after at once.
const MISSES_AT_ONCE: usize = 32;
const EXPIRE_EVERY: Duration = Duration::from_secs(60);

impl Keeper {
    /// A version for each of the first ids, as many as fit in a page. It is as sure as [`get`](Self::get) that an id
    /// does not exist.
    pub async fn read_many(self: &Arc<Self>, ids: Vec<String>, max_wait: Duration) -> Result<RecordPage> {
        let asked = ids.len();
        // No record has an id that is invalid, and a conflict must not be read under its inner one.
        let valid = ids.iter().take_while(|id| check_id(id).is_ok()).map(|id| Id::from(&**id));
        let mut records = self.held(valid.collect()).await?;
        if records.is_empty() {
            records.extend(ids.into_iter().next().map(|id| StoredRecord { id, ..StoredRecord::default() }));
        }
        let lookups = records.iter_mut().filter(|it| it.revision.is_empty() && check_id(&it.id).is_ok());
        let lookups = Vec::from_iter(lookups.map(|lacking| async move {
            if let Some(record) = self.record(lacking.id.as_str().into(), max_wait).await? {
                *lacking = self.describe(record);
            }
            Ok::<_, Error>(())
        }));
        stream::iter(lookups).buffer_unordered(MISSES_AT_ONCE).try_collect::<()>().await?;
        if let [only] = &mut records[..]
            && only.time.is_none()
            && !only.revision.is_empty()
        {
            only.time = self.ledger.logged_at(only.id.as_str().into()).await?;
        }
        Ok(RecordPage { has_more: records.len() < asked, records, next: String::new() })
    }

    /// A page of an id's versions, from the newest back.
    pub async fn history(self: &Arc<Self>, id: &str, cursor: Option<&str>, max_wait: Duration) -> Result<RecordPage> {
        if check_id(id).is_err() {
            return Ok(RecordPage::default());
        }
        let after = cursor.map(str::parse).transpose().map_err(|_| foreign_cursor())?;
        let id = Id::from(id);
        self.record(id.clone(), max_wait).await?;
        let max_bytes = self.page_bytes();
        let wanted = id.clone();
        let (versions, next) =
            self.ledger.between_commits(move |ledger| ledger.history(&wanted, after, max_bytes)).await?;
        let describe = |Dated { past, logged }| {
            let record = self.describe(Record { id: id.clone(), version: past.version, body: past.body });
            StoredRecord { time: record.time.or(logged), ..record }
        };
        let records = versions.into_iter().map(describe).collect();
        Ok(RecordPage { records, has_more: next.is_some(), next: next.map(|it| it.to_string()).unwrap_or_default() })
    }

    /// One step of a revert, of one id or of all.
    pub async fn revert(
        self: &Arc<Self>,
        id: Option<String>,
        to: RevertTo,
        is_dry_run: bool,
        cursor: Option<&str>,
    ) -> Result<Reverted> {
        let parse = |text: &str| {
            let (after, end) = text.split_once('-')?;
            Some(RevertCursor { after: after.parse().ok()?, end: end.parse().ok()? })
        };
        let cursor = cursor.map(|text| parse(text).ok_or_else(foreign_cursor)).transpose()?;
        id.as_deref().map_or(Ok(()), Writes::check)?;
        let plan = self.ledger.between_commits(move |ledger| match (id, to) {
            (Some(id), to) => ledger.plan_revert_of(&id.into(), &to),
            (None, RevertTo::Time(time)) => ledger.plan_revert(time, cursor),
            (None, RevertTo::Revision(_)) => {
                Err(Error::invalid("a revision is of one id; a whole catalog needs a time"))
            }
        });
        let RevertPlan { writes, unknown, next, .. } = plan.await?;

        let mut step = Reverted::default();
        step.next = next.map(|RevertCursor { after, end }| format!("{after}-{end}"));
        unknown.iter().for_each(|id| step.skip(id));
        let mut written = None;
        if !is_dry_run && !writes.is_empty() {
            let wall = self.context.clock.now();
            let change = |Restoration { id, stamp, body }: &Restoration| {
                let precondition = Precondition::Revision(vec![stamp.revision()]);
                Change::WriteIf { id: id.clone(), body: body.clone(), wall, precondition }
            };
            let done = self.write_and_tell(Writes(writes.iter().map(change).collect())).await?;
            step.receipt = Some(done.imported.receipt);
            written = Some(BTreeSet::from_iter(done.written.into_iter().map(|it| it.id)));
        }
        for Restoration { id, body, .. } in writes {
            match written.as_ref().is_none_or(|written| written.contains(&id)) {
                true => step.count(&id, body.as_ref()),
                false => step.skip(&id),
            }
        }
        Ok(step)
    }

    /// What this store has for each of the first ids, and for one at least. A damaged record is healed first.
    pub(super) async fn held(self: &Arc<Self>, ids: Vec<Id>) -> Result<Vec<StoredRecord>> {
        let mut records = Vec::new();
        for (id, result) in ids.iter().zip(self.read(ids.clone(), self.page_bytes()).await?) {
            let record = match result {
                ReadResult::Absent => None,
                ReadResult::Found(record) => Some(record),
                ReadResult::Damaged(id) | ReadResult::Mismatch(id) => self.record(id, MAX_WAIT).await?,
            };
            let absent = || StoredRecord { id: id.to_string(), ..StoredRecord::default() };
            records.push(record.map_or_else(absent, |record| self.describe(record)));
        }
        Ok(records)
    }

    pub(super) fn describe(&self, Record { id, version, body }: Record) -> StoredRecord {
        StoredRecord {
            id: id.to_string(),
            revision: version.stamp.revision(),
            time: version.time_of_writing(),
            site: version.site.and_then(|site| self.context.name_of(site)),
            version: version.stamp.own,
            record: body,
            ..StoredRecord::default()
        }
    }

    pub(super) fn page_bytes(&self) -> usize {
        self.context.settings().fetch_bytes as usize
    }

    /// Trims the log by age, also while nothing is written.
    pub(super) async fn keep_expiring(self: Arc<Self>) {
        let mut settings = self.context.watch_settings();
        loop {
            let period = settings.borrow_and_update().history_age.of(&self.name).min(EXPIRE_EVERY);
            tokio::select! {
                biased;
                Ok(()) = settings.changed() => {}
                () = self.context.host.tick(period) => {}
            }
            if self.ledger.peek(|index| index.log.extent.bytes > 0) == Some(true)
                && let Err(error) = self.ledger.expire().await
            {
                tracing::warn!(catalog = %self.name, %error, "cannot trim the catalog's history");
            }
        }
    }
}

fn foreign_cursor() -> Error {
    Error::invalid("the cursor is not one that was given")
}
