//! The settings of a remote client, and the step that connects it.

use std::{fmt, sync::Arc, time::Duration};

use filbert_io::{Dialer, Tcp, check_address};
use filbert_protocol::{Error, Result, wire::Login};

use super::{Pool, Remote, Tls, tls::TlsDialer};
use crate::{Client, internal::Sequencer};

/// Longer than anyone waits, and short enough to add to the clock.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// How to connect.
///
/// ```no_run
/// # async fn example() -> filbert_client::Result<()> {
/// let client = filbert_client::Options::new()
///     .cluster_name("orders")
///     .timeout(std::time::Duration::from_secs(30))
///     .connect("grid-1:5701,grid-2:5701")
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) cluster_name: String,
    pub(super) connect_timeout: Duration,
    timeout: Duration,
    pub(super) route: bool,
    pub(super) login: Option<Login>,
    tls: Option<Tls>,
    pub(super) dialer: Arc<dyn Dialer>,
    pub(super) seed: Option<u64>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            cluster_name: "dev".into(),
            connect_timeout: Duration::from_secs(5),
            timeout: Duration::from_secs(10),
            route: true,
            login: None,
            tls: None,
            dialer: Arc::new(Tcp),
            seed: None,
        }
    }

    /// The cluster's name. The default is `dev`.
    pub fn cluster_name(self, name: impl Into<String>) -> Self {
        Self { cluster_name: name.into(), ..self }
    }

    /// Logs in as this user. Without [`tls`](Self::tls), the password crosses the network as it is.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { login: Some(Login { user: user.into(), password: password.into() }), ..self }
    }

    /// Speaks TLS to the members.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// How long [`connect`](Self::connect) keeps trying. The default is five seconds.
    pub fn connect_timeout(self, timeout: Duration) -> Self {
        Self { connect_timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// How long an operation keeps trying. The default, ten seconds, outlasts a failover.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(LONGEST_TIMEOUT), ..self }
    }

    /// Whether to connect to every member and send each key to its owner, as by default. If not,
    /// only the given addresses are dialled, which suits a tunnel or a load balancer.
    pub fn route_to_owners(self, route: bool) -> Self {
        Self { route, ..self }
    }

    #[doc(hidden)]
    pub fn simulated(self, dialer: Arc<dyn Dialer>, seed: u64) -> Self {
        Self { dialer, seed: Some(seed), ..self }
    }

    /// Connects through the first of these comma-separated `host:port` addresses that answers.
    ///
    /// The client's connections and timeouts run on the current runtime, which must go on being driven.
    ///
    /// # Errors
    /// No member answered in time, or they turned the client away.
    pub async fn connect(mut self, addresses: impl AsRef<str>) -> Result<Client> {
        let seeds: Vec<String> = addresses.as_ref().split(',').map(|address| address.trim().into()).collect();
        seeds.iter().try_for_each(|address| check_address(address)).map_err(Error::invalid)?;
        if let Some(tls) = self.tls.take() {
            tls.connector().map_err(|error| Error::invalid(error.to_string()))?;
            self.dialer = Arc::new(TlsDialer { tls, inner: self.dialer });
        }
        let timeout = self.timeout;
        let (pool, stops_tasks) = Pool::connect(self, seeds).await?;
        let sequencer = Sequencer::new(pool.caller());
        Ok(Client::over(Arc::new(Remote { pool, sequencer, timeout, _stops_tasks: stops_tasks })))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("cluster_name", &self.cluster_name).finish_non_exhaustive()
    }
}
