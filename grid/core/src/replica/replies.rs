//! The replies to a partition's latest writes, by their [`Ticket`]s, so that a repeat gets the first result.
//!
//! It follows RIFL (Lee and others, SOSP 2015). A reply is replicated in the same message as its write, and moves with
//! the partition, but is not kept on disk. Each copy forgets callers by its own clock, long after they have stopped
//! repeating.

use std::time::Duration;

use filbert_protocol::{CallerId, Error, Moment, Reply, Result, Serial, Ticket};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::Revision,
    structures::{Depth, Region},
};

/// A caller is forgotten when it has been idle through so many agings. A pause of this member counts as only one.
const MAX_IDLE: u8 = 4;
const AGE_EVERY: Duration = Duration::from_secs(20);
/// Writes that need a new slot are refused beyond this.
const MAX_SLOTS: usize = 1 << 17;
/// What the replies may hold of user data while the member has too much of that, and what any one may hold.
const SHARE_BYTES: usize = 64 << 10;
const SMALL_REPLY: usize = 256;
/// The largest value fits. A longer reply would hold up all other writes on its way to the followers.
const MAX_REPLY: usize = 2 * filbert_protocol::wire::MAX_MESSAGE;
/// A caller's finished slots are dropped once in so many of its writes, at most.
const DROP_EVERY: u64 = 32;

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
    /// Sorted by id.
    callers: Vec<Caller>,
    /// The partition was lost before this revision, and the replies of that time with it.
    complete_since: Revision,
}

#[derive(Clone, Serialize, Deserialize)]
struct Caller {
    id: CallerId,
    /// Sorted. Those that are known to be finished are dropped now and then.
    slots: Vec<Slot>,
    /// The highest [`Ticket::finished`], and what that was when slots were last dropped.
    finished: u64,
    dropped_at: u64,
    idle: u8,
}

#[derive(Clone, Serialize, Deserialize)]
struct Slot {
    serial: Serial,
    /// `None` once it has been dropped for its size.
    reply: Option<Result<Reply>>,
}

/// The reply to one write, as it goes to the followers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Completion {
    pub(super) caller: CallerId,
    pub(super) serial: Serial,
    finished: u64,
    /// `None` if it is too large to keep.
    reply: Option<Result<Reply>>,
}

impl Completion {
    #[inline]
    pub(super) fn new(&Ticket { caller, serial, finished, .. }: &Ticket, reply: &Result<Reply>) -> Self {
        let is_too_large = reply.as_ref().is_ok_and(|reply| reply.size() > MAX_REPLY);
        Self { caller, serial, finished, reply: (!is_too_large).then(|| reply.clone()) }
    }

    pub(super) fn size(&self) -> usize {
        if let Some(Ok(reply)) = &self.reply { reply.size() } else { 0 }
    }
}

impl Replies {
    /// What to answer instead of running the write, if it may have run before.
    #[inline]
    pub(super) fn find(&self, &Ticket { caller, serial, in_doubt_since, .. }: &Ticket) -> Option<Result<Reply>> {
        let caller = self.caller(caller);
        match caller.and_then(|caller| caller.slot(serial)) {
            Some(Slot { serial: kept, reply: Some(reply) }) if *kept == serial => Some(reply.clone()),
            _ if caller.is_some_and(|it| it.has(serial)) => Some(Err(Error::unknowable("its reply is no longer kept"))),
            _ if in_doubt_since.is_some_and(|since| Revision(since) < self.contents.complete_since) => {
                Some(Err(Error::unknowable("the write was under way when every copy of its partition went down")))
            }
            _ => None,
        }
    }

