//! Ringbuffers, which number their items from zero and drop the oldest to make room.
//!
//! A read removes nothing, so each reader keeps its own place. A reliable topic stores its messages in one.
//!
//! An item whose TTL has run out is hidden at once, and dropped by the next add.

use std::{cmp::Ordering, time::Duration};

use filbert_protocol::{Data, Error, ErrorKind, Kind, Moment, Name, Reply, RingOp};

use super::{Effect, Frame, Sequence, Sequences};
use crate::{
    settings::DEFAULT_RING_CAPACITY,
    structures::{Context, KeyLocks, Plan, Planner},
};

/// Hazelcast's limit on one read.
const MAX_READ: u32 = 1000;

/// What a ringbuffer keeps, and what time it is.
#[derive(Clone, Copy)]
pub(super) struct Retention {
    pub capacity: u32,
    /// Zero is none.
    pub ttl: Duration,
    pub now: Moment,
}

impl Planner<RingOp> for Sequences {
    fn plan(&self, name: &Name, op: &RingOp, Context { settings, now, .. }: Context, _: &KeyLocks) -> Plan<Effect> {
        let setting = Some(settings.capacity.of_ringbuffer(name)).filter(|&capacity| capacity > 0);
        self.with(Kind::Ringbuffer, name, |ring| {
            let capacity = ring.frame.capacity.or(setting).unwrap_or(DEFAULT_RING_CAPACITY);
            let retention = Retention { capacity, ttl: settings.ring_ttl.of_ringbuffer(name), now };
            ring.plan_ring(op, retention, settings.fetch_bytes)
        })
    }
}

impl Sequence {
    pub(super) fn plan_ring(&self, op: &RingOp, retention: Retention, page_bytes: u64) -> Plan<Effect> {
        let capacity = retention.capacity;
        let head = self.head(retention);
        let next = self.next();
        let place = |sequence: i64| (sequence - self.frame.head) as usize;
        let room = (i64::from(capacity) - if retention.ttl.is_zero() { 0 } else { next - head }).max(0);
        let number = |number| Plan::read(Reply::Long(number));
        let invalid = |why: String| Plan::fail(Error::invalid(why));
        let add = |items: &[Data], overflow: i32| match items.len() as i64 {
            // Items from before there was a TTL must get one, or they would keep these out for ever.
            count if overflow != 0 && count > room => Plan::write(Reply::Long(-1), self.expiry(next, retention)),
            count => Plan::write(Reply::Long(next + count - 1), self.push(items, self.frame, retention)),
        };
        match *op {
            RingOp::Add { ref item, overflow } => add(std::slice::from_ref(item), overflow),
            RingOp::AddAll { ref items, overflow } => add(items, overflow),
            RingOp::SetCapacity { capacity: 0 } => invalid("a ringbuffer must keep at least one item".into()),
            RingOp::SetCapacity { capacity } => {
                let frame = Frame { capacity: Some(capacity), ..self.frame };
                Plan::write(Reply::Done, self.push(&[], frame, Retention { capacity, ..retention }))
            }
            RingOp::Read { sequence } if sequence < head => {
                let message = format!("sequence {sequence} has been overwritten; the oldest is {head}");
                Plan::fail(Error::new(ErrorKind::Overwritten, message))
            }
            RingOp::Read { sequence } if sequence > next => {
                invalid(format!("sequence {sequence} is beyond the next, {next}"))
            }
            RingOp::Read { sequence } if sequence == next => Plan::blocked(Reply::Value(None)),
            RingOp::Read { sequence } => Plan::read(Reply::Value(self.items.get(place(sequence)).cloned())),
            RingOp::ReadMany { filter: Some(ref filter), .. } if !filter.is_null() => {
                Plan::fail(Error::missing_feature("ringbuffer filters"))
            }
            RingOp::ReadMany { least, most, .. } if least > most.min(capacity).min(MAX_READ) => {
                invalid(format!("cannot wait for {least} items, with at most {most} and a capacity of {capacity}"))
            }
            RingOp::ReadMany { from, least, most, .. } => {
                let first = from.clamp(head, next);
                let end = next.min(first + i64::from(most.min(MAX_READ)));
                // A reader who is ahead, as after a restart of the cluster, must hear of it at once.
                if end - first < least.into() && from <= next {
                    return Plan::blocked(Reply::RingItems(Vec::new(), first));
                }
                let mut items = self.slice(place(first)..place(end));
                let mut bytes = 0;
                let fitting = items.iter().take_while(|item| {
                    bytes += item.size() as u64;
                    bytes <= page_bytes
                });
                items.truncate(fitting.count().max(least.max(1) as usize));
                let end = first + items.len() as i64;
                Plan::read(Reply::RingItems(items, end))
            }
            RingOp::Head => number(head),
            RingOp::Tail => number(next - 1),
            RingOp::Size => number(next - head),
            RingOp::Capacity => number(capacity.into()),
            RingOp::RemainingCapacity => number(room),
        }
    }

    /// The sequence of the oldest item that has not expired.
    pub(super) fn head(&self, Retention { ttl, now, .. }: Retention) -> i64 {
        let is_past = |&(_, deadline): &(i64, Moment)| if deadline <= now { Ordering::Less } else { Ordering::Greater };
        let (Ok(expired) | Err(expired)) = self.deadlines.binary_search_by(is_past);
        let last = expired.checked_sub(1).filter(|_| !ttl.is_zero()).map(|at| self.deadlines[at].0);
        last.map_or(self.frame.head, |last| last.clamp(self.frame.head, self.next()))
    }

    pub(super) fn next(&self) -> i64 {
        self.frame.head + self.items.len() as i64
    }

    /// The effects that append items, and drop the oldest that have expired or then do not fit.
    pub(super) fn push(
        &self,
        items: &[Data],
        frame: Frame,
        retention: Retention,
    ) -> impl Iterator<Item = Effect> + use<> {
        let overflowing = (self.items.len() + items.len()).saturating_sub(retention.capacity as usize);
        let count = overflowing.max((self.head(retention) - frame.head) as usize);
        let frame = Frame { head: frame.head + count as i64, ..frame };
        let rest = (frame != self.frame).then_some([Effect::Reframe(frame), Effect::Remove { at: 0, count }]);
        let expiry = self.expiry(self.next() + items.len() as i64, retention);
        self.appending(items).into_iter().chain(rest.into_iter().flatten()).chain(expiry)
    }

    /// The effect that gives the TTL to the items before a sequence, if some of them lack it.
    fn expiry(&self, before: i64, Retention { ttl, .. }: Retention) -> Option<Effect> {
        let timed = self.deadlines.back().map_or(self.frame.head, |&(last, _)| last);
        (!ttl.is_zero() && timed < before).then_some(Effect::Expire { before, after: ttl })
    }
}
