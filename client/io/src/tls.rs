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
    read(path, roots)
}

/// Reads a certificate chain and its key from two PEM files, or one that has both.
pub fn read_identity(certificate: &Path, key: &Path) -> io::Result<Identity> {
    let key = read(key, private_key)?;
    Ok((read(certificate, certificates)?, key))
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, String>) -> io::Result<T> {
    parse(&fs::read(path).map_err(|error| about(path, error))?).map_err(|why| about(path, why))
}

fn roots(pem: &[u8]) -> Result<Arc<RootCertStore>, String> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|root| roots.add(root)).map_err(|error| error.to_string())?;
    Ok(roots.into())
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    certificates.filter(|all| !all.is_empty()).ok_or_else(|| "it has no certificate in PEM".into())
}

/// The parser's own error could quote a line of the key.
fn private_key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(pem).map_err(|_| "it has no unencrypted private key in PEM".into())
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

    /// The same from PEM text. The identity has both a certificate chain and its key.
    pub fn from_pem(authorities: &str, identity: Option<&str>, name: Option<&str>) -> io::Result<Self> {
        let roots = roots(authorities.as_bytes()).map_err(|why| about(Path::new("the authorities"), why))?;
        let identity = identity.map(|pem| Ok((certificates(pem.as_bytes())?, private_key(pem.as_bytes())?)));
        Self::new(roots, identity.transpose().map_err(|why: String| about(Path::new("the certificate"), why))?, name)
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
