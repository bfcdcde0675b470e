//! Two peers show each other that they have the secret, without sending it.
//!
//! Each picks a nonce, and each signs both with its own role. The dialler signs first, so a stranger who
//! connects gets nothing to guess against. All the messages have one length, so nothing is decoded.

use std::io;

use filbert_io::Socket;
use ring::hmac;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// It comes before a peer's own preamble.
pub(crate) const PREAMBLE: &[u8; 3] = b"FLS";
const DIALLER: &[u8] = b"filbert dialler ";
const ANSWERER: &[u8] = b"filbert answerer";

type Block = [u8; 32];

/// The dialler's side. There is at least one secret.
pub(super) async fn give(socket: &mut impl Socket, secrets: &[hmac::Key]) -> io::Result<()> {
    let ours = nonce()?;
    let nonces = [ours, exchange(socket, &[&PREAMBLE[..], &ours].concat()).await?];
    let answer = exchange(socket, hmac::sign(&secrets[0], &signed(DIALLER, nonces)).as_ref()).await?;
    hmac::verify(&secrets[0], &signed(ANSWERER, nonces), &answer).map_err(|_| denied())
}

/// The other side, after the preamble.
pub(super) async fn take(socket: &mut impl Socket, secrets: &[hmac::Key]) -> io::Result<()> {
    let nonces = [exchange(socket, &[]).await?, nonce()?];
    let proof = exchange(socket, &nonces[1]).await?;
    let secret = secrets.iter().find(|secret| hmac::verify(secret, &signed(DIALLER, nonces), &proof).is_ok());
    // Any answer at all lets the dialler tell a wrong secret from a broken connection.
    let answer = secret.map(|secret| hmac::sign(secret, &signed(ANSWERER, nonces)));
    socket.write_all(answer.as_ref().map_or(&Block::default(), |answer| answer.as_ref())).await?;
    socket.flush().await?;
    answer.map(drop).ok_or_else(denied)
}

async fn exchange(socket: &mut impl Socket, message: &[u8]) -> io::Result<Block> {
    socket.write_all(message).await?;
    socket.flush().await?;
    let mut answer = Block::default();
    socket.read_exact(&mut answer).await?;
    Ok(answer)
}

fn signed(role: &[u8], [dialler, answerer]: [Block; 2]) -> Vec<u8> {
    [role, &dialler, &answerer].concat()
}

fn nonce() -> io::Result<Block> {
    let mut nonce = Block::default();
    getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(nonce)
}

fn denied() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, "does not have this member's secret")
}
