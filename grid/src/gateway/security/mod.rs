//! Who gets in, and what they may do. `docs/security.md` has the model.
//!
//! [`CredentialSources`] names the files, [`Credentials`] is what they held when last read, and the
//! [`Authenticator`] applies those to every connection, in either direction. None of this is a setting, since
//! settings go into the control log.

mod certificates;
mod credentials;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod principal;
mod proof;
#[cfg(test)]
mod tests;
mod users;

pub(crate) use self::certificates::Admit;
use std::{io, sync::Arc, time::Duration};

pub use certificates::{Certificates, PeerCertificate};
use credentials::Credentials;
pub(crate) use credentials::{CredentialSources, Secret};
use filbert_io::{Dialer, Host, Queue, Socket};
use filbert_protocol::{Error, ErrorKind, Result, wire::Login};
use futures_util::future::BoxFuture;
pub(crate) use principal::Principal;
pub(crate) use proof::PREAMBLE as PROOF_PREAMBLE;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
pub use users::hash_password;

/// A host that is down is then soon tried again.
const CONNECT_WITHIN: Duration = Duration::from_secs(1);
const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// The first byte of a TLS connection, and of no other.
pub(crate) const TLS_RECORD: u8 = 0x16;

pub(crate) struct Authenticator {
    host: Host,
    credentials: watch::Sender<Arc<Credentials>>,
    /// Set while the files cannot be read again.
    warning: watch::Sender<Option<String>>,
    /// For hashing and reading, so that neither holds up a request. `None` if there is nothing to check.
    worker: Option<Queue>,
}

impl Authenticator {
    pub(crate) fn open(host: &Host, sources: CredentialSources) -> io::Result<Arc<Self>> {
        let fingerprint = sources.fingerprint();
        let credentials = sources.read()?;
        let worker = fingerprint.is_some().then(|| Queue::new(host, "filbert-auth")).transpose()?;
        let credentials = watch::Sender::new(credentials.into());
        let authenticator =
            Arc::new(Self { host: host.clone(), credentials, warning: watch::Sender::default(), worker });
        host.spawn(authenticator.clone().reload(Arc::new(sources), fingerprint));
        Ok(authenticator)
    }

    fn credentials(&self) -> Arc<Credentials> {
        self.credentials.borrow().clone()
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.credentials().tls.is_some()
    }

    pub(crate) fn warning(&self) -> watch::Receiver<Option<String>> {
        self.warning.subscribe()
    }

    pub(crate) async fn accept_tls(
        &self,
        socket: Box<dyn Socket>,
        admit: Admit,
    ) -> io::Result<(Box<dyn Socket>, PeerCertificate)> {
        match &self.credentials().tls {
            Some(tls) => tls.accept(socket, admit).await,
            None => Err(io::Error::new(io::ErrorKind::InvalidData, "this member has no certificate for TLS")),
        }
    }

    /// Checks a peer's proof of the secret, once [`PROOF_PREAMBLE`] has been read.
    pub(crate) async fn take_proof(&self, socket: &mut Box<dyn Socket>) -> io::Result<()> {
        proof::take(socket, &self.credentials().secrets).await
    }

    /// A peer must pass every test that this member has, and a member with users needs at least one.
    pub(crate) fn admits_peer(&self, has_proved: bool, certificate: &PeerCertificate) -> bool {
        let credentials = self.credentials();
        let needs_name = credentials.tls.as_ref().is_some_and(|tls| tls.peer_name.is_some());
        let passes = (has_proved || credentials.secrets.is_empty()) && (certificate.is_peer || !needs_name);
        passes && (has_proved || needs_name || credentials.users.is_none())
    }

    /// Finds the user by name and password if the client gave those, and otherwise by its certificate.
    pub(crate) async fn log_in(&self, login: Option<&Login>, certificate: &PeerCertificate) -> Result<Principal> {
        if certificate.is_lacking {
            return Err(Error::new(ErrorKind::Forbidden, "this member needs a client certificate"));
        }
        let credentials = self.credentials();
        let Some(users) = &credentials.users else { return Ok(Principal::unlimited()) };
        let principal = match (login, &self.worker) {
            (Some(login), Some(worker)) => users.by_password(login, worker).await,
            (Some(_), None) => None,
            (None, _) => certificate.common_name.as_deref().and_then(|name| users.principal_of(name)),
        };
        principal.ok_or_else(|| Error::new(ErrorKind::Denied, "the user or the password is wrong"))
    }

    /// Waits until the principal's user has been removed, or has another password or other roles.
    pub(crate) async fn revoked(&self, principal: &Principal) {
        let holds =
            |credentials: &Arc<Credentials>| credentials.users.as_ref().is_none_or(|users| users.still_have(principal));
        let _ = self.credentials.subscribe().wait_for(|credentials| !holds(credentials)).await;
    }

    /// Reads the files again whenever their contents differ from the `known` fingerprint.
    async fn reload(self: Arc<Self>, sources: Arc<CredentialSources>, mut known: Option<u128>) {
        while let Some(worker) = &self.worker {
            sleep(RELOAD_EVERY).await;
            let sources = sources.clone();
            let old = self.credentials();
            let look = move || {
                Some(sources.fingerprint()).filter(|&now| now != known).map(|now| (now, sources.read_again(&old)))
            };
            let Some((fingerprint, (credentials, fault))) = worker.run(look).await.flatten() else { continue };
            known = fingerprint;
            self.credentials.send_replace(credentials.into());
            let warning = fault.map(|why| format!("this member goes on with its old credentials: {why}"));
            match &warning {
                Some(warning) => tracing::error!("{warning}"),
                None => tracing::info!("read the credentials and certificates again"),
            }
            self.warning.send_replace(warning);
        }
    }
}

/// Dials peers. On the connection that it returns, both sides have proved that they are members.
impl Dialer for Authenticator {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let credentials = self.credentials();
            let mut socket = timeout(CONNECT_WITHIN, self.host.network().dial(address)).await??;
            if let Some(tls) = &credentials.tls {
                socket = tls.connector.connect(address, socket).await?;
            }
            if !credentials.secrets.is_empty() {
                proof::give(&mut socket, &credentials.secrets).await?;
            }
            Ok(socket)
        })
    }
}
