//! `filbert catalog conflicts` and `resolve`. A conflict is a write that lost to another which had not seen it.

use anyhow::{Context, Result, ensure};
use filbert::{Catalog, Resolution, Resolved, Rule};
use filbert_protocol::Data;
use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::json;

use super::record;
use crate::{
    ui::{
        failure::Code,
        output::{Output, counted, escape_controls, excerpt, table, table_with_heading},
    },
    views::{self, ConflictView, DisputeView, RevisionView},
};

#[derive(Debug, clap::Args)]
pub(crate) struct ResolveFlags {
    /// With no flag, it keeps its record. Without an id, --rule settles them all
    #[arg(required_unless_present = "rule")]
    id: Option<String>,
    /// Make this conflict the id's record; `conflicts` shows the keys
    #[arg(long, value_name = "KEY", group = "choice")]
    take: Option<String>,
    /// Make this the id's record, such as a merge of its sides; - is standard input
    #[arg(long, value_name = "RECORD", group = "choice")]
    with: Option<String>,
    /// The side to keep: current, newest or site:NAME
    #[arg(long, value_parser = views::rule, group = "choice")]
    rule: Option<Rule>,
    /// Only the ids that begin with this
    #[arg(long, value_name = "TEXT", conflicts_with = "id")]
    prefix: Option<String>,
    /// Exit with 7 unless the id's record has this revision
    #[arg(long, value_name = "REVISION", requires = "id")]
    if_revision: Option<String>,
}

#[derive(Serialize)]
struct Beside<'a> {
    #[serde(flatten)]
    loser: &'a ConflictView,
    current: &'a RevisionView,
}

pub(super) async fn list(catalog: &Catalog<Data>, output: Output) -> Result<()> {
    let conflicts: Vec<_> = catalog.conflicts().map_ok(ConflictView::from).try_collect().await?;
    let row = |it: &ConflictView| [it.id.clone(), it.key.clone(), it.provenance.text(), excerpt(it.content.text())];
    let rows = table_with_heading(["ID", "KEY", "WRITTEN", "RECORD THAT LOST"], conflicts.iter().map(row));
    output.result(&conflicts, if conflicts.is_empty() { "no conflicts" } else { &rows })
}

pub(super) async fn show(catalog: &Catalog<Data>, id: &str, output: Output) -> Result<()> {
    let Some(dispute) = catalog.dispute(id).await? else { return output.result(&json!([]), "no conflicts") };
    let DisputeView { current, losers } = dispute.into();
    let first = ["current".into(), current.provenance.text(), current.content.text().into()];
    let others = losers.iter().map(|it| [it.key.clone(), it.provenance.text(), it.content.text().into()]);
    let mut text = table([first].into_iter().chain(others));
    for diff in losers.iter().filter_map(|loser| loser.diff.as_ref()) {
        text.push('\n');
        text.extend(diff.lines().map(|line| format!("\n{}", escape_controls(line))));
    }
    output.result(&Vec::from_iter(losers.iter().map(|loser| Beside { loser, current: &current })), text)
}

pub(super) async fn resolve(catalog: &Catalog<Data>, flags: ResolveFlags, output: Output) -> Result<()> {
    let ResolveFlags { id, take, with, rule, prefix, if_revision } = flags;
    let rule = rule.unwrap_or(Rule::Current);
    let Some(id) = id else { return resolve_all(catalog, &prefix.unwrap_or_default(), &rule, output).await };
    let merged = with.map(|text| record::document(Some(text).filter(|text| text != "-"), None)).transpose()?;
    let dispute = catalog.dispute(&id).await?.with_context(|| format!("`{id}` has no conflicts"))?;
    let resolution = match (take, merged) {
        (Some(key), _) => {
            let place = dispute.losers.iter().position(|loser| loser.key == key);
            Resolution::Loser(place.with_context(|| format!("`{id}` has no conflict with the key `{key}`"))?)
        }
        (None, Some(merged)) => Resolution::Write(Some(merged)),
        (None, None) => rule.apply(&dispute),
    };
    let has_changed = || Code::Refused.because(format!("`{id}` has changed meanwhile, so nothing was resolved"));
    ensure!(resolution != Resolution::Leave, Code::Refused.because(format!("the rule picks no side of `{id}`")));
    ensure!(if_revision.is_none_or(|revision| revision == dispute.current.revision), has_changed());
    let receipt = catalog.settle(&dispute, resolution).await?.ok_or_else(has_changed)?;
    let count = dispute.losers.len() as u64;
    let text = format!("resolved {} ({receipt})", counted(count, "conflict"));
    output.result(&json!({ "resolved": count, "receipt": receipt }), text)
}

async fn resolve_all(catalog: &Catalog<Data>, prefix: &str, rule: &Rule, output: Output) -> Result<()> {
    let Resolved { resolved, left, receipt, .. } = catalog.resolve_all(prefix, rule).await?;
    let mut text = format!("resolved the conflicts of {}", counted(resolved, "id"));
    text.extend(receipt.map(|receipt| format!(" ({receipt})")));
    text.extend(
        (left > 0).then(|| format!("; left {left}, where the rule picks no side or the record changed meanwhile")),
    );
    output.result(&json!({ "resolved": resolved, "left": left, "receipt": receipt }), text)
}
