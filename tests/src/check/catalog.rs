//! The keepers end up equal. No acknowledged write is lost, not even one that loses a conflict, and
//! no deleted record is back. A merge costs no more than what differs.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::Duration,
};

use anyhow::{Result, ensure};
use filbert::{Catalog, CatalogStatus};
use futures_util::TryStreamExt;

use super::Time;

/// A stamp that is further ahead than this is from the future.
const MAX_SKEW: Duration = Duration::from_secs(60);

/// A write to a catalog that was not refused.
#[derive(Clone, Debug)]
pub struct CatalogWrite {
    /// The id.
    pub id: String,
    /// A value, or `None` for a delete. Either no other write to the id has it, or all have.
    pub value: Option<u64>,
    /// Its own version. Either every write to the id has one, or none has.
    pub version: Option<i64>,
    /// Another write's value that its keeper held just before. A write with an own version states it
    /// only if all the writes to its id descend from one.
    pub replaced: Option<u64>,
    /// All that its keeper held while it ran, if that is known.
    pub may_have_replaced: Option<Vec<Option<u64>>>,
    /// When it was called, and when it returned if it did.
    pub during: (Time, Option<Time>),
    /// What its keeper's wall clock may have shown meanwhile.
    pub wall: RangeInclusive<Duration>,
    /// It was acknowledged, and at least one store that it was promised to still exists.
    pub must_last: bool,
}

/// An id with the value that lost, or with `None` a delete.
pub type Loser = (String, Option<u64>);

/// All that was done to a catalog.
#[derive(Clone, Debug, Default)]
pub struct CatalogHistory {
    /// In any order.
    pub writes: Vec<CatalogWrite>,
    /// The conflicts that may have been resolved.
    pub dismissed: BTreeSet<Loser>,
    /// Whether a purge was tried. A keeper that missed one keeps its unshared writes as conflicts.
    pub purged: bool,
    /// A keeper whose clock is slow may take a delete for one from the future, and keep it as a conflict.
    pub has_had_a_wrong_clock: bool,
}

/// What one keeper holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CatalogCopy {
    /// By id.
    pub records: BTreeMap<String, u64>,
    /// Those that are not resolved.
    pub conflicts: BTreeSet<Loser>,
    /// The whole list that a merge never fetches, tombstones and histories included.
    pub versions: BTreeMap<String, Vec<u8>>,
}

impl CatalogCopy {
    /// Reads all that a keeper holds.
    pub async fn read(catalog: &Catalog<u64>) -> filbert::Result<Self> {
        Ok(Self {
            records: catalog.iter().try_collect().await?,
            conflicts: catalog.conflicts().map_ok(|conflict| (conflict.id, conflict.record)).try_collect().await?,
            versions: catalog.versions().try_collect().await?,
        })
    }
}

/// Checks that keepers which have converged hold the same.
pub fn check_equal(copies: &[CatalogCopy]) -> Result<()> {
    let Some((copy, others)) = copies.split_first() else { return Ok(()) };
    for other in others {
        let differs = |id: &&String| {
            copy.versions.get(*id) != other.versions.get(*id) || copy.records.get(*id) != other.records.get(*id)
        };
        let ids = [copy, other].into_iter().flat_map(|copy| copy.versions.keys().chain(copy.records.keys()));
        let held = |id| (id, [copy, other].map(|copy| (copy.records.get(id), copy.versions.get(id))));
        ensure!(other == copy, "the keepers differ: {:?}", BTreeMap::from_iter(ids.filter(differs).map(held)));
    }
    Ok(())
}

/// Checks what each keeper holds after they have converged.
pub fn check_catalog(history: &CatalogHistory, copies: &[CatalogCopy]) -> Result<()> {
    check_equal(copies)?;
    let Some(copy) = copies.first() else { return Ok(()) };
    let mut ids = BTreeMap::from_iter(
        copy.records.keys().chain(copy.conflicts.iter().map(|(id, _)| id)).map(|id| (id, Vec::new())),
    );
    history.writes.iter().for_each(|write| ids.entry(&write.id).or_default().push(write));
    for (id, writes) in ids {
        let losers =
            copy.conflicts.iter().chain(&history.dismissed).filter(|(of, _)| of == id).map(|&(_, value)| value);
        let CatalogHistory { purged, has_had_a_wrong_clock, .. } = *history;
        let outcome = copy.records.get(id).copied();
        let fate = Fate { writes, outcome, losers: losers.collect(), purged, has_had_a_wrong_clock };
        ensure!(fate.is_explained(), "`{id}` ended with an outcome that its writes rule out: {fate:#?}");
        ensure!(
            fate.writes.iter().all(|write| !fate.has_lost(write)),
            "`{id}` lost a write without a conflict: {fate:#?}"
        );
        ensure!(fate.has_only_true_conflicts(), "`{id}` has a conflict that is none: {fate:#?}");
    }
    Ok(())
}

/// A version remembers so many writers, and each own version is one. It may list an older ancestor as a conflict.
const REMEMBERED_WRITERS: usize = 16;

