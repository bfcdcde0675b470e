//! `filbert partition`: shows which members hold each partition, and its load.

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Subcommand;
use filbert::{Client, MemberId, PartitionStatus};
use filbert_protocol::PartitionId;

use crate::{
    commands::operands::Key,
    inventory::{self, Partition},
    ui::output::{Output, table_with_heading},
};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Show who holds each partition, and its load
    #[command(alias = "ls")]
    List {
        /// Only those of which this member has a copy
        #[arg(long, value_name = "ID")]
        member: Option<MemberId>,
    },
    /// Show the partition of a key
    Of(Key),
}

pub(crate) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let mut all = inventory::partitions(client).await?;
    match command {
        Command::List { member } => {
            all.retain(|Partition { status, .. }| {
                let mut holders = status.primary.iter().chain(&status.backups).chain(&status.pending);
                member.is_none_or(|member| holders.any(|&holder| holder == member))
            });
            output.result(&all, table(&all))
        }
        Command::Of(key) => {
            let partition =
                all.get(PartitionId::of(&key.datum()?.stored()).index()).context("nothing is placed yet")?;
            output.result(partition, table(std::slice::from_ref(partition)))
        }
    }
}

fn table(partitions: &[Partition]) -> String {
    let ids = |ids: &[MemberId]| match ids {
        [] => "-".into(),
        _ => Vec::from_iter(ids.iter().map(MemberId::to_string)).join(","),
    };
    let row = |Partition { status, load }: &Partition| {
        let state = match status {
            PartitionStatus { lost: true, .. } => "lost",
            PartitionStatus { primary: None, .. } => "unplaced",
            PartitionStatus { moving: true, .. } => "moving",
            _ => "served",
        };
        [
            status.partition.to_string(),
            state.into(),
            ids(status.primary.as_slice()),
            ids(&status.backups),
            ids(&status.pending),
            load.map_or("-".into(), |load| load.operations.to_string()),
            load.map_or("-".into(), |load| ByteSize(load.memory).display().si().to_string()),
        ]
    };
    table_with_heading(
        ["PARTITION", "STATE", "PRIMARY", "BACKUPS", "PENDING", "OPS/S", "MEMORY"],
        partitions.iter().map(row),
    )
}
