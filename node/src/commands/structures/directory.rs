//! `filbert structure`: lists structures of every kind, and destroys them.

use anyhow::{Result, bail};
use clap::{Subcommand, builder::PossibleValuesParser};
use filbert::Client;
use filbert_protocol::{DirectoryOp, Kind, Request, Structure};
use serde_json::json;

use crate::{
    inventory::{Listed, list, structures},
    ui::{
        consent::Consent,
        failure::Code,
        output::{Output, table_with_heading},
    },
};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List those that have data or were opened by name, with their sizes
    #[command(alias = "ls")]
    List,
    /// Drop a structure's data, indexes and locks
    Destroy {
        #[arg(value_parser = PossibleValuesParser::new(destroyable().map(Kind::name)))]
        kind: String,
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

fn destroyable() -> impl Iterator<Item = Kind> {
    Kind::ALL.iter().copied().filter(|kind| !matches!(kind, Kind::Lock | Kind::Catalog))
}

pub(super) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let Command::Destroy { kind: word, name, consent } = command else {
        let all = list(client, usize::MAX).await?;
        let row =
            |it: &Listed| [it.kind.into(), it.name.to_string(), it.size.map_or("-".into(), |size| size.to_string())];
        return output.result(&all, table_with_heading(["KIND", "NAME", "SIZE"], all.iter().map(row)));
    };
    let Some(kind) = destroyable().find(|kind| kind.name() == word) else { bail!("there is no kind `{word}`") };
    let structure =
        Structure { kind, name: if kind.is_grouped() { Structure::grouped(&name) } else { (&name).into() } };
    // The directory never lists structures in groups, or a reliable topic that only the SDK has used.
    if !kind.is_grouped() && kind != Kind::ReliableTopic && !structures(client).await?.contains(&structure) {
        return Err(Code::NotFound.because(format!("there is no {word} `{name}`")));
    }
    let for_good = if kind.is_grouped() { ", and its name could not be used again" } else { "" };
    consent.ask(format_args!("destroy {word} `{name}`{for_good}"))?;
    client.backend().call(Request::Directory(DirectoryOp::Destroy { structure })).await?;
    output.confirm(&json!({ "destroyed": true }))
}
