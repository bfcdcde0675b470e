//! Where in memory a step of a replica will go, so that the processor can load it ahead of time.
//!
//! Successive requests go to different partitions, so little of what they touch is in the cache. A batch of steps that
//! is located first waits for all its misses together. These are only hints, and a wrong one does no harm.

use filbert_protocol::{CallerId, Request, Serial, Ticket};

use super::{Replica, message::Message};
use crate::structures::{Depth, Lookup, Region};

/// What one request or message will touch.
#[derive(Clone, Copy, Default)]
pub struct Visit<'a> {
    entry: Option<Lookup<'a>>,
    /// Where its reply will be kept.
    slot: Option<(CallerId, Serial)>,
    /// The end of the primary's queues that it works on.
    end: Option<End>,
}

/// A write joins the log and the deferred replies at the back, and its acknowledgement takes it from the front.
#[derive(Clone, Copy)]
pub(super) enum End {
    Front,
    Back,
}

impl<'a> Visit<'a> {
    #[inline]
    pub fn of_request(request: &'a Request, ticket: Option<&Ticket>) -> Self {
        Self {
            entry: Lookup::of_request(request),
            slot: ticket.map(|ticket| (ticket.caller, ticket.serial)),
            end: (!request.is_read()).then_some(End::Back),
        }
    }

    #[inline]
    pub fn of_message(message: &'a Message) -> Self {
        match message {
            Message::Write(write) => Self {
                entry: write.effects.first().and_then(Lookup::of_effect),
                slot: write.completion.as_ref().map(|completion| (completion.caller, completion.serial)),
                end: None,
            },
            Message::Ack(_) => Self { end: Some(End::Front), ..Self::default() },
            Message::Probe(..) | Message::Published(_) => Self::default(),
        }
    }

    /// Adds the regions of this depth, and says whether there may be any deeper.
    #[inline]
    pub fn locate(&mut self, replica: &Replica, depth: Depth, regions: &mut impl Extend<Region>) -> bool {
        let entry = self.entry.and_then(|entry| entry.locate(replica.structures(), depth));
        let slot = self.slot.and_then(|(caller, serial)| replica.contents.replies.locate(caller, serial, depth));
        regions.extend(entry.into_iter().chain(slot));
        self.entry = entry.and(self.entry);
        self.slot = slot.and(self.slot);
        self.end = self.end.filter(|&end| replica.as_primary().is_some_and(|it| it.locate(end, depth, regions)));
        self.entry.is_some() || self.slot.is_some() || self.end.is_some()
    }
}
