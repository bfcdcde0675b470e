//! The first exchange on a peer's connection.
//!
//! The member that dials sends a [`Hello`], which says who it is and whom it wants. The other answers with a
//! [`Greeting`], which says who it is and whether it refuses. Each message begins with the [`Versions`] that its
//! sender speaks, so two members with none in common can tell their operators why, without reading any further.

use std::{collections::BTreeSet, fmt, io, time::Duration};

use bytes::{BufMut, BytesMut};
use filbert_core::{
    cluster::{Extent, Start},
    features::Versions,
};
use filbert_protocol::{MemberId, codec};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use uuid::Uuid;

use super::Lane;

/// The first bytes of a peer's connection.
pub(crate) const PREAMBLE: &[u8; 3] = b"FLB";
pub(super) const TIMEOUT: Duration = Duration::from_secs(1);

const MAX_LENGTH: usize = 64 << 10;

/// Names a cluster. The lineage is drawn at its founding, and each recovery begins a new generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClusterId {
    pub(crate) lineage: u64,
    pub(crate) generation: u32,
    pub(crate) nonce: u32,
}

impl ClusterId {
    /// Whether this cluster was recovered from `older`.
    pub(crate) fn succeeds(self, older: Self) -> bool {
        self.lineage == older.lineage && self.generation > older.generation
    }

    pub(crate) fn uuid(self) -> Uuid {
        Uuid::from_u64_pair(self.lineage, u64::from(self.generation) << 32 | u64::from(self.nonce))
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.uuid().fmt(f)
    }
}

/// What a member says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PeerInfo {
    pub(crate) cluster_name: String,
    /// The cluster that the member belongs to, or is trying to join.
    pub(crate) cluster: Option<ClusterId>,
    pub(crate) member: MemberId,
    pub(crate) start: Start,
    pub(crate) address: String,
    pub(crate) durable: bool,
}

/// Names an entry of the control log, by the leader that made it and its index. Ids compare in Raft's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct EntryId {
    pub(crate) term: u64,
    pub(crate) leader: MemberId,
    pub(crate) index: u64,
}

/// What a member says of its past, so that others can notice a restored directory or a second cluster.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claims {
    /// The last entry of the control log that the member knows to be committed.
    pub(crate) committed: Option<EntryId>,
    /// How far its journal had got before this start.
    pub(crate) journal: Option<Extent>,
    /// The member has no `join` list, so it would found a cluster if it restarted without its directory.
    pub(crate) founds_alone: bool,
}

/// The first message of the member that dials.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) info: PeerInfo,
    pub(crate) claims: Claims,
    /// `None` asks only for the greeting.
    pub(super) purpose: Option<Purpose>,
}

/// The link that the caller wants.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Purpose {
    pub(super) lane: Lane,
    pub(super) callee: MemberId,
    pub(super) callee_start: Option<Start>,
}

/// The answer to a [`Hello`], with what a member needs in order to find or found its cluster.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) info: PeerInfo,
    pub(crate) claims: Claims,
    pub(crate) refusal: Option<Refusal>,
    /// The sender remembers the caller's journal as longer than the caller claims.
    pub(crate) finds_journal_short: bool,
    /// Where the sender's control log ends. `None` until a cluster has taken the sender in.
    pub(crate) log_end: Option<EntryId>,
    /// Whether the sender holds a lease.
    pub(crate) connected: bool,
    /// Whom the sender takes for the leader, and where that member is.
    pub(crate) leader: Option<(MemberId, String)>,
    /// The members with which the sender would found a cluster.
    pub(crate) founders: BTreeSet<MemberId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Refusal {
    /// The cluster's name or id differs.
    OtherCluster,
    /// The address now belongs to another member, or to a restored copy of the one that was meant.
    OtherMember,
    /// The caller's directory was restored, or it was removed and has been let in again. It must take a new id.
    Retired,
    /// Another start of the caller's id has a session, at another address. The caller may be a clone of it.
    RunsElsewhere,
    /// An operator has removed the caller, and has not let it in again.
    Removed,
}

