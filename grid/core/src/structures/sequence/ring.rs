//! Ringbuffers, which number their items from zero and drop the oldest to make room.
//!
//! A read removes nothing, so each reader keeps its own place. A reliable topic stores its messages in one.

use filbert_protocol::{Data, Error, ErrorKind, Kind, Name, Reply, RingOp};

use super::{Effect, Frame, Sequence, Sequences};
use crate::{
    settings::DEFAULT_RING_CAPACITY,
    structures::{Context, KeyLocks, Plan, Planner},
};

/// Hazelcast's limit on one read.
const MAX_READ: u32 = 1000;

impl Planner<RingOp> for Sequences {
    fn plan(&self, name: &Name, op: &RingOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        let setting = Some(context.settings.capacity.of_ringbuffer(name)).filter(|&capacity| capacity > 0);
        self.with(Kind::Ringbuffer, name, |ring| ring.plan_ring(op, setting, context.settings.fetch_bytes))
    }
}

impl Sequence {
    fn plan_ring(&self, op: &RingOp, setting: Option<u32>, page_bytes: u64) -> Plan<Effect> {
        let head = self.frame.head;
        let capacity = self.frame.capacity.or(setting).unwrap_or(DEFAULT_RING_CAPACITY);
        let next = head + self.items.len() as i64;
        let number = |number| Plan::read(Reply::Long(number));
        let invalid = |why: String| Plan::fail(Error::invalid(why));
        match *op {
            RingOp::Add { ref item } => self.push(std::slice::from_ref(item), Reply::Long(next), self.frame, capacity),
            RingOp::AddAll { ref items, overflow } if overflow != 0 && items.len() > capacity as usize => number(-1),
            RingOp::AddAll { ref items, .. } => {
                self.push(items, Reply::Long(next + items.len() as i64 - 1), self.frame, capacity)
            }
            RingOp::SetCapacity { capacity: 0 } => invalid("a ringbuffer must keep at least one item".into()),
            RingOp::SetCapacity { capacity } => {
                self.push(&[], Reply::Done, Frame { head, capacity: Some(capacity) }, capacity)
            }
            RingOp::Read { sequence } if sequence < head => {
                let message = format!("sequence {sequence} has been overwritten; the oldest is {head}");
                Plan::fail(Error::new(ErrorKind::Overwritten, message))
            }
            RingOp::Read { sequence } if sequence > next => {
                invalid(format!("sequence {sequence} is beyond the next, {next}"))
            }
            RingOp::Read { sequence } if sequence == next => Plan::blocked(Reply::Value(None)),
            RingOp::Read { sequence } => Plan::read(Reply::Value(self.items.get((sequence - head) as usize).cloned())),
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
                let mut items = self.slice((first - head) as usize..(end - head) as usize);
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
        }
    }

    /// Appends items, and drops the oldest that then do not fit.
    fn push(&self, items: &[Data], reply: Reply, frame: Frame, capacity: u32) -> Plan<Effect> {
        let count = (self.items.len() + items.len()).saturating_sub(capacity as usize);
        let frame = Frame { head: frame.head + count as i64, ..frame };
        let rest = (frame != self.frame).then_some([Effect::Reframe(frame), Effect::Remove { at: 0, count }]);
        Plan::write(reply, self.appending(items).into_iter().chain(rest.into_iter().flatten()))
    }
}
