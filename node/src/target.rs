//! The cluster that a command talks to: the global flags that name it, and how they become a connection.
//!
//! A password is never an argument, since other users of the machine can see those.

use std::{
    env, fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use filbert::{Client, Options, Tls};

/// Long enough for a second attempt to connect, and short enough for someone at a prompt.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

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

impl Target {
    pub(crate) async fn connect(self) -> Result<Client> {
        // Without routing, a catalog command cannot stray to a member that was not named.
        Ok(self.options()?.route_to_owners(false).connect(self.connect).await?)
    }

    /// Connects to every member, so that long work goes on if the member that was named stops.
    pub(crate) async fn connect_to_owners(self) -> Result<Client> {
        Ok(self.options()?.timeout(self.timeout.unwrap_or(Duration::from_secs(30))).connect(self.connect).await?)
    }

    pub(crate) fn options(&self) -> Result<Options> {
        let options = self.tls.client_tls()?.into_iter().fold(self.anonymous(), Options::tls);
        let Some(name) = &self.user else { return Ok(options) };
        Ok(options.login(name, password(name, self.password_file.as_deref())?))
    }

    /// The options without TLS or a login. Another cluster must not be sent this cluster's password.
    pub(crate) fn anonymous(&self) -> Options {
        let options = Options::new().connect_timeout(self.timeout.unwrap_or(CONNECT_TIMEOUT));
        self.cluster_name.iter().fold(self.timeout.into_iter().fold(options, Options::timeout), Options::cluster_name)
    }

    pub(crate) fn addresses(&self) -> &str {
        &self.connect
    }
}

impl TlsFiles {
    pub(crate) fn client_tls(&self) -> Result<Option<Tls>> {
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

pub(crate) fn password(user: &str, file: Option<&Path>) -> Result<String> {
    password_from(user, file, env::var("FILBERT_PASSWORD").ok(), "--password-file or FILBERT_PASSWORD")
}

/// The password in the file, or else the one that is given, or else one that is typed.
pub(crate) fn password_from(user: &str, file: Option<&Path>, given: Option<String>, sources: &str) -> Result<String> {
    let password = match (file, given) {
        (Some(path), _) => {
            let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
            text.lines().next().unwrap_or_default().into()
        }
        (None, Some(password)) => password,
        (None, None) => {
            ensure!(io::stdin().is_terminal(), "`{user}` needs a password: use {sources}");
            rpassword::prompt_password(format!("Password of {user}: "))?
        }
    };
    ensure!(!password.is_empty(), "the password is empty");
    Ok(password)
}