    /// Whether this write has been answered, or its caller has finished with it.
    #[inline]
    pub(super) fn has(&self, caller: CallerId, serial: Serial) -> bool {
        self.caller(caller).is_some_and(|caller| caller.has(serial))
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
        let Completion { caller, serial, finished, reply } = completion;
        let place = self.place_of(caller).unwrap_or_else(|place| {
            let new = Caller { id: caller, slots: Vec::with_capacity(1), finished: 0, dropped_at: 0, idle: 0 };
            self.contents.callers.insert(place, new);
            place
        });
        let caller = &mut self.contents.callers[place];
        let slot = Slot { serial, reply };
        self.bytes += size;
        match caller.place_of(serial) {
            Ok(place) => self.bytes -= std::mem::replace(&mut caller.slots[place], slot).size(),
            Err(place) => {
                caller.slots.insert(place, slot);
                self.slots += 1;
            }
        }
        caller.idle = 0;

        // Seldom enough that a caller with many slots pays no more for each write. A few are soon used again.
        caller.finished = caller.finished.max(finished.min(serial.number.saturating_sub(1)));
        let slots = caller.slots.len() as u64;
        if slots > 1 && caller.finished.saturating_sub(caller.dropped_at) >= slots.max(DROP_EVERY) {
            caller.dropped_at = caller.finished;
            for slot in caller.slots.extract_if(.., |slot| slot.serial.number <= caller.finished) {
                self.bytes -= slot.size();
                self.slots -= 1;
            }
            caller.slots.shrink_to(caller.slots.len() * 4);
        }
    }

    /// Forgets idle callers, and large replies if the member `is_crowded`.
    pub(super) fn sweep(&mut self, now: Moment, is_crowded: bool) {
        if is_crowded {
            self.drop_large();
        }
        if now - *self.aged.get_or_insert(now) >= AGE_EVERY {
            let mut contents = std::mem::take(&mut self.contents);
            contents.callers.iter_mut().for_each(|caller| caller.idle = caller.idle.saturating_add(1));
            contents.callers.retain(|caller| caller.idle < MAX_IDLE);
            contents.callers.shrink_to_fit();
            *self = Self { aged: Some(now), ..contents.into() };
        }
    }

    /// Notes that the partition has gone on without the replies from before this revision.
    pub(super) fn restart_at(&mut self, revision: Revision) {
        *self = Contents { callers: Vec::new(), complete_since: revision }.into();
    }

    /// How much user data the replies hold.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// What keeping a reply in this slot will touch: the callers, the caller's slots, and the reply that is replaced.
    #[inline]
    pub(super) fn locate(&self, caller: CallerId, serial: Serial, depth: Depth) -> Option<Region> {
        match depth {
            Depth::Leaf => Some(Region::of(&self.contents.callers)),
            Depth::Slots => Some(Region::of(&self.caller(caller)?.slots)),
            Depth::Record => Region::of_reply(self.slot(caller, serial)?.reply.as_ref()?.as_ref().ok()?),
        }
    }

    #[inline]
    fn place_of(&self, caller: CallerId) -> Result<usize, usize> {
        self.contents.callers.binary_search_by_key(&caller, |caller| caller.id)
    }

    #[inline]
    fn caller(&self, caller: CallerId) -> Option<&Caller> {
        self.place_of(caller).ok().map(|place| &self.contents.callers[place])
    }

    #[inline]
    fn slot(&self, caller: CallerId, serial: Serial) -> Option<&Slot> {
        self.caller(caller)?.slot(serial)
    }

    fn drop_large(&mut self) {
        if self.bytes > SHARE_BYTES {
            let slots = self.contents.callers.iter_mut().flat_map(|caller| &mut caller.slots);
            for slot in slots.filter(|slot| slot.size() > SMALL_REPLY) {
                self.bytes -= slot.size();
                slot.reply = None;
            }
        }
    }
}

impl Caller {
    #[inline]
    fn has(&self, serial: Serial) -> bool {
        self.finished >= serial.number || self.slot(serial).is_some_and(|slot| slot.serial.number >= serial.number)
    }

    #[inline]
    fn place_of(&self, serial: Serial) -> Result<usize, usize> {
        self.slots.binary_search_by_key(&serial.slot, |slot| slot.serial.slot)
    }

    #[inline]
    fn slot(&self, serial: Serial) -> Option<&Slot> {
        self.place_of(serial).ok().map(|place| &self.slots[place])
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
        let slots = || contents.callers.iter().flat_map(|caller| &caller.slots);
        Self { slots: slots().count(), bytes: slots().map(Slot::size).sum(), aged: None, contents }
    }
}

impl From<Replies> for Contents {
    fn from(replies: Replies) -> Self {
        replies.contents
    }
}
