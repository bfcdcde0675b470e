use filbert_protocol::{Error, ErrorKind, Name, Reply, SemaphoreOp, Tenant};
use serde::{Deserialize, Serialize};

use super::{Effect, Tenancies, Tenancy};
use crate::structures::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Semaphore {
    /// Below zero if permits were taken away while they were held.
    pub free: i32,
}

impl Tenancies {
    pub(in crate::structures) fn plan_semaphore(&self, name: &Name, op: &SemaphoreOp) -> Plan<Effect> {
        let free = self.semaphores.get(name).map_or(0, |semaphore| semaphore.free);
        let leave = |free| Effect::Semaphore(name.clone(), Some(Semaphore { free }));
        let invalid = |why: &str| Plan::fail(Error::invalid(why));
        // A negative count gives permits back.
        let take = |by: Tenant, tenancy: &Tenancy, count: i32, reply: Reply| match (
            free.checked_sub(count),
            tenancy.permits.get(name).unwrap_or(&0).checked_add(count),
        ) {
            (Some(free), Some(held @ 0..)) => {
                Plan::write(reply, [leave(free), Effect::Permits(by.tenancy, name.clone(), held)])
            }
            (_, Some(..0)) => {
                Plan::fail(Error::new(ErrorKind::IllegalState, "the caller does not hold that many permits"))
            }
            _ => invalid("a semaphore cannot have that many permits"),
        };
        match *op {
            SemaphoreOp::Init { permits: ..0 }
            | SemaphoreOp::Acquire { permits: ..=0, .. }
            | SemaphoreOp::Release { permits: ..=0, .. } => invalid("the number of permits must be positive"),
            SemaphoreOp::Init { .. } if self.semaphores.contains_key(name) => Plan::read(Reply::Flag(false)),
            SemaphoreOp::Init { permits } => Plan::write(Reply::Flag(true), [leave(permits)]),
            SemaphoreOp::Acquire { by, permits, .. } => self.once(by, |tenancy| match permits <= free {
                true => take(by, tenancy, permits, Reply::Flag(true)),
                false => Plan::blocked(Reply::Flag(false)),
            }),
            SemaphoreOp::Release { by, permits } => {
                self.once(by, |tenancy| take(by, tenancy, -permits, Reply::Flag(true)))
            }
            SemaphoreOp::Drain { by } => self.once(by, |tenancy| match free {
                1.. => take(by, tenancy, free, Reply::Int(free)),
                0 => Plan::read(Reply::Int(0)),
                // As in Java, a debt is written off.
                ..0 => Plan::write(Reply::Int(free), [leave(0)]),
            }),
            SemaphoreOp::Change { by, permits } => self.once(by, |_| match free.checked_add(permits) {
                Some(free) => Plan::write(Reply::Flag(true), [leave(free)]),
                None => invalid("a semaphore cannot have that many permits"),
            }),
            SemaphoreOp::Available => Plan::read(Reply::Int(free)),
        }
    }
}
