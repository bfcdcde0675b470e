//! Semaphores, whose permits are held through tenancies and come back when those end. A caller without one
//! holds nothing, and may release any number.

use filbert_protocol::{Error, ErrorKind, Name, Reply, SemaphoreOp, TenancyId, Tenant};
use serde::{Deserialize, Serialize};

use super::{Effect, Tenancies, Tenancy};
use crate::structures::{Context, KeyLocks, Plan, Planner};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Semaphore {
    /// Below zero if permits were taken away while they were held.
    pub free: i32,
}

impl Planner<SemaphoreOp> for Tenancies {
    fn plan(&self, name: &Name, op: &SemaphoreOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        let free = self.semaphores.get(name).map_or(0, |semaphore| semaphore.free);
        let set_free = |free| Effect::Semaphore(name.clone(), Some(Semaphore { free }));
        let invalid = |why: &str| Plan::fail(Error::invalid(why));
        // A negative count gives permits back.
        let take = |by: Tenant, tenancy: &Tenancy, count: i32, reply: Reply| match (
            free.checked_sub(count),
            tenancy.permits.get(name).unwrap_or(&0).checked_add(count),
        ) {
            (Some(free), _) if by.tenancy == TenancyId::NONE => Plan::write(reply, [set_free(free)]),
            (None, _) if by.tenancy == TenancyId::NONE => invalid("a semaphore cannot have that many permits"),
            (Some(free), Some(held @ 0..)) => {
                Plan::write(reply, [set_free(free), Effect::Permits(by.tenancy, name.clone(), held)])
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
            SemaphoreOp::Init { permits } => Plan::write(Reply::Flag(true), [set_free(permits)]),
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
                // As in Java, draining a negative count sets it to zero.
                ..0 => Plan::write(Reply::Int(free), [set_free(0)]),
            }),
            SemaphoreOp::Change { by, permits } => self.once(by, |_| match free.checked_add(permits) {
                Some(free) => Plan::write(Reply::Flag(true), [set_free(free)]),
                None => invalid("a semaphore cannot have that many permits"),
            }),
            SemaphoreOp::Available => Plan::read(Reply::Int(free)),
        }
    }
}
