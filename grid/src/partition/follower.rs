//! A backup, or a copy that is catching up. The two behave alike; only the table tells them apart.

use filbert_protocol::MemberId;

use super::{
    Output,
    message::{Chunk, Message, Position, Probe, Write},
    replica::Contents,
};
use crate::{
    cluster::{Epoch, Seat},
    env::Moment,
};

pub(super) struct Follower {
    pub(super) epoch: Epoch,
    pub(super) seat: Seat,
    primary: MemberId,
    /// A whole copy on its way, and the index of its next chunk. An in-sync backup may be promoted
    /// at any time, so what it holds is replaced only once the copy is complete.
    incoming: Option<(Contents, u32)>,
}

impl Follower {
    pub(super) fn new(epoch: Epoch, seat: Seat, primary: MemberId) -> Self {
        Self { epoch, seat, primary, incoming: None }
    }

    pub(super) fn on_write(&self, contents: &mut Contents, write: &Write, now: Moment, out: &mut Vec<Output>) {
        // A write that is refused, repeated or out of order gets no answer. A probe will follow.
        if write.position == (Position { epoch: self.epoch, sequence: contents.position.sequence.next() }) {
            contents.apply(write, now);
            self.report(contents, None, out);
        }
    }

    pub(super) fn report(&self, contents: &Contents, probe: Option<Probe>, out: &mut Vec<Output>) {
        let holds = Message::Holds { epoch: self.epoch, seat: self.seat, position: contents.position, probe };
        out.push(Output::Send(self.primary, holds));
    }

    pub(super) fn on_chunk(&mut self, contents: &mut Contents, chunk: Chunk, now: Moment) -> bool {
        if (chunk.position.epoch, chunk.seat) != (self.epoch, self.seat) {
            return false;
        }
        if chunk.index == 0 {
            self.incoming = Some((Contents { position: chunk.position, ..Contents::default() }, 0));
        }
        let expected = |(copy, next): &mut (Contents, u32)| (copy.position, *next) == (chunk.position, chunk.index);
        let Some((mut copy, _)) = self.incoming.take_if(expected) else { return false };
        chunk.effects.iter().for_each(|effect| copy.structures.apply(effect, now, None));
        if !chunk.last {
            self.incoming = Some((copy, chunk.index.wrapping_add(1)));
        } else if copy.position > contents.position {
            // Otherwise it is a straggler from a copy that was given up, and would undo later writes.
            *contents = copy;
        }
        true
    }
}
