//! The flags of `serve`. The `--config` file is parsed into the same struct.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;

use crate::{target::TlsFiles, ui::logging};

#[derive(Debug, Default, PartialEq, clap::Args)]
pub(crate) struct Flags {
    /// Where to serve clients and peers [default: 127.0.0.1:5701]
    #[arg(long, value_name = "ADDR", env = "FILBERT_LISTEN")]
    pub(super) listen: Option<String>,
    /// What status and conflicts call this member
    #[arg(long)]
    pub(super) name: Option<String>,
    /// Where others reach this member, if not where it listens
    #[arg(long, value_name = "ADDR", env = "FILBERT_ADVERTISE")]
    pub(super) advertise: Option<String>,
    /// Where to keep its identity and catalogs; without it, nothing is kept on disk
    #[arg(long, value_name = "DIR", env = "FILBERT_DATA_DIR")]
    pub(super) data_dir: Option<PathBuf>,
    /// Where to look for the cluster; members that are all on one list found it together
    #[arg(long, value_name = "ADDR,...", value_delimiter = ',', env = "FILBERT_JOIN")]
    pub(super) join: Vec<String>,
    /// How many members the --join names must stand for before they found a cluster
    #[arg(long, value_name = "N", env = "FILBERT_EXPECT")]
    pub(super) expect: Option<usize>,
    /// Copied from the global flag.
    #[arg(skip)]
    pub(super) cluster_name: Option<String>,
    /// Copied from the global flags.
    #[arg(skip)]
    pub(super) tls: TlsFiles,
    /// A file with the secret by which members know each other; FILBERT_SECRET can hold it instead
    #[arg(long, value_name = "FILE", env = "FILBERT_SECRET_FILE")]
    pub(super) secret_file: Option<PathBuf>,
    /// A file of the users who may connect, as `filbert user` prints them
    #[arg(long, value_name = "FILE", env = "FILBERT_USERS")]
    pub(super) users: Option<PathBuf>,
    /// Refuse every TLS connection that shows no certificate
    #[arg(long)]
    pub(super) tls_mutual: bool,
    /// How many threads serve requests [default: one for each core, and at least two]
    #[arg(long, value_name = "N")]
    pub(super) threads: Option<NonZeroUsize>,
    /// A second port beside TLS, for clients that have none
    #[arg(long, value_name = "ADDR")]
    pub(super) listen_plain: Option<String>,
    /// Listen beyond loopback without credentials, and let in whoever comes
    #[arg(long)]
    pub(super) insecure: bool,
    /// Take users' passwords beyond loopback at a port without TLS
    #[arg(long)]
    pub(super) allow_cleartext_passwords: bool,
    /// Where to serve the console, health checks and metrics
    #[arg(long, value_name = "ADDR", env = "FILBERT_HTTP")]
    pub(super) http: Option<String>,
    /// Where to answer SQL in PostgreSQL's protocol, for psql, Grafana and pandas
    #[arg(long, value_name = "ADDR", env = "FILBERT_POSTGRES")]
    pub(super) postgres: Option<String>,
    /// How to write the log; RUST_LOG says how much [default: text]
    #[arg(long, value_name = "FORMAT", env = "FILBERT_LOG_FORMAT")]
    pub(super) log_format: Option<logging::Format>,
    /// Keep a catalog in a table that your service writes too: postgres://USER@HOST/DB or sqlite://FILE, perhaps with
    /// ?table=NAME&id=COLUMN&record=COLUMN&version=COLUMN; may be repeated
    #[arg(long = "store", value_name = "CATALOG=URL")]
    pub(super) stores: Vec<String>,
    /// A TOML file with these flags and the settings as keys; flags override it
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A setting, such as backups=2 or session.lease=5s; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub(super) settings: Vec<(String, String)>,
}

pub(crate) fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must have the form KEY=VALUE")
}
