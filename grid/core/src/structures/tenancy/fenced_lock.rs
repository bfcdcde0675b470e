//! Fenced locks: reentrant locks that one thread holds through its client's tenancy.
//!
//! Each new holder gets a token above all earlier ones, by which other systems can refuse a holder that has been replaced.

use filbert_protocol::{Error, ErrorKind, FencedLockOp, FencingToken, Name, Ownership, Reply, Tenant};

use super::{Effect, Tenancies};
use crate::structures::{Context, KeyLocks, Plan, Planner};

impl Tenancies {
    pub(in crate::structures) fn tokens(&self) -> impl Iterator<Item = (&Name, FencingToken)> {
        self.locks.iter().map(|(name, hold)| (name, hold.token))
    }
}

impl Planner<FencedLockOp> for Tenancies {
    fn plan(&self, name: &Name, op: &FencedLockOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        let hold = self.locks.get(name).copied();
        let own = |by: Tenant| hold.filter(|hold| (hold.tenancy, hold.thread) == (by.tenancy, by.thread));
        match *op {
            FencedLockOp::Lock { by, .. } => self.once(by, |_| {
                let new = Ownership { token: context.token, depth: 0, tenancy: by.tenancy, thread: by.thread };
                let Some(hold) = own(by).or(hold.is_none().then_some(new)) else {
                    return Plan::blocked(Reply::Token(None));
                };
                let deeper = Ownership { depth: hold.depth.saturating_add(1), ..hold };
                Plan::write(Reply::Token(Some(hold.token)), [Effect::Lock(name.clone(), Some(deeper))])
            }),
            FencedLockOp::Unlock { by } => self.once(by, |_| {
                let Some(hold) = own(by) else {
                    return Plan::fail(Error::new(ErrorKind::NotHolder, format!("the caller does not hold `{name}`")));
                };
                let rest = (hold.depth > 1).then(|| Ownership { depth: hold.depth - 1, ..hold });
                Plan::write(Reply::Flag(rest.is_some()), [Effect::Lock(name.clone(), rest)])
            }),
            FencedLockOp::Inspect => Plan::read(Reply::Ownership(hold)),
        }
    }
}
