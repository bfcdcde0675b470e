//! `filbert catalog conflicts` and `resolve`. A conflict is a write that lost to another which had not seen it.

use anyhow::{Context, Result, ensure};
use filbert::{Catalog, Conflict, Keep, Receipt};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    datum::Json,
    ui::output::{Output, counted, single_line, table, table_with_heading},
};

/// How much of a record a list shows.
const EXCERPT_CHARS: usize = 60;

#[derive(Serialize)]
struct Shown {
    id: String,
    key: String,
    /// Tells a delete from a record that is JSON's `null`.
    deleted: bool,
    record: Option<Json>,
    version: Option<i64>,
    written: Option<String>,
    site: Option<String>,
}

impl Shown {
    fn new(Conflict { id, key, record, version, written, site, .. }: Conflict<Json>) -> Self {
        let written = written.and_then(|time| Timestamp::try_from(time).ok()).map(|time| format!("{time:.0}"));
        Self { id, key, deleted: record.is_none(), record, version, written, site }
    }

    fn origin(&self) -> String {
        let when = self.written.clone().or(self.version.map(|version| format!("version {version}")));
        let site = self.site.as_ref().map(|site| format!(" at {site}"));
        when.unwrap_or("adopted".into()) + &site.unwrap_or_default()
    }
}

pub(super) async fn list(catalog: &Catalog<Json>, output: Output) -> Result<()> {
    let conflicts: Vec<_> = catalog.conflicts().map_ok(Shown::new).try_collect().await?;
    let row = |shown: &Shown| {
        let text = text(shown.record.as_ref());
        let excerpt = text.char_indices().nth(EXCERPT_CHARS).map(|(end, _)| format!("{}...", &text[..end]));
        [shown.id.clone(), shown.key.clone(), shown.origin(), excerpt.unwrap_or(text)]
    };
    let rows = table_with_heading(["ID", "KEY", "WRITTEN", "RECORD THAT LOST"], conflicts.iter().map(row));
    output.result(&conflicts, if conflicts.is_empty() { "no conflicts" } else { &rows })
}

pub(super) async fn show(catalog: &Catalog<Json>, id: &str, output: Output) -> Result<()> {
    let conflicts: Vec<_> = catalog.conflicts_of(id).map_ok(Shown::new).try_collect().await?;
    if output.json || conflicts.is_empty() {
        return output.result(&conflicts, "no conflicts");
    }
    let current = ["current".into(), String::new(), text(catalog.get(id).await?.as_ref())];
    let losers = conflicts.iter().map(|shown| [shown.key.clone(), shown.origin(), text(shown.record.as_ref())]);
    output.say(table([current].into_iter().chain(losers)))
}

pub(super) async fn resolve(catalog: &Catalog<Json>, id: &str, take: Option<String>, output: Output) -> Result<()> {
    let mut conflicts: Vec<_> = catalog.conflicts_of(id).try_collect().await?;
    ensure!(!conflicts.is_empty(), "`{id}` has no conflicts");
    // The chosen conflict is resolved first, so that a failure part of the way through cannot have dismissed it.
    if let Some(key) = &take {
        let place = conflicts.iter().position(|conflict| conflict.key == *key);
        conflicts.swap(0, place.with_context(|| format!("`{id}` has no conflict with the key `{key}`"))?);
    }
    let mut receipt = Receipt::Shared;
    for conflict in &conflicts {
        let keep = if take.as_ref() == Some(&conflict.key) { Keep::Loser } else { Keep::Current };
        receipt = receipt.min(catalog.resolve(conflict, keep).await?);
    }
    let text = format!("resolved {} ({receipt})", counted(conflicts.len() as u64, "conflict"));
    output.result(&json!({ "resolved": conflicts.len(), "receipt": receipt }), text)
}

fn text(record: Option<&Json>) -> String {
    record.map_or("(deleted)".into(), |record| single_line(record.get()))
}
