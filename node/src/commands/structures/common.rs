//! The subcommands and arguments that several kinds of structure share.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use crate::{
    commands::{events::StreamFlags, operands::Value},
    ui::{
        consent::Consent,
        output::{Output, counted},
    },
};

/// What every collection can do.
#[derive(Debug, Subcommand)]
pub(crate) enum Common {
    /// Count the items
    Size { name: String },
    /// Print each change as it comes
    Watch {
        name: String,
        #[command(flatten)]
        stream_flags: StreamFlags,
    },
    /// Remove every item
    Clear {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Item {
    pub(super) name: String,
    #[command(flatten)]
    pub(super) value: Value,
}

/// Runs a [`Common`] subcommand. It is a macro because the handles have the same methods, and share no trait.
macro_rules! run_common {
    ($command:expr, $kind:literal, $open:expr, $output:expr) => {
        match $command {
            Common::Size { name } => $output.plain($open(&name).size().await?),
            Common::Watch { name, stream_flags } => {
                stream_flags.watch(&name, $open(&name).watch().await?, $output).await
            }
            Common::Clear { name, consent } => {
                let handle = $open(&name);
                clear($kind, &name, handle.size(), handle.clear(), consent, $output).await
            }
        }
    };
}
pub(super) use run_common;

/// Empties a structure of any kind, once the user has agreed.
pub(super) async fn clear(
    kind: &str,
    name: &str,
    size: impl Future<Output = filbert::Result<u64>>,
    clear: impl Future<Output = filbert::Result<()>>,
    consent: Consent,
    output: Output,
) -> Result<()> {
    consent.ask(format_args!("empty {kind} `{name}`, which has {}", counted(size.await?, "item")))?;
    clear.await?;
    output.confirm(&json!({ "cleared": true }))
}
