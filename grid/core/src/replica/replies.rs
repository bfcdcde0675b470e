//! The replies to a partition's latest writes, by their [`Ticket`]s, so that a repeat gets the first result.
//!
//! It follows RIFL (Lee and others, SOSP 2015). A reply is replicated in the same message as its write, and moves with
//! the partition, but is not kept on disk. Each copy forgets callers by its own clock, long after they have stopped
//! repeating.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{CallerId, Error, Moment, Reply, Result, Serial, Ticket};
use serde::{Deserialize, Serialize};

use crate::cluster::Revision;

/// A caller is forgotten when it has been idle through so many agings. A pause of this member counts as only one.
const MAX_IDLE: u8 = 4;
const AGE_EVERY: Duration = Duration::from_secs(20);
/// Writes that need a new slot are refused beyond this.
const MAX_SLOTS: usize = 1 << 17;
/// What the replies may hold of user data while the member has too much of that, and what any one may hold.
const SHARE_BYTES: usize = 64 << 10;
const SMALL_REPLY: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Contents", into = "Contents")]
pub struct Replies {
    contents: Contents,
    slots: usize,
    /// Of user data.
    bytes: usize,
    aged: Option<Moment>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Contents {
    callers: BTreeMap<CallerId, Caller>,
    /// The partition was lost before this revision, and the replies of that time with it.
    complete_since: Revision,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Caller {
    slots: Vec<Slot>,
    /// No slot from this one on has a reply.
    used: u16,
    idle: u8,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Slot {
    number: u64,
    /// `None` once it has been acknowledged, or dropped for its size.
    reply: Option<Result<Reply>>,
}

/// The reply to one write, as it goes to the followers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Completion {
    caller: CallerId,
    serial: Serial,
    slots_in_use: u16,
    reply: Result<Reply>,
}

impl Completion {
    #[inline]
    pub(super) fn new(&Ticket { caller, serial, slots_in_use, .. }: &Ticket, reply: &Result<Reply>) -> Self {
        Self { caller, serial, slots_in_use, reply: reply.clone() }
    }

    pub(super) fn size(&self) -> usize {
        self.reply.as_ref().map_or(0, Reply::size)
    }
}

impl Replies {
    /// What to answer instead of running the write, if it may have run before.
    #[inline]
    pub(super) fn find(&self, &Ticket { caller, serial, in_doubt_since, .. }: &Ticket) -> Option<Result<Reply>> {
        match self.slot(caller, serial) {
            Some(Slot { number, reply: Some(reply) }) if *number == serial.number => Some(reply.clone()),
            Some(slot) if slot.number >= serial.number => Some(Err(Error::unknowable("its reply is no longer kept"))),
            _ if in_doubt_since.is_some_and(|since| Revision(since) < self.contents.complete_since) => {
                Some(Err(Error::unknowable("the write was under way when every copy of its partition went down")))
            }
            _ => None,
        }
    }

    /// Whether this write, or a later one in its slot, has been answered.
    #[inline]
    pub(super) fn has(&self, caller: CallerId, serial: Serial) -> bool {
        self.slot(caller, serial).is_some_and(|slot| slot.number >= serial.number)
    }

    #[inline]
    pub(super) fn has_room_for(&self, &Ticket { caller, serial, .. }: &Ticket) -> bool {
        serial.slot < Ticket::MAX_SLOTS && (self.slots < MAX_SLOTS || self.slot(caller, serial).is_some())
    }

    /// `is_crowded` says that the replies of all the member's partitions hold too much.
    #[inline]
    pub(super) fn insert(&mut self, completion: Completion, is_crowded: bool) {
        let size = completion.size();
        if is_crowded && size > SMALL_REPLY {
            self.drop_large();
        }
        let Completion { caller, serial, slots_in_use, reply } = completion;
        let caller = self.contents.callers.entry(caller).or_default();
        let place = usize::from(serial.slot);
        if caller.slots.len() <= place {
            self.slots += place + 1 - caller.slots.len();
            caller.slots.resize_with(place + 1, Slot::default);
        }
        let replaced = std::mem::replace(&mut caller.slots[place], Slot { number: serial.number, reply: Some(reply) });
        self.bytes = self.bytes + size - replaced.size();
        caller.idle = 0;

        let in_use = slots_in_use.max(serial.slot.saturating_add(1));
        let unused = in_use..std::mem::replace(&mut caller.used, in_use);
        for (place, slot) in unused.zip(caller.slots.iter_mut().skip(in_use.into())) {
            if slot.number < serial.number {
                self.bytes -= slot.size();
                slot.reply = None;
            } else {
                caller.used = place + 1;
            }
        }
    }

    /// Forgets idle callers, and large replies if the member `is_crowded`.
    pub(super) fn sweep(&mut self, now: Moment, is_crowded: bool) {
        if is_crowded {
            self.drop_large();
        }
        if now - *self.aged.get_or_insert(now) >= AGE_EVERY {
            let mut contents = std::mem::take(&mut self.contents);
            contents.callers.values_mut().for_each(|caller| caller.idle = caller.idle.saturating_add(1));
            contents.callers.retain(|_, caller| caller.idle < MAX_IDLE);
            *self = Self { aged: Some(now), ..contents.into() };
        }
    }

    /// Notes that the partition has gone on without the replies from before this revision.
    pub(super) fn restart_at(&mut self, revision: Revision) {
        *self = Contents { callers: BTreeMap::new(), complete_since: revision }.into();
    }

    /// How much user data the replies hold.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    fn slot(&self, caller: CallerId, serial: Serial) -> Option<&Slot> {
        self.contents.callers.get(&caller)?.slots.get(usize::from(serial.slot))
    }

    fn drop_large(&mut self) {
        if self.bytes > SHARE_BYTES {
            let slots = self.contents.callers.values_mut().flat_map(|caller| &mut caller.slots);
            for slot in slots.filter(|slot| slot.size() > SMALL_REPLY) {
                self.bytes -= slot.size();
                slot.reply = None;
            }
        }
    }
}

impl Slot {
    #[inline]
    fn size(&self) -> usize {
        if let Some(Ok(reply)) = &self.reply { reply.size() } else { 0 }
    }
}

impl From<Contents> for Replies {
    fn from(contents: Contents) -> Self {
        let slots = || contents.callers.values().flat_map(|caller| &caller.slots);
        Self { slots: slots().count(), bytes: slots().map(Slot::size).sum(), aged: None, contents }
    }
}

impl From<Replies> for Contents {
    fn from(replies: Replies) -> Self {
        replies.contents
    }
}
