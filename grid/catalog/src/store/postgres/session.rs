//! A blocking connection to PostgreSQL, on which every call has a time limit.

use std::{collections::HashMap, error::Error as _, path::PathBuf, pin::pin, time::Duration};

use futures_util::TryStreamExt;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::{runtime::Runtime, time::timeout};
use tokio_postgres::{
    Client, Config, Row, Statement,
    config::{Host, SslMode},
    error::SqlState,
    types::ToSql,
};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_WITHIN: Duration = Duration::from_secs(4);
const ANSWER_WITHIN: Duration = Duration::from_secs(60);
/// Making an index takes as long as the table is large.
const SET_UP_WITHIN: Duration = Duration::from_secs(3600);

/// - `lock_timeout` is below PostgreSQL's second for finding a deadlock, so that it is seldom the service that gives way.
/// - A plan that was made while a table was empty must not scan it once it is large.
/// - The server ends the session of a member whose machine has gone, and so frees the table for its return.
const SETTINGS: &str = "SET lock_timeout = '500ms'; SET statement_timeout = 0; SET enable_seqscan = off; SET jit = off;
    SET default_transaction_isolation = 'read committed'; SET filbert.is_writing = on; SET row_security = off;
    SET idle_in_transaction_session_timeout = '60s'; SET standard_conforming_strings = on;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Where a database is, and how to connect to it.
pub(super) struct Address {
    config: Config,
    tls: MakeRustlsConnect,
}

pub(super) struct Session {
    client: Client,
    prepared: HashMap<String, Statement>,
    /// It is `None` only while the session is dropped.
    runtime: Option<Runtime>,
}

pub(super) enum Fault {
    /// The connection is of no more use, and what was last sent on it may have been done.
    Lost(String),
    /// Another transaction has a lock.
    Busy(String),
    /// The server has said no.
    Refused(String),
}

impl Address {
    /// A server beyond this machine must show a certificate, unless the URL says `sslmode=disable`.
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut authorities = None;
        let mut kept = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslrootcert", path)) => authorities = Some(PathBuf::from(path)).filter(|_| path != "system"),
                // The certificate and the name are checked in every mode.
                Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
                _ => kept.push(parameter),
            }
        }
        let mut config: Config = format!("{base}?{}", kept.join("&")).parse().map_err(|error| describe(&error))?;
        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback()),
            Host::Unix(_) => true,
        };
        if config.get_ssl_mode() == SslMode::Prefer {
            let is_local =
                config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(|it| it.is_loopback());
            config.ssl_mode(if is_local && authorities.is_none() { SslMode::Disable } else { SslMode::Require });
        }
        config.application_name("filbert").keepalives_idle(Duration::from_secs(10));
        let tls = tls(authorities, config.get_ssl_mode() != SslMode::Disable)?;
        Ok(Self { config, tls })
    }

    pub(super) fn connect(&self) -> Result<Session, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Fault::Lost(error.to_string()))?;
        let connect = async {
            let (client, connection) = self.config.connect(self.tls.clone()).await?;
            tokio::spawn(connection);
            client.batch_execute(SETTINGS).await?;
            Ok(client)
        };
        match run(&runtime, CONNECT_WITHIN, connect) {
            Ok(client) => Ok(Session { client, prepared: HashMap::new(), runtime: Some(runtime) }),
            Err(fault) => {
                // A plain drop would wait for a lookup of the name.
                runtime.shutdown_background();
                Err(fault)
            }
        }
    }
}

fn tls(authorities: Option<PathBuf>, is_used: bool) -> Result<MakeRustlsConnect, String> {
    let certificates = match authorities {
        Some(path) => {
            let read = CertificateDer::pem_file_iter(&path).and_then(Iterator::collect);
            read.map_err(|error| format!("{}: {error}", path.display()))?
        }
        None if is_used => rustls_native_certs::load_native_certs().certs,
        None => Vec::new(),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    let builder = ClientConfig::builder_with_provider(filbert_io::tls::provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| error.to_string())?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

impl Session {
    /// Shows `visit` each row of a query as it comes, for as long as that returns `true`.
    pub(super) fn each(
        &mut self,
        sql: &str,
        parameters: Parameters<'_>,
        mut visit: impl FnMut(&Row) -> Result<bool, tokio_postgres::Error>,
    ) -> Result<(), Fault> {
        let Self { client, prepared, runtime } = self;
        let query = async {
            if !prepared.contains_key(sql) {
                prepared.insert(sql.into(), client.prepare(sql).await?);
            }
            let mut rows = pin!(client.query_raw(&prepared[sql], parameters.iter().copied()).await?);
            while let Some(row) = rows.try_next().await?
                && visit(&row)?
            {}
            Ok(())
        };
        run(runtime.as_ref().expect("the session is alive"), ANSWER_WITHIN, query)
    }

    pub(super) fn rows(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, Fault> {
        let mut rows = Vec::new();
        self.each(sql, parameters, |row| {
            rows.push(row.clone());
            Ok(true)
        })?;
        Ok(rows)
    }

    pub(super) fn has_rows(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<bool, Fault> {
        Ok(!self.rows(sql, parameters)?.is_empty())
    }

    pub(super) fn script(&mut self, sql: &str) -> Result<(), Fault> {
        self.script_within(ANSWER_WITHIN, sql)
    }

    /// Runs statements that may take long, in one transaction.
    pub(super) fn set_up(&mut self, sql: &str) -> Result<(), Fault> {
        self.script_within(SET_UP_WITHIN, sql)
    }

    fn script_within(&mut self, limit: Duration, sql: &str) -> Result<(), Fault> {
        run(self.runtime.as_ref().expect("the session is alive"), limit, self.client.batch_execute(sql))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn run<T>(
    runtime: &Runtime,
    limit: Duration,
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Fault> {
    match runtime.block_on(async { timeout(limit, call).await }) {
        Ok(result) => Ok(result?),
        Err(_) => Err(Fault::Lost("the database does not answer".into())),
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let why = describe(&error);
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED) => Self::Busy(why),
            // These classes are those of connections, of resources, and of a server that is starting or stopping.
            Some(code) if !["08", "53", "57"].iter().any(|class| code.code().starts_with(class)) => Self::Refused(why),
            _ => Self::Lost(why),
        }
    }
}

impl Fault {
    pub(super) fn into_text(self) -> String {
        let (Self::Lost(why) | Self::Busy(why) | Self::Refused(why)) = self;
        why
    }
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
