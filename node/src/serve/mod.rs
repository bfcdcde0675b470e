//! `filbert serve`: one member, until it is told to stop.

mod file;
mod flags;

use anyhow::{Result, bail};
use filbert::Grid;
pub(crate) use flags::Flags;

use crate::{output, signals::Signals};

pub(crate) async fn run(flags: Flags, cluster_name: Option<String>) -> Result<()> {
    let config = Flags { cluster_name, ..flags }.into_config()?;
    // Before the start, so that no signal finds the member half made.
    let mut signals = Signals::catch()?;
    let grid = Grid::start(config.on_current_runtime()).await?;
    tracing::info!(address = %grid.address(), member = %grid.id(), "listening");

    let signal = tokio::select! {
        signal = signals.next() => signal,
        () = grid.ready() => {
            if let Err(error) = output::line(format_args!("ready {} member {}", grid.address(), grid.id())) {
                tracing::warn!("{error:#}");
            }
            signals.next().await
        }
    };
    tracing::info!("leaving on {signal}; a second signal stops at once");
    tokio::select! {
        () = grid.shutdown() => Ok(()),
        signal = signals.next() => bail!("stopped by {signal} before the hand-over was done"),
    }
}
