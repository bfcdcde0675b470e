//! Who gets in, and what they may do. `docs/security.md` has the model.
//!
//! [`Security`] names the files, [`Keys`] is what they held when last read, and the [`Gate`] applies that to
//! every connection, in either direction. None of it is a setting, since those go into the control log.

mod certificates;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod keys;
mod permit;
mod proof;
#[cfg(test)]
mod tests;
mod users;

use std::{io, sync::Arc, time::Duration};

pub use certificates::{Certificates, Certified};
use filbert_io::{Host, Queue, Socket};
use filbert_protocol::{Error, ErrorKind, Result, wire::Login};
use keys::Keys;
pub(crate) use keys::{Secret, Security};
pub(crate) use permit::Permit;
pub(crate) use proof::PREAMBLE as PROOF_PREAMBLE;
use tokio::{sync::watch, time::sleep};
pub use users::hash_password;

const RELOAD_EVERY: Duration = Duration::from_secs(1);
/// The first byte of a TLS connection, and of no other.
pub(crate) const TLS_RECORD: u8 = 0x16;

pub(crate) struct Gate {
    host: Host,
    keys: watch::Sender<Arc<Keys>>,
    /// Why the files could not be read again, if they could not.
    trouble: parking_lot::Mutex<Option<String>>,
    /// For hashing and reading, so that neither holds up a request. `None` if there is nothing to check.
    worker: Option<Queue>,
}

impl Gate {
    pub(crate) fn open(host: &Host, security: Security) -> io::Result<Arc<Self>> {
        let (print, keys) = (security.fingerprint(), security.read()?);
        let worker = print.is_some().then(|| Queue::new(host, "filbert-gate")).transpose()?;
        let keys = watch::Sender::new(keys.into());
        let gate = Arc::new(Self { host: host.clone(), keys, trouble: None.into(), worker });
        host.spawn(gate.clone().reload(Arc::new(security), print));
        Ok(gate)
    }

    fn keys(&self) -> Arc<Keys> {
        self.keys.borrow().clone()
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.keys().tls.is_some()
    }

    pub(crate) fn warning(&self) -> Option<String> {
        self.trouble.lock().as_ref().map(|why| format!("this member goes on with its old credentials: {why}"))
    }

    /// A connection to a peer, on which both sides have proved themselves.
    pub(crate) async fn dial(&self, address: &str) -> io::Result<Box<dyn Socket>> {
        let (keys, mut socket) = (self.keys(), self.host.network().dial(address).await?);
        if let Some(tls) = &keys.tls {
            socket = tls.connector.connect(address, socket).await?;
        }
        if !keys.secrets.is_empty() {
            proof::give(&mut socket, &keys.secrets).await?;
        }
        Ok(socket)
    }

    pub(crate) async fn accept_tls(&self, socket: Box<dyn Socket>) -> io::Result<(Box<dyn Socket>, Certified)> {
        match &self.keys().tls {
            Some(tls) => tls.accept(socket).await,
            None => Err(io::Error::new(io::ErrorKind::InvalidData, "this member has no certificate for TLS")),
        }
    }

    /// Takes the proof that follows its preamble.
    pub(crate) async fn take_proof(&self, socket: &mut Box<dyn Socket>) -> io::Result<()> {
        proof::take(socket, &self.keys().secrets).await
    }

    /// A peer must pass every test that this member has, and a member with users needs at least one.
    pub(crate) fn admits_peer(&self, has_proved: bool, certified: &Certified) -> bool {
        let keys = self.keys();
        let needs_name = keys.tls.as_ref().is_some_and(|tls| tls.peer_name.is_some());
        let passes = (has_proved || keys.secrets.is_empty()) && (certified.is_peer || !needs_name);
        passes && (has_proved || needs_name || keys.users.is_none())
    }

    /// A name and a password count before a certificate.
    pub(crate) async fn log_in(&self, login: Option<&Login>, certified: &Certified) -> Result<Permit> {
        let keys = self.keys();
        let Some(users) = &keys.users else { return Ok(Permit::unlimited()) };
        let permit = match (login, &self.worker) {
            (Some(login), Some(worker)) => users.by_password(login, worker).await,
            (Some(_), None) => None,
            (None, _) => certified.common_name.as_deref().and_then(|name| users.permit_of(name)),
        };
        permit.ok_or_else(|| Error::new(ErrorKind::Denied, "the user or the password is wrong"))
    }

    /// Waits until the permit's user has been removed, or has another password or other roles.
    pub(crate) async fn revoked(&self, permit: &Permit) {
        let holds = |keys: &Arc<Keys>| keys.users.as_ref().is_none_or(|users| users.still_have(permit));
        let _ = self.keys.subscribe().wait_for(|keys| !holds(keys)).await;
    }

    async fn reload(self: Arc<Self>, security: Arc<Security>, mut known: Option<u128>) {
        while let Some(worker) = &self.worker {
            sleep(RELOAD_EVERY).await;
            let (security, old) = (security.clone(), self.keys());
            let look = move || {
                Some(security.fingerprint()).filter(|&now| now != known).map(|now| (now, security.read_again(&old)))
            };
            let Some((print, (keys, fault))) = worker.run(look).await.flatten() else { continue };
            known = print;
            self.keys.send_replace(keys.into());
            *self.trouble.lock() = fault;
            match self.warning() {
                Some(warning) => tracing::error!("{warning}"),
                None => tracing::info!("read the credentials and certificates again"),
            }
        }
    }
}
