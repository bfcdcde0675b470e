//! Lends the terminal to a job. Only the foreground process group may read a terminal, and only that group gets Ctrl-C.

use std::{
    fs::File,
    io::{self, IsTerminal},
};

use anyhow::{Context, Result};
use rustix::{
    process::{Pid, Signal, kill_current_process_group},
    termios::{tcgetpgrp, tcsetpgrp},
};

use super::{OwnProgram, TTY, kin::own_group};

pub(super) struct Terminal {
    file: File,
    own_program: OwnProgram,
    own_group: Pid,
    borrower: Option<Pid>,
}

/// Whether the job gets the terminal at once. In a pipeline another process may need it, so the job must ask first.
pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

impl Terminal {
    /// Returns `None` if this process has no terminal, or no group that it could give the terminal back to.
    pub(super) fn open(own_program: &OwnProgram) -> Option<Self> {
        let (file, own_group) = (File::open(TTY).ok()?, own_group()?);
        Some(Self { file, own_program: own_program.clone(), own_group, borrower: None })
    }

    /// Puts the group in the foreground. Returns `false` while this process is in the background itself.
    pub(super) fn lend_to(&mut self, group: Pid) -> bool {
        let is_lent = tcgetpgrp(&self.file) == Ok(self.own_group) && tcsetpgrp(&self.file, group).is_ok();
        if is_lent {
            self.borrower = Some(group);
        }
        is_lent
    }

    /// Takes the terminal back. If Ctrl-C ended the job, the signal is passed on to the script that runs this process.
    pub(super) fn take_back(self, was_interrupted: bool) -> Result<()> {
        if self.borrower.is_some() && tcgetpgrp(&self.file).ok() == self.borrower {
            self.own_program.seizing_the_terminal().status().context("cannot take the terminal back")?;
            if was_interrupted {
                kill_current_process_group(Signal::INT)?;
            }
        }
        Ok(())
    }
}
