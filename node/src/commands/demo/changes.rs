//! What each side does to the catalog during the split.

use std::{collections::BTreeSet, fmt};

use anyhow::{Context, Result};
use filbert::Catalog;
use futures_util::future::try_join_all;

use super::{expected::Expected, records};
use crate::datum::Json;

/// How many ids change in all, unless the catalog is too small for that.
const IDS: usize = 1000;

/// The writes of both sides, in the order in which they are made.
pub(super) struct Plan {
    /// The changes of the majority, and of the member that is cut off.
    pub(super) sides: [Changes; 2],
    /// Each side's later changes to ids that the other side has changed. These must win.
    pub(super) overwrites: [Changes; 2],
}

#[derive(Default)]
pub(super) struct Changes {
    added: Vec<(String, Json)>,
    updated: Vec<String>,
    deleted: Vec<String>,
}

impl Plan {
    pub(super) fn new(expected: &Expected) -> Self {
        let mut rng = fastrand::Rng::with_seed(0);
        let total = IDS.min(expected.records() as usize / 2);
        let share = |percent: usize| (total * percent / 100).max(1);
        let mut old = Vec::from_iter(expected.ids());
        rng.shuffle(&mut old);
        let mut old = old.into_iter().cloned();
        let mut new = (expected.records()..).map(records::generate).filter(|(id, _)| !expected.contains(id));

        let mut side = || Changes {
            added: new.by_ref().take(share(20)).collect(),
            updated: old.by_ref().take(share(20)).collect(),
            deleted: old.by_ref().take(share(10)).collect(),
        };
        let sides = [side(), side()];
        // An update over an update, an update over a delete, and a delete over an update.
        let overwrite = |to: &Changes| Changes {
            added: Vec::new(),
            updated: to.updated.iter().take(2).chain(to.deleted.iter().take(1)).cloned().collect(),
            deleted: to.updated.iter().skip(2).take(2).cloned().collect(),
        };
        Self { overwrites: [overwrite(&sides[1]), overwrite(&sides[0])], sides }
    }

    /// Each changed id ends up missing or stale on one side, even if both changed it.
    pub(super) fn distinct_ids(&self) -> u64 {
        BTreeSet::from_iter(self.sides.iter().chain(&self.overwrites).flat_map(Changes::ids)).len() as u64
    }

    pub(super) fn contested_ids(&self) -> u64 {
        self.overwrites.iter().flat_map(Changes::ids).count() as u64
    }
}

impl Changes {
    /// Makes the changes through one member, and notes them in `expected`.
    pub(super) async fn make(&self, catalog: &Catalog<Json>, editor: &str, expected: &mut Expected) -> Result<()> {
        let mut written = self.added.clone();
        for id in &self.updated {
            let record = catalog.get(id).await?.with_context(|| format!("{editor} lost `{id}`"))?;
            written.push((id.clone(), records::revise(&record, editor)?));
        }
        written.iter().for_each(|(id, record)| expected.note(id, Some(record)));
        catalog.put_all(written).await?;
        self.deleted.iter().for_each(|id| expected.note(id, None));
        try_join_all(self.deleted.iter().map(|id| catalog.remove(id))).await?;
        Ok(())
    }

    fn ids(&self) -> impl Iterator<Item = &String> {
        self.added.iter().map(|(id, _)| id).chain(&self.updated).chain(&self.deleted)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} added, {} updated, {} deleted", self.added.len(), self.updated.len(), self.deleted.len())
    }
}
