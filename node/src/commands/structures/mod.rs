//! The commands for each kind of structure. Most are one call of the SDK.
//!
//! A command that may run for long connects to every member, so that it outlasts the one that `--connect` names.

mod collections;
mod common;
mod coordination;
mod directory;
mod lock;
mod map;
mod messages;

use anyhow::Result;
use clap::Subcommand;

use crate::{target::Target, ui::output::Output};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Read, write, query, watch, import and export a map
    #[command(subcommand)]
    Map(map::Command),
    /// Use a map in which a key has many values
    #[command(subcommand)]
    Multimap(collections::MultiMapCommand),
    /// Use a set
    #[command(subcommand)]
    Set(collections::SetCommand),
    /// Use a list
    #[command(subcommand)]
    List(collections::ListCommand),
    /// Put, take and bound a queue's items
    #[command(subcommand)]
    Queue(messages::QueueCommand),
    /// Publish and subscribe
    #[command(subcommand)]
    Topic(messages::TopicCommand),
    /// Add to, follow and size a ringbuffer
    #[command(subcommand)]
    Ringbuffer(messages::RingCommand),
    /// Run a command under a lock, or list and release held locks
    Lock(lock::Flags),
    #[command(flatten)]
    Coordination(coordination::Command),
    /// List and destroy structures
    #[command(subcommand)]
    Structure(directory::Command),
}

pub(crate) async fn run(command: Command, target: Target, output: Output) -> Result<()> {
    let is_long = match &command {
        Command::Map(command) => command.is_long(),
        Command::Queue(_) | Command::Topic(_) | Command::Ringbuffer(_) | Command::Lock(_) => true,
        _ => false,
    };
    let client = &if is_long { target.connect_to_owners().await? } else { target.connect().await? };
    match command {
        Command::Map(command) => map::run(command, client, output).await,
        Command::Multimap(command) => collections::multimap(command, client, output).await,
        Command::Set(command) => collections::set(command, client, output).await,
        Command::List(command) => collections::list(command, client, output).await,
        Command::Queue(command) => messages::queue(command, client, output).await,
        Command::Topic(command) => messages::topic(command, client, output).await,
        Command::Ringbuffer(command) => messages::ringbuffer(command, client, output).await,
        Command::Lock(flags) => lock::run(flags, client, output).await,
        Command::Coordination(command) => coordination::run(command, client, output).await,
        Command::Structure(command) => directory::run(command, client, output).await,
    }
}
