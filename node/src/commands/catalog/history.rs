//! `filbert catalog history` and `revert`.

use anyhow::{Result, ensure};
use filbert::{Catalog, Reverted};
use filbert_protocol::Data;
use futures_util::TryStreamExt;
use indicatif::HumanCount;

use crate::{
    ui::{
        failure::Code,
        output::{Output, counted, escape_controls, excerpt, table_with_heading},
    },
    views::{self, RevertView, RevisionView},
};

#[derive(Debug, clap::Args)]
pub(crate) struct RevertFlags {
    /// Without it, every record
    id: Option<String>,
    /// A time such as 2026-03-01T12:00:00Z, or a revision of that id
    #[arg(long, value_name = "TIME|REVISION")]
    to: String,
    /// Only show what it would do
    #[arg(long)]
    dry_run: bool,
}

pub(super) async fn show(catalog: &Catalog<Data>, id: &str, output: Output) -> Result<()> {
    let mut versions = catalog.history(id).map_ok(RevisionView::from);
    let mut rows = Vec::new();
    while let Some(version) = versions.try_next().await? {
        if output.json && !output.item(&version, "")? {
            return Ok(());
        }
        rows.push([version.revision, version.provenance.text(), excerpt(version.content.text())]);
    }
    ensure!(!rows.is_empty(), Code::NotFound.because(format!("this member has no history of `{id}`")));
    output.say(table_with_heading(["REVISION", "WRITTEN", "RECORD"], rows))
}

pub(super) async fn revert(
    catalog: &Catalog<Data>,
    RevertFlags { id, to, dry_run }: RevertFlags,
    output: Output,
) -> Result<()> {
    let revert = views::revert(catalog, id.as_deref(), &to).map_err(|error| Code::Usage.because(error.to_string()))?;
    let reverted = if dry_run { revert.preview().await? } else { revert.run().await? };
    let skipped = reverted.skipped;
    print_revert(reverted, dry_run, output)?;
    let advice =
        "run it again for those that were written meanwhile, and for the rest at the member that took the writes";
    ensure!(skipped == 0, "it leaves out {}; {advice}", counted(skipped, "id"));
    Ok(())
}

/// A dry run also names the first few ids of each kind.
pub(crate) fn print_revert(reverted: Reverted, is_dry_run: bool, output: Output) -> Result<()> {
    let Reverted { restored, deleted, receipt, .. } = reverted;
    let (records, deleted) = (counted(restored, "record"), HumanCount(deleted));
    let mut text = match is_dry_run {
        true => format!("would restore {records} and delete {deleted}"),
        false => format!("restored {records} and deleted {deleted}"),
    };
    text.extend(receipt.map(|receipt| format!(" ({receipt})")));
    let kinds = [
        ("skip", &reverted.some_skipped, reverted.skipped),
        ("restore", &reverted.some_restored, reverted.restored),
        ("delete", &reverted.some_deleted, reverted.deleted),
    ];
    for (verb, ids, count) in &kinds[..if is_dry_run { 3 } else { 1 }] {
        text.extend(ids.iter().map(|id| format!("\n{verb} {}", escape_controls(id))));
        text.extend(
            (*count > ids.len() as u64).then(|| format!("\n{verb} {} more", HumanCount(count - ids.len() as u64))),
        );
    }
    output.result(&RevertView::new(reverted, is_dry_run), text)
}
