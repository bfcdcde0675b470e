//! The commands for structures that hold one number or value.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use filbert::Client;
use serde_json::json;

use super::common::Item;
use crate::{
    datum::Datum,
    ui::{failure::Code, output::Output},
};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Use a counter, which Hazelcast calls a PN counter
    #[command(subcommand)]
    Counter(Number),
    /// Use an atomic number
    #[command(subcommand)]
    AtomicLong(Number),
    /// Use an atomic value
    #[command(subcommand)]
    AtomicReference(Reference),
    /// Set up a semaphore, and see its permits
    #[command(subcommand)]
    Semaphore(Semaphore),
    /// Use a count-down latch
    #[command(subcommand)]
    Latch(Latch),
    /// Take ids that never repeat
    #[command(subcommand)]
    IdGenerator(Ids),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Number {
    /// Print it
    Get { name: String },
    /// Add to it, and print the sum
    #[command(allow_negative_numbers = true)]
    Add { name: String, delta: i64 },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Reference {
    /// Print it
    Get { name: String },
    /// Replace it
    Set(Item),
}

#[derive(Debug, Subcommand)]
pub(crate) enum Semaphore {
    /// Give it its permits, unless it has had some
    Init { name: String, permits: i32 },
    /// Print how many permits are free
    Available { name: String },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Latch {
    /// Set its count, if that is zero
    Set { name: String, count: i32 },
    /// Print its count
    Get { name: String },
    /// Take one off
    CountDown { name: String },
    /// Wait for zero
    Wait {
        name: String,
        #[arg(value_name = "TIME", value_parser = filbert::parse_duration)]
        longest: Duration,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum Ids {
    /// Print a new id
    Next { name: String },
}

pub(super) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let done_if = |is_done: bool, why: String| {
        ensure!(is_done, Code::Refused.because(why));
        output.confirm(&json!({ "done": true }))
    };
    match command {
        Command::Counter(Number::Get { name }) => output.plain(client.counter(&name).get().await?),
        Command::Counter(Number::Add { name, delta }) => output.plain(client.counter(&name).add(delta).await?),
        Command::AtomicLong(Number::Get { name }) => output.plain(client.atomic_long(&name).get().await?),
        Command::AtomicLong(Number::Add { name, delta }) => output.plain(client.atomic_long(&name).add(delta).await?),
        Command::AtomicReference(Reference::Get { name }) => {
            let value = client.atomic_reference::<Datum>(&name).get().await?;
            output.plain(value.ok_or_else(|| Code::NotFound.because(format!("`{name}` has no value")))?)
        }
        Command::AtomicReference(Reference::Set(Item { name, value })) => {
            client.atomic_reference(&name).swap(Some(&value.datum()?)).await?;
            output.confirm(&json!({ "done": true }))
        }
        Command::Semaphore(Semaphore::Init { name, permits }) => {
            done_if(client.semaphore(&name).init(permits).await?, format!("`{name}` has its permits already"))
        }
        Command::Semaphore(Semaphore::Available { name }) => output.plain(client.semaphore(&name).available().await?),
        Command::Latch(Latch::Set { name, count }) => {
            done_if(client.count_down_latch(&name).try_set_count(count).await?, format!("`{name}` is still counting"))
        }
        Command::Latch(Latch::Get { name }) => output.plain(client.count_down_latch(&name).count().await?),
        Command::Latch(Latch::CountDown { name }) => {
            client.count_down_latch(&name).count_down().await?;
            output.confirm(&json!({ "done": true }))
        }
        Command::Latch(Latch::Wait { name, longest }) => {
            done_if(client.count_down_latch(&name).wait(longest).await?, format!("`{name}` is still counting"))
        }
        Command::IdGenerator(Ids::Next { name }) => output.plain(client.id_generator(&name).next().await?),
    }
}
