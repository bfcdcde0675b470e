//! From the flags, and the environment and the file beneath them, to a member's [`Config`].

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use filbert::{Certificates, Config};

use super::file;
use crate::{args::TlsFiles, logging};

#[derive(Debug, Default, PartialEq, clap::Args)]
pub(crate) struct Flags {
    /// Where to serve clients and peers [default: 127.0.0.1:5701]
    #[arg(long, value_name = "ADDR", env = "FILBERT_LISTEN")]
    pub(super) listen: Option<String>,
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
    /// The flag is a global one, which the caller fills in.
    #[arg(skip)]
    pub(super) cluster_name: Option<String>,
    /// So are these.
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
    /// How to write the log; RUST_LOG says how much [default: text]
    #[arg(long, value_name = "FORMAT", env = "FILBERT_LOG_FORMAT")]
    pub(super) log_format: Option<logging::Format>,
    /// A TOML file with these flags and the settings as keys; flags override it
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A setting, such as backups=2 or session.lease=5s; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub(super) settings: Vec<(String, String)>,
}

/// All that `serve` is told.
pub(super) struct Setup {
    pub(super) config: Config,
    pub(super) http: Option<String>,
    pub(super) log_format: logging::Format,
}

impl Flags {
    pub(super) fn into_setup(mut self) -> Result<Setup> {
        let mut config = Config::new();
        if let Some(path) = self.config.clone() {
            let from_file = file::read(&path).and_then(|mut flags| {
                self.inherit(&mut flags);
                flags.apply(config)
            });
            config = from_file.with_context(|| path.display().to_string())?;
        }
        config = std::env::var("FILBERT_SECRET").into_iter().fold(config.set_from_environment()?, Config::secret);
        config = self.certificates()?.into_iter().fold(config, Config::tls);
        Ok(Setup {
            http: self.http.take(),
            log_format: self.log_format.unwrap_or_default(),
            config: self.apply(config)?,
        })
    }

    /// Takes from the file what is only of use as a whole.
    fn inherit(&mut self, file: &mut Self) {
        let TlsFiles { tls_ca, tls_cert, tls_key, tls_peer_name } = &mut self.tls;
        for (own, other) in
            [(tls_ca, &mut file.tls.tls_ca), (tls_cert, &mut file.tls.tls_cert), (tls_key, &mut file.tls.tls_key)]
        {
            *own = own.take().or(other.take());
        }
        *tls_peer_name = tls_peer_name.take().or(file.tls.tls_peer_name.take());
        self.http = self.http.take().or(file.http.take());
        self.log_format = self.log_format.or(file.log_format);
        self.tls_mutual |= file.tls_mutual;
    }

    fn certificates(&self) -> Result<Option<Certificates>> {
        let TlsFiles { tls_ca: Some(authorities), tls_cert: Some(own), tls_key: Some(key), tls_peer_name } = &self.tls
        else {
            ensure!(
                self.tls == TlsFiles::default() && !self.tls_mutual,
                "TLS needs all of --tls-cert, --tls-key and --tls-ca"
            );
            return Ok(None);
        };
        let certificates = tls_peer_name.iter().fold(Certificates::new(own, key, authorities), Certificates::peer_name);
        Ok(Some(if self.tls_mutual { certificates.mutual() } else { certificates }))
    }

    /// Changes what these flags name, and leaves the rest.
    pub(super) fn apply(self, mut config: Config) -> Result<Config> {
        config = self.secret_file.into_iter().fold(config, Config::secret_file);
        config = self.users.into_iter().fold(config, Config::users_file);
        config = self.listen_plain.into_iter().fold(config, Config::listen_plain);
        if self.insecure {
            config = config.insecure();
        }
        if self.allow_cleartext_passwords {
            config = config.allow_cleartext_passwords();
        }
        if let Some(address) = self.listen {
            config = config.listen(address);
        }
        if let Some(address) = self.advertise {
            config = config.advertise(address);
        }
        if let Some(path) = self.data_dir {
            config = config.data_dir(path);
        }
        if !self.join.is_empty() {
            config = config.join(self.join.iter().map(|address| address.trim()));
        }
        if let Some(members) = self.expect {
            config = config.expect(members);
        }
        if let Some(name) = self.cluster_name {
            config = config.cluster_name(name);
        }
        Ok(self.settings.iter().try_fold(config, |config, (key, value)| config.set(key, value))?)
    }
}

pub(crate) fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must have the form KEY=VALUE")
}
