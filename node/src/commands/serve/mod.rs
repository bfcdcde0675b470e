//! `filbert serve`: runs one member until it is told to stop.
//!
//! The first signal makes the member hand over its data and leave. A second signal stops it at once.

pub(crate) mod file;
mod flags;
mod setup;
mod stores;

use anyhow::{Result, anyhow, bail};
use filbert::Grid;
pub(crate) use flags::{Flags, setting};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use setup::Setup;

use crate::{
    http::Http,
    sql::{self, Postgres},
    target::Target,
    ui::{logging, output, signals::Signals},
};

pub(crate) async fn run(mut flags: Flags, Target { cluster_name, tls, timeout, .. }: Target) -> Result<()> {
    flags.settings.extend(timeout.map(|it| ("timeout".into(), humantime::format_duration(it).to_string())));
    let Setup { config, http, postgres, log_format, stores } = Flags { cluster_name, tls, ..flags }.into_setup()?;
    logging::start(logging::MEMBER, log_format);
    let config = stores::open(&stores, sql::with_engine(config))?;
    let is_locked = config.is_locked();
    // Raise the limit on open files. The usual soft limit is 1,024, for the sake of programs that use `select`.
    let files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.or(Some(1 << 16)), maximum: files });
    let http = match http {
        Some(address) => Some(Http::bind(&address, &config).await?),
        None => None,
    };
    let postgres = match postgres {
        Some(address) => Some(Postgres::bind(&address, &config).await?),
        None => None,
    };
    // Signals are caught before the start, so that none kills a member that is half started.
    let mut signals = Signals::catch()?;
    let grid = Grid::start(config.owning_the_process()).await?;
    http.into_iter().for_each(|http| http.serve(&grid, is_locked));
    postgres.into_iter().for_each(|postgres| postgres.serve(&grid));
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
        left = grid.leave() => left.map_err(|error| anyhow!("{error}")),
        signal = signals.next() => bail!("stopped by {signal} before the hand-over was done"),
    }
}
