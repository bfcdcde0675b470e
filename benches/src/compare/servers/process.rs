use std::{
    fs,
    io::{BufRead, BufReader, Read, Seek, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, sync_channel},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

/// Only a hang should reach this.
pub(crate) const DEADLINE: Duration = Duration::from_secs(600);
/// Linux shows processor time in hundredths of a second, whatever its own tick is.
const TICK: f64 = 0.01;

/// A server or a driver. Dropping it kills it.
pub(crate) struct Process {
    child: Child,
    lines: Receiver<String>,
    log: fs::File,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let log = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let (output, (sender, lines)) = (child.stdout.take().expect("it is piped"), sync_channel(1024));
        thread::spawn(move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|l| sender.send(l)));
        Ok(Self { child, lines, log })
    }

    /// What follows `prefix` on the next line that has it.
    pub(crate) fn line(&mut self, prefix: &str) -> Result<String> {
        while let Ok(line) = self.lines.recv_timeout(DEADLINE) {
            if let Some((_, rest)) = line.split_once(prefix) {
                return Ok(rest.trim().into());
            }
        }
        let mut log = String::new();
        self.log.rewind().and_then(|()| self.log.read_to_string(&mut log))?;
        bail!("a process never printed `{prefix}`. It logged:\n{log}")
    }

    pub(crate) fn ask(&mut self, question: &str, prefix: &str) -> Result<String> {
        // If it has gone, its log says more than this error would.
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"), "{question}");
        self.line(prefix)
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Ends its input, or else sends SIGTERM, and waits for it to exit.
    pub(crate) fn finish(mut self, by_signal: bool) -> Result<()> {
        if by_signal {
            self.signal(Signal::TERM)?;
        }
        drop(self.child.stdin.take());
        super::wait("a member to leave", || Ok(self.child.try_wait()?.is_some()))
    }

    /// The processor time of all its threads, in seconds.
    pub(crate) fn cpu(&self) -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        // The program's name may hold spaces. utime and stime are fields 14 and 15.
        let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        times.map(|ticks| Ok(TICK * ticks.parse::<f64>()?)).sum()
    }

    /// An amount of memory, by its name in `/proc/PID/status`.
    pub(crate) fn bytes(&self, name: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(name)).context("the process has exited")?;
        Ok(1024.0 * line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>()?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
