//! Certificates for members and their clients.

use filbert::Tls;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Lab;

/// A certificate authority whose files lie in a [`Lab`].
pub struct Authority {
    lab: Lab,
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The path of its own certificate.
    pub file: String,
}

impl Authority {
    /// One with a new key, and this common name.
    pub fn new(lab: &Lab, name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Self { lab: lab.clone(), file: lab.file("ca.pem", issuer.pem()), issuer }
    }

    /// One file, with the certificate and its key.
    pub fn issue(&self, common_name: &str, hosts: &[&str]) -> String {
        let (mut params, key) = (
            CertificateParams::new(Vec::from_iter(hosts.iter().map(|it| it.to_string()))).unwrap(),
            KeyPair::generate().unwrap(),
        );
        params.distinguished_name.push(DnType::CommonName, common_name);
        self.lab.file("identity.pem", params.signed_by(&key, &self.issuer).unwrap().pem() + &key.serialize_pem())
    }

    /// The flags of a member that trusts this authority and has that identity, followed by `others`.
    pub fn flags<'a>(&'a self, identity: &'a str, others: &[&'a str]) -> Vec<&'a str> {
        [&["--tls-ca", &self.file, "--tls-cert", identity, "--tls-key", identity], others].concat()
    }

    /// The same for a client.
    pub fn tls_of(&self, identity: &str) -> Tls {
        Tls::trusting(&self.file).certificate(identity, identity)
    }
}
