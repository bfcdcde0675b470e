//! `filbert map`. It writes plain strings, as a client in any language would, and reads any value.

use anyhow::{Context, Result};
use clap::Subcommand;
use filbert::{Client, ErrorKind};
use serde_json::{json, value::RawValue};

use crate::output::Output;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Store a string under a key
    #[command(allow_negative_numbers = true)]
    Put { name: String, key: String, value: String },
    /// Print a key's value: a string bare, anything else as JSON
    #[command(allow_negative_numbers = true)]
    Get { name: String, key: String },
    /// Remove a key, if it is there
    #[command(alias = "rm", allow_negative_numbers = true)]
    Remove { name: String, key: String },
    /// Count the entries
    Size { name: String },
}

pub(crate) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let as_json = |name: &str| client.map::<String, Box<RawValue>>(name);
    match command {
        Command::Put { name, key, value } => {
            client.map::<String, String>(&name).set(&key, &value).await?;
            output.confirm(&json!({ "stored": true }))
        }
        Command::Get { name, key } => {
            let value = as_json(&name).get(&key).await?.with_context(|| format!("map `{name}` has no key `{key}`"))?;
            output.result(&value, serde_json::from_str::<String>(value.get()).as_deref().unwrap_or(value.get()))
        }
        Command::Remove { name, key } => {
            let removed = match as_json(&name).remove(&key).await {
                // Only the old value could not be read.
                Err(error) if error.kind() == ErrorKind::Encoding => true,
                old => old?.is_some(),
            };
            output.confirm(&json!({ "removed": removed }))
        }
        Command::Size { name } => {
            let size = as_json(&name).size().await?;
            output.result(&size, size)
        }
    }
}