/// What became of one id.
#[derive(Debug)]
struct Fate<'a> {
    writes: Vec<&'a CatalogWrite>,
    outcome: Option<u64>,
    losers: Vec<Option<u64>>,
    purged: bool,
    has_had_a_wrong_clock: bool,
}

impl Fate<'_> {
    fn is_explained(&self) -> bool {
        let quarantined = self.purged && !self.losers.is_empty();
        self.writes.iter().any(|write| write.value == self.outcome && !self.is_superseded(write))
            || self.outcome.is_none() && (quarantined || self.lasting().next().is_none())
    }

    /// The writes that must beat what came before them.
    fn lasting(&self) -> impl Iterator<Item = &CatalogWrite> {
        self.writes.iter().copied().filter(|write| write.must_last && !self.may_be_set_aside(write))
    }

    /// After a missed purge a record is kept as a conflict, and takes the own versions that it had replaced with it.
    fn may_be_set_aside(&self, write: &CatalogWrite) -> bool {
        let is_carried_off = || {
            // Where writes do not state what they replaced, any higher version may have.
            let may_replace =
                |it: &CatalogWrite| it.replaced == write.value || it.replaced.or(write.replaced).is_none();
            let mut heirs = self.writes.iter().filter(|it| may_replace(it) && it.version > write.version);
            self.purged && write.version.is_some() && heirs.any(|heir| self.may_be_set_aside(heir))
        };
        (self.purged || write.value.is_none() && self.has_had_a_wrong_clock) && self.losers.contains(&write.value)
            || is_carried_off()
    }

    fn is_superseded(&self, write: &CatalogWrite) -> bool {
        if write.version.is_some() {
            return self.lasting().any(|other| other.version > write.version);
        }
        // A stamp is its keeper's time, or just above that of a version which came before.
        // A record also rises above a delete from the future that had not seen it.
        let may_be_from_the_future =
            |other: &CatalogWrite| other.value.is_none() && *other.wall.end() - *other.wall.start() > MAX_SKEW;
        let earlier = self.writes.iter().filter(|other| {
            write.during.1.is_none_or(|returned| other.during.0 < returned) || may_be_from_the_future(other)
        });
        let highest = earlier.map(|other| *other.wall.end()).max().unwrap_or_default() + Duration::from_millis(1);
        self.lasting()
            .any(|later| *later.wall.start() > highest || write.value.is_some() && later.replaced == write.value)
    }

    /// Whether it is gone, though it is no conflict and no writer chose to replace it.
    fn has_lost(&self, write: &CatalogWrite) -> bool {
        let replaces = |other: &&CatalogWrite| match write.version {
            // Of two edits of a common ancestor, the higher version must have seen the other too.
            Some(_) if write.replaced.is_none() => other.version > write.version,
            _ => {
                other.value != write.value
                    && (write.version.is_none() || other.version > write.version)
                    && other.may_have_replaced.as_ref().is_none_or(|seen| seen.contains(&write.value))
            }
        };
        write.must_last
            && write.value != self.outcome
            && !self.losers.contains(&write.value)
            && !self.writes.iter().any(replaces)
    }

    fn has_only_true_conflicts(&self) -> bool {
        self.losers.iter().all(|&loser| {
            let has_rival = |write: &CatalogWrite| {
                // Unequal versions conflict only if they descend from a third.
                let may_branch =
                    self.writes.iter().any(|ancestor| ancestor.version <= write.version && ancestor.value != loser);
                self.writes.iter().any(|other| {
                    other.value != loser
                        && (other.version == write.version || may_branch && other.version > write.version)
                })
            };
            let is_forgotten = |write: &CatalogWrite| {
                let later = self.writes.iter().map(|other| other.version).filter(|&version| version > write.version);
                BTreeSet::from_iter(later).len() >= REMEMBERED_WRITERS
            };
            let is_explained = |write| self.purged || has_rival(write) || is_forgotten(write);
            self.writes.iter().any(|write| write.value == loser && is_explained(write))
        })
    }
}

/// Checks what a merge cost, given the statuses of keepers that have counted nothing else. `ids`
/// were missing or stale somewhere, and their records come to `payload` bytes.
pub fn check_merge_cost(statuses: &[CatalogStatus], ids: u64, payload: u64) -> Result<()> {
    let total = |count: fn(&CatalogStatus) -> u64| statuses.iter().map(count).sum::<u64>();
    let (puts, traffic) = (total(|status| status.heal_puts), total(|status| status.traffic_bytes));
    let finding = statuses.iter().map(|status| status.compare_bytes).max().unwrap_or(0);
    ensure!(puts <= ids, "{puts} puts for {ids} missing or stale ids");
    ensure!(finding <= 20_000 + 305 * ids, "a keeper took {finding} bytes to find {ids} ids");
    ensure!(traffic <= 200_000 + 6 * payload, "{traffic} bytes of traffic for {payload} bytes of records");
    Ok(())
}
