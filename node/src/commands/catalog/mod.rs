//! `filbert catalog`: reads and writes the connected member's copy of a catalog.
//!
//! These commands work on a member that is cut off. A write prints a receipt, which says whether others have it yet.

mod conflicts;
mod name;
mod upkeep;

use anyhow::Result;
use clap::Subcommand;
use filbert::{Catalog, CatalogStatus, Client, Imported, KeeperStatus, Receipt};
use filbert_protocol::Data;
use futures_util::StreamExt;
use serde_json::{json, value::to_raw_value};

use crate::{
    commands::{events::StreamFlags, operands::argument_or_stdin},
    datum::{Datum, Json},
    records::{self, InputFlags, Names, Record, Stored, VersionFlags, export},
    ui::{
        consent::Consent,
        failure::Code,
        output::{Output, table, table_with_heading},
    },
};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Store a record, and print whether it is shared or so far only local
    #[command(allow_negative_numbers = true)]
    Put {
        name: String,
        id: String,
        /// JSON; any other text is stored as a JSON string. Without it, standard input
        record: Option<String>,
    },
    /// Print a record as JSON
    #[command(allow_negative_numbers = true)]
    Get { name: String, id: String },
    /// Delete a record, and print whether that is shared or so far only local
    #[command(alias = "rm", allow_negative_numbers = true)]
    Remove { name: String, id: String },
    /// Store each row of a file; of two with one id, the later wins
    Import {
        name: String,
        #[command(flatten)]
        input_flags: InputFlags,
        #[command(flatten)]
        version_flags: VersionFlags,
    },
    /// Write every record, sorted by id
    Export {
        name: String,
        #[command(flatten)]
        flags: export::Flags,
    },
    /// Print each change to this member's copy as it comes
    Watch {
        name: String,
        #[command(flatten)]
        stream_flags: StreamFlags,
    },
    /// Print the names of the catalogs
    #[command(alias = "ls")]
    List,
    /// Show how far every member's copy has merged
    Keepers { name: String },
    /// Show how far this member's copy has merged
    Status { name: String },
    /// List the writes that lost a conflict, or show those of one id beside its record
    #[command(allow_negative_numbers = true)]
    Conflicts { name: String, id: Option<String> },
    /// Take an id's conflicts off the list, and keep its record
    #[command(allow_negative_numbers = true)]
    Resolve {
        name: String,
        id: String,
        /// Make this conflict the id's record; `conflicts` shows the keys
        #[arg(long, value_name = "KEY")]
        take: Option<String>,
    },
    /// Take back a version that an import gave by mistake, so that lower ones count again; all members must be present
    #[command(allow_negative_numbers = true)]
    ResetVersion { name: String, id: String },
    /// Check this member's copy against its hashes, and heal what is damaged
    Verify { name: String },
    /// Drop the tombstones of deleted ids on every member; all must be present
    Purge {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub(crate) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let catalog = |name: &str| client.catalog::<Json>(name);
    let print = |receipt: Receipt| output.result(&json!({ "receipt": receipt }), receipt);
    name::check(&command, client).await?;
    match command {
        Command::Put { name, id, record } => {
            let record = argument_or_stdin(record.as_deref())?;
            let record = serde_json::from_str::<Json>(&record).or_else(|_| to_raw_value(&record))?;
            print(catalog(&name).put(&id, &record).await?)
        }
        Command::Get { name, id } => {
            let absent = || Code::NotFound.because(format!("catalog `{name}` has no id `{id}`"));
            output.plain(catalog(&name).get(&id).await?.ok_or_else(absent)?)
        }
        Command::Remove { name, id } => print(catalog(&name).remove(&id).await?),
        Command::Import { name, input_flags, version_flags } => {
            records::import(input_flags, version_flags, |batch| put(client.catalog(&name), batch), output).await
        }
        Command::Export { name, flags } => {
            let with_json_id = |(id, record): (String, Data)| Ok((to_raw_value(&id)?, record));
            let records = client.catalog::<Data>(&name).iter().map(|entry| with_json_id(entry?));
            export::run(flags, Names::CATALOG, records, output).await
        }
        Command::Watch { name, stream_flags } => {
            stream_flags.watch(&name, client.catalog::<Datum>(&name).watch().await?, output).await
        }
        Command::List => {
            let names = client.catalogs().await?;
            output.result(&names, table_with_heading(["NAME"], names.iter().map(|name| [name.clone()])))
        }
        Command::Keepers { name } => {
            let keepers = catalog(&name).keepers().await?;
            let heading =
                ["MEMBER", "ADDRESS", "STATE", "RECORDS", "MISSING", "HEALED", "HEAL PUTS", "CONFLICTS", "NAME"];
            output.result(&keepers, table_with_heading(heading, keepers.iter().map(keeper_row)))
        }
        Command::Conflicts { name, id: None } => conflicts::list(&catalog(&name), output).await,
        Command::Conflicts { name, id: Some(id) } => conflicts::show(&catalog(&name), &id, output).await,
        Command::Resolve { name, id, take } => conflicts::resolve(&catalog(&name), &id, take, output).await,
        Command::ResetVersion { name, id } => {
            let absent =
                || Code::NotFound.because(format!("catalog `{name}` has no id `{id}` with a version of its own"));
            catalog(&name).reset_version(&id).await?.then_some(()).ok_or_else(absent)?;
            output.result(&json!({ "reset": true }), format_args!("`{id}` now gives way to any version"))
        }
        Command::Verify { name } => upkeep::verify(&catalog(&name), output).await,
        Command::Purge { name, consent } => {
            consent.ask(format_args!(
                "forget which ids were deleted from `{name}`, so that an old backup could bring them back"
            ))?;
            upkeep::purge(&catalog(&name), output).await
        }
        Command::Status { name } => {
            let status = catalog(&name).status().await?;
            output.result(&status, describe(&status))
        }
    }
}

/// Stores one batch of an import.
pub(crate) async fn put(catalog: Catalog<Data>, batch: Vec<Record>) -> Result<Stored> {
    let count = batch.len() as u64;
    let Imported { receipt, outdated, unchanged, .. } = if batch.iter().all(|record| record.version.is_none()) {
        catalog.import(batch.iter().map(|record| (record.id.clone(), record.stored()))).await?
    } else {
        let records =
            batch.iter().map(|record| (record.id.clone(), record.version.unwrap_or_default(), record.stored()));
        catalog.put_versioned(records).await?
    };
    Ok(Stored { imported: count - outdated, outdated, unchanged, receipt: (count > outdated).then_some(receipt) })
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
