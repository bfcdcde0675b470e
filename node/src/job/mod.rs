//! A command that runs in a process group of its own, which cannot outlive this process.
//!
//! A *watchdog* shell reads a pipe from this process, and kills the group when the pipe closes, as it does even
//! after SIGKILL. The command starts only once the watchdog knows its group.

mod kin;
mod orphans;
mod own_program;
mod terminal;

use std::{
    collections::HashSet,
    ffi::OsString,
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
pub(crate) use own_program::{OwnProgram, run_if_asked};
use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, WaitStatus, kill_process_group, test_kill_process_group, wait, waitpid},
};
use terminal::Terminal;
use tokio::{
    signal::unix::{self, SignalKind},
    time::timeout,
};

const SHELL: &str = "/bin/sh";
const TTY: &str = "/dev/tty";
const WATCHDOG: &str = r#"trap '' HUP INT QUIT TERM; read group && { read _; kill -s KILL -- "-$group"; }"#;
/// How often to look for what no signal announces: the end of a process that is not our child, a new orphan, and our
/// own return to the terminal's foreground.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A running command. Dropping the job before it has ended kills its process group.
pub(crate) struct Job {
    /// The command's process, whose id is also the group's.
    leader: Pid,
    /// How the leader ended. The rest of its group may still be running.
    ending: Option<WaitStatus>,
    /// Whether the job has been stopped for using the terminal from the background.
    awaits_terminal: bool,
    /// The last signal that was passed on, and the groups of [`orphans`] that have had it.
    last_signal: Option<Signal>,
    signalled: HashSet<Pid>,
    terminal: Option<Terminal>,
    /// `None` once the group has ended.
    watchdog: Option<Child>,
    children: unix::Signal,
}

impl Job {
    /// Starts the command in `words`, with one more variable in its environment.
    pub(crate) fn start(own_program: &OwnProgram, words: &[OsString], variable: &str, value: &str) -> Result<Self> {
        // As a subreaper, this process adopts the job's orphans. A container's first process may never reap them, and
        // their group has not ended until they are reaped.
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let children = unix::signal(SignalKind::child())?;
        let mut watchdog = Command::new(SHELL);
        // The watchdog gets its own group, so that a signal to this process's group spares it.
        watchdog.args(["-c", WATCHDOG]).process_group(0).env_clear();
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut watchdog = watchdog.spawn().with_context(|| format!("cannot run {SHELL}"))?;

        let leader = own_program.stopped_before(words).env(variable, value).process_group(0).spawn();
        let leader = Pid::from_child(&leader.context("cannot start the command")?);
        writeln!(watchdog.stdin.as_mut().context("the watchdog has no pipe")?, "{}", leader.as_raw_nonzero())?;
        let first = rustix::io::retry_on_intr(|| waitpid(Some(leader), WaitOptions::UNTRACED))?;
        ensure!(first.is_some_and(|(_, status)| status.stopped()), "the command ended before it began");

        let mut terminal = Terminal::open(own_program);
        if let Some(terminal) = terminal.as_mut().filter(|_| terminal::is_interactive()) {
            terminal.lend_to(leader);
        }
        let job = Self {
            leader,
            ending: None,
            awaits_terminal: false,
            last_signal: None,
            signalled: HashSet::new(),
            terminal,
            watchdog: Some(watchdog),
            children,
        };
        job.resume();
        Ok(job)
    }

    /// Sends a signal to the whole group. A process that is stopped is woken to take it.
    pub(crate) fn signal(&mut self, signal: Signal) {
        // Once the group has ended, its id may belong to another group.
        if self.watchdog.is_some() {
            let _ = kill_process_group(self.leader, signal);
            self.resume();
            self.last_signal = Some(signal);
            self.signalled.clear();
            self.signal_orphans();
        }
    }

    fn resume(&self) {
        let _ = kill_process_group(self.leader, Signal::CONT);
    }

    /// Passes the last signal to each group of orphans that has not had it, and returns whether any such group is
    /// alive.
    fn signal_orphans(&mut self) -> bool {
        let mut groups = orphans::groups(self.watchdog.as_ref().map(Pid::from_child));
        groups.retain(|&group| group != self.leader);
        for &group in &groups {
            if let Some(signal) = self.last_signal.filter(|_| self.signalled.insert(group)) {
                let _ = kill_process_group(group, signal);
            }
        }
        !groups.is_empty()
    }

    /// Waits until no process of the group is left, and returns the command's exit code as a shell would.
    pub(crate) async fn ended(&mut self) -> Result<u8> {
        loop {
            self.reap()?;
            // The group is checked before the orphans, since its last process leaves orphans behind as it ends.
            let is_group_gone = test_kill_process_group(self.leader) == Err(Errno::SRCH);
            let has_orphans = self.signal_orphans();
            if let Some(ending) = self.ending.filter(|_| is_group_gone && !has_orphans) {
                return self.finish(ending);
            }
            if self.awaits_terminal && self.terminal.as_mut().is_some_and(|terminal| terminal.lend_to(self.leader)) {
                self.awaits_terminal = false;
                self.resume();
            }
            // While the command simply runs, SIGCHLD announces everything that matters.
            if self.ending.is_none() && self.last_signal.is_none() && !self.awaits_terminal {
                self.children.recv().await;
            } else {
                let _ = timeout(POLL_INTERVAL, self.children.recv()).await;
            }
        }
    }

    fn reap(&mut self) -> Result<()> {
        loop {
            let (child, status) = match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some(change)) => change,
                Ok(None) | Err(Errno::CHILD) => return Ok(()),
                Err(error) => return Err(error).context("cannot wait for the command"),
            };
            match status.stopping_signal().and_then(Signal::from_named_raw) {
                Some(Signal::TTIN | Signal::TTOU) => self.awaits_terminal = true,
                // No shell knows of the group, so after Ctrl-Z nobody could continue it.
                Some(Signal::TSTP) => self.resume(),
                None if child == self.leader => self.ending = Some(status),
                _ => {}
            }
        }
    }

    fn finish(&mut self, ending: WaitStatus) -> Result<u8> {
        if let Some(mut watchdog) = self.watchdog.take() {
            // Kill the watchdog before its pipe closes, or it would kill whatever has the group's id by then.
            let _ = watchdog.kill();
            let _ = watchdog.wait();
        }
        if let Some(terminal) = self.terminal.take() {
            terminal.take_back(ending.terminating_signal() == Some(Signal::INT.as_raw()))?;
        }
        Ok(ending.exit_status().or(ending.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    }
}
