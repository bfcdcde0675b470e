//! Queues. An offer to a full queue and a poll of an empty one are *blocked*, so the primary can let their callers wait.

use std::mem::replace;

use filbert_protocol::{Error, ErrorKind, Kind, Name, QueueOp, Reply};

use super::{Effect, Frame, Sequence, Sequences};
use crate::structures::{Context, KeyLocks, Plan, Planner};

/// The capacity of an unbounded queue, which is the most that a client can count.
const MAX_CAPACITY: u32 = i32::MAX as u32;
/// A drain stops at this size, since the items of a reply that is too large to send would be lost.
const MAX_DRAIN_BYTES: usize = 64 << 20;

impl Planner<QueueOp> for Sequences {
    fn plan(&self, name: &Name, op: &QueueOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        self.with(Kind::Queue, name, |queue| queue.plan_queue(op, queue.room(name, context)))
    }
}

impl Sequences {
    pub(in crate::structures) fn room_in_queue(&self, name: &Name, context: Context) -> usize {
        self.with(Kind::Queue, name, |queue| queue.room(name, context))
    }
}

impl Sequence {
    fn room(&self, name: &Name, context: Context) -> usize {
        let setting = Some(context.settings.capacity.of(name)).filter(|&capacity| capacity > 0);
        (self.frame.capacity.or(setting).unwrap_or(MAX_CAPACITY) as usize).saturating_sub(self.items.len())
    }

    fn plan_queue(&self, op: &QueueOp, room: usize) -> Plan<Effect> {
        let size = self.items.len();
        let first = || self.items.front().cloned();
        match op {
            QueueOp::Offer { .. } if room == 0 => Plan::blocked(Reply::Flag(false)),
            QueueOp::Offer { item, .. } => Plan::write(Reply::Flag(true), [Effect::Append(item.clone())]),
            QueueOp::AddAll { items } if items.len() > room => Plan::fail(Error::new(
                ErrorKind::IllegalState,
                format!("the queue has room for only {room} more items"),
            )),
            QueueOp::AddAll { items } => Plan::write(Reply::Flag(true), self.appending(items)),
            QueueOp::Poll { .. } if size == 0 => Plan::blocked(Reply::Value(None)),
            QueueOp::Poll { .. } => Plan::write(Reply::Value(first()), self.removal_of_first(1)),
            QueueOp::Drain { limit } => {
                let sums = self.items.iter().scan(0, |bytes, item| Some(replace(bytes, *bytes + item.size() + 8)));
                let limit = usize::try_from(*limit).unwrap_or(size);
                let count = sums.take(limit).take_while(|&before| before < MAX_DRAIN_BYTES).count();
                Plan::write(Reply::Values(self.slice(0..count)), self.removal_of_first(count))
            }
            QueueOp::SetCapacity { capacity: capacity @ 1..=MAX_CAPACITY } => {
                Plan::write(Reply::Done, [Effect::Reframe(Frame { capacity: Some(*capacity), ..self.frame })])
            }
            QueueOp::SetCapacity { .. } => {
                Plan::fail(Error::invalid(format!("a capacity must be from 1 to {MAX_CAPACITY}")))
            }
            QueueOp::Peek => Plan::read(Reply::Value(first())),
            QueueOp::RemainingCapacity => Plan::read(Reply::Count(room as u64)),
            QueueOp::Remove { item } => self.remove(item),
            QueueOp::RemoveAll { items } => self.remove_or_retain(items, false),
            QueueOp::RetainAll { items } => self.remove_or_retain(items, true),
            QueueOp::Contains { item } => self.contains_all(std::slice::from_ref(item)),
            QueueOp::ContainsAll { items } => self.contains_all(items),
            QueueOp::Items => self.all(),
            QueueOp::Size => Plan::read(Reply::Count(size as u64)),
            QueueOp::IsEmpty => Plan::read(Reply::Flag(size == 0)),
            QueueOp::Clear => self.clear(),
        }
    }
}
