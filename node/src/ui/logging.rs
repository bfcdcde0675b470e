//! The log, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

/// The filter of `serve`. openraft is off, because it logs an error for each heartbeat that a stopped peer misses.
pub(crate) const MEMBER: &str = "warn,filbert=info,openraft=off";
pub(crate) const ERRORS_ONLY: &str = "error,openraft=off";
pub(crate) const SILENT: &str = "off";

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Starts the log. `RUST_LOG`, if it is set, replaces `filter`.
pub(crate) fn start(filter: &str, format: Format) {
    let chosen = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|chosen| !chosen.is_empty());
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(format == Format::Text && io::stderr().is_terminal())
        // Otherwise the logger would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .with_env_filter(EnvFilter::new(chosen.as_deref().unwrap_or(filter)));
    match format {
        Format::Text => log.init(),
        Format::Json => log.json().flatten_event(true).init(),
    }
}
