use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use parking_lot::{Condvar, Mutex};
use tempfile::TempDir;

use super::{Outcome, Process};

const LOG_LINES_SHOWN: usize = 80;

/// How much of the machine the open labs have, in halves of a core.
static SHARES_TAKEN: Mutex<usize> = Mutex::new(0);
static LAB_CLOSED: Condvar = Condvar::new();

/// One test's temporary directory, and its turn on the machine.
#[derive(Clone, Debug)]
pub struct Lab(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    binary: PathBuf,
    shares: usize,
    directory: TempDir,
    files: AtomicUsize,
    /// The command line and the log of each process that was started in the background.
    logs: Mutex<Vec<(String, PathBuf)>>,
}

impl Lab {
    /// For a test that mostly waits. It waits for half a core, so a test must not make two labs.
    pub fn shared(binary: impl Into<PathBuf>) -> Self {
        Self::with_shares(binary.into(), 1)
    }

    /// For a test that loads its members. It waits for two cores, since a starved member loses its lease.
    pub fn exclusive(binary: impl Into<PathBuf>) -> Self {
        Self::with_shares(binary.into(), 4)
    }

    /// A lab for another build of `filbert`, which takes turns with this one and so waits for no core.
    pub fn beside(&self, binary: impl Into<PathBuf>) -> Self {
        Self::with_shares(binary.into(), 0)
    }

    fn with_shares(binary: PathBuf, shares: usize) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("tmp")).unwrap();
        let all = thread::available_parallelism().map_or(2, |cores| cores.get().max(2)) * 2;
        let mut taken = SHARES_TAKEN.lock();
        LAB_CLOSED.wait_while(&mut taken, |taken| *taken + shares > all);
        *taken += shares;
        Self(Arc::new(Shared { binary, shares, directory, files: AtomicUsize::new(0), logs: Mutex::default() }))
    }

    /// A path that nothing has yet.
    pub fn path(&self, name: &str) -> String {
        format!("{}/{}-{name}", self.0.directory.path().display(), self.0.files.fetch_add(1, Relaxed))
    }

    /// Writes a new file, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// Where the processes keep their own temporary files.
    pub fn temporary_directory(&self) -> PathBuf {
        self.0.directory.path().join("tmp")
    }

    /// Runs `filbert` to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.launch(args, |_| {}).finish()
    }

    /// Starts `filbert` in the background.
    pub fn spawn(&self, args: &[&str]) -> Process {
        self.spawn_with(args, |_| {})
    }

    /// Likewise, once `adjust` has changed its pipes or its environment.
    pub fn spawn_with(&self, args: &[&str], adjust: impl FnOnce(&mut Command)) -> Process {
        let process = self.launch(args, adjust);
        self.0.logs.lock().push((args.join(" "), process.stderr.clone()));
        process
    }

    fn launch(&self, args: &[&str], adjust: impl FnOnce(&mut Command)) -> Process {
        // Files, since a pipe that nobody reads would stall the process.
        let (stdout, stderr) = (self.path("stdout").into(), self.path("stderr").into());
        let mut command = Command::new(&self.0.binary);
        command.args(args).env("TMPDIR", self.temporary_directory());
        command.env_remove("FILBERT_CONNECT").env_remove("FILBERT_CLUSTER_NAME");
        command.stdin(Stdio::null()).stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        adjust(&mut command);
        Process { child: command.spawn().unwrap(), args: args.join(" "), stdout, stderr, _lab: self.clone() }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        for (args, path) in self.logs.get_mut().iter().filter(|_| thread::panicking()) {
            let log = fs::read_to_string(path).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            eprintln!("---- filbert {args}\n{}", lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"));
        }
        *SHARES_TAKEN.lock() -= self.shares;
        LAB_CLOSED.notify_all();
    }
}
