//! Two steps that need a process of their own, for which this program runs itself with a hidden first argument.

use std::{env, ffi::OsString, fs::File, os::unix::process::CommandExt, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use rustix::{
    process::{Signal, getpid, kill_process},
    termios::tcsetpgrp,
};

use super::{SHELL, TTY, kin::own_group};

const STOP_THEN_EXEC: &str = "--internal-stop-then-exec";
const SEIZE_TERMINAL: &str = "--internal-seize-terminal";

/// The path of this program's executable.
#[derive(Clone)]
pub(crate) struct OwnProgram(PathBuf);

impl OwnProgram {
    /// Call this early: the path is lost once an upgrade has replaced the file.
    pub(crate) fn find() -> Result<Self> {
        env::current_exe().map(Self).context("cannot find this program's own file")
    }

    /// A process that stops itself, and becomes the command when it is continued.
    pub(super) fn stopped_before(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(&self.0);
        command.arg(STOP_THEN_EXEC).args(words);
        command
    }

    /// A process that takes the terminal back. To do that from the background it must ignore SIGTTOU. Safe Rust cannot
    /// arrange that, so a shell ignores the signal and then runs this program.
    pub(super) fn seizing_the_terminal(&self) -> Command {
        let mut command = Command::new(SHELL);
        command.args(["-c", r#"trap '' TTOU; exec "$0" "$1""#]).arg(&self.0).arg(SEIZE_TERMINAL);
        command
    }
}

/// Runs the step that this process was started for. Returns `None` if it was started as an ordinary command.
pub(crate) fn run_if_asked() -> Option<Result<()>> {
    let mut words = env::args_os().skip(1);
    match words.next()?.to_str()? {
        STOP_THEN_EXEC => Some(stop_then_exec(words)),
        SEIZE_TERMINAL => Some(seize_terminal()),
        _ => None,
    }
}

fn stop_then_exec(mut words: impl Iterator<Item = OsString>) -> Result<()> {
    let program = words.next().context("there is no command")?;
    kill_process(getpid(), Signal::STOP)?;
    Err(Command::new(&program).args(words).exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// Puts this process's group in the foreground. SIGTTOU must be ignored.
fn seize_terminal() -> Result<()> {
    Ok(tcsetpgrp(File::open(TTY)?, own_group().context("this process has no group")?)?)
}
