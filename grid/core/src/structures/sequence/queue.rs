use std::mem::replace;

use filbert_protocol::{Error, ErrorKind, QueueOp, Reply};

use super::{Effect, Frame, Sequence};
use crate::structures::Plan;

/// The most that a client can count.
const CAPACITY: u32 = i32::MAX as u32;
/// A drain stops at this, since items that are too many for a reply would be lost.
const MAX_DRAIN_BYTES: usize = 64 << 20;

impl Sequence {
    pub(in crate::structures) fn as_queue(&self, op: &QueueOp, setting: Option<u32>) -> Plan<Effect> {
        let (size, first) = (self.items.len(), || self.items.front().cloned());
        let room = (self.frame.capacity.or(setting).unwrap_or(CAPACITY) as usize).saturating_sub(size);
        match op {
            QueueOp::Offer { .. } if room == 0 => Plan::blocked(Reply::Flag(false)),
            QueueOp::Offer { item, .. } => Plan::write(Reply::Flag(true), [Effect::Append(item.clone())]),
            QueueOp::AddAll { items } if items.len() > room => Plan::fail(Error::new(
                ErrorKind::IllegalState,
                format!("the queue has room for only {room} more items"),
            )),
            QueueOp::AddAll { items } => Plan::write(Reply::Flag(true), items.iter().cloned().map(Effect::Append)),
            QueueOp::Poll { .. } if size == 0 => Plan::blocked(Reply::Value(None)),
            QueueOp::Poll { .. } => Plan::write(Reply::Value(first()), self.removal_of_first(1)),
            QueueOp::Drain { limit } => {
                let sums = self.items.iter().scan(0, |bytes, item| Some(replace(bytes, *bytes + item.size() + 8)));
                let limit = usize::try_from(*limit).unwrap_or(size);
                let count = sums.take(limit).take_while(|&before| before < MAX_DRAIN_BYTES).count();
                Plan::write(Reply::Values(self.stretch(0..count)), self.removal_of_first(count))
            }
            QueueOp::SetCapacity { capacity: capacity @ 1..=CAPACITY } => {
                Plan::write(Reply::Done, [Effect::Reframe(Frame { capacity: Some(*capacity), ..self.frame })])
            }
            QueueOp::SetCapacity { .. } => {
                Plan::fail(Error::invalid(format!("a capacity must be from 1 to {CAPACITY}")))
            }
            QueueOp::Peek => Plan::read(Reply::Value(first())),
            QueueOp::RemainingCapacity => Plan::read(Reply::Count(room as u64)),
            QueueOp::Remove { item } => self.remove(item),
            QueueOp::RemoveAll { items } => self.sift(items, false),
            QueueOp::RetainAll { items } => self.sift(items, true),
            QueueOp::Contains { item } => self.contains_all(std::slice::from_ref(item)),
            QueueOp::ContainsAll { items } => self.contains_all(items),
            QueueOp::Items => self.all(),
            QueueOp::Size => Plan::read(Reply::Count(size as u64)),
            QueueOp::IsEmpty => Plan::read(Reply::Flag(size == 0)),
            QueueOp::Clear => self.clear(),
        }
    }
}
