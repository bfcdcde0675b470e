//! `filbert catalog`. Records stay JSON text throughout, so long numbers and the order of keys survive.

mod conflicts;
mod export;
pub(crate) mod import;
pub(crate) mod lines;
mod upkeep;
mod version;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use filbert::{CatalogStatus, Client, Receipt};
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use crate::output::{Output, table};

pub(crate) type Json = Box<RawValue>;
/// An id and its record.
pub(crate) type Entry = (String, Json);

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Store a record, and print whether it is shared or so far only local
    #[command(allow_negative_numbers = true)]
    Put {
        name: String,
        id: String,
        /// JSON; any other text is stored as a JSON string
        record: String,
    },
    /// Print a record as JSON
    #[command(allow_negative_numbers = true)]
    Get { name: String, id: String },
    /// Delete a record, and print whether that is shared or so far only local
    #[command(alias = "rm", allow_negative_numbers = true)]
    Remove { name: String, id: String },
    /// Store each line of a JSON Lines file; of two with one id, the later wins
    Import {
        name: String,
        /// One JSON object a line, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        fields: lines::Fields,
    },
    /// Print every record as JSON Lines, sorted by id
    Export { name: String },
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
    /// Check this member's copy against its hashes, and heal what is damaged
    Verify { name: String },
    /// Drop the tombstones of deleted ids on every member; all must be present
    Purge { name: String },
}

pub(crate) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let catalog = |name: &str| client.catalog::<Json>(name);
    let print = |receipt: Receipt| output.result(&json!({ "receipt": receipt }), receipt);
    match command {
        Command::Put { name, id, record } => {
            let record = serde_json::from_str::<Json>(&record).or_else(|_| to_raw_value(&record))?;
            print(catalog(&name).put(&id, &record).await?)
        }
        Command::Get { name, id } => {
            let record =
                catalog(&name).get(&id).await?.with_context(|| format!("catalog `{name}` has no id `{id}`"))?;
            output.result(&record, &record)
        }
        Command::Remove { name, id } => print(catalog(&name).remove(&id).await?),
        Command::Import { name, file, fields } => import::run(&catalog(&name), &file, fields, output).await,
        Command::Export { name } => export::run(&catalog(&name)).await,
        Command::Conflicts { name, id: None } => conflicts::list(&catalog(&name), output).await,
        Command::Conflicts { name, id: Some(id) } => conflicts::show(&catalog(&name), &id, output).await,
        Command::Resolve { name, id, take } => conflicts::resolve(&catalog(&name), &id, take, output).await,
        Command::Verify { name } => upkeep::verify(&catalog(&name), output).await,
        Command::Purge { name } => upkeep::purge(&catalog(&name), output).await,
        Command::Status { name } => {
            let status = catalog(&name).status().await?;
            output.result(&status, describe(&status))
        }
    }
}

fn describe(status: &CatalogStatus) -> String {
    let counts = [
        ("records", status.records),
        ("tombstones", status.tombstones),
        ("conflicts", status.conflicts),
        ("damaged", status.damaged),
        ("missing", status.missing),
        ("healed", status.healed),
        ("heal puts", status.heal_puts),
    ];
    let mut rows = Vec::from(counts.map(|(label, count)| [label.into(), count.to_string()]));
    rows.push(["converged".into(), if status.converged { "yes" } else { "no" }.into()]);
    rows.extend(status.unreachable.iter().map(|id| ["unreachable".into(), id.clone()]));
    table(rows)
}
