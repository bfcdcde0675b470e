//! A backup, or a copy that is catching up. The two behave alike; only the table tells them apart.

use filbert_protocol::MemberId;

use super::{
    Conditions, Output,
    contents::{Contents, Incoming, Reuse},
    message::{Chunk, Message, Probe, Standing, Write},
};
use crate::{
    cluster::{DiskState, Epoch, Position, Seat},
    memory::Pressure,
};

pub(super) struct Follower {
    pub epoch: Epoch,
    pub seat: Seat,
    pub is_in_sync: bool,
    primary: MemberId,
    incoming: Option<Box<Incoming>>,
}

impl Follower {
    pub(super) fn new(epoch: Epoch, seat: Seat, primary: MemberId, is_in_sync: bool) -> Self {
        Self { epoch, seat, is_in_sync, primary, incoming: None }
    }

    /// Of a copy that is on its way.
    pub(super) fn footprint(&self) -> usize {
        self.incoming.as_ref().map_or(0, |copy| copy.structures.footprint())
    }

    pub(super) fn on_write(
        &self,
        contents: &mut Contents,
        write: &Write,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        // A write that is refused, repeated or out of order gets no answer. A probe will follow.
        let next = Position { epoch: self.epoch, sequence: contents.position.sequence.next() };
        if write.position == next && contents.is_exact() {
            contents.apply(write, conditions, out);
            if contents.trail.holds_back().is_none() {
                self.report(contents, None, conditions, out);
            }
        }
    }

    pub(crate) fn report(
        &self,
        contents: &Contents,
        probe: Option<Probe>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let (position, saved, is_exact) = (contents.position, contents.saved(), contents.is_exact());
        let disk = if contents.trail.is_idle() { DiskState::Sound } else { conditions.disk };
        let standing = Standing { position, saved, is_exact, disk, memory: conditions.memory };
        out.push(Output::Send(self.primary, Message::Holds { epoch: self.epoch, seat: self.seat, standing, probe }));
    }

    pub(super) fn on_chunk(
        &mut self,
        contents: &mut Contents,
        (chunk, reuse): (Chunk, Option<Reuse>),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        let has_no_room = conditions.disk != DiskState::Sound && !contents.trail.is_idle();
        if (chunk.position.epoch, chunk.seat) != (self.epoch, self.seat) || has_no_room {
            return false;
        }
        if chunk.index == 0 {
            // One that has begun is finished, or its start would make room for itself again and again.
            if conditions.memory == Pressure::Full && !self.is_in_sync {
                return false;
            }
            self.incoming = contents.begin_copy(chunk.position, reuse, out).map(Box::new);
        }
        let expected = |copy: &mut Box<Incoming>| (copy.position, copy.next_chunk) == (chunk.position, chunk.index);
        let (Some(mut copy), is_last) = (self.incoming.take_if(expected), chunk.last) else { return false };
        contents.extend_copy(&mut copy, chunk, conditions, out);
        if is_last {
            contents.install(*copy, out);
        } else {
            self.incoming = Some(copy);
        }
        true
    }
}
