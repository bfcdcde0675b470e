//! SQL in the binary, which has it only with the feature `sql`.

use anyhow::{Context, Result, ensure};
use filbert::{Config, Grid};
use tokio::net::TcpListener;

/// Gives a member the SQL engine, if this binary has it.
pub(crate) fn with_engine(config: Config) -> Config {
    #[cfg(feature = "sql")]
    let config = config.sql(filbert_sql::DataFusion::default());
    config
}

/// The port on which a member speaks PostgreSQL's protocol.
pub(crate) struct Postgres(
    #[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "it is never bound"))] TcpListener,
);

impl Postgres {
    pub(crate) async fn bind(address: &str, config: &Config) -> Result<Self> {
        ensure!(
            cfg!(feature = "sql"),
            "--postgres needs SQL, which this binary lacks; install it with `cargo install --locked --path node --features sql`"
        );
        // An IP address is checked before it is bound. A host name can be checked only afterwards.
        address.parse().map_or(Ok(()), |address| config.check_exposure(address))?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot serve PostgreSQL's protocol on {address}"))?;
        config.check_exposure(listener.local_addr()?)?;
        tracing::info!(address = %listener.local_addr()?, "serving PostgreSQL's protocol");
        Ok(Self(listener))
    }

    /// Serves in the background until the runtime ends.
    #[cfg_attr(not(feature = "sql"), expect(unused_variables, reason = "it is never bound"))]
    pub(crate) fn serve(self, grid: &Grid) {
        #[cfg(feature = "sql")]
        tokio::spawn(filbert_sql::serve_postgres(self.0, grid.http_access()));
    }
}
