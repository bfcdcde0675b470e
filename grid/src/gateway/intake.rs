//! Decides when a connection's next bytes are read, and when its next batch of requests is handled.

use std::{io, time::Duration};

use filbert_io::BufferedSocket;
use filbert_protocol::{Reply, wire::ReplyTo};
use tokio::{sync::SemaphorePermit, time::Instant};

use super::{Gateway, crowd::Turn, decoding::DecodedCall, replies::Replies};
use crate::services::buffers::MODEST;

/// Clients ping every five seconds.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A request needs a turn once this much of it has come, if memory is short. Its sender may then be silent for less long.
const LONG_REQUEST: usize = 256 << 10;
const LONG_REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// A sender that has a turn must bring this much in that time.
const LEAST_PROGRESS: usize = 64 << 10;
/// A write that comes after such a silence may have been held up for longer than its reply is kept. Our SDK pings.
const STALE_AFTER: Duration = Duration::from_secs(25);
const REASSURE_EVERY: Duration = Duration::from_millis(250);
/// A connection that asks for no more than this at a time is a quiet one.
const QUIET_LOAD: usize = 2;

pub(super) struct Intake<'a> {
    gateway: &'a Gateway,
    /// Whether the client is our SDK.
    has_extensions: bool,
    turn: Turn,
    /// Whether no batch has been handled since the last read.
    is_fresh: bool,
    /// Since when a part of one request has been arriving, unless the client has been told of that since.
    receiving_since: Option<Instant>,
    /// The request's turn among modest ones, and then also among long ones.
    upload_turns: [Option<SemaphorePermit<'a>>; 2],
    /// While it has a turn: how much of it had come when it last made progress, and when that was.
    progress: Option<(usize, Instant)>,
    last_read: Instant,
    /// What has been read may have been sent too long ago.
    is_stale: bool,
}

impl<'a> Intake<'a> {
    pub(super) fn new(gateway: &'a Gateway, has_extensions: bool) -> Self {
        Self {
            gateway,
            has_extensions,
            turn: Turn::default(),
            is_fresh: true,
            receiving_since: None,
            upload_turns: [None, None],
            progress: None,
            last_read: Instant::now(),
            is_stale: false,
        }
    }

    /// Waits until a batch may be handled. `is_idle` says that all of the connection's earlier requests are answered.
    pub(super) async fn admit(
        &mut self,
        batch: &[DecodedCall],
        is_idle: bool,
        socket: &mut BufferedSocket,
    ) -> io::Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let Gateway { crowd, connections, .. } = self.gateway;
        let is_quiet = std::mem::take(&mut self.is_fresh)
            && is_idle
            && batch.len() <= QUIET_LOAD
            && batch.iter().map(|call| call.load).sum::<usize>() <= QUIET_LOAD;
        if !is_quiet && !crowd.lets_pass(&mut self.turn, connections.len()) {
            self.turn = socket.write_until(crowd.next_turn()).await?;
            self.is_stale |= self.has_extensions && self.last_read.elapsed() > STALE_AFTER;
        }
        (self.receiving_since, self.upload_turns, self.progress) = (None, [None, None], None);
        if self.is_stale && batch.iter().any(|call| call.ticket.is_some()) {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "a write has been held up for too long"));
        }
        Ok(())
    }

    /// Reads more. Call it once the input holds no whole request.
    pub(super) async fn read(&mut self, socket: &mut BufferedSocket, replies: &Replies) -> io::Result<()> {
        // A client's pings wait behind the long message that it is sending. So it is told that its bytes are arriving.
        if self.has_extensions
            && self.is_fresh
            && !socket.input.is_empty()
            && self.receiving_since.get_or_insert_with(Instant::now).elapsed() >= REASSURE_EVERY
        {
            self.receiving_since = None;
            replies.send(ReplyTo::RECEIVING, Ok(Reply::Done));
        }
        let silence = if socket.input.len() > LONG_REQUEST { self.turn_to_upload(socket).await? } else { IDLE_TIMEOUT };
        socket.fill(silence).await?;
        (self.is_fresh, self.turn) = (true, Turn::default());
        if self.has_extensions {
            let now = Instant::now();
            self.is_stale = now - std::mem::replace(&mut self.last_read, now) > STALE_AFTER;
        }
        Ok(())
    }

    /// Waits until more of a long request may be read, and says how soon that must come.
    async fn turn_to_upload(&mut self, socket: &mut BufferedSocket) -> io::Result<Duration> {
        let (buffers, length) = (&self.gateway.buffers, socket.input.len());
        let needed = if buffers.are_short() { 1 + usize::from(length > MODEST) } else { 0 };
        let lines = [&buffers.modest_requests, &buffers.long_requests];
        for (turn, line) in self.upload_turns.iter_mut().zip(lines).take(needed).filter(|(turn, _)| turn.is_none()) {
            *turn = socket.write_until(line.acquire()).await?.ok();
            self.progress = Some((length, Instant::now()));
        }
        let Some((had, since)) = &mut self.progress else { return Ok(LONG_REQUEST_TIMEOUT) };
        if length >= *had + LEAST_PROGRESS {
            (*had, *since) = (length, Instant::now());
        }
        Ok(LONG_REQUEST_TIMEOUT.saturating_sub(since.elapsed()))
    }
}
