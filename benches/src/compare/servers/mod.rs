//! Starts each system on loopback, with no discovery.

mod process;

use std::{
    env, fs,
    net::TcpStream,
    process::Command,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use filbert::Options;
use filbert_tests::process::Port;
pub(super) use process::Process;
use tempfile::TempDir;
use tokio::runtime::Builder;

use super::Peers;

/// What Hazelcast asks for, to be at its fastest.
const JAVA_FLAGS: &str = "--add-modules java.se --add-exports java.base/jdk.internal.ref=ALL-UNNAMED \
    --add-opens java.base/java.lang=ALL-UNNAMED --add-opens java.base/sun.nio.ch=ALL-UNNAMED \
    --add-opens java.management/sun.management=ALL-UNNAMED \
    --add-opens jdk.management/com.sun.management.internal=ALL-UNNAMED";

/// The one user of a cluster that has a login, with its password.
const LOGIN: (&str, &str) = ("bench", "only for this run");

#[derive(Clone, Copy, PartialEq)]
pub(super) enum System {
    Filbert,
    /// With a heap of this many gigabytes, or Java's default.
    Hazelcast(Option<u8>),
    Valkey,
    Olric,
    /// See [`echo`](super::echo).
    Echo,
}

/// The servers of one system.
pub(super) struct Cluster {
    pub(super) system: System,
    pub(super) members: Vec<Member>,
    /// For each server's command line.
    flags: Vec<String>,
    /// Where the servers keep their data, if they have any on disk.
    directory: Option<TempDir>,
    /// The secret and the users' file, if clients must log in.
    credentials: Option<TempDir>,
}

pub(super) struct Member {
    pub(super) process: Process,
    pub(super) address: String,
    /// Where later members find this one.
    seed: String,
    _port: Port,
}

impl System {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Filbert => "Filbert",
            Self::Hazelcast(_) => "Hazelcast",
            Self::Valkey => "Valkey",
            Self::Olric => "Olric",
            Self::Echo => "an echo",
        }
    }
}

impl Cluster {
    /// One that has no members yet.
    pub(super) fn new(system: System) -> Self {
        Self { system, members: Vec::new(), flags: Vec::new(), directory: None, credentials: None }
    }

