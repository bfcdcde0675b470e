//! A client's first message, and the answer to it.

use std::{io, sync::Arc, time::Duration};

use filbert_io::{BufferedSocket, Outbox};
use filbert_protocol::{
    Error, ErrorKind, Result,
    wire::{Call, Credentials, Message, Welcome, write_error},
};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{Server, door::Arrival, lobby::Place};
use crate::{
    data::route::Visit,
    link::security::{Certified, Permit},
};

const MAX_GREETING: usize = 64 << 10;
/// Connections beyond `connections.max`, so that somebody can still raise it.
const FOR_ADMINS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(5);

/// A client that has logged in.
pub(super) struct Guest {
    pub(super) credentials: Credentials,
    pub(super) permit: Permit,
    /// It came by the port without TLS, and is told the others' like it.
    pub(super) is_plain: bool,
    _visit: Visit,
}

/// Why a client is turned away.
enum Refusal {
    /// It is not told which of the cluster's name, the user and the password was wrong.
    Unknown,
    Other(Error),
}

impl Server {
    /// A client that is refused keeps its place in the lobby while it waits for the answer.
    pub(super) async fn greet(
        &self,
        arrival: Arrival,
        outbox: &Arc<Outbox>,
        place: Place,
    ) -> io::Result<(Guest, BufferedSocket)> {
        let Arrival { socket, certified, is_plain, lacks_tls } = arrival;
        let mut line = BufferedSocket::new(socket, outbox.clone());
        let greeting = place.within(line.message(MAX_GREETING, PATIENCE)).await?.map_err(io::Error::other)?;
        let guest = match lacks_tls {
            true => Err(Refusal::Other(Error::new(ErrorKind::Denied, "this port speaks only TLS"))),
            false => place.within(self.log_in(&greeting, &certified, is_plain)).await?,
        };
        if guest.as_ref().is_err_and(Refusal::is_denial) {
            self.router.clients.count(|counts| &mut counts.failed_logins);
            place.keeping(sleep(self.router.cluster.settings().failure_delay)).await?;
        }
        outbox.push(|out| match &guest {
            Ok(_) => greeting.reply_to().write_welcome(out, Some(&self.welcome(is_plain))),
            Err(Refusal::Unknown) => greeting.reply_to().write_welcome(out, None),
            Err(Refusal::Other(error)) => write_error(out, greeting.reply_to(), error),
        });
        if let Ok(guest) = guest {
            return Ok((guest, line));
        }
        place.keeping(timeout(PATIENCE, line.flush())).await???;
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the client was turned away"))
    }

    async fn log_in(&self, greeting: &Message, certified: &Certified, is_plain: bool) -> Result<Guest, Refusal> {
        let Ok(Call::Authenticate(mut credentials)) = greeting.call(Uuid::nil()) else {
            return Err(Refusal::Other(Error::new(ErrorKind::Denied, "the first message must log in")));
        };
        let (links, unavailable) = (&self.router.links, |why: String| Refusal::Other(Error::unavailable(why)));
        let permit = links.gate.log_in(credentials.login.take().as_ref(), certified).await;
        let permit =
            permit.ok().filter(|_| credentials.cluster_name == links.card().cluster_name).ok_or(Refusal::Unknown)?;
        // Stock clients need a cluster. Ours can use the catalogs and the status without one.
        if !credentials.extensions && links.card().cluster.is_none() {
            return Err(unavailable("this member has not joined a cluster yet".into()));
        }
        let spare = if permit.is_an_admins() { FOR_ADMINS } else { 0 };
        let most = self.max_connections.min(self.router.cluster.settings().max_connections as usize + spare);
        let full = || {
            unavailable(format!(
                "this member has {most} connections, as many as `connections.max` and its open files allow"
            ))
        };
        let _visit = self.router.clients.welcome(credentials.client, most).ok_or_else(full)?;
        Ok(Guest { credentials, permit, is_plain, _visit })
    }

    fn welcome(&self, is_plain: bool) -> Welcome {
        let (card, view) = (self.router.links.card(), self.view.borrow().clone());
        Welcome {
            member: card.member.into(),
            address: self.router.cluster.plain_address().filter(|_| is_plain).unwrap_or(card.address),
            cluster: card.cluster.map(|cluster| cluster.uuid()).unwrap_or_default(),
            members: view.members(is_plain).clone(),
            owners: view.owners.clone(),
            extensions: true,
        }
    }
}

impl Refusal {
    fn is_denial(&self) -> bool {
        !matches!(self, Self::Other(error) if error.kind() != ErrorKind::Denied)
    }
}
