//! A client's TLS settings, and the dialer that applies them to each new connection.

use std::{io, path::PathBuf, sync::Arc};

use filbert_io::{
    Dialer, Socket,
    tls::{Connector, read_identity, read_roots},
};
use futures_util::future::BoxFuture;

/// How a client uses TLS. The files are PEM, and are read for each new connection, so they can be renewed.
///
/// ```no_run
/// # async fn example() -> filbert_client::Result<()> {
/// use filbert_client::{Options, Tls};
///
/// let tls = Tls::trusting("ca.pem").certificate("shop.pem", "shop.key");
/// let client = Options::new().tls(tls).connect("grid-1:5701").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tls {
    authorities: PathBuf,
    identity: Option<IdentityFiles>,
    server_name: Option<String>,
}

#[derive(Clone, Debug)]
struct IdentityFiles {
    certificate: PathBuf,
    key: PathBuf,
}

impl Tls {
    /// Takes members' certificates from the authorities in this file, and from no others.
    pub fn trusting(authorities: impl Into<PathBuf>) -> Self {
        Self { authorities: authorities.into(), identity: None, server_name: None }
    }

    /// Shows a certificate of its own. Without a [`login`](crate::Options::login), its common name is the user.
    pub fn certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some(IdentityFiles { certificate: certificate.into(), key: key.into() }), ..self }
    }

    /// The name that every member's certificate must have, in place of the host that is dialled.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: Some(name.into()), ..self }
    }

    pub(super) fn connector(&self) -> io::Result<Connector> {
        let identity = self.identity.as_ref().map(|files| read_identity(&files.certificate, &files.key)).transpose()?;
        Connector::new(read_roots(&self.authorities)?, identity, self.server_name.as_deref())
    }
}

pub(super) struct TlsDialer {
    pub(super) tls: Tls,
    pub(super) inner: Arc<dyn Dialer>,
}

impl Dialer for TlsDialer {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let socket = self.inner.dial(address).await?;
            self.tls.connector()?.connect(address, socket).await
        })
    }
}
