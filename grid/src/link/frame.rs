//! A frame is a length, a number and a bincode body. The number pairs an answer with its call.
//! A caller that gives up sends its number again, with no body.

use std::{io, sync::Arc, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use filbert_io::{BufferedSocket, Outbox, Socket};
use filbert_protocol::codec;
use serde::Serialize;
use tokio::time::sleep;

use super::Lane;

/// Holds an event with the largest old and new values.
pub(super) const MAX_FRAME: usize = 128 << 20;
/// A sender that can wait does so while this much is unwritten.
pub(super) const CONGESTED: usize = 8 << 20;
/// A sender that cannot wait breaks the link instead, at this much.
pub(super) const OVERFLOWING: usize = 256 << 20;

/// The number of a frame that is neither a call nor an answer.
pub(super) const UNASKED: u64 = 0;

pub(crate) const HEADER: usize = 12;
const PULSE_EVERY: Duration = Duration::from_millis(400);

impl Lane {
    /// How long a link may bring nothing, not even a pulse, before it counts as broken.
    pub(super) fn silence(self) -> Duration {
        match self {
            // Short, so that a leader which can send but not receive soon stops sending too.
            Self::Control => PULSE_EVERY * 3,
            _ => PULSE_EVERY * 7,
        }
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

/// Sends an empty frame now and then, to show that we are here.
pub(super) async fn pulse<Never>(outbox: &Outbox) -> Never {
    loop {
        sleep(PULSE_EVERY).await;
        if outbox.backlog() == 0 {
            outbox.push(|out| out.put_bytes(0, HEADER));
        }
    }
}

/// The frames that come in on a socket. The outbox is written while they are waited for.
pub(super) struct Frames {
    pub(super) line: BufferedSocket,
    silence: Duration,
}

impl Frames {
    pub(super) fn new(socket: Box<dyn Socket>, outbox: Arc<Outbox>, lane: Lane) -> Self {
        Self { line: BufferedSocket::new(socket, outbox), silence: lane.silence() }
    }

    /// The next frame's number and body.
    pub(super) async fn next(&mut self) -> io::Result<(u64, Bytes)> {
        loop {
            match self.buffered()? {
                Some(frame) => return Ok(frame),
                None => self.line.fill(self.silence).await?,
            }
        }
    }

    /// The next frame, if it has been read whole.
    pub(super) fn buffered(&mut self) -> io::Result<Option<(u64, Bytes)>> {
        take(&mut self.line.input)
    }
}

#[inline]
pub(super) fn take(input: &mut BytesMut) -> io::Result<Option<(u64, Bytes)>> {
    while let Some(mut header) = input.get(..HEADER) {
        let (length, number) = (header.get_u32_le() as usize, header.get_u64_le());
        if length > MAX_FRAME {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a frame is too long"));
        }
        if input.len() < HEADER + length {
            break;
        }
        input.advance(HEADER);
        if (length, number) != (0, UNASKED) {
            return Ok(Some((number, input.split_to(length).freeze())));
        }
    }
    Ok(None)
}
