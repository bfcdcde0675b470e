//! The log, on standard error.

use std::io::{self, IsTerminal};

use tracing_subscriber::EnvFilter;

/// openraft logs an error for each heartbeat that a stopped peer misses.
pub(crate) const MEMBER: &str = "warn,filbert=info,openraft=off";
pub(crate) const SILENT: &str = "off";

/// `RUST_LOG` takes the place of `filter`.
pub(crate) fn start(filter: &str) {
    let chosen = std::env::var(EnvFilter::DEFAULT_ENV).ok().filter(|chosen| !chosen.is_empty());
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // It would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .with_env_filter(EnvFilter::new(chosen.as_deref().unwrap_or(filter)))
        .init();
}
