//! Puts a section of an application's configuration in force.

use filbert_client::internal::Retry;
use filbert_core::settings::sections::changes_for;
use filbert_protocol::{AdminOp, Error, ErrorKind, Kind, QueryOp, QueueOp, Reply, Request, Result, RingOp, Section};
use tokio::time::{Instant, sleep};

use super::context::Context;

pub(super) async fn add(context: &Context, section: Section) -> Result<Reply> {
    let mut retry = Retry::reading(Instant::now() + context.origin.timeouts.retry);
    // All of an application's instances do this as they start, and each change is made to the settings that it saw.
    while let Err(error) = change_settings(context, &section).await {
        sleep(retry.after(error)?).await;
    }
    // A bound of the structure's own overrides the setting, and an earlier configuration may have given it one.
    let capacity = section.settings.iter().find(|(key, _)| key == "capacity").and_then(|(_, it)| it.parse().ok());
    let name = section.name.clone();
    match (section.kind, capacity.filter(|_| !section.is_pattern())) {
        (Kind::Queue, Some(capacity)) => context.call(Request::Queue(name, QueueOp::SetCapacity { capacity })).await,
        (Kind::Ringbuffer, Some(capacity)) => context.call(Request::Ring(name, RingOp::SetCapacity { capacity })).await,
        _ if section.indexes.is_empty() => Ok(Reply::Done),
        _ => context.query(&name, QueryOp::AddIndexes { indexes: section.indexes }).await,
    }
}

async fn change_settings(context: &Context, section: &Section) -> Result<()> {
    let cluster = &context.parts.cluster;
    cluster.definitions.catch_up().await?;
    let state = cluster.state();
    let changes = changes_for(section, state.data_members().into(), &state.live.cluster);
    if !changes.is_empty() {
        tracing::info!(section = %section.name, ?changes, "an application's configuration changes the settings");
        let changed = cluster.admin.execute(AdminOp::Configure { member: None, is_dry_run: false, changes }).await;
        // A value that was to be unset may have been unset meanwhile.
        let is_outdated = |error: &Error| error.kind() == ErrorKind::Invalid && cluster.state().live != state.live;
        changed.map_err(|error| if is_outdated(&error) { Error::unavailable(error.to_string()) } else { error })?;
    }
    context.parts.survey.spread_settings().await;
    Ok(())
}
