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
use crate::{
    cluster::{DiskState, Epoch, Position, Seat},
    memory::Pressure,
};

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

    /// The memory that a copy on its way takes.
    pub(super) fn incoming_footprint(&self) -> usize {
        self.incoming.as_ref().map_or(0, |copy| copy.structures.footprint())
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
        let has_no_room = conditions.disk != DiskState::Sound && !contents.recorder.is_idle();
        if chunk.position.epoch != self.epoch || chunk.seat != self.seat || has_no_room {
            return false;
        }
        if chunk.index == 0 {
            // Only a first chunk is refused for memory. A copy that was dropped halfway would free enough room to begin
            // again, and so on for ever.
            if conditions.memory == Pressure::Full && !self.is_in_sync {
                return false;
            }
            self.incoming = contents.begin_incoming(chunk.position, reuse, out).map(Box::new);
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
