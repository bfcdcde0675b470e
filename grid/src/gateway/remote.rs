//! Lets another cluster in. It is no member, so it logs in as a client does, and has only its user's roles.

use std::{io, time::Duration};

use filbert_protocol::{CallerId, Error, ErrorKind, RemoteDirection, Result, Role, wire::Login};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{
    Gateway,
    login::Accepted,
    pending::PendingSlot,
    security::{PeerCertificate, Principal},
};
use crate::{
    data::catalogs::remotes::message::{Greeting, Hello},
    link::handshake,
};

const REFUSE_WITHIN: Duration = Duration::from_secs(5);

impl Gateway {
    pub(super) async fn serve_remote(&self, accepted: Accepted, slot: PendingSlot) -> io::Result<()> {
        let Accepted { mut socket, certificate, lacks_tls, .. } = accepted;
        let hello = slot.within(handshake::receive::<Hello>(&mut socket)).await?;
        if hello.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
            // The caller is sent just our versions, so that it can say why it was refused.
            slot.within(handshake::send(&mut socket, &[], &())).await??;
        }
        let hello = hello?.message;
        let principal = match lacks_tls {
            true => Err(Error::new(ErrorKind::Denied, "this port speaks only TLS")),
            false => slot.within(self.log_in_remote(&hello, &certificate)).await?,
        };
        let most = self.max_connections.min(self.cluster.settings().max_connections as usize);
        let admitted = principal.and_then(|principal| {
            let connection =
                self.clients.connect(Uuid::from_u64_pair(self.host.random(), 0), CallerId(self.host.secret()), most);
            Ok((principal, connection.ok_or_else(|| Error::unavailable("it has as many connections as it allows"))?))
        });
        let (principal, _connection) = match admitted {
            Ok(admitted) => admitted,
            Err(error) => {
                if error.kind() == ErrorKind::Denied {
                    self.clients.count_failed_login();
                    slot.unless_evicted(sleep(self.cluster.settings().failure_delay)).await?;
                }
                self.clients.count_refusal(&error);
                return timeout(REFUSE_WITHIN, handshake::send(&mut socket, &[], &Greeting::Err(error))).await?;
            }
        };
        drop(slot);
        tokio::select! {
            biased;
            () = self.authenticator.revoked(&principal) => Ok(()),
            ended = self.catalogs.serve_remote(hello, socket) => ended,
        }
    }

    async fn log_in_remote(&self, hello: &Hello, certificate: &PeerCertificate) -> Result<Principal> {
        let login = hello.login.clone().map(|(user, password)| Login { user, password });
        let principal = self.authenticator.log_in(login.as_ref(), certificate).await.ok();
        let principal = principal.filter(|_| hello.cluster_name == self.links.own_info().cluster_name);
        let principal = principal
            .ok_or_else(|| Error::new(ErrorKind::Denied, "the cluster's name, the user or the password is wrong"))?;
        let role = if hello.proposal.direction == RemoteDirection::Pull { Role::ReadOnly } else { Role::ReadWrite };
        principal.need_for_catalog(role, &hello.proposal.catalog).map(|()| principal)
    }
}
