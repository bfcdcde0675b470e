//! `filbert config`: the settings of a running cluster.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use filbert::{MemberId, Setting};
use serde_json::json;

use crate::{
    hazelcast,
    target::Target,
    ui::{
        consent::Consent,
        output::{Output, table_with_heading},
    },
};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// One member's settings. Without it, a change is the cluster's, and values are those of the member connected to
    #[arg(long, global = true, value_name = "ID")]
    member: Option<MemberId>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Change settings, all together or not at all
    Set {
        #[arg(required = true, num_args = 2.., value_names = ["KEY", "VALUE"])]
        pairs: Vec<String>,
        /// Only say whether the change would be taken
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        consent: Consent,
    },
    /// Take back live values
    Unset {
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
        /// Only say whether the change would be taken
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the value in force, and where it comes from. `structure.NAME.KEY` asks about one structure
    Get { key: String },
    /// Show every setting
    #[command(alias = "ls")]
    List,
    /// Print a hazelcast.yaml or .xml as TOML for `serve --config`, with what cannot be honoured in comments
    FromHazelcast { file: PathBuf },
}

pub(crate) async fn run(Flags { member, command }: Flags, target: Target, output: Output) -> Result<()> {
    let connect =
        async || anyhow::Ok(member.into_iter().fold(target.connect().await?.settings(), filbert::Settings::of_member));
    let changes = match &command {
        Command::FromHazelcast { file } => return hazelcast::run(file, output),
        Command::Get { key } => {
            let setting = connect().await?.get(key).await?;
            return output.result(&setting, format_args!("{} ({})", setting.value, origin(&setting)));
        }
        Command::List => {
            let all = connect().await?.list().await?;
            let row = |it: &Setting| [it.key.clone(), it.value.clone(), it.source.to_string(), it.expected.clone()];
            return output.result(&all, table_with_heading(["KEY", "VALUE", "SOURCE", "VALUES"], all.iter().map(row)));
        }
        Command::Set { pairs, .. } => {
            let (pairs, odd) = pairs.as_chunks();
            ensure!(odd.is_empty(), "`{}` has no value", odd[0]);
            Vec::from_iter(pairs.iter().map(|[key, value]| (key.as_str(), Some(value.as_str()))))
        }
        Command::Unset { keys, .. } => keys.iter().map(|key| (key.as_str(), None)).collect(),
    };
    let settings = connect().await?;
    if let Command::Set { dry_run: true, .. } | Command::Unset { dry_run: true, .. } = command {
        settings.check(changes).await?;
        return output.result(&json!({ "changed": false }), "the change would be taken");
    }
    if let Command::Set { consent, .. } = command
        && let Some((key, _)) = changes.iter().find(|&&(key, value)| ends_persistence(key, value))
    {
        settings.check(changes.iter().copied()).await?;
        consent.ask(format_args!("remove from every disk what `{key}` has kept there"))?;
    }
    settings.change(changes).await?;
    output.confirm(&json!({ "changed": true }))
}

fn ends_persistence(key: &str, value: Option<&str>) -> bool {
    key.rsplit('.').next() == Some("persistence") && value == Some("none")
}

fn origin(Setting { source, pattern, .. }: &Setting) -> String {
    pattern.as_ref().map_or_else(|| source.to_string(), |pattern| format!("{source}, for `{pattern}`"))
}
