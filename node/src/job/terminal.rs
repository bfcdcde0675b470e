//! Lends the terminal to a job. Only its foreground process group may read it, and only that gets Ctrl-C.

use std::{
    fs::File,
    io::{self, IsTerminal},
};

use anyhow::{Context, Result};
use rustix::{
    process::{Pid, Signal, getpgrp, kill_current_process_group},
    termios::{tcgetpgrp, tcsetpgrp},
};

use super::{Helper, TTY};

pub(super) struct Terminal {
    file: File,
    helper: Helper,
    borrower: Option<Pid>,
}

/// If not, another process of a pipeline may need the terminal, and the job gets it only when it asks.
pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

impl Terminal {
    /// `None` if this process has none.
    pub(super) fn open(helper: &Helper) -> Option<Self> {
        File::open(TTY).ok().map(|file| Self { file, helper: helper.clone(), borrower: None })
    }

    /// `false` while this process is in the background itself.
    pub(super) fn lend_to(&mut self, group: Pid) -> bool {
        let is_lent = tcgetpgrp(&self.file) == Ok(getpgrp()) && tcsetpgrp(&self.file, group).is_ok();
        if is_lent {
            self.borrower = Some(group);
        }
        is_lent
    }

    /// If Ctrl-C ended the job, it was meant for the script that runs this process too.
    pub(super) fn take_back(self, was_interrupted: bool) -> Result<()> {
        if self.borrower.is_some() && tcgetpgrp(&self.file).ok() == self.borrower {
            self.helper.seizing_the_terminal().status().context("cannot take the terminal back")?;
            if was_interrupted {
                kill_current_process_group(Signal::INT)?;
            }
        }
        Ok(())
    }
}
