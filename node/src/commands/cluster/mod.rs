//! `filbert status`, `member` and `cluster`: the operator's commands.

pub(crate) mod load;
pub(crate) mod partitions;
mod stopping;

use anyhow::Result;
use bytesize::ByteSize;
use clap::Subcommand;
use filbert::{Client, JournalStatus, MemberId, MemberStatus, PartitionCounts, Status};
use serde_json::json;

use crate::{
    target::Target,
    ui::{
        consent::Consent,
        output::{Output, counted, table_with_heading},
    },
};

#[derive(Debug, Subcommand)]
pub(crate) enum MemberCommand {
    /// List the members, absent ones included
    #[command(alias = "ls")]
    List,
    /// Retire a member, which then stays out until it is admitted
    #[command(alias = "rm")]
    Remove {
        id: MemberId,
        #[command(flatten)]
        consent: Consent,
    },
    /// Let a member that was removed join again, under a new id
    Admit { id: MemberId },
    /// Say whether a member can be stopped now, even abruptly, with nothing lost and the rest still serving
    CanStop(stopping::Flags),
}

#[derive(Debug, Subcommand)]
pub(crate) enum RepairCommand {
    /// Refound the cluster from its survivors; the others must be gone, not just cut off
    Recover(Consent),
    /// Let every lost partition go on without its holders: from the newest copy at hand, or empty
    AcceptLoss(Consent),
}

pub(crate) async fn status(client: &Client, output: Output) -> Result<()> {
    let status = client.status().await?;
    let PartitionCounts { moving, under_replicated, lost, losses_accepted, restored, .. } = status.partitions;
    let health = if status.safe { "safe" } else { "not safe" };
    let mut lines = vec![
        format!("cluster {}: {}, {health}", status.cluster_name, counted(status.members.len() as u64, "member")),
        margin(&status),
        format!("partitions: {moving} moving, {under_replicated} short of copies, {lost} lost"),
    ];
    let size = |bytes| ByteSize(bytes).display().si();
    let of_max = status.memory.max.map(|max| format!(" of {}", size(max))).unwrap_or_default();
    let overhead = Some(status.memory.overhead).filter(|bytes| *bytes > 0);
    let overhead = overhead.map(|bytes| format!(", and {} more counted against the limit", size(bytes)));
    lines.push(format!(
        "this member: {}{of_max} stored{}, {}",
        size(status.memory.stored),
        overhead.unwrap_or_default(),
        counted(status.clients.connected, "connection")
    ));
    let counts = [
        (status.memory.evicted, "entries evicted"),
        (status.clients.cut_off, "clients cut off for not reading"),
        (status.clients.failed_logins, "failed logins"),
        (status.clients.forbidden, "forbidden requests"),
    ];
    lines.extend(counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what} here: {count}")));
    lines.extend((losses_accepted > 0).then(|| format!("losses accepted: {losses_accepted}")));
    let restorations = format!("partitions restored from disk: {restored}, with only what persists");
    lines.extend((restored > 0).then_some(restorations));
    lines.extend(status.journal.iter().map(|JournalStatus { bytes, damaged, .. }| {
        let damage =
            if *damaged > 0 { format!("; {damaged} partitions were damaged at its start") } else { String::new() };
        format!("journal of this member: {}{damage}", ByteSize(*bytes).display().si())
    }));
    let mut everyone = status.members.iter().chain(&status.absent);
    if everyone.any(|member| member.features != status.features) {
        lines.push(format!("features that all members have: [{}]", status.features.join(", ")));
    }
    let refused =
        status.unsupported_calls.iter().map(|(what, count)| format!("refused by this member: {what} ({count})"));
    lines.extend(refused);
    lines.extend(status.warnings.iter().map(|warning| format!("warning: {warning}")));
    output.result(&status, format_args!("{}\n\n{}", lines.join("\n"), members(&status)))
}

pub(crate) async fn member(command: MemberCommand, mut target: Target, output: Output) -> Result<()> {
    if let MemberCommand::CanStop(flags) = &command {
        // The member may still be starting, so the connection gets as long as `--wait` allows.
        target.timeout = target.timeout.or(Some(flags.wait).filter(|wait| !wait.is_zero()));
    }
    let client = &target.connect().await?;
    match command {
        MemberCommand::List => {
            let status = client.status().await?;
            output.result(
                &json!({ "members": status.members, "absent": status.absent, "gone": status.gone }),
                members(&status),
            )
        }
        MemberCommand::CanStop(flags) => stopping::run(flags, client, output).await,
        MemberCommand::Admit { id } => {
            client.admit_member(id).await?;
            output.result(&json!({ "admitted": id }), format_args!("member {id} may join again"))
        }
        MemberCommand::Remove { id, consent } => {
            consent.ask(format_args!("retire member {id}, and keep it out until it is admitted again"))?;
            client.remove_member(id).await?;
            output.result(&json!({ "removed": id }), format_args!("removed member {id}"))
        }
    }
}

pub(crate) async fn repair(command: RepairCommand, client: &Client, output: Output) -> Result<()> {
    match command {
        RepairCommand::Recover(consent) => {
            consent.ask("refound the cluster, and make a second one if the missing voters are only cut off")?;
            client.recover().await?;
            output.result(&json!({ "recovered": true }), "recovered the cluster")
        }
        RepairCommand::AcceptLoss(consent) => {
            let lost = counted(client.status().await?.partitions.lost.into(), "lost partition");
            consent.ask(format_args!("give up for good what only absent members have of {lost}"))?;
            let partitions = client.accept_loss().await?;
            let text = format!("accepted the loss of {}", counted(partitions, "partition"));
            output.result(&json!({ "partitions": partitions }), text)
        }
    }
}

/// How many failures the cluster can take, and who is missing already.
fn margin(status: &Status) -> String {
    let margin = match status.failures_tolerated {
        _ if !status.connected => return "this member is cut off, and does not know who is live".into(),
        0 => "can take no failure".into(),
        count => format!("can take {}", counted(count.into(), "failure")),
    };
    let missing = status.absent.iter().chain(&status.gone).map(|it| it.name.as_deref().unwrap_or(&it.address));
    match Vec::from_iter(missing).join(", ") {
        missing if missing.is_empty() => margin,
        missing => format!("{margin}; missing: {missing}"),
    }
}

fn members(status: &Status) -> String {
    let heading =
        ["ID", "ADDRESS", "STATE", "ROLE", "DURABLE", "ZONE", "RELEASE", "PRIMARIES", "BACKUPS", "PENDING", "NAME"];
    let live = status.members.iter().map(|member| {
        row(
            member,
            if !status.connected {
                "unknown"
            } else if member.leaving {
                "leaving"
            } else {
                "live"
            },
        )
    });
    let absent = status.absent.iter().map(|member| row(member, if member.awaited { "awaited" } else { "absent" }));
    table_with_heading(heading, live.chain(absent).chain(status.gone.iter().map(|member| row(member, "gone"))))
}

fn row(member: &MemberStatus, state: &str) -> [String; 11] {
    let role = match member {
        MemberStatus { leader: true, .. } => "leader",
        MemberStatus { voter: true, .. } => "voter",
        _ => "learner",
    };
    [
        member.id.to_string(),
        member.address.clone(),
        state.into(),
        role.into(),
        if member.durable { "yes" } else { "no" }.into(),
        member.zone.as_deref().unwrap_or("-").into(),
        member.release.clone(),
        member.primaries.to_string(),
        member.backups.to_string(),
        member.pending.to_string(),
        member.name.as_deref().unwrap_or("-").into(),
    ]
}
