//! The command line's outline. Each command's own arguments are beside its code.

use std::time::Duration;

use clap::{Parser, Subcommand};
use filbert::{Client, Options};

use crate::{backup, bench, capacity, catalog, cluster, config, copy, demo, map, serve};

/// Long enough for a second try, and short enough for someone at a prompt.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// A clustered in-memory data grid, with catalogs that heal after a split.
#[derive(Debug, Parser)]
#[command(name = "filbert", bin_name = "filbert", version, arg_required_else_help = false)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) target: Target,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Split a cluster of three on this machine, and watch it heal
    Demo(demo::Flags),
    /// Run a member
    Serve(serve::Flags),
    /// Show the cluster's health
    Status,
    /// List and retire members
    #[command(subcommand, arg_required_else_help = false)]
    Member(cluster::MemberCommand),
    /// Repair a cluster that has lost members for good
    #[command(subcommand, arg_required_else_help = false)]
    Cluster(cluster::RepairCommand),
    /// Show and change the settings of a running cluster
    #[command(arg_required_else_help = false)]
    Config(config::Flags),
    /// Read and write a map of strings
    #[command(subcommand, arg_required_else_help = false)]
    Map(map::Command),
    /// Bound a queue
    #[command(subcommand, arg_required_else_help = false)]
    Queue(capacity::Command),
    /// Size a ringbuffer
    #[command(subcommand, arg_required_else_help = false)]
    Ringbuffer(capacity::Command),
    /// Read and write one member's copy of a catalog, with or without a quorum
    #[command(subcommand, arg_required_else_help = false)]
    Catalog(catalog::Command),
    /// Write every structure and catalog to one file, while the cluster goes on
    Backup(backup::Flags),
    /// Load a backup into a cluster of any size
    Restore(backup::RestoreFlags),
    /// Copy maps from a live Hazelcast cluster, or back, and verify them
    Copy(copy::Flags),
    /// Measure a cluster's throughput and latency, in a map that is cleared afterwards
    Bench(bench::Flags),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    /// The member to ask, or several to try in turn
    #[arg(long, global = true, help_heading = "Global options", env = "FILBERT_CONNECT")]
    #[arg(value_name = "ADDR[,ADDR]", default_value = "127.0.0.1:5701")]
    connect: String,
    /// The name that members and clients share [default: dev]
    #[arg(long, global = true, help_heading = "Global options", env = "FILBERT_CLUSTER_NAME", value_name = "NAME")]
    pub(crate) cluster_name: Option<String>,
}

impl Target {
    pub(crate) async fn connect(self) -> filbert::Result<Client> {
        // Without routing, a catalog command cannot stray to a member that was not named.
        self.options().route_to_owners(false).connect(self.connect).await
    }

    /// For long work, which should outlast the member that was named.
    pub(crate) async fn connect_to_owners(self) -> filbert::Result<Client> {
        self.options().timeout(Duration::from_secs(30)).connect(self.connect).await
    }

    pub(crate) fn options(&self) -> Options {
        self.cluster_name.iter().fold(Options::new().connect_timeout(CONNECT_TIMEOUT), Options::cluster_name)
    }

    pub(crate) fn addresses(&self) -> &str {
        &self.connect
    }
}

/// A usage error with its tips, but without the usage text that follows them.
pub(crate) fn explain(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let message = paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let sentences: Vec<_> = message.map(|text| Vec::from_iter(text.lines().map(str::trim)).join(" ")).collect();
    format!("{} (see --help)", sentences.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(words: &str) -> String {
        explain(&Args::try_parse_from(words.split(' ')).unwrap_err())
    }

    #[test]
    fn a_usage_error_keeps_its_details_on_one_line() {
        let missing = "the following required arguments were not provided: <KEY> <VALUE> (see --help)";
        assert_eq!(complaint("filbert map put carts"), missing);
        let misspelt = "unexpected argument '--lisen' found; tip: a similar argument exists: '--listen' (see --help)";
        assert_eq!(complaint("filbert serve --lisen x"), misspelt);
    }
}
