//! Accepts connections, begins TLS, and tells clients, peers and remotes apart by their first bytes.

use std::{io, sync::Arc, time::Duration};

use filbert_io::{Listener, Socket, corked};
use filbert_protocol::wire;
use futures_util::FutureExt;
use tokio::{
    io::{AsyncReadExt, join, split},
    time::{Instant, sleep},
};

use super::{
    Gateway, connection,
    login::Accepted,
    pending::{PendingConnections, PendingSlot},
    security::{PROOF_PREAMBLE, PeerCertificate, TLS_RECORD},
};
use crate::{
    data::catalogs::remotes,
    link::{self, mesh::PeerServer},
};

const RETRY_AFTER: Duration = Duration::from_millis(20);
const COMPLAIN_EVERY: Duration = Duration::from_secs(10);

pub(crate) struct Port {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) pending: Arc<PendingConnections>,
    /// `None` at the plain port that a member with TLS may have, which is for clients alone.
    pub(crate) peers: Option<Arc<dyn PeerServer>>,
}

impl Port {
    pub(crate) async fn serve(self, listener: Box<dyn Listener>) {
        let port = Arc::new(self);
        let mut complained = None::<Instant>;
        loop {
            match listener.accept().await {
                Ok(socket) => {
                    let serving = port.clone();
                    let slot = port.pending.enter();
                    port.gateway.host.spawn(async move {
                        if let Err(error) = corked(serving.serve_connection(socket, slot)).await {
                            tracing::debug!(%error, "a connection ended");
                        }
                    });
                }
                // Most likely the process is out of file descriptors.
                Err(error) => {
                    if complained.is_none_or(|at| at.elapsed() > COMPLAIN_EVERY) {
                        tracing::warn!(%error, "cannot accept a connection");
                        complained = Some(Instant::now());
                    }
                    port.pending.evict_oldest();
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// Each stage is boxed, so that a connection takes memory only for the one that it is in.
    async fn serve_connection(&self, socket: Box<dyn Socket>, slot: PendingSlot) -> io::Result<()> {
        let Gateway { authenticator, connections, .. } = &*self.gateway;
        let (mut preamble, mut accepted) = slot.within(self.read_preamble(socket).boxed()).await??;
        let has_proved = preamble == *PROOF_PREAMBLE && !accepted.is_plain;
        if has_proved {
            slot.within(authenticator.take_proof(&mut accepted.socket).boxed()).await??;
            slot.within(accepted.socket.read_exact(&mut preamble)).await??;
        }
        let is_member = !accepted.lacks_tls && authenticator.admits_peer(has_proved, &accepted.certificate);
        match (&preamble, &self.peers) {
            (wire::PREAMBLE, _) => {
                connections.track_future(connection::serve(&self.gateway, accepted, slot).boxed()).await
            }
            (remotes::message::PREAMBLE, _) => self.gateway.serve_remote(accepted, slot).boxed().await,
            (link::PREAMBLE, Some(peers)) if is_member => {
                drop(slot);
                peers.serve_peer(accepted.socket).await
            }
            (link::PREAMBLE, _) => slot.within(link::turn_away(accepted.socket).boxed()).await?,
            (wire::HAZELCAST_MEMBER_PREAMBLE, _) => {
                self.gateway.clients.note_hazelcast_member();
                Ok(())
            }
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, "neither a client nor a peer")),
        }
    }

    /// Reads a connection's first three bytes, from inside TLS if it begins with that.
    async fn read_preamble(&self, mut socket: Box<dyn Socket>) -> io::Result<([u8; 3], Accepted)> {
        let authenticator = &self.gateway.authenticator;
        let is_plain = self.peers.is_none();
        let mut certificate = PeerCertificate::default();
        let mut preamble = [0; 3];
        socket.read_exact(&mut preamble).await?;
        let is_tls = preamble[0] == TLS_RECORD && !is_plain;
        if is_tls {
            let (rest, writer) = split(socket);
            let rewound = Box::new(join(io::Cursor::new(preamble).chain(rest), writer));
            (socket, certificate) =
                authenticator.accept_tls(rewound, super::security::Admit::Certified).boxed().await?;
            socket.read_exact(&mut preamble).await?;
        }
        let lacks_tls = authenticator.has_tls() && !is_tls && !is_plain;
        Ok((preamble, Accepted { socket, certificate, is_plain, lacks_tls }))
    }
}
