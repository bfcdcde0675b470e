//! `filbert remote`: joins a catalog to the same catalog in another cluster.

use std::{
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Subcommand, ValueEnum};
use filbert::{Client, Remote, RemoteDirection, RemoteStatus};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    target,
    ui::{
        failure::Code,
        output::{Output, table_with_heading, warn},
    },
};

/// How long `add` waits to tell whether the remote can be reached.
const FIRST_WORD_WITHIN: Duration = Duration::from_secs(4);
const ASK_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Keep a catalog in step with another cluster's, from now on
    Add(Box<AddFlags>),
    /// Show the remotes, and when each was last in step
    #[command(alias = "ls")]
    List,
    /// Stop dialling a remote, and stop waiting for it in a purge; the records stay
    #[command(alias = "rm")]
    Remove { name: String },
}

#[derive(Debug, clap::Args)]
pub(crate) struct AddFlags {
    /// What to call it
    name: String,
    /// Some of the other cluster's members
    #[arg(value_name = "ADDR[,ADDR]")]
    addresses: String,
    /// The catalog, which has the same name in both clusters
    #[arg(long)]
    catalog: String,
    /// The other cluster's name [default: this cluster's]
    #[arg(long, value_name = "NAME")]
    remote_cluster_name: Option<String>,
    /// Share only the ids that begin with this; may be repeated
    #[arg(long = "prefix", value_name = "TEXT")]
    prefixes: Vec<String>,
    /// Which way records go
    #[arg(long, value_enum, default_value = "both", ignore_case = true)]
    direction: Direction,
    /// Log in there as this user, with the password from --remote-password-file, FILBERT_REMOTE_PASSWORD or the terminal
    #[arg(long, value_name = "NAME")]
    remote_user: Option<String>,
    /// A file whose first line is that password
    #[arg(long, value_name = "FILE", requires = "remote_user")]
    remote_password_file: Option<PathBuf>,
    /// Use TLS there, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    remote_tls_ca: Option<PathBuf>,
    /// The certificate to show there
    #[arg(long, value_name = "FILE", requires_all = ["remote_tls_ca", "remote_tls_key"])]
    remote_tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "remote_tls_cert")]
    remote_tls_key: Option<PathBuf>,
    /// The DNS name in its members' certificates, if not the host that is dialled
    #[arg(long, value_name = "NAME", requires = "remote_tls_ca")]
    remote_tls_peer_name: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Direction {
    Both,
    /// Only from the remote to this cluster
    Pull,
    /// Only from this cluster to the remote
    Push,
}

pub(crate) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    match command {
        Command::Add(flags) => add(flags.into_remote()?, client, output).await,
        Command::List => {
            let remotes = client.remotes().await?;
            let heading = ["NAME", "CATALOG", "ADDRESS", "DIRECTION", "IDS", "LAST IN STEP", "STATE"];
            let rows = table_with_heading(heading, remotes.iter().map(row));
            output.result(&remotes, if remotes.is_empty() { "no remotes" } else { &rows })
        }
        Command::Remove { name } => {
            ensure!(client.remove_remote(&name).await?, Code::NotFound.because(format!("there is no remote `{name}`")));
            output.result(&json!({ "removed": name }), format_args!("removed remote `{name}`"))
        }
    }
}

/// A remote may be added while it is out of reach, so that is only a warning.
async fn add(remote: Remote, client: &Client, output: Output) -> Result<()> {
    let name = remote.name.clone();
    client.add_remote(remote).await?;
    let deadline = Instant::now() + FIRST_WORD_WITHIN;
    let status = loop {
        let status = client.remotes().await?.into_iter().find(|status| status.name == name).unwrap_or_default();
        if status.speaker.is_some() || status.trouble.is_some() || Instant::now() >= deadline {
            break status;
        }
        sleep(ASK_EVERY).await;
    };
    if status.speaker.is_none() {
        let why = status.trouble.as_deref().unwrap_or("it has not answered yet");
        warn(format_args!("`{name}` is not connected, and will be tried again: {why}"));
    }
    output.result(&status, format_args!("added remote `{name}`"))
}

impl AddFlags {
    fn into_remote(self) -> Result<Remote> {
        let read = |path: &Path| fs::read_to_string(path).with_context(|| path.display().to_string());
        let mut remote = Remote::new(&self.name, self.addresses.split(',').map(str::trim), &self.catalog);
        remote.cluster_name = self.remote_cluster_name;
        remote.prefixes = self.prefixes;
        remote.direction = match self.direction {
            Direction::Both => RemoteDirection::Both,
            Direction::Pull => RemoteDirection::Pull,
            Direction::Push => RemoteDirection::Push,
        };
        if let Some(user) = self.remote_user {
            // This cluster's own password must never go to another.
            let given = env::var("FILBERT_REMOTE_PASSWORD").ok();
            let sources = "--remote-password-file or FILBERT_REMOTE_PASSWORD";
            let password = target::password_from(&user, self.remote_password_file.as_deref(), given, sources)?;
            remote = remote.login(user, password);
        }
        remote.tls_authorities = self.remote_tls_ca.as_deref().map(read).transpose()?;
        remote.tls_server_name = self.remote_tls_peer_name;
        if let Some((certificate, key)) = self.remote_tls_cert.zip(self.remote_tls_key) {
            remote = remote.certificate(&read(&certificate)?, &read(&key)?);
        }
        Ok(remote)
    }
}

fn row(remote: &RemoteStatus) -> [String; 7] {
    let state = match remote {
        RemoteStatus { in_step: true, .. } => "in step",
        RemoteStatus { speaker: Some(_), .. } => "merging",
        RemoteStatus { trouble, .. } => trouble.as_deref().unwrap_or("not connected"),
    };
    let last_in_step = remote.last_in_step.and_then(|millis| Timestamp::from_millisecond(millis as i64).ok());
    let prefixes = Vec::from_iter(remote.prefixes.iter().map(|prefix| format!("{prefix}*")));
    [
        remote.name.clone(),
        remote.catalog.clone(),
        if remote.incoming { "(it dials)".into() } else { remote.addresses.join(",") },
        remote.direction.to_string(),
        if prefixes.is_empty() { "all".into() } else { prefixes.join(" ") },
        last_in_step.map_or("never".into(), |time| format!("{time:.0}")),
        state.into(),
    ]
}
