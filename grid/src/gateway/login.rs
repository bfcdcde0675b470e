//! A client's first message, and the answer to it.

use std::{io, sync::Arc, time::Duration};

use filbert_io::{BufferedSocket, Outbox, Socket};
use filbert_protocol::{
    CallerId, Error, ErrorKind, Result,
    wire::{Call, Credentials, Message, Welcome, write_error},
};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{
    Gateway,
    pending::PendingSlot,
    security::{PeerCertificate, Principal},
};
use crate::services::clients::ConnectionGuard;

const MAX_GREETING: usize = 64 << 10;
/// Connections beyond `connections.max`, so that somebody can still raise it.
const FOR_ADMINS: usize = 8;
const IO_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection whose first bytes have been read.
pub(super) struct Accepted {
    pub(super) socket: Box<dyn Socket>,
    pub(super) certificate: PeerCertificate,
    /// It came by the plain port.
    pub(super) is_plain: bool,
    /// It came without TLS to a port that needs it.
    pub(super) lacks_tls: bool,
}

/// A client that has logged in.
pub(super) struct LoggedIn {
    pub(super) credentials: Credentials,
    pub(super) principal: Principal,
    /// It came by the plain port, and so is told the other members' plain ports.
    pub(super) is_plain: bool,
    pub(super) connection: ConnectionGuard,
}

/// Why a client is turned away.
enum Refusal {
    /// The client is not told which of the cluster's name, the user and the password was wrong.
    Unknown,
    Other(Error),
}

impl Gateway {
    /// A client that is refused stays pending while it waits for the answer, so it can still be evicted.
    pub(super) async fn log_in_client(
        &self,
        accepted: Accepted,
        outbox: &Arc<Outbox>,
        slot: PendingSlot,
    ) -> io::Result<(LoggedIn, BufferedSocket)> {
        let Accepted { socket, certificate, is_plain, lacks_tls } = accepted;
        let mut socket = BufferedSocket::new(socket, outbox.clone());
        let greeting = slot.within(socket.message(MAX_GREETING, IO_TIMEOUT)).await?.map_err(io::Error::other)?;
        let client = match lacks_tls {
            true => Err(Refusal::Other(Error::new(ErrorKind::Denied, "this port speaks only TLS"))),
            false => slot.within(self.authenticate(&greeting, &certificate, is_plain)).await?,
        };
        if client.as_ref().is_err_and(Refusal::is_denial) {
            self.clients.count_failed_login();
            slot.unless_evicted(sleep(self.cluster.settings().failure_delay)).await?;
        }
        outbox.push(|out| match &client {
            Ok(client) => greeting.reply_to().write_welcome(out, Some(&self.welcome(client))),
            Err(Refusal::Unknown) => greeting.reply_to().write_welcome(out, None),
            Err(Refusal::Other(error)) => write_error(out, greeting.reply_to(), error),
        });
        if let Ok(client) = client {
            return Ok((client, socket));
        }
        slot.unless_evicted(timeout(IO_TIMEOUT, socket.flush())).await???;
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the client was turned away"))
    }

    async fn authenticate(
        &self,
        greeting: &Message,
        certificate: &PeerCertificate,
        is_plain: bool,
    ) -> Result<LoggedIn, Refusal> {
        let Ok(Call::Authenticate(mut credentials)) = greeting.call(Uuid::nil()) else {
            return Err(Refusal::Other(Error::new(ErrorKind::Denied, "the first message must log in")));
        };
        let unavailable = |why: String| Refusal::Other(Error::unavailable(why));
        let principal = self.authenticator.log_in(credentials.login.take().as_ref(), certificate).await;
        let principal = principal
            .ok()
            .filter(|_| credentials.cluster_name == self.links.own_info().cluster_name)
            .ok_or(Refusal::Unknown)?;
        // Stock clients need a cluster. Ours can use the catalogs and the status without one.
        if !credentials.extensions && self.links.own_info().cluster.is_none() {
            return Err(unavailable("this member has not joined a cluster yet".into()));
        }
        let spare = if principal.is_admin() { FOR_ADMINS } else { 0 };
        let most = self.max_connections.min(self.cluster.settings().max_connections as usize + spare);
        let full = || {
            unavailable(format!(
                "this member has {most} connections, as many as `connections.max` and its open files allow"
            ))
        };
        let connection =
            self.clients.connect(credentials.client, CallerId(self.host.secret()), most).ok_or_else(full)?;
        Ok(LoggedIn { credentials, principal, is_plain, connection })
    }

    fn welcome(&self, &LoggedIn { is_plain, ref credentials, .. }: &LoggedIn) -> Welcome {
        let info = self.links.own_info();
        let view = self.view.borrow().clone();
        let view = if credentials.extensions { &view } else { view.for_stock_client(true) };
        Welcome {
            member: info.member.into(),
            address: self.cluster.plain_address().filter(|_| is_plain).unwrap_or(info.address),
            cluster: info.cluster.map(|cluster| cluster.uuid()).unwrap_or_default(),
            members: view.members(is_plain).clone(),
            owners: view.owners.clone(),
            extensions: Welcome::TICKETS,
        }
    }
}

impl Refusal {
    fn is_denial(&self) -> bool {
        !matches!(self, Self::Other(error) if error.kind() != ErrorKind::Denied)
    }
}
