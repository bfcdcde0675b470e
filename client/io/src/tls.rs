//! The dialling side of TLS, for clients and members alike.

use std::{fs, io, path::Path, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio_rustls::TlsConnector;

use crate::Socket;

/// A chain of certificates, with its private key.
pub type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

/// The cryptography to use. It is not installed as the default, since Filbert may be embedded in another's process.
#[allow(deprecated, reason = "it lacks post-quantum key exchange, but needs nothing but a C compiler")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// The authorities in a PEM file.
pub fn read_roots(path: &Path) -> io::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    read_certificates(path)?.into_iter().try_for_each(|root| roots.add(root)).map_err(|error| about(path, error))?;
    Ok(roots.into())
}

/// Reads a certificate chain and its key from two PEM files, or one that has both.
pub fn read_identity(certificate: &Path, key: &Path) -> io::Result<Identity> {
    let pem = fs::read(key).map_err(|error| about(key, error))?;
    // The parser's own error could quote a line of the key.
    let key =
        PrivateKeyDer::from_pem_slice(&pem).map_err(|_| about(key, "it has no unencrypted private key in PEM"))?;
    Ok((read_certificates(certificate)?, key))
}

fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let pem = fs::read(path).map_err(|error| about(path, error))?;
    let certificates = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    certificates.filter(|all| !all.is_empty()).ok_or_else(|| about(path, "it has no certificate in PEM"))
}

/// An error that names its file.
pub fn about(path: &Path, error: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{}: {error}", path.display()))
}

/// Begins TLS on connections that have been dialled.
#[derive(Clone)]
pub struct Connector {
    connector: TlsConnector,
    name: Option<ServerName<'static>>,
}

impl Connector {
    /// The other side's certificate must be for `name`, or else for the host that is dialled.
    pub fn new(roots: Arc<RootCertStore>, identity: Option<Identity>, name: Option<&str>) -> io::Result<Self> {
        let versions = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let trusting = versions.map_err(io::Error::other)?.with_root_certificates(roots);
        let config = match identity {
            Some((chain, key)) => trusting.with_client_auth_cert(chain, key).map_err(mismatch)?,
            None => trusting.with_no_client_auth(),
        };
        Ok(Self { connector: Arc::new(config).into(), name: name.map(server_name).transpose()? })
    }

    /// Fails as [`io::ErrorKind::PermissionDenied`] if the TLS handshake fails.
    pub async fn connect(&self, address: &str, socket: Box<dyn Socket>) -> io::Result<Box<dyn Socket>> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let name = self.name.clone().map_or_else(|| server_name(host), Ok)?;
        match self.connector.connect(name, socket).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("fails the TLS handshake: {error}")))
            }
            Err(error) => Err(io::Error::new(error.kind(), format!("{error}; does it speak TLS?"))),
        }
    }
}

/// A host's name or address, as a certificate has it.
pub fn server_name(name: &str) -> io::Result<ServerName<'static>> {
    let not_a_name = |_| io::Error::new(io::ErrorKind::InvalidInput, format!("`{name}` is no DNS name or IP address"));
    ServerName::try_from(name.to_owned()).map_err(not_a_name)
}

/// The error for an [`Identity`] that rustls refuses.
pub fn mismatch(error: rustls::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("the key does not fit the certificate: {error}"))
}
