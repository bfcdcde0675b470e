//! A misspelt catalog would pass for an empty one, so a command first makes sure that its catalog exists.

use anyhow::Result;
use filbert::Client;

use super::Command;
use crate::{
    datum::Json,
    ui::{failure::Code, output::notice},
};

/// What a command does about a catalog that its member does not know.
enum IfUnknown {
    Fail,
    /// Fails only on a connected member. One that is cut off may just not have heard of the catalog.
    FailIfConnected,
    /// Only warns, since the catalog may be about to be written.
    Warn,
}

pub(super) async fn check(command: &Command, client: &Client) -> Result<()> {
    let (name, if_unknown) = match command {
        Command::Put { .. } | Command::Import { .. } | Command::List => return Ok(()),
        Command::Watch { name, .. } => (name, IfUnknown::Warn),
        // A reader with a cursor must hear what has become of its records, even if the catalog has been dropped.
        Command::Changes { name, flags } if flags.follow || flags.since.is_some() => (name, IfUnknown::Warn),
        Command::Index { name, .. } => (name, IfUnknown::Warn),
        Command::Remove { name, .. } | Command::Status { name, .. } | Command::Keepers { name } => {
            (name, IfUnknown::FailIfConnected)
        }
        Command::Get { name, .. }
        | Command::Ids { name, .. }
        | Command::Query { name, .. }
        | Command::Changes { name, .. }
        | Command::History { name, .. }
        | Command::Revert { name, .. }
        | Command::Drop { name, .. }
        | Command::Export { name, .. }
        | Command::Conflicts { name, .. }
        | Command::Resolve { name, .. }
        | Command::ResetVersion { name, .. }
        | Command::Verify { name }
        | Command::Purge { name, .. } => (name, IfUnknown::Fail),
    };
    // The list of catalogs is quicker than a catalog's status. But the user may not be allowed to read it, and on a
    // member that has not joined it would wait.
    let known = match client.status().await {
        Ok(status) if status.connected => client.catalogs().await?,
        _ => Vec::new(),
    };
    if known.contains(name) {
        return Ok(());
    }
    let status = client.catalog::<Json>(name).status().await?;
    // A member that has not joined yet cannot tell whether the catalog exists. It refuses the command itself if that
    // matters.
    if !status.unknown || status.filling {
        return Ok(());
    }
    let message = match known.iter().min_by_key(|other| strsim::damerau_levenshtein(name, other)) {
        Some(nearest) => format!("there is no catalog `{name}`; the nearest is `{nearest}`"),
        None => format!("this member knows no catalog `{name}`"),
    };
    match if_unknown {
        IfUnknown::Warn => notice("warning", message),
        IfUnknown::FailIfConnected if !status.converged => {}
        IfUnknown::Fail | IfUnknown::FailIfConnected => return Err(Code::NotFound.because(message)),
    }
    Ok(())
}
