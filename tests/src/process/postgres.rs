//! A PostgreSQL server of a test's own, on loopback.

use std::{
    env, fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{Port, wait_for};

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65_534;

/// Its one user is `archive`, who needs no password. Dropping it stops it.
#[derive(Debug)]
pub struct Postgres {
    programs: PathBuf,
    directory: TempDir,
    port: Port,
    server: Option<Child>,
}

impl Postgres {
    /// A new one, ready. Its programs are on the `PATH`, or where Debian puts them.
    pub fn new() -> Self {
        let of_debian =
            fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
        let path = env::var_os("PATH").unwrap_or_default();
        let programs =
            env::split_paths(&path).chain(of_debian).find_map(|folder| folder.join("initdb").canonicalize().ok());
        let programs = programs.expect("PostgreSQL's server must be installed").with_file_name("");
        let mut postgres =
            Self { programs, directory: tempfile::tempdir().unwrap(), port: Port::reserve(), server: None };
        if geteuid().is_root() {
            chown(postgres.directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let flags = ["-D", "data", "-U", "archive", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
        let made = postgres.command("initdb").args(flags).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        postgres.start();
        postgres
    }

    /// Starts it again after a [`crash`](Self::crash).
    pub fn start(&mut self) {
        let flags = ["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port_number()];
        self.server = Some(self.command("postgres").args(flags).stderr(Stdio::null()).spawn().unwrap());
        wait_for("PostgreSQL to start", || self.try_sql("postgres", "SELECT 1"));
    }

    /// Stops it at once, so that it must recover at its next start.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    /// Its `host:port`.
    pub fn address(&self) -> String {
        self.port.address()
    }

    /// The URL of one of its databases.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://archive@{}/{database}", self.address())
    }

    /// A path that the server may write to.
    pub fn path(&self, name: &str) -> String {
        self.directory.path().join(name).display().to_string()
    }

    /// Runs statements in one transaction, and returns their rows with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, database: &str, statements: &str) -> String {
        self.try_sql(database, statements).unwrap()
    }

    fn try_sql(&self, database: &str, statements: &str) -> Result<String, String> {
        let done = self.command("psql").args(["-XAtq", "-d", &self.url(database), "-c", statements]).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if done.status.success() { Ok(text(&done.stdout)) } else { Err(text(&done.stderr)) }
    }

    fn port_number(&self) -> String {
        self.address().rsplit(':').take(1).collect()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(self.directory.path()).env_clear().env("PGCLIENTENCODING", "UTF8").stdin(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Default for Postgres {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
