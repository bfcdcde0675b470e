//! A frame is a length, a number and a bincode body. The number pairs an answer with its call.

use std::{io, time::Duration};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use filbert_client::internal::Outbox;
use serde::Serialize;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    time::{sleep, timeout},
};

use super::Lane;
use crate::codec;

/// Holds an event with the largest old and new values.
pub(super) const MAX_FRAME: usize = 128 << 20;
/// A sender that can wait does so while this much is unwritten.
pub(super) const CONGESTED: usize = 8 << 20;
/// A sender that cannot wait breaks the link instead, at this much.
pub(super) const OVERFLOWING: usize = 256 << 20;

/// The number of a frame that is neither a call nor an answer.
pub(super) const UNASKED: u64 = 0;

pub(crate) const HEADER: usize = 12;
const READ_SIZE: usize = 64 << 10;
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
    out.put_u32_le(0);
    out.put_u64_le(number);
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

/// Writes the outbox to the socket, with an empty frame now and then to show that we are here.
pub(super) async fn pump(outbox: &Outbox, socket: impl AsyncWrite + Unpin) -> io::Result<()> {
    let pulse = async {
        loop {
            sleep(PULSE_EVERY).await;
            if outbox.backlog() == 0 {
                outbox.push(|out| out.put_bytes(0, HEADER));
            }
        }
    };
    tokio::select! {
        biased;
        result = outbox.write_to(socket) => result,
        never = pulse => never,
    }
}

/// The frames that come in on a socket.
pub(super) struct Frames<R> {
    socket: R,
    input: BytesMut,
    silence: Duration,
}

impl<R: AsyncRead + Unpin> Frames<R> {
    pub(super) fn new(socket: R, lane: Lane) -> Self {
        Self { socket, input: BytesMut::new(), silence: lane.silence() }
    }

    /// The next frame's number and body.
    pub(super) async fn next(&mut self) -> io::Result<(u64, Bytes)> {
        loop {
            while self.input.len() >= HEADER {
                let mut header = &self.input[..HEADER];
                let (length, number) = (header.get_u32_le() as usize, header.get_u64_le());
                if length > MAX_FRAME {
                    return Err(io::Error::new(io::ErrorKind::InvalidData, "a frame is too long"));
                }
                if self.input.len() < HEADER + length {
                    break;
                }
                self.input.advance(HEADER);
                if (length, number) != (0, UNASKED) {
                    return Ok((number, self.input.split_to(length).freeze()));
                }
            }
            if self.input.capacity() - self.input.len() < READ_SIZE / 16 {
                self.input.reserve(READ_SIZE);
            }
            if timeout(self.silence, self.socket.read_buf(&mut self.input)).await?? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
