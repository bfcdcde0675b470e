//! `filbert multimap`, `set` and `list`.

use anyhow::Result;
use clap::Subcommand;
use filbert::Client;
use futures_util::stream;
use serde_json::json;

use super::common::{Common, Item, clear, run_common};
use crate::{
    commands::{
        events::StreamFlags,
        operands::{Key, Value},
    },
    datum::Datum,
    ui::output::Output,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Pair {
    name: String,
    #[command(flatten)]
    key: Key,
    #[command(flatten)]
    value: Value,
}

#[derive(Debug, Subcommand)]
pub(crate) enum MultiMapCommand {
    /// Add a value to a key's
    Put(Pair),
    /// Print a key's values
    Get {
        name: String,
        #[command(flatten)]
        key: Key,
    },
    /// Remove one value of a key
    #[command(alias = "rm")]
    Remove(Pair),
    #[command(flatten)]
    Common(Common),
}

#[derive(Debug, Subcommand)]
pub(crate) enum SetCommand {
    /// Add an item
    Add(Item),
    /// Remove an item, if it is there
    #[command(alias = "rm")]
    Remove(Item),
    /// Print whether it has an item
    Contains(Item),
    /// Print the items, in no order
    #[command(alias = "ls")]
    List { name: String },
    #[command(flatten)]
    Common(Common),
}

#[derive(Debug, Subcommand)]
pub(crate) enum ListCommand {
    /// Add an item at the end
    Push(Item),
    /// Print the item at an index, or all of them
    Get { name: String, index: Option<u32> },
    /// Remove the item at an index, and print it
    #[command(alias = "rm")]
    Remove { name: String, index: u32 },
    #[command(flatten)]
    Common(Common),
}

pub(super) async fn multimap(command: MultiMapCommand, client: &Client, output: Output) -> Result<()> {
    let open = |name: &str| client.multimap::<Datum, Datum>(name);
    match command {
        MultiMapCommand::Put(Pair { name, key, value }) => {
            output.confirm(&json!({ "added": open(&name).put(&key.datum()?, &value.datum()?).await? }))
        }
        MultiMapCommand::Get { name, key } => print(open(&name).get(&key.datum()?).await?, output).await,
        MultiMapCommand::Remove(Pair { name, key, value }) => {
            output.confirm(&json!({ "removed": open(&name).remove(&key.datum()?, &value.datum()?).await? }))
        }
        MultiMapCommand::Common(command) => run_common!(command, "multimap", open, output),
    }
}

pub(super) async fn set(command: SetCommand, client: &Client, output: Output) -> Result<()> {
    let open = |name: &str| client.set::<Datum>(name);
    match command {
        SetCommand::Add(Item { name, value }) => {
            output.confirm(&json!({ "added": open(&name).add(&value.datum()?).await? }))
        }
        SetCommand::Remove(Item { name, value }) => {
            output.confirm(&json!({ "removed": open(&name).remove(&value.datum()?).await? }))
        }
        SetCommand::Contains(Item { name, value }) => output.plain(open(&name).contains(&value.datum()?).await?),
        SetCommand::List { name } => StreamFlags::default().print(open(&name).iter(), output).await,
        SetCommand::Common(command) => run_common!(command, "set", open, output),
    }
}

pub(super) async fn list(command: ListCommand, client: &Client, output: Output) -> Result<()> {
    let open = |name: &str| client.list::<Datum>(name);
    match command {
        ListCommand::Push(Item { name, value }) => {
            open(&name).push(&value.datum()?).await?;
            output.confirm(&json!({ "added": true }))
        }
        ListCommand::Get { name, index: Some(index) } => output.plain(open(&name).get(index).await?),
        ListCommand::Get { name, index: None } => print(open(&name).to_vec().await?, output).await,
        ListCommand::Remove { name, index } => output.plain(open(&name).remove(index).await?),
        ListCommand::Common(command) => run_common!(command, "list", open, output),
    }
}

async fn print(items: Vec<Datum>, output: Output) -> Result<()> {
    StreamFlags::default().print(stream::iter(items.into_iter().map(Ok)), output).await
}
