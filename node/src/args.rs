//! The command line's outline. Each command's own arguments are beside its code.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, builder::FalseyValueParser};
use clap_complete::Shell;
use filbert::{Client, Options, Tls};

use crate::{backup, bench, catalog, cluster, config, copy, demo, dev, serve, structures, user};

/// Long enough for a second try, and short enough for someone at a prompt.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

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
    /// Split a cluster of three on this machine, and watch it heal
    Demo(demo::Flags),
    /// Run a cluster of three on this machine, with its console
    Dev(dev::Flags),
    /// Run a member
    Serve(Box<serve::Flags>),
    /// Read and write one member's copy of a catalog, with or without a quorum
    #[command(subcommand)]
    Catalog(catalog::Command),
    #[command(flatten)]
    Structure(structures::Command),
    /// Show the cluster's health
    Status,
    /// List and retire members, and ask whether one can stop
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
    /// Print a user's entry for the file that `serve --users` reads
    User(user::Flags),
    /// Write every structure and catalog to one file, while the cluster goes on
    Backup(backup::Flags),
    /// Load a backup into a cluster of any size
    Restore(backup::RestoreFlags),
    /// Copy maps from a live Hazelcast cluster, or back, and verify them
    Copy(copy::Flags),
    /// Measure a cluster's throughput and latency, in a map that is cleared afterwards
    Bench(bench::Flags),
    /// Print a shell's script for completing commands
    Completions { shell: Shell },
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
    /// How long to keep trying a request [default: 10s, and 30s within long work]
    #[arg(long, global = true, help_heading = "Global options", env = "FILBERT_TIMEOUT", value_name = "TIME")]
    #[arg(value_parser = filbert::parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Log in as this user, with the password from --password-file, FILBERT_PASSWORD or the terminal
    #[arg(long, global = true, help_heading = "Global options", env = "FILBERT_USER", value_name = "NAME")]
    user: Option<String>,
    /// A file whose first line is the password
    #[arg(long, global = true, help_heading = "Global options", env = "FILBERT_PASSWORD_FILE", value_name = "FILE")]
    pub(crate) password_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) tls: TlsFiles,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct TlsFiles {
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, global = true, env = "FILBERT_TLS_CA", value_name = "FILE")]
    pub(crate) tls_ca: Option<PathBuf>,
    /// The certificate to show. A client that gives no --user is its common name
    #[arg(long, global = true, env = "FILBERT_TLS_CERT", value_name = "FILE")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, global = true, env = "FILBERT_TLS_KEY", value_name = "FILE")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The DNS name in every member's certificate. To `serve`, whoever shows it is a member
    #[arg(long, global = true, env = "FILBERT_TLS_PEER_NAME", value_name = "NAME")]
    pub(crate) tls_peer_name: Option<String>,
}

impl Args {
    pub(crate) fn read(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Result<Self, clap::Error> {
        /// A missing subcommand is a failure, and so gets one line.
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

impl TlsFiles {
    fn for_a_client(&self) -> Result<Option<Tls>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let tls = Tls::trusting(self.tls_ca.as_ref().context("TLS needs --tls-ca")?);
        let tls = self.tls_peer_name.iter().fold(tls, Tls::server_name);
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Ok(Some(tls.certificate(certificate, key))),
            (None, None) => Ok(Some(tls)),
            _ => anyhow::bail!("--tls-cert and --tls-key go together"),
        }
    }
}

impl Target {
    pub(crate) async fn connect(self) -> Result<Client> {
        // Without routing, a catalog command cannot stray to a member that was not named.
        Ok(self.options()?.route_to_owners(false).connect(self.connect).await?)
    }

    /// For long work, which should outlast the member that was named.
    pub(crate) async fn connect_to_owners(self) -> Result<Client> {
        Ok(self.options()?.timeout(self.timeout.unwrap_or(Duration::from_secs(30))).connect(self.connect).await?)
    }

    pub(crate) fn options(&self) -> Result<Options> {
        let options = self.tls.for_a_client()?.into_iter().fold(self.anonymous(), Options::tls);
        let Some(name) = &self.user else { return Ok(options) };
        Ok(options.login(name, user::password(name, self.password_file.as_deref())?))
    }

    /// For another cluster, which must not be sent this one's password.
    pub(crate) fn anonymous(&self) -> Options {
        let options = Options::new().connect_timeout(self.timeout.unwrap_or(CONNECT_TIMEOUT));
        self.cluster_name.iter().fold(self.timeout.into_iter().fold(options, Options::timeout), Options::cluster_name)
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