/// A message of the handshake, as it was received.
#[derive(Debug)]
pub(crate) struct Received<T> {
    pub(crate) message: T,
    /// The newest version that both members speak. Each works out the same, and the link uses it from then on.
    pub(super) version: u16,
}

impl Greeting {
    /// The cluster that has taken the sender in, if any has.
    pub(crate) fn joined_cluster(&self) -> Option<ClusterId> {
        self.log_end.and(self.info.cluster)
    }
}

impl Hello {
    /// Why the member that `own` describes should not serve the caller.
    pub(crate) fn mismatch(&self, own: &PeerInfo) -> Option<Refusal> {
        if self.info.cluster_name != own.cluster_name || own.cluster.is_none() || self.info.cluster != own.cluster {
            return Some(Refusal::OtherCluster);
        }
        let Purpose { callee, callee_start, .. } = self.purpose?;
        let restored = callee_start.is_some_and(|known| known.outdates(own.start));
        (callee != own.member || restored).then_some(Refusal::OtherMember)
    }
}

/// Does the handshake as the member that has dialled.
pub(super) async fn greet(
    socket: &mut (impl AsyncRead + AsyncWrite + Unpin),
    hello: &Hello,
) -> io::Result<Received<Greeting>> {
    send(socket, PREAMBLE, hello).await?;
    receive(socket).await
}

pub(crate) async fn send(
    socket: &mut (impl AsyncWrite + Unpin),
    prefix: &[u8],
    value: &impl Serialize,
) -> io::Result<()> {
    let body = codec::encode(value);
    let mut out = BytesMut::from(prefix);
    out.put_u16_le(Versions::OURS.oldest);
    out.put_u16_le(Versions::OURS.newest);
    out.put_u32_le(body.len() as u32);
    out.put(body);
    socket.write_all(&out).await?;
    socket.flush().await
}

/// Refuses a peer that has not authenticated, by claiming to speak version 0. Its hello is discarded unread.
pub(crate) async fn turn_away(mut socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    socket.write_all(&[0; 8]).await?;
    socket.shutdown().await?;
    tokio::io::copy(&mut socket.take(MAX_LENGTH as u64), &mut tokio::io::sink()).await?;
    Err(io::Error::new(io::ErrorKind::PermissionDenied, "a peer has not proved itself"))
}

/// Fails as [`io::ErrorKind::Unsupported`] if the peer has no version in common with this build.
pub(crate) async fn receive<T: DeserializeOwned>(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<Received<T>> {
    let theirs = Versions { oldest: socket.read_u16_le().await?, newest: socket.read_u16_le().await? };
    let length = socket.read_u32_le().await? as usize;
    if theirs.newest == 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "wants TLS, a secret or a member's certificate"));
    }
    if length > MAX_LENGTH {
        return Err(io::Error::new(io::ErrorKind::InvalidData, format!("the peer's handshake claims {length} bytes")));
    }
    let mut body = vec![0; length];
    socket.read_exact(&mut body).await?;
    let Some(shared) = theirs.shared_with(Versions::OURS) else {
        let why = format!("speaks protocol {theirs}, and this member {}", Versions::OURS);
        return Err(io::Error::new(io::ErrorKind::Unsupported, why));
    };
    Ok(Received { message: codec::decode(&body)?, version: shared.newest })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_newer_peer_is_understood_for_as_long_as_it_still_speaks_our_version() {
        let from = async |oldest, newest| receive::<u8>(&mut &[oldest, 0, newest, 0, 1, 0, 0, 0, 7][..]).await;
        let received = from(1, 3).await.unwrap();
        assert_eq!((received.message, received.version), (7, 2));
        assert_eq!(from(1, 1).await.unwrap_err().to_string(), "speaks protocol 1, and this member 2");
        assert_eq!(from(3, 4).await.unwrap_err().to_string(), "speaks protocol 3 to 4, and this member 2");
    }

    #[test]
    fn golden_bytes() {
        crate::golden::check::<Hello>("hello");
        crate::golden::check::<Greeting>("greeting");
    }
}
