//! The keepers end up equal, with no acknowledged record lost and no deleted one back.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    time::Duration,
};

use anyhow::{Result, ensure};

use super::Time;

/// A write to a catalog that was not refused.
#[derive(Clone, Debug)]
pub struct CatalogWrite {
    /// The id.
    pub id: String,
    /// A unique value, or `None` for a delete.
    pub value: Option<u64>,
    /// What its keeper held just before.
    pub replaced: Option<u64>,
    /// When it was called, and when it returned if it did.
    pub during: (Time, Option<Time>),
    /// What its keeper's wall clock may have shown meanwhile.
    pub wall: RangeInclusive<Duration>,
    /// It was acknowledged, and at least one store that it was promised to still exists.
    pub must_last: bool,
}

/// Checks what each keeper holds after they have converged.
pub fn check_catalog(writes: &[CatalogWrite], stores: &[BTreeMap<String, u64>]) -> Result<()> {
    let Some((store, others)) = stores.split_first() else { return Ok(()) };
    ensure!(others.iter().all(|other| other == store), "the keepers differ: {stores:#?}");
    for id in BTreeSet::from_iter(writes.iter().map(|write| &write.id).chain(store.keys())) {
        let (writes, outcome) = (Vec::from_iter(writes.iter().filter(|write| write.id == *id)), store.get(id).copied());
        let lasting = || writes.iter().filter(|write| write.must_last);
        let is_superseded = |write: &CatalogWrite| {
            // A stamp is its keeper's time, or just above that of a version which came before.
            let earlier = writes.iter().filter(|other| write.during.1.is_none_or(|returned| other.during.0 < returned));
            let highest = earlier.map(|other| *other.wall.end()).max().unwrap_or_default() + Duration::from_millis(1);
            lasting()
                .any(|later| *later.wall.start() > highest || write.value.is_some() && later.replaced == write.value)
        };
        let explained = writes.iter().any(|write| write.value == outcome && !is_superseded(write));
        ensure!(
            explained || outcome.is_none() && lasting().next().is_none(),
            "`{id}` ended as {outcome:?} after {writes:#?}"
        );
    }
    Ok(())
}