    pub(super) fn with_flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().copied().map(String::from));
        self
    }

    pub(super) fn on_disk(self) -> Result<Self> {
        // Beside this program, since the usual place for temporary files may be in memory.
        let directory = TempDir::new_in(env::current_exe()?.parent().context("the program is in no directory")?)?;
        Ok(Self { directory: Some(directory), ..self })
    }

    /// One that has no members yet. If it is Filbert, it checks each request against a user's roles.
    pub(super) fn guarded(system: System, peers: &Peers) -> Result<Self> {
        if system != System::Filbert {
            return Ok(Self::new(system));
        }
        let mut command = Command::new(&peers.filbert);
        command.args(["user", LOGIN.0, "--role", "read-only"]);
        for pattern in ["bench*", "worker:bench", "near"] {
            command.args(["--role", &format!("{pattern}=read-write")]);
        }
        let user = command.env("FILBERT_PASSWORD", LOGIN.1).output()?;
        ensure!(user.status.success(), "cannot make a user: {}", String::from_utf8_lossy(&user.stderr));
        let credentials = TempDir::new()?;
        fs::write(credentials.path().join("users"), user.stdout)?;
        fs::write(credentials.path().join("secret"), format!("{:032x}", fastrand::u128(..)))?;
        Ok(Self { credentials: Some(credentials), ..Self::new(system) })
    }

    pub(super) fn start(system: System, size: usize, peers: &Peers) -> Result<Self> {
        Self::new(system).started(size, peers)
    }

    /// Starts the members one after another, and waits until all have their partitions.
    pub(super) fn started(mut self, size: usize, peers: &Peers) -> Result<Self> {
        for _ in 0..size {
            self.grow(peers)?;
        }
        self.wait_safe()?;
        Ok(self)
    }

    pub(super) fn of_echoes(size: usize) -> Result<Self> {
        let ports = Vec::from_iter((0..size).map(|_| Port::reserve()));
        let addresses = Vec::from_iter(ports.iter().map(Port::address));
        let start = |(place, port): (usize, Port)| {
            let mut command = Command::new(env::current_exe()?);
            let process = ready(command.args(["echo", &place.to_string()]).args(&addresses), "ready")?;
            Ok(Member { process, address: port.address(), seed: port.address(), _port: port })
        };
        Ok(Self {
            members: ports.into_iter().enumerate().map(start).collect::<Result<_>>()?,
            ..Self::new(System::Echo)
        })
    }

    /// The user and the password that clients must give.
    pub(super) fn login(&self) -> Option<(&'static str, &'static str)> {
        self.credentials.as_ref().map(|_| LOGIN)
    }

    pub(super) fn options(&self) -> Options {
        self.login().map_or_else(Options::new, |(user, password)| Options::new().login(user, password))
    }

    /// Starts another member, and waits until it says that it is ready.
    pub(super) fn grow(&mut self, peers: &Peers) -> Result<()> {
        let port = Port::reserve();
        let (address, first) = (port.address(), self.members.first().map(|member| member.seed.clone()));
        let mut seed = address.clone();
        let process = match self.system {
            System::Filbert => {
                let mut command = Command::new(&peers.filbert);
                command.args(["serve", "--listen", &address]).args(first.iter().flat_map(|first| ["--join", first]));
                if let Some(directory) = &self.directory {
                    command.arg("--data-dir").arg(directory.path().join(port_of(&address)));
                }
                if let Some(credentials) = self.credentials.as_ref().map(TempDir::path) {
                    command.arg("--users").arg(credentials.join("users"));
                    command.arg("--secret-file").arg(credentials.join("secret"));
                }
                ready(command.args(&self.flags).env_remove("FILBERT_CLUSTER_NAME"), "ready ")?
            }
            System::Hazelcast(heap) => {
                let mut command = java(peers, heap);
                ready(command.args(["Member", port_of(&address), first.as_ref().unwrap_or(&address)]), "ready")?
            }
            System::Valkey => {
                let mut command = Command::new(&peers.valkey);
                command.args(["--bind", "127.0.0.1", "--port", port_of(&address), "--save", "", "--appendonly", "no"]);
                if let Some(directory) = &self.directory {
                    command.arg("--dir").arg(directory.path());
                }
                ready(command.args(&self.flags), "Ready to accept")?
            }
            System::Echo => bail!("echoes are started all at once"),
            System::Olric => {
                // Its gossip needs the UDP port that a reservation holds.
                seed = Port::reserve().address();
                let file = tempfile::NamedTempFile::new()?;
                fs::write(&file, olric_settings(&address, &seed, first))?;
                let process = Process::spawn(Command::new(&peers.olric).arg("-c").arg(file.path()))?;
                wait("Olric to listen", || Ok(TcpStream::connect(&address).is_ok()))?;
                process
            }
        };
        self.members.push(Member { process, address, seed, _port: port });
        Ok(())
    }

    /// Starts a member that looks for no other, which is the quickest way for either system.
    pub(super) fn alone(system: System, peers: &Peers) -> Result<Self> {
        let mut cluster = Self::new(system);
        if let System::Hazelcast(heap) = system {
            let port = Port::reserve();
            let process = ready(java(peers, heap).args(["Member", port_of(&port.address())]), "ready")?;
            cluster.members.push(Member { process, address: port.address(), seed: port.address(), _port: port });
        } else {
            cluster.grow(peers)?;
        }
        Ok(cluster)
    }

    /// Has the newest member leave in good order.
    pub(super) fn shrink(&mut self) -> Result<()> {
        self.members.pop().map_or(Ok(()), |member| member.process.finish(self.system == System::Filbert))
    }

    /// Waits until the newest member has its share, and every partition has its copies.
    pub(super) fn wait_safe(&mut self) -> Result<()> {
        let (size, options) = (self.members.len(), self.options());
        let Some(Member { process, address, .. }) = self.members.last_mut() else { return Ok(()) };
        match self.system {
            System::Filbert => {
                let runtime = Builder::new_current_thread().enable_all().build()?;
                let client = runtime.block_on(options.route_to_owners(false).connect(address))?;
                wait("Filbert to be safe", || {
                    let status = runtime.block_on(client.status())?;
                    let sharing = status.members.iter().filter(|member| member.primaries > 0).count();
                    Ok(status.safe && status.members.len() == size && sharing == size)
                })
            }
            System::Hazelcast(_) => wait("Hazelcast to be safe", || Ok(process.ask("", "safe")? == size.to_string())),
            System::Olric => wait("Olric to be safe", || Ok(super::pipeline::olric_is_balanced(address, size))),
            System::Valkey | System::Echo => Ok(()),
        }
    }

    pub(super) fn addresses(&self) -> String {
        Vec::from_iter(self.members.iter().map(|member| member.address.as_str())).join(",")
    }

    /// The processor time that the servers have used, in seconds.
    pub(super) fn cpu(&self) -> Result<f64> {
        self.members.iter().map(|member| member.process.cpu()).sum()
    }

    pub(super) fn resident_bytes(&self) -> Result<f64> {
        self.members.iter().map(|member| member.process.bytes("VmRSS")).sum()
    }
}

