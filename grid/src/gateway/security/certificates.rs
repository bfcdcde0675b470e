//! A member's TLS certificates, and what another's certificate says of its holder.

use std::{io, path::PathBuf, sync::Arc};

use filbert_io::{
    Socket,
    tls::{Connector, mismatch, provider, read_identity, read_roots, server_name},
};
use rustls::{
    ServerConfig,
    client::verify_server_name,
    pki_types::{CertificateDer, ServerName},
    server::{ParsedCertificate, WebPkiClientVerifier},
};
use tokio_rustls::TlsAcceptor;
use x509_cert::{Certificate, der::Decode};

/// The PEM files with which a member speaks TLS, to clients and peers alike. They are read again when they change.
///
/// ```
/// use filbert::{Certificates, Config};
///
/// let certificates = Certificates::new("member.pem", "member.key", "ca.pem").peer_name("grid.internal");
/// let config = Config::new().tls(certificates).users_file("users.toml");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Certificates {
    certificate: PathBuf,
    key: PathBuf,
    authorities: PathBuf,
    pub(super) peer_name: Option<String>,
    is_mutual: bool,
}

pub(super) struct Tls {
    acceptor: TlsAcceptor,
    /// It never insists on a certificate.
    probe_acceptor: TlsAcceptor,
    is_mutual: bool,
    pub(super) connector: Connector,
    pub(super) peer_name: Option<ServerName<'static>>,
}

/// What a connection's certificate says, if it showed one.
#[derive(Clone, Debug, Default)]
pub struct PeerCertificate {
    pub(super) common_name: Option<String>,
    pub(super) is_peer: bool,
    /// It showed none although TLS is mutual, so it cannot log in.
    pub(super) is_lacking: bool,
}

/// Who may finish a handshake when TLS is mutual.
#[derive(Clone, Copy)]
pub(crate) enum Admit {
    Certified,
    /// Also a health check, which has no certificate.
    Probes,
}

impl Certificates {
    /// This member's chain and its key, and the authorities whose certificates it takes. The member also shows its
    /// certificate when it dials, so that must be good for a client as well as a server.
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>, authorities: impl Into<PathBuf>) -> Self {
        Self {
            certificate: certificate.into(),
            key: key.into(),
            authorities: authorities.into(),
            peer_name: None,
            is_mutual: false,
        }
    }

    /// Makes a certificate with this DNS name the proof of being a member. Give that name to no client.
    pub fn peer_name(self, name: impl Into<String>) -> Self {
        Self { peer_name: Some(name.into()), ..self }
    }

    /// Refuses every TLS connection that shows no certificate. Health checks over HTTP still need none.
    pub fn mutual(self) -> Self {
        Self { is_mutual: true, ..self }
    }

    pub(super) fn files(&self) -> [&PathBuf; 3] {
        [&self.certificate, &self.key, &self.authorities]
    }

    pub(super) fn read(&self) -> io::Result<Tls> {
        let roots = read_roots(&self.authorities)?;
        let (chain, key) = read_identity(&self.certificate, &self.key)?;
        let peer_name = self.peer_name.as_deref().map(server_name).transpose()?;
        if let Some(name) = peer_name.as_ref().filter(|name| !has_name(&chain[0], name)) {
            let why = format!("{} lacks the peer name `{}`", self.certificate.display(), name.to_str());
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let connector =
            Connector::new(roots.clone(), Some((chain.clone(), key.clone_key())), self.peer_name.as_deref())?;
        let acceptor = |needs_certificate: bool| {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider());
            let verifier = if needs_certificate { verifier } else { verifier.allow_unauthenticated() };
            let config = ServerConfig::builder_with_provider(provider())
                .with_safe_default_protocol_versions()
                .map_err(io::Error::other)?
                .with_client_cert_verifier(verifier.build().map_err(io::Error::other)?)
                .with_single_cert(chain.clone(), key.clone_key())
                .map_err(mismatch)?;
            io::Result::Ok(TlsAcceptor::from(Arc::new(config)))
        };
        let is_mutual = self.is_mutual;
        Ok(Tls { acceptor: acceptor(is_mutual)?, probe_acceptor: acceptor(false)?, is_mutual, connector, peer_name })
    }
}

impl Tls {
    pub(super) async fn accept(
        &self,
        socket: Box<dyn Socket>,
        admit: Admit,
    ) -> io::Result<(Box<dyn Socket>, PeerCertificate)> {
        let stream = match admit {
            Admit::Certified => self.acceptor.accept(socket).await?,
            Admit::Probes => self.probe_acceptor.accept(socket).await?,
        };
        let shown = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let is_peer = shown.zip(self.peer_name.as_ref()).is_some_and(|(shown, name)| has_name(shown, name));
        let is_lacking = self.is_mutual && shown.is_none();
        let certificate = PeerCertificate { common_name: shown.and_then(common_name), is_peer, is_lacking };
        Ok((Box::new(stream), certificate))
    }
}

fn has_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    ParsedCertificate::try_from(certificate).is_ok_and(|parsed| verify_server_name(&parsed, name).is_ok())
}

fn common_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let certificate = Certificate::from_der(certificate).ok()?;
    Some(certificate.tbs_certificate().subject().common_name().ok()??.value().into_owned())
}
