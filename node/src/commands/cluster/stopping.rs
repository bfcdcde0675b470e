//! `filbert member can-stop`: whether a member can stop now with nothing lost.
//!
//! It judges by what a crash would cost, since an orderly departure never costs more.

use std::time::Duration;

use anyhow::{Result, ensure};
use filbert::{Client, ErrorKind, KeeperStatus, MemberId, PartitionStatus, Status};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::ui::{
    failure::Code,
    output::{Output, counted},
};

/// Clients get no event when a cluster becomes safe, so `--wait` polls.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// [default: the member connected to]
    id: Option<MemberId>,
    /// Wait this long for a yes
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = filbert::parse_duration)]
    pub(super) wait: Duration,
}

pub(super) async fn run(Flags { id, wait }: Flags, client: &Client, output: Output) -> Result<()> {
    let began = Instant::now();
    let Assessment { member, reasons } = loop {
        match assess(id, client).await {
            Ok(found) if found.reasons.is_empty() || began.elapsed() >= wait => break found,
            Err(error) if error.kind() != ErrorKind::Unavailable || began.elapsed() >= wait => return Err(error.into()),
            _ => sleep(POLL_INTERVAL).await,
        }
    };
    output.confirm(&json!({ "member": member, "can_stop": reasons.is_empty(), "reasons": reasons }))?;
    ensure!(
        reasons.is_empty(),
        Code::Refused.because(format!("member {member} cannot stop now: {}", reasons.join("; ")))
    );
    output.say(format_args!("yes: member {member} can stop now"))
}

struct Assessment {
    member: MemberId,
    /// Why the member cannot stop. It can if there are none.
    reasons: Vec<String>,
}

async fn assess(id: Option<MemberId>, client: &Client) -> filbert::Result<Assessment> {
    let status = client.status().await?;
    let member = id.unwrap_or(status.member);
    if status.connected && status.members.iter().all(|live| live.id != member) {
        return Ok(Assessment { member, reasons: vec!["it is not in the cluster".into()] });
    }
    let mut reasons = objections(member, &status, &client.partitions().await?);
    for name in client.catalogs().await? {
        let keepers = client.catalog::<()>(&name).keepers().await?;
        let own = keepers.iter().find(|keeper| keeper.id == member).and_then(|keeper| keeper.status.as_ref());
        let is_whole = |keeper: &KeeperStatus| keeper.status.as_ref().is_some_and(|status| !status.filling);
        if !keepers.iter().any(|keeper| keeper.id != member && is_whole(keeper)) {
            reasons.push(format!("no other member has the whole of catalog `{name}`"));
        // Records that no reachable member has are no reason to keep this member running.
        } else if !own.is_some_and(|own| own.converged || !own.unreachable.is_empty()) {
            reasons.push(format!("it may have records of catalog `{name}` that no other has"));
        }
    }
    Ok(Assessment { member, reasons })
}

fn objections(member: MemberId, status: &Status, table: &[PartitionStatus]) -> Vec<String> {
    if !status.connected {
        return vec!["the member that was asked is cut off, and cannot know".into()];
    }
    let voters = status.members.iter().chain(&status.absent).filter(|it| it.voter).count();
    let remaining = status.members.iter().filter(|it| it.voter && it.id != member && !it.leaving).count();
    let alone = table.iter().filter(|it| it.primary == Some(member) && it.backups.is_empty()).count() as u64;
    let checks = [
        (remaining * 2 <= voters, format!("only {remaining} of {voters} voters would be left, which is no quorum")),
        (alone > 0, format!("it has the only copy of {}", counted(alone, "partition"))),
        (!status.safe, "the cluster is not safe yet".into()),
    ];
    checks.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect()
}