pub(super) fn java(peers: &Peers, heap_gigabytes: Option<u8>) -> Command {
    let mut command = Command::new("java");
    command.args(JAVA_FLAGS.split_whitespace()).args(["-cp", &peers.classpath]);
    // On two cores Java's common pool has one thread, and then each callback gets a new thread instead.
    let cores = thread::available_parallelism().map_or(2, |cores| cores.get().max(3) - 1);
    command.arg(format!("-Djava.util.concurrent.ForkJoinPool.common.parallelism={cores}"));
    command.args(heap_gigabytes.into_iter().flat_map(|size| [format!("-Xms{size}g"), format!("-Xmx{size}g")]));
    command
}

/// Waits a while for the machine to fall idle. Java goes on compiling and collecting after its run,
/// and that must not count against whoever is next.
pub(super) fn wait_for_quiet() -> Result<()> {
    const LOOK: Duration = Duration::from_millis(200);
    let busy_ticks = || {
        let stat = fs::read_to_string("/proc/stat")?;
        // User, nice and system time, in hundredths of a second.
        stat.split_whitespace().skip(1).take(3).map(|ticks| Ok(ticks.parse::<u64>()?)).sum::<Result<u64>>()
    };
    for _ in 0..50 {
        let before = busy_ticks()?;
        sleep(LOOK);
        if busy_ticks()? - before <= 4 {
            return Ok(());
        }
    }
    eprintln!("warning: the machine has been busy for ten seconds, so the next figure may suffer");
    Ok(())
}

fn ready(command: &mut Command, line: &str) -> Result<Process> {
    let mut process = Process::spawn(command)?;
    process.line(line)?;
    Ok(process)
}

/// Two copies, both written before the reply.
fn olric_settings(address: &str, gossip: &str, first: Option<String>) -> String {
    let (port, gossip, first) = (port_of(address), port_of(gossip), first.map(|first| format!("'{first}'")));
    let first = first.unwrap_or_default();
    format!(
        "server: {{ bindAddr: 127.0.0.1, bindPort: {port}, partitionCount: 271, replicaCount: 2, replicationMode: 0,\n\
         \x20 writeQuorum: 2, readQuorum: 1, memberCountQuorum: 1, routingTablePushInterval: 5s }}\n\
         logging: {{ verbosity: 1, level: ERROR, output: stderr }}\n\
         memberlist: {{ environment: lan, bindAddr: 127.0.0.1, bindPort: {gossip}, peers: [{first}] }}\n"
    )
}

fn port_of(address: &str) -> &str {
    address.rsplit(':').next().unwrap_or_default()
}

fn wait(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        ensure!(began.elapsed() < process::DEADLINE, "gave up waiting for {what}");
        sleep(Duration::from_millis(100));
    }
    Ok(())
}
