//! `filbert queue`, `topic` and `ringbuffer`.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use filbert::Client;
use serde_json::json;

use super::common::{Common, Item, clear, run_common};
use crate::{
    commands::events::StreamFlags,
    datum::Datum,
    ui::{failure::Code, output::Output},
};

#[derive(Debug, Subcommand)]
pub(crate) enum QueueCommand {
    /// Add an item at the back
    Put {
        #[command(flatten)]
        item: Item,
        /// How long to wait for room
        #[arg(long, value_name = "TIME", default_value = "0s", value_parser = filbert::parse_duration)]
        wait: Duration,
    },
    /// Remove the item at the front, and print it
    Take {
        name: String,
        /// How long to wait for one
        #[arg(long, value_name = "TIME", default_value = "0s", value_parser = filbert::parse_duration)]
        wait: Duration,
    },
    /// Print the item at the front
    Peek { name: String },
    /// Set how many items it holds
    Capacity { name: String, items: u32 },
    #[command(flatten)]
    Common(Common),
}

#[derive(Debug, Subcommand)]
pub(crate) enum TopicCommand {
    /// Send a message to whoever is subscribed
    Publish {
        #[command(flatten)]
        message: Item,
        /// The reliable topic of this name
        #[arg(long)]
        reliable: bool,
    },
    /// Print each message as it comes
    Subscribe {
        name: String,
        /// The reliable topic of this name
        #[arg(long)]
        reliable: bool,
        #[command(flatten)]
        stream_flags: StreamFlags,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum RingCommand {
    /// Add an item, and print its number
    Add(Item),
    /// Print the items that it has, and then each as it comes
    Follow {
        name: String,
        /// Begin at this number
        #[arg(long, value_name = "N")]
        from: Option<i64>,
        #[command(flatten)]
        stream_flags: StreamFlags,
    },
    /// Set how many items it holds
    Capacity { name: String, items: u32 },
}

pub(super) async fn queue(command: QueueCommand, client: &Client, output: Output) -> Result<()> {
    let open = |name: &str| client.queue::<Datum>(name);
    let empty = |name: &str| Code::NotFound.because(format!("queue `{name}` is empty"));
    match command {
        QueueCommand::Put { item: Item { name, value }, wait } => match open(&name).offer(&value.datum()?, wait).await?
        {
            true => output.confirm(&json!({ "added": true })),
            false => Err(Code::Refused.because(format!("queue `{name}` is full"))),
        },
        QueueCommand::Take { name, wait } => output.plain(open(&name).poll(wait).await?.ok_or_else(|| empty(&name))?),
        QueueCommand::Peek { name } => output.plain(open(&name).peek().await?.ok_or_else(|| empty(&name))?),
        QueueCommand::Capacity { name, items } => {
            open(&name).set_capacity(items).await?;
            output.confirm(&json!({ "capacity": items }))
        }
        QueueCommand::Common(command) => run_common!(command, "queue", open, output),
    }
}

pub(super) async fn topic(command: TopicCommand, client: &Client, output: Output) -> Result<()> {
    match command {
        TopicCommand::Publish { message: Item { name, value }, reliable } => {
            match reliable {
                true => client.reliable_topic::<Datum>(&name).publish(&value.datum()?).await?,
                false => client.topic::<Datum>(&name).publish(&value.datum()?).await?,
            }
            output.confirm(&json!({ "published": true }))
        }
        TopicCommand::Subscribe { name, reliable: true, stream_flags } => {
            stream_flags.follow(&name, client.reliable_topic::<Datum>(&name).subscribe().await?, output).await
        }
        TopicCommand::Subscribe { name, reliable: false, stream_flags } => {
            stream_flags.follow(&name, client.topic::<Datum>(&name).subscribe().await?, output).await
        }
    }
}

pub(super) async fn ringbuffer(command: RingCommand, client: &Client, output: Output) -> Result<()> {
    let open = |name: &str| client.ringbuffer::<Datum>(name);
    match command {
        RingCommand::Add(Item { name, value }) => output.plain(open(&name).add(&value.datum()?).await?),
        RingCommand::Follow { name, from, stream_flags } => {
            let from = if let Some(from) = from { from } else { open(&name).head().await? };
            stream_flags.follow(&name, open(&name).follow(from), output).await
        }
        RingCommand::Capacity { name, items } => {
            open(&name).set_capacity(items).await?;
            output.confirm(&json!({ "capacity": items }))
        }
    }
}
