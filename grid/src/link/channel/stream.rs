//! Messages of any size, as one sequence of pieces that outlasts its connections. It is a plain state machine.
//!
//! Each side counts the pieces that it has received, and keeps those that it has sent until they are counted. A new
//! connection begins with the two counts, and goes on from there.
//!
//! The pieces of several messages are interleaved. Every other piece is of the oldest message, and the rest are of the
//! shortest. So a large message neither holds up small ones nor is starved by them.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io::{self, Read},
};

use bytes::{Bytes, BytesMut};
use filbert_protocol::codec;
use flate2::{
    Compression,
    bufread::{DeflateDecoder, DeflateEncoder},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::window::{SAMPLES_NEEDED, Window};
use crate::link::frame::{Frame, MAX_FRAME};

const PIECE_BYTES: usize = 32 << 10;
/// A shorter piece is neither compressed nor acknowledged by itself.
const SMALL_PIECE: usize = 512;
/// About the memory that a message takes in the queue, even if it is empty.
const QUEUED_OVERHEAD: usize = 256;
/// The limits on the messages of which only some pieces have arrived.
const MAX_PARTIAL_BYTES: usize = MAX_FRAME * 2;
const MAX_PARTIAL_MESSAGES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Kind {
    Call,
    /// It has the number of its call.
    Answer,
    /// A message with no answer.
    Notice,
    /// Asks the other member to dial this one, which cannot dial it.
    CallBack,
    /// Only measures the round trip.
    Ping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct MessageId {
    pub(super) kind: Kind,
    pub(super) number: u64,
}

/// It is the body of a frame, whose number is one more than the count of pieces that its sender has received.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piece {
    message: MessageId,
    part: Part,
    is_deflated: bool,
    /// Otherwise its acknowledgement waits for the next frame that goes that way.
    wants_ack: bool,
    bytes: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    More,
    Last,
    /// The rest of the message will not come.
    Cancelled,
}

/// What each side says first on a new connection.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Resume {
    /// Tells this side's stream from all others.
    pub(crate) own: u64,
    /// The other side's, once this one has heard it.
    pub(crate) peer: Option<u64>,
    received: u64,
}

pub(super) struct Stream {
    own: u64,
    peer: Option<u64>,
    pub(super) window: Window,

    /// By their order.
    queued: BTreeMap<u64, Queued>,
    /// The length that is left of each queued message, with its order.
    by_length: BTreeSet<(usize, u64)>,
    pub(super) queued_bytes: usize,
    last_order: u64,
    is_turn_of_oldest: bool,
    unacknowledged: VecDeque<Sent>,
    /// How many of those the present connection has been given.
    written: usize,
    in_flight: usize,
    acknowledged: u64,

    received: u64,
    pub(super) owes_ack: bool,
    partial: BTreeMap<MessageId, BytesMut>,
    partial_bytes: usize,
}

struct Queued {
    id: MessageId,
    rest: Bytes,
    has_begun: bool,
    is_cancelled: bool,
}

struct Sent {
    piece: Piece,
    /// `None` if its acknowledgement says nothing of the round trip.
    at: Option<Instant>,
}

impl Stream {
    pub(super) fn new(own: u64) -> Self {
        Self {
            own,
            peer: None,
            window: Window::new(),
            queued: BTreeMap::new(),
            by_length: BTreeSet::new(),
            queued_bytes: 0,
            last_order: 0,
            is_turn_of_oldest: false,
            unacknowledged: VecDeque::new(),
            written: 0,
            in_flight: 0,
            acknowledged: 0,
            received: 0,
            owes_ack: false,
            partial: BTreeMap::new(),
            partial_bytes: 0,
        }
    }

    pub(super) fn position(&self) -> Resume {
        Resume { own: self.own, peer: self.peer, received: self.received }
    }

    /// Whether the other side has begun a new stream, so that this one can never go on.
    pub(super) fn is_orphaned_by(&self, theirs: Resume) -> bool {
        self.peer.is_some_and(|peer| peer != theirs.own)
    }

    /// Goes on from where the other side has got.
    pub(super) fn resume(&mut self, theirs: Resume, now: Instant) -> io::Result<()> {
        if self.is_orphaned_by(theirs) || theirs.peer.is_some_and(|peer| peer != self.own) {
            return Err(io::Error::new(io::ErrorKind::ConnectionReset, "one side has begun a new stream"));
        }
        self.peer = Some(theirs.own);
        self.unacknowledged.iter_mut().for_each(|sent| sent.at = None);
        self.written = self.unacknowledged.len();
        self.acknowledge(theirs.received, now)?;
        self.written = 0;
        Ok(())
    }

    /// Returns the message's order, by which it can be cancelled.
    pub(super) fn queue(&mut self, id: MessageId, body: Bytes) -> u64 {
        self.last_order += 1;
        self.put_back(self.last_order, Queued { id, rest: body, has_begun: false, is_cancelled: false });
        self.last_order
    }

    pub(super) fn cancel(&mut self, order: u64) {
        if let Some(message) = self.remove(order).filter(|message| message.has_begun) {
            self.put_back(order, Queued { rest: Bytes::new(), is_cancelled: true, ..message });
        }
    }

    /// The number for the next frame, which acknowledges all that has been received.
    pub(super) fn take_ack(&mut self) -> u64 {
        self.owes_ack = false;
        self.received + 1
    }

