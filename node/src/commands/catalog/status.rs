//! `filbert catalog status` and `keepers`: how far the copies have merged.

use std::time::Duration;

use anyhow::Result;
use filbert::{Catalog, CatalogStatus, KeeperStatus};
use filbert_protocol::Data;

use crate::ui::output::{Output, table, table_with_heading};

pub(super) async fn of_one(catalog: &Catalog<Data>, wait: Option<Duration>, output: Output) -> Result<()> {
    let status = match wait {
        Some(wait) => catalog.converged(wait).await?,
        None => catalog.status().await?,
    };
    output.result(&status, describe(&status))
}

pub(super) async fn of_all(catalog: &Catalog<Data>, output: Output) -> Result<()> {
    let keepers = catalog.keepers().await?;
    let heading = ["MEMBER", "ADDRESS", "STATE", "RECORDS", "MISSING", "HEALED", "HEAL PUTS", "CONFLICTS", "NAME"];
    output.result(&keepers, table_with_heading(heading, keepers.iter().map(keeper_row)))
}

fn keeper_row(KeeperStatus { id, name, address, status, .. }: &KeeperStatus) -> [String; 9] {
    let state = match status {
        None => "absent",
        Some(CatalogStatus { converged: true, .. }) => "converged",
        Some(CatalogStatus { filling: true, .. }) => "filling",
        Some(_) => "merging",
    };
    let counts = status.as_ref().map(|it| [it.records, it.missing, it.healed, it.heal_puts, it.conflicts]);
    let [records, missing, healed, heal_puts, conflicts] =
        counts.map_or(["-"; 5].map(String::from), |counts| counts.map(|count| count.to_string()));
    [
        id.to_string(),
        address.clone(),
        state.into(),
        records,
        missing,
        healed,
        heal_puts,
        conflicts,
        name.as_deref().unwrap_or("-").into(),
    ]
}

fn describe(status: &CatalogStatus) -> String {
    let counts = [
        ("records", status.records),
        ("tombstones", status.tombstones),
        ("conflicts", status.conflicts),
        ("damaged", status.damaged),
        ("missing", status.missing),
        ("unshared", status.unshared),
        ("healed", status.healed),
        ("heal puts", status.heal_puts),
    ];
    let mut rows = Vec::from(counts.map(|(label, count)| [label.into(), count.to_string()]));
    rows.push(["converged".into(), if status.converged { "yes" } else { "no" }.into()]);
    rows.extend(status.waiting_for.iter().map(|why| ["because".into(), why.clone()]));
    rows.extend(status.filling.then(|| ["filling".into(), "this member has never had the whole catalog".into()]));
    rows.extend(status.unreachable.iter().map(|id| ["unreachable".into(), id.clone()]));
    table(rows)
}
