//! The frames that follow a link's handshake.
//!
//! A frame is a length, a number and a bincode body. The number pairs an answer with its call. A caller that gives
//! up sends the call's number again, with no body. A frame with neither number nor body is a keepalive.

use std::{io, sync::Arc, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use filbert_io::{BufferedSocket, Host, Outbox, Socket};
use filbert_protocol::codec;
use serde::Serialize;

use super::Lane;

/// Large enough for an event with the largest old and new values.
pub(super) const MAX_FRAME: usize = 128 << 20;
/// A sender that can wait does so while this much is unwritten.
pub(super) const CONGESTED: usize = 8 << 20;
/// A sender that cannot wait breaks the link instead, at this much.
pub(super) const OVERFLOWING: usize = 256 << 20;

/// The number of a frame that is neither a call nor an answer.
pub(super) const UNASKED: u64 = 0;

pub(super) const HEADER: usize = 12;

impl Lane {
    /// The control lane's is short, so that a leader which can send but not receive soon stops sending too.
    fn keepalive_every(self) -> Duration {
        Duration::from_millis(if self == Self::Control { 400 } else { 800 })
    }

    /// How long a link may bring nothing, not even a keepalive, before it counts as broken.
    pub(super) fn silence(self) -> Duration {
        Duration::from_millis(if self == Self::Control { 1200 } else { 2800 })
    }
}

/// Appends a frame, unless it would be longer than a peer takes.
pub(super) fn write(out: &mut BytesMut, number: u64, body: &impl Serialize) -> bool {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    out.extend_from_slice(&number.to_le_bytes());
    codec::encode_into(out, body);
    let length = out.len() - start - HEADER;
    if length > MAX_FRAME {
        tracing::error!(length, "dropped a message that is too long for a link");
        out.truncate(start);
        return false;
    }
    out[start..][..4].copy_from_slice(&(length as u32).to_le_bytes());
    true
}

/// Sends an empty frame now and then, so that the peer can tell an idle link from a broken one.
pub(super) async fn send_keepalives<Never>(host: &Host, outbox: &Outbox, lane: Lane) -> Never {
    loop {
        host.tick(lane.keepalive_every()).await;
        if outbox.backlog() == 0 {
            outbox.push(|out| out.put_bytes(0, HEADER));
        }
    }
}

#[derive(Debug, PartialEq)]
pub(super) struct Frame {
    pub(super) number: u64,
    pub(super) body: Bytes,
}

/// Reads frames from a socket, and writes the outbox to that socket while it waits for them.
pub(super) struct Frames {
    pub(super) line: BufferedSocket,
    silence: Duration,
}

impl Frames {
    pub(super) fn new(socket: Box<dyn Socket>, outbox: Arc<Outbox>, lane: Lane) -> Self {
        Self { line: BufferedSocket::new(socket, outbox), silence: lane.silence() }
    }

    pub(super) async fn next(&mut self) -> io::Result<Frame> {
        loop {
            match self.buffered()? {
                Some(frame) => return Ok(frame),
                None => self.line.fill(self.silence).await?,
            }
        }
    }

    /// The next frame, if it has been read whole.
    pub(super) fn buffered(&mut self) -> io::Result<Option<Frame>> {
        take(&mut self.line.input)
    }
}

/// Takes the first whole frame off the input, and skips keepalives.
#[inline]
pub(super) fn take(input: &mut BytesMut) -> io::Result<Option<Frame>> {
    while let Some(mut header) = input.get(..HEADER) {
        let length = header.get_u32_le() as usize;
        let number = header.get_u64_le();
        if length > MAX_FRAME {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a frame is too long"));
        }
        if input.len() < HEADER + length {
            break;
        }
        input.advance(HEADER);
        if length != 0 || number != UNASKED {
            return Ok(Some(Frame { number, body: input.split_to(length).freeze() }));
        }
    }
    Ok(None)
}