    /// The first round trips may have been those of a member that was busy starting. So a link that looks long is
    /// measured again, with each of its first keepalives.
    pub(super) fn keep_alive(&mut self, may_measure: bool) {
        self.owes_ack = true;
        if may_measure && self.window.may_be_shorter() && self.is_unmeasured() {
            self.queue(MessageId { kind: Kind::Ping, number: 0 }, Bytes::new());
        }
    }

    /// The next piece to write, if the window has room for one.
    pub(super) fn next_piece(&mut self, now: Instant) -> Option<Piece> {
        if self.written == self.unacknowledged.len() {
            if self.window.samples < SAMPLES_NEEDED && self.queued.is_empty() && self.is_unmeasured() {
                self.queue(MessageId { kind: Kind::Ping, number: 0 }, Bytes::new());
            }
            let piece = (self.in_flight < self.window.bytes).then(|| self.cut(now))??;
            self.in_flight += piece.weight();
            self.unacknowledged.push_back(Sent { at: piece.wants_ack.then_some(now), piece });
        }
        self.written += 1;
        Some(self.unacknowledged[self.written - 1].piece.clone())
    }

    /// Takes in a frame, and returns the message that it completes, if any.
    pub(super) fn receive(&mut self, frame: Frame, now: Instant) -> io::Result<Option<(MessageId, Bytes)>> {
        self.acknowledge(frame.number.saturating_sub(1), now)?;
        if frame.body.is_empty() {
            return Ok(None);
        }
        let Piece { message, part, is_deflated, wants_ack, bytes } = codec::decode(&frame.body)?;
        let bytes = if is_deflated { inflate(&bytes)? } else { bytes };
        self.received += 1;
        self.owes_ack |= wants_ack;
        let mut whole = match self.partial.remove(&message) {
            None if part == Part::Last => return Ok(Some((message, bytes))),
            begun => begun.unwrap_or_default(),
        };
        self.partial_bytes -= whole.len();
        whole.extend_from_slice(&bytes);
        if part != Part::More {
            return Ok((part == Part::Last).then(|| (message, whole.freeze())));
        }
        self.partial_bytes += whole.len();
        self.partial.insert(message, whole);
        if self.partial_bytes > MAX_PARTIAL_BYTES || self.partial.len() > MAX_PARTIAL_MESSAGES {
            return Err(invalid("too many messages are unfinished"));
        }
        Ok(None)
    }

    fn is_unmeasured(&self) -> bool {
        self.unacknowledged.iter().all(|sent| sent.at.is_none())
    }

    fn cut(&mut self, now: Instant) -> Option<Piece> {
        self.is_turn_of_oldest = !self.is_turn_of_oldest;
        let order = if self.is_turn_of_oldest { *self.queued.first_key_value()?.0 } else { self.by_length.first()?.1 };
        let mut message = self.remove(order)?;
        let plain = message.rest.split_to(message.rest.len().min(PIECE_BYTES));
        let is_small = plain.len() < SMALL_PIECE;
        let deflated = (!is_small && self.window.is_slow(now)).then(|| deflate(&plain)).flatten();
        let piece = Piece {
            message: message.id,
            part: match message.rest.len() {
                _ if message.is_cancelled => Part::Cancelled,
                0 => Part::Last,
                _ => Part::More,
            },
            is_deflated: deflated.is_some(),
            wants_ack: !is_small || message.id.kind == Kind::Ping || self.in_flight > PIECE_BYTES / 2,
            bytes: deflated.unwrap_or(plain),
        };
        if piece.part == Part::More {
            self.put_back(order, Queued { has_begun: true, ..message });
        }
        Some(piece)
    }

    fn acknowledge(&mut self, count: u64, now: Instant) -> io::Result<()> {
        let newly = count.checked_sub(self.acknowledged).filter(|&newly| newly <= self.written as u64);
        let newly = newly.ok_or_else(|| invalid("an acknowledgement does not fit what was sent"))? as usize;
        let in_flight = self.in_flight;
        for Sent { piece, at } in self.unacknowledged.drain(..newly) {
            at.inspect(|&at| self.window.note(piece.weight(), now - at, in_flight, now));
            self.in_flight -= piece.weight();
        }
        self.written -= newly;
        self.acknowledged = count;
        Ok(())
    }

    fn put_back(&mut self, order: u64, message: Queued) {
        self.queued_bytes += QUEUED_OVERHEAD + message.rest.len();
        self.by_length.insert((message.rest.len(), order));
        self.queued.insert(order, message);
    }

    fn remove(&mut self, order: u64) -> Option<Queued> {
        let message = self.queued.remove(&order)?;
        self.queued_bytes -= QUEUED_OVERHEAD + message.rest.len();
        self.by_length.remove(&(message.rest.len(), order));
        Some(message)
    }
}

impl Piece {
    /// About what it takes on the link.
    fn weight(&self) -> usize {
        self.bytes.len() + super::HEADER
    }
}

/// `None` if that makes it no shorter.
fn deflate(plain: &[u8]) -> Option<Bytes> {
    let mut deflated = Vec::new();
    DeflateEncoder::new(plain, Compression::new(2)).read_to_end(&mut deflated).ok()?;
    (deflated.len() < plain.len()).then(|| deflated.into())
}

fn inflate(deflated: &[u8]) -> io::Result<Bytes> {
    let mut plain = Vec::new();
    let mut decoder = DeflateDecoder::new(deflated).take(PIECE_BYTES as u64 + 1);
    decoder.read_to_end(&mut plain).map_err(|_| invalid("a piece cannot be inflated"))?;
    if plain.len() > PIECE_BYTES { Err(invalid("a piece is too long")) } else { Ok(plain.into()) }
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
