//! `filbert queue` and `filbert ringbuffer`. In Hazelcast these bounds are in the members' configuration.

use anyhow::Result;
use clap::Subcommand;
use filbert::Client;
use serde_json::json;

use crate::output::Output;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Set how many items it holds
    Capacity { name: String, items: u32 },
}

pub(crate) async fn queue(Command::Capacity { name, items }: Command, client: &Client, output: Output) -> Result<()> {
    client.queue::<()>(&name).set_capacity(items).await?;
    output.confirm(&json!({ "capacity": items }))
}

pub(crate) async fn ringbuffer(
    Command::Capacity { name, items }: Command,
    client: &Client,
    output: Output,
) -> Result<()> {
    client.ringbuffer::<()>(&name).set_capacity(items).await?;
    output.confirm(&json!({ "capacity": items }))
}
