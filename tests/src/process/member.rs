use filbert::{CatalogStatus, Status};

use super::{Lab, Outcome, Port, Process};

/// An address and a data directory, and at times a `filbert serve` process that uses them.
#[derive(Debug)]
pub struct Member {
    /// `None` while it is down.
    process: Option<Process>,
    port: Port,
    /// Its `--data-dir`, unless this is empty.
    pub data_dir: String,
    /// The further flags of each start.
    pub flags: Vec<String>,
    lab: Lab,
}

impl Member {
    /// One that has not started.
    pub fn new(lab: &Lab) -> Self {
        Self { process: None, port: Port::reserve(), data_dir: lab.path("data"), flags: Vec::new(), lab: lab.clone() }
    }

    /// A cluster of one, ready.
    pub fn alone(lab: &Lab) -> Self {
        let mut member = Self::new(lab);
        member.start();
        member.wait_ready();
        member
    }

    /// Its `host:port`, which outlasts restarts.
    pub fn address(&self) -> String {
        self.port.address()
    }

    /// Starts its process, and waits for that to listen but not to join.
    pub fn start(&mut self) {
        assert!(!self.is_up(), "it has started already");
        let address = self.address();
        let mut args = vec!["serve", "--listen", &address];
        args.extend(["--data-dir", &self.data_dir].into_iter().filter(|_| !self.data_dir.is_empty()));
        args.extend(self.flags.iter().map(String::as_str));
        // Whatever else the developer wants to see, the line that is waited for must be there.
        let filter = std::env::var("RUST_LOG").map(|filter| format!("{filter},filbert_node=info"));
        let process = self.lab.spawn_with(&args, |command| _ = command.envs(filter.map(|filter| ("RUST_LOG", filter))));
        self.process.insert(process).wait_for_log("listening");
    }

    /// Waits for its `ready` line, and returns that.
    #[track_caller]
    pub fn wait_ready(&mut self) -> String {
        self.process().wait_for_line("ready ")
    }

    /// Whether it has been started, and not stopped since.
    pub fn is_up(&self) -> bool {
        self.process.is_some()
    }

    /// Its process, for signals.
    #[track_caller]
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the member is down")
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) {
        self.process().kill();
        let _killed = self.finish();
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&mut self) -> Outcome {
        self.process().terminate();
        self.finish()
    }

    /// Waits for its process to exit.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        self.process.take().expect("the member is down").finish()
    }

    /// Runs a client command against it.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.lab.run(&[&["--connect", &self.address()], args].concat())
    }

    /// Starts a client command against it, in the background.
    pub fn spawn(&self, args: &[&str]) -> Process {
        self.lab.spawn(&[&["--connect", &self.address()], args].concat())
    }

    /// The cluster as it sees it.
    #[track_caller]
    pub fn status(&self) -> Status {
        self.run(&["status", "--json"]).json()
    }

    /// How far its copy of a catalog has merged.
    #[track_caller]
    pub fn catalog_status(&self, name: &str) -> CatalogStatus {
        self.run(&["catalog", "status", name, "--json"]).json()
    }
}
