//! A backup, or a copy that is catching up. The two behave alike, and only the table tells them apart.
//!
//! A follower applies the primary's writes in order, and acknowledges how far it has got. It never asks for anything:
//! the primary notices from the acknowledgements what is missing, and sends that again or sends a whole copy.

use filbert_protocol::MemberId;

use super::{
    Conditions, Output,
    contents::{Contents, IncomingCopy, Reuse},
    message::{Ack, Chunk, Message, Probe, Write},
};
use crate::cluster::{DiskState, Epoch, Position, Seat};

/// A copy that is next to empty. Even a full member takes one, since it may be what frees its memory or its disk.
const SMALL_COPY: usize = 16 << 10;

pub(super) struct Follower {
    pub epoch: Epoch,
    pub seat: Seat,
    pub is_in_sync: bool,
    pub primary: MemberId,
    incoming: Option<Box<IncomingCopy>>,
}

impl Follower {
    pub(super) fn new(epoch: Epoch, seat: Seat, primary: MemberId, is_in_sync: bool) -> Self {
        Self { epoch, seat, is_in_sync, primary, incoming: None }
    }

    /// The memory that a copy on its way takes, or is about to add.
    pub(super) fn incoming_footprint(&self) -> usize {
        self.incoming.as_ref().map_or(0, |copy| copy.reserved.max(copy.structures.footprint()))
    }

    /// A whole copy must be smaller than this. It replaces the present one, so that counts as room.
    fn room(contents: &Contents, conditions: Conditions) -> usize {
        let own = contents.structures.footprint();
        match conditions.disk {
            DiskState::Full if !contents.recorder.is_idle() => SMALL_COPY.min(own / 2),
            DiskState::Failing if !contents.recorder.is_idle() => 0,
            _ => conditions.room_for_copies.saturating_add(own + own / 8 + SMALL_COPY),
        }
    }

    pub(super) fn on_write(
        &self,
        contents: &mut Contents,
        write: Write,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        // A write that is refused, repeated or out of order gets no answer. A probe will follow.
        let next = Position { epoch: self.epoch, sequence: contents.position.sequence.next() };
        if write.position == next && contents.is_exact() {
            contents.apply(write, conditions, out);
            // A write that waits for the disk is acknowledged once it is saved.
            if contents.recorder.commit_limit().is_none() {
                self.report(contents, None, conditions, out);
            }
        }
    }

    /// Tells the primary how far this copy has got.
    pub(super) fn report(
        &self,
        contents: &Contents,
        probe: Option<Probe>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let ack = Ack {
            epoch: self.epoch,
            seat: self.seat,
            position: contents.position,
            saved: contents.saved(),
            is_exact: contents.is_exact(),
            disk: if contents.recorder.is_idle() { DiskState::Sound } else { conditions.disk },
            memory: conditions.memory,
            room: if self.is_in_sync { 0 } else { Self::room(contents, conditions) },
            probe,
        };
        out.push(Output::Send(self.primary, Message::Ack(ack)));
    }

    /// Says whether the chunk was accepted.
    pub(super) fn on_chunk(
        &mut self,
        contents: &mut Contents,
        mut chunk: Chunk,
        reuse: Option<Reuse>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        let is_disk_sound = conditions.disk == DiskState::Sound || contents.recorder.is_idle();
        // Only a first chunk is refused for memory. A copy that was dropped halfway would free enough room to begin again, and
        // so on for ever.
        let needs_room = !is_disk_sound || chunk.index == 0 && !self.is_in_sync;
        let has_no_room = needs_room && chunk.footprint >= Self::room(contents, conditions);
        if chunk.position.epoch != self.epoch || chunk.seat != self.seat || has_no_room {
            return false;
        }
        if chunk.index == 0 {
            self.incoming = contents.begin_incoming(&chunk, reuse, out).map(Box::new);
        }
        let expected = |copy: &mut Box<IncomingCopy>| copy.position == chunk.position && copy.next_chunk == chunk.index;
        let Some(mut copy) = self.incoming.take_if(expected) else { return false };
        let replies = chunk.replies.take();
        contents.extend_incoming(&mut copy, chunk, conditions, out);
        if let Some(replies) = replies {
            contents.install(*copy, *replies, out);
        } else {
            self.incoming = Some(copy);
        }
        true
    }
}
