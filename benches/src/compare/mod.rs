//! Filbert beside Hazelcast, Valkey and Olric, in one run. `benches/compare` fetches them.

pub(crate) mod echo;
mod pipeline;
mod rows;
mod servers;
mod table;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::ValueEnum;
pub(crate) use table::Table;
use tokio::runtime::{Builder, Runtime};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// One short run of the throughput and latency rows
    #[arg(long)]
    quick: bool,
    /// Only these groups of rows
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Group>,
    /// How many times to measure each row [default: 5]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// How many turns of two seconds make one run of a rate [default: 5]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    turns: Option<u32>,
    #[command(flatten)]
    peers: Peers,
}

/// Where `benches/compare` has put the servers.
#[derive(Clone, clap::Args)]
struct Peers {
    /// The binary that users run. This program is larger, which would count as memory.
    #[arg(long, hide = true)]
    filbert: PathBuf,
    #[arg(long, hide = true)]
    classpath: String,
    #[arg(long, hide = true)]
    jar: String,
    #[arg(long, hide = true)]
    sql_jar: String,
    #[arg(long, hide = true)]
    valkey: PathBuf,
    #[arg(long, hide = true)]
    olric: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Group {
    /// Three members, beside Hazelcast and a bare echo, from the blocking calls of the official Java client
    Java,
    /// The same client's asynchronous calls
    JavaAsync,
    /// Three members, beside Hazelcast, from the SDK: get and put
    Cluster,
    /// The same: latency
    Latency,
    /// The same, with values of 1 KB and 100 KB
    Values,
    /// The same, with other mixes, keys, batches, locks and a topic
    Workloads,
    /// A hit in the SDK's near cache, beside one in Hazelcast's
    Near,
    /// Puts with each mode of persistence, and beside Valkey's
    Persistence,
    /// Puts that are applied only once, beside puts with no such promise
    Once,
    /// An indexed query, beside Hazelcast
    Query,
    /// Transfers between two keys, beside Hazelcast
    Transactions,
    /// SQL beside Hazelcast's, and the memory of a long result
    Sql,
    /// Three members, beside Olric
    Olric,
    /// One member, beside Valkey, and with one thread beside two
    Single,
    /// Memory for each entry, beside Valkey
    Memory,
    /// An embedded get, beside a DashMap's
    Embedded,
    /// Start and idle memory, beside Hazelcast
    Start,
    /// What other requests wait during growth, a scan, a clear and expiry
    Stalls,
    /// Whether memory that deletes free is used again
    Reuse,
    /// A member is killed or goes silent, beside Hazelcast
    Failover,
    /// A fourth member joins with 1 GB stored, beside Hazelcast
    Join,
}

/// What every group of rows works with.
struct Bench {
    peers: Peers,
    quick: bool,
    runs: u32,
    /// How many make one run of a rate.
    turns: u32,
    /// Of one turn.
    length: Duration,
    /// One thread, so that the servers have the rest of the machine.
    runtime: Runtime,
}

pub(crate) fn run(Flags { quick, only, runs, turns, peers }: Flags) -> Result<Table> {
    let groups = match (only.is_empty(), quick) {
        (false, _) => Group::value_variants().iter().copied().filter(|group| only.contains(group)).collect(),
        (true, true) => vec![Group::Java, Group::Cluster, Group::Latency, Group::Olric, Group::Single, Group::Embedded],
        (true, false) => Group::value_variants().to_vec(),
    };
    let [runs, turns] = [runs, turns].map(|count| count.unwrap_or(if quick { 1 } else { 5 }));
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let bench = Bench { peers, quick, runs, turns, length: Duration::from_secs(2), runtime };
    let mut table = Table::default();
    rows::measure(&bench, &groups, &mut table)?;
    Ok(table)
}

impl Bench {
    /// Measures each system in turn, and lets another go first each time.
    fn alternate<T, const N: usize>(&self, measure: impl FnMut(usize) -> Result<T>) -> Result<[Vec<T>; N]> {
        Self::take_turns(self.runs, measure)
    }

    fn take_turns<T, const N: usize>(times: u32, mut measure: impl FnMut(usize) -> Result<T>) -> Result<[Vec<T>; N]> {
        let mut results = [(); N].map(|()| Vec::new());
        for run in 0..times as usize {
            for system in (0..N).map(|turn| (run + turn) % N) {
                servers::wait_for_quiet()?;
                results[system].push(measure(system)?);
            }
        }
        Ok(results)
    }
}
