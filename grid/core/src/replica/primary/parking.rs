//! The keys for which a worker is running the user's code.
//!
//! A job parks its key, so that other writes to it wait, and ends with a commit. Only the primary knows of this. So a
//! commit that finds its key no longer parked, after a failover or once its lease has run out, changes nothing, and
//! the job begins again. The exception is a job that has left an intent, since its store may have the write by then.

use std::collections::BTreeMap;

use filbert_protocol::{Data, KeyLockOp, Kind, Moment, Name, ParkOp, Reply, Request, Result, Structure};

use super::Primary;
use crate::{
    replica::{Conditions, Output, contents::Contents},
    structures::{Effect, Plan},
};

#[derive(Default)]
pub(super) struct ParkedKeys(BTreeMap<(Name, Data), Parking>);

struct Parking {
    job: u64,
    until: Moment,
}

impl ParkedKeys {
    /// The job for which a key is parked.
    pub(super) fn job(&self, map: &Name, key: &Data, now: Moment) -> Option<u64> {
        self.0.get(&(map.clone(), key.clone())).filter(|parking| now < parking.until).map(|parking| parking.job)
    }

    /// Whether the request must wait for a job. Whatever waits for a key's lock does, and so does taking that lock.
    #[inline]
    pub(super) fn hold_up(&self, request: &Request, now: Moment) -> bool {
        match request {
            _ if self.0.is_empty() => false,
            Request::Map(map, op) => op.guarded().is_some_and(|(key, _)| self.job(map, key, now).is_some()),
            Request::KeyLock(Structure { kind: Kind::Map, name }, KeyLockOp::Lock { key, .. }) => {
                self.job(name, key, now).is_some()
            }
            Request::Park(map, ParkOp::Park { key, job, .. }) => self.job(map, key, now).is_some_and(|it| it != *job),
            _ => false,
        }
    }

    /// Forgets those whose leases have run out, and says whether there were any.
    pub(super) fn drop_lapsed(&mut self, now: Moment) -> bool {
        self.0.extract_if(.., |_, parking| parking.until <= now).count() > 0
    }
}

impl Primary {
    pub(super) fn plan_parking(
        &mut self,
        contents: &Contents,
        (request, map, op): (&Request, &Name, &ParkOp),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        if let ParkOp::Commit { key, job, .. } | ParkOp::Intend { key, job, .. } = op
            && self.parked.job(map, key, conditions.now) != Some(*job)
            && !contents.structures.has_intent(map, key, *job)
        {
            return Ok(Plan::read(Reply::Flag(false)));
        }
        // A commit that is refused here keeps its key, so that it can be tried again.
        let plan = self.admit(contents, request, conditions, out)?;
        let place = (map.clone(), op.key().clone());
        match *op {
            ParkOp::Park { .. } if plan.blocked => {}
            ParkOp::Park { job, lease, .. } | ParkOp::Intend { job, lease, .. } => {
                _ = self.parked.0.insert(place, Parking { job, until: conditions.now + lease })
            }
            ParkOp::Commit { .. } => _ = self.parked.0.remove(&place),
        }
        Ok(plan)
    }
}
