//! The command line's outline. Each command's own arguments are beside its code.

use std::ffi::OsString;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, builder::FalseyValueParser};
use clap_complete::Shell;

use crate::{
    commands::{backup, bench, catalog, cluster, config, copy, demo, dev, remote, serve, sql, structures, user},
    target::Target,
};

/// A clustered in-memory data grid, with catalogs that heal after a split.
#[derive(Debug, Parser)]
#[command(name = "filbert", bin_name = "filbert", version)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) target: Target,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options", env = "FILBERT_JSON", value_parser = FalseyValueParser::new())]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Split a cluster on this machine, and watch it heal with no quorum
    Demo(demo::Flags),
    /// Run a cluster of three on this machine, with its console
    Dev(dev::Flags),
    /// Run a member
    Serve(Box<serve::Flags>),
    /// Read and write one member's copy of a catalog, with or without a quorum
    #[command(subcommand)]
    Catalog(catalog::Command),
    /// Keep a catalog in step with the same catalog in other clusters
    #[command(subcommand)]
    Remote(remote::Command),
    #[command(flatten)]
    Structure(structures::Command),
    /// Show the cluster's health
    Status,
    /// List, retire and admit members, and ask whether one can stop
    #[command(subcommand)]
    Member(cluster::MemberCommand),
    /// Show who holds the partitions
    #[command(subcommand)]
    Partition(cluster::partitions::Command),
    /// Show the busiest members and partitions
    Top(cluster::load::TopFlags),
    /// Move hot partitions from busy members to idle ones
    Rebalance(cluster::load::RebalanceFlags),
    /// Repair a cluster that has lost members for good
    #[command(subcommand)]
    Cluster(cluster::RepairCommand),
    /// Show and change the settings of a running cluster
    Config(config::Flags),
    /// Run a SQL statement on maps and catalogs
    Sql(sql::Flags),
    /// Print a user's entry for the file that `serve --users` reads
    User(user::Flags),
    /// Write every structure and catalog to one file, while the cluster goes on
    Backup(backup::create::Flags),
    /// Load a backup into a cluster of any size
    Restore(backup::restore::Flags),
    /// Copy maps from a live Hazelcast cluster, or back, and verify them
    Copy(copy::Flags),
    /// Measure a cluster's throughput and latency, in a map that is cleared afterwards
    Bench(bench::Flags),
    /// Print a shell's script for completing commands
    Completions { shell: Shell },
}

impl Args {
    pub(crate) fn read(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Self, clap::Error> {
        /// Makes a missing subcommand a one-line error, where clap would print the whole help.
        fn terse(command: clap::Command) -> clap::Command {
            command.arg_required_else_help(false).mut_subcommands(terse)
        }
        Self::from_arg_matches(&terse(Self::command()).try_get_matches_from(words)?)
    }
}

pub(crate) fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "filbert", &mut script);
    String::from_utf8_lossy(&script).into()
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
        explain(&Args::read(words.split(' ')).unwrap_err())
    }

    #[test]
    fn the_commands_are_well_formed() {
        Args::command().debug_assert();
    }

    #[test]
    fn a_usage_error_keeps_its_details_on_one_line() {
        let missing = "the following required arguments were not provided: <KEY> (see --help)";
        assert_eq!(complaint("filbert map put carts"), missing);
        let misspelt = "unexpected argument '--lisen' found; tip: a similar argument exists: '--listen' (see --help)";
        assert_eq!(complaint("filbert serve --lisen x"), misspelt);
    }
}
