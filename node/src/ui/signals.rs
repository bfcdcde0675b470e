//! SIGTERM and SIGINT, for the commands that must tidy up before they stop.

use std::fmt;

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Once this has been made, the two signals no longer end the process. [`next`](Self::next) reports them instead.
pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

/// A request to stop. Its text is the signal's name.
#[derive(Clone, Copy)]
pub(crate) enum StopSignal {
    Terminate,
    Interrupt,
}

impl Signals {
    pub(crate) fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).context("cannot catch signals");
        Ok(Self { terminate: catch(SignalKind::terminate())?, interrupt: catch(SignalKind::interrupt())? })
    }

    pub(crate) async fn next(&mut self) -> StopSignal {
        tokio::select! {
            _ = self.terminate.recv() => StopSignal::Terminate,
            _ = self.interrupt.recv() => StopSignal::Interrupt,
        }
    }
}

impl fmt::Display for StopSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terminate => "SIGTERM",
            Self::Interrupt => "SIGINT",
        })
    }
}
