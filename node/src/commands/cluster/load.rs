//! `filbert top` and `filbert rebalance`: show where the load is, and ask the leader to move hot partitions.

use std::cmp::Reverse;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use filbert::{Client, Load, MemberId, MemberLoad, Move};
use filbert_protocol::{AdminOp, PartitionId, Reply, Request};
use indicatif::HumanCount;
use serde_json::json;

use crate::ui::output::{Output, counted, table_with_heading};

const FIGURES: [&str; 5] = ["OPS/S", "IN/S", "OUT/S", "SUBSCRIBERS", "MEMORY"];

#[derive(Debug, clap::Args)]
pub(crate) struct TopFlags {
    /// The most partitions to show
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
}

#[derive(Debug, clap::Args)]
pub(crate) struct RebalanceFlags {
    /// Only show what would move
    #[arg(long)]
    dry_run: bool,
    /// Move just this partition
    #[arg(long, value_name = "N", requires = "to")]
    partition: Option<u16>,
    /// The member that is to be its primary
    #[arg(long, value_name = "ID", requires = "partition")]
    to: Option<MemberId>,
}

pub(crate) async fn top(TopFlags { limit }: TopFlags, client: &Client, output: Output) -> Result<()> {
    let mut members = client.load().await?;
    members.sort_by_key(|member| Reverse(member.total.operations));
    let row = |MemberLoad { id, address, connections, total, .. }: &MemberLoad| {
        let [a, b, c, d, e] = figures(total);
        [id.to_string(), address.clone(), a, b, c, d, e, connections.to_string()]
    };
    let [a, b, c, d, e] = FIGURES;
    let mut text = table_with_heading(["MEMBER", "ADDRESS", a, b, c, d, e, "CONNECTIONS"], members.iter().map(row));

    let mut hot = Vec::from_iter(members.iter().flat_map(|member| member.hot.iter().map(move |hot| (member.id, hot))));
    hot.sort_by_key(|(_, (_, load))| Reverse(load.operations));
    let rows = hot.iter().take(limit).map(|(primary, (partition, load))| {
        let [a, b, c, d, e] = figures(load);
        [partition.to_string(), primary.to_string(), a, b, c, d, e]
    });
    text += &match hot.is_empty() {
        true if members.is_empty() => "\n\nno member has reported; is `load.metering` on?".into(),
        true => "\n\nno partition is above `load.min-rate` or `load.min-throughput`".into(),
        false => format!("\n\n{}", table_with_heading(["PARTITION", "PRIMARY", a, b, c, d, e], rows)),
    };
    output.result(&json!({ "members": members }), text)
}

pub(crate) async fn rebalance(flags: RebalanceFlags, client: &Client, output: Output) -> Result<()> {
    let op = match flags.partition.zip(flags.to) {
        Some((partition, to)) => {
            AdminOp::Move { partition: PartitionId::try_from(partition)?, to, is_dry_run: flags.dry_run }
        }
        None => AdminOp::Rebalance { is_dry_run: flags.dry_run },
    };
    let Reply::Moves(moves) = client.backend().call(Request::Admin(op)).await? else { bail!("the reply does not fit") };
    let row = |it: &Move| {
        [
            it.partition.to_string(),
            it.from.to_string(),
            it.to.to_string(),
            if it.is_swap { "swap" } else { "copy" }.into(),
        ]
    };
    let rows = table_with_heading(["PARTITION", "FROM", "TO", "BY"], moves.iter().map(row));
    let text = match (counted(moves.len() as u64, "partition"), flags.dry_run) {
        _ if moves.is_empty() && flags.to.is_some() => "that member is its primary already".into(),
        _ if moves.is_empty() => "nothing to move: the load is even, or no hot partition would help".into(),
        (count, true) => format!("would move {count}\n\n{rows}"),
        (count, false) => format!("moving {count}\n\n{rows}"),
    };
    output.result(&json!({ "moves": moves, "dry_run": flags.dry_run }), text)
}

fn figures(load: &Load) -> [String; 5] {
    let [bytes_in, bytes_out, memory] =
        [load.bytes_in, load.bytes_out, load.memory].map(|it| ByteSize(it).display().si().to_string());
    [HumanCount(load.operations).to_string(), bytes_in, bytes_out, load.subscribers.to_string(), memory]
}
