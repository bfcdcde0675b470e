//! `filbert catalog`: reads and writes the connected member's copy of a catalog.
//!
//! These commands work on a member that is cut off. A write prints a receipt, which says whether others have it yet.

mod changes;
mod conflicts;
mod history;
mod name;
mod record;
mod search;
mod status;
mod upkeep;

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use filbert::{Catalog, Client, Imported};
use filbert_protocol::Data;
use futures_util::StreamExt;
use serde_json::json;

pub(crate) use self::history::print_revert;
use crate::{
    commands::events::StreamFlags,
    datum::Datum,
    records::{self, InputFlags, Names, Record, Stored, VersionFlags, export},
    representation::Untyped,
    ui::{
        consent::Consent,
        failure::Code,
        output::{Output, table_with_heading},
    },
};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Store a record, and print whether it is shared or so far only local
    #[command(allow_negative_numbers = true)]
    Put {
        name: String,
        #[command(flatten)]
        flags: record::PutFlags,
    },
    /// Print a record
    #[command(allow_negative_numbers = true)]
    Get {
        name: String,
        #[command(flatten)]
        flags: record::GetFlags,
    },
    /// Delete a record, and print whether that is shared or so far only local
    #[command(alias = "rm", allow_negative_numbers = true)]
    Remove {
        name: String,
        id: String,
        /// Exit with 7 unless the record has this revision
        #[arg(long, value_name = "REVISION")]
        if_revision: Option<String>,
    },
    /// Print the ids, sorted
    Ids {
        name: String,
        #[command(flatten)]
        range: search::Range,
    },
    /// Print the records that fit a predicate, such as "year > 2020 AND title LIKE '%soil%'"
    Query {
        name: String,
        predicate: String,
        /// Only count them
        #[arg(long)]
        count: bool,
        #[command(flatten)]
        range: search::Range,
    },
    /// Index an attribute on every member, for queries
    Index {
        name: String,
        attribute: String,
        /// For ranges too
        #[arg(long)]
        sorted: bool,
    },
    /// Print a line of JSON for every id that has changed in this member's copy since a cursor
    Changes {
        name: String,
        #[command(flatten)]
        flags: changes::Flags,
    },
    /// Print a record's versions, from the newest back
    #[command(allow_negative_numbers = true)]
    History { name: String, id: String },
    /// Take a record, or the whole catalog, back to what it was, by new writes
    #[command(allow_negative_numbers = true)]
    Revert {
        name: String,
        #[command(flatten)]
        flags: history::RevertFlags,
    },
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
    Status {
        name: String,
        /// First wait up to this long for it to converge, and exit with 4 if it does not
        #[arg(long, value_name = "TIME", value_parser = filbert::parse_duration)]
        wait: Option<Duration>,
    },
    /// List the writes that lost a conflict, or show those of one id beside its record
    #[command(allow_negative_numbers = true)]
    Conflicts { name: String, id: Option<String> },
    /// Settle the conflicts of one id, or of many by a rule
    #[command(allow_negative_numbers = true)]
    Resolve {
        name: String,
        #[command(flatten)]
        flags: conflicts::ResolveFlags,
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
    /// Drop the catalog and its history on every member, also on those that are absent
    Drop {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub(crate) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let catalog = |name: &str| client.catalog::<Data>(name);
    name::check(&command, client).await?;
    match command {
        Command::Put { name, flags } => record::put(&catalog(&name), flags, output).await,
        Command::Get { name, flags } => record::get(&catalog(&name), &name, flags, output).await,
        Command::Remove { name, id, if_revision } => record::remove(&catalog(&name), &id, if_revision, output).await,
        Command::Ids { name, range } => search::ids(&catalog(&name), &range, output).await,
        Command::Query { name, predicate, count, range } => {
            search::query(&catalog(&name), predicate, &range, count, output).await
        }
        Command::Index { name, attribute, sorted } => search::index(&catalog(&name), &attribute, sorted, output).await,
        Command::Changes { name, flags } => changes::run(&catalog(&name), flags).await,
        Command::History { name, id } => history::show(&catalog(&name), &id, output).await,
        Command::Revert { name, flags } => history::revert(&catalog(&name), flags, output).await,
        Command::Import { name, input_flags, version_flags } => {
            records::import(input_flags, version_flags, |batch| put(client.catalog(&name), batch), output).await
        }
        Command::Export { name, flags } => {
            let records = catalog(&name).iter().map(|entry| Ok(entry.map(|(id, record)| (Data::from(&*id), record))?));
            export::run(flags, Names::CATALOG, records, output).await
        }
        Command::Watch { name, stream_flags } => {
            stream_flags.watch(&name, client.catalog::<Datum>(&name).watch().await?, output).await
        }
        Command::List => {
            let names = client.catalogs().await?;
            output.result(&names, table_with_heading(["NAME"], names.iter().map(|name| [name.clone()])))
        }
        Command::Keepers { name } => status::of_all(&catalog(&name), output).await,
        Command::Status { name, wait } => status::of_one(&catalog(&name), wait, output).await,
        Command::Conflicts { name, id: None } => conflicts::list(&catalog(&name), output).await,
        Command::Conflicts { name, id: Some(id) } => conflicts::show(&catalog(&name), &id, output).await,
        Command::Resolve { name, flags } => conflicts::resolve(&catalog(&name), flags, output).await,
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
        Command::Drop { name, consent } => {
            consent.ask(format_args!("drop `{name}` with all its records and their history, on every member"))?;
            let receipt = catalog(&name).drop_catalog().await?;
            output.result(&json!({ "receipt": receipt }), format_args!("dropped `{name}` ({receipt})"))
        }
    }
}

/// Stores one batch of an import.
pub(crate) async fn put(catalog: Catalog<Data>, batch: Vec<Record>) -> Result<Stored> {
    let count = batch.len() as u64;
    let Imported { receipt, outdated, unchanged, .. } = if batch.iter().all(|record| record.version.is_none()) {
        catalog.import(batch.iter().map(|record| (record.id.clone(), record.stored(Untyped::Document)))).await?
    } else {
        let records = batch
            .iter()
            .map(|record| (record.id.clone(), record.version.unwrap_or_default(), record.stored(Untyped::Document)));
        catalog.put_versioned(records).await?
    };
    Ok(Stored { imported: count - outdated, outdated, unchanged, receipt: (count > outdated).then_some(receipt) })
}
