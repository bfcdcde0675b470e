use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Child, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;

use super::{Lab, wait_for};

/// A running `filbert`. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    pub(super) child: Child,
    pub(super) args: String,
    pub(super) stdout: PathBuf,
    pub(super) stderr: PathBuf,
    pub(super) _lab: Lab,
}

impl Process {
    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that it has had resident, in bytes. `None` outside Linux.
    pub fn peak_memory(&self) -> Option<u64> {
        self.memory("VmHWM:")
    }

    /// The same less its own code, which the system takes back before it kills a process. Zero if it cannot be told.
    pub fn peak_without_code(&self) -> u64 {
        self.peak_memory().zip(self.memory("RssFile:")).map_or(0, |(peak, code)| peak.saturating_sub(code))
    }

    fn memory(&self, label: &str) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kilobytes: u64 = status.split_once(label)?.1.split_whitespace().next()?.parse().ok()?;
        Some(kilobytes << 10)
    }

    /// All that it has logged so far.
    pub fn log(&self) -> String {
        read(&self.stderr)
    }

    /// Sends SIGTERM.
    pub fn terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    /// Sends SIGINT, as Ctrl-C does.
    pub fn interrupt(&mut self) {
        self.signal(Signal::INT);
    }

    /// Sends SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
    }

    /// All that it has printed so far.
    pub fn printed(&self) -> String {
        read(&self.stdout)
    }

    /// Writes to its standard input, which must be a pipe, and closes that.
    pub fn feed(&mut self, input: &[u8]) {
        let written = self.child.stdin.take().expect("standard input is not a pipe").write_all(input);
        // It may have stopped at a bad line.
        assert!(written.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::BrokenPipe), "{written:?}");
    }

    /// Waits for a whole line of standard output that begins with `prefix`.
    #[track_caller]
    pub fn wait_for_line(&mut self, prefix: &str) -> String {
        wait_for(&format!("`filbert {}` to print `{prefix}`", self.args), || {
            self.assert_running();
            let printed = read(&self.stdout);
            let line = printed.split_inclusive('\n').find(|line| line.starts_with(prefix) && line.ends_with('\n'));
            line.map(|line| line.trim_end().to_owned()).ok_or_else(|| printed.clone())
        })
    }

    /// Waits until its log holds `text`.
    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        wait_for(&format!("`filbert {}` to log `{text}`", self.args), || {
            self.assert_running();
            read(&self.stderr).contains(text).then_some(()).ok_or("it has not")
        });
    }

    /// Waits for it to exit.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let what = format!("`filbert {}` to exit", self.args);
        let status = wait_for(&what, || self.child.try_wait().unwrap().ok_or("it still runs"));
        Outcome { args: self.args.clone(), status, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    fn signal(&mut self, signal: Signal) {
        // Once a child has been reaped, its id may be somebody else's.
        self.assert_running();
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    fn assert_running(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "`filbert {}` has exited", self.args);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}

/// How a process ended.
#[derive(Debug)]
#[must_use = "it may have failed"]
pub struct Outcome {
    /// Its command line.
    pub args: String,
    /// Its exit status.
    pub status: ExitStatus,
    /// All that it printed.
    pub stdout: String,
    /// All that it logged.
    pub stderr: String,
}

impl Outcome {
    /// What it printed. It must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self:#?}");
        self.stdout
    }

    /// The one line of JSON that it printed. It must have succeeded.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(self) -> T {
        let printed = self.success();
        assert_eq!(printed.lines().count(), 1, "{printed}");
        serde_json::from_str(&printed).unwrap_or_else(|error| panic!("{error}: {printed}"))
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn with_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    /// Asserts a failure of the promised form: an exit code, no output, and one line that holds
    /// `reason`.
    #[track_caller]
    pub fn fails_with(self, reason: &str) {
        let one_line = self.stderr.lines().count() == 1 && self.stderr.starts_with("error: ");
        assert!(matches!(self.status.code(), Some(1..=7)) && self.stdout.is_empty() && one_line, "{self:#?}");
        assert!(self.stderr.contains(reason), "`{reason}` is not in {self:#?}");
    }
}
