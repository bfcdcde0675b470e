//! Counters, and what Hazelcast calls its CP structures.
//!
//! A CP structure is named `name@group`, so it lives in its group's partition, beside the
//! tenancies that hold its locks and permits. A tenancy is what Hazelcast calls a CP session.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Access, Description, FOREVER, Family, Payload, Route};
use crate::{Data, Name, TenancyId};

/// Who asks for a lock or a permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenant {
    pub tenancy: TenancyId,
    pub thread: i64,
    /// The same when the request is repeated.
    pub invocation: Uuid,
}

/// An operation on a group's tenancies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TenancyOp {
    /// Begins a tenancy, and answers its id and terms.
    Open { client: String },
    /// Starts its lease afresh.
    Renew { tenancy: TenancyId },
    /// Ends it, which frees all that it holds. Answers whether it still lasted.
    Close { tenancy: TenancyId },
    /// Answers a number that no other thread gets.
    NewThreadId,
}

/// An operation on a reentrant lock that is held through a tenancy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FencedLockOp {
    /// Takes the lock, waiting up to `wait` for it. Answers the token, if it did.
    Lock { by: Tenant, wait: Duration },
    /// Undoes one `Lock`, and answers whether the caller still holds it.
    Unlock { by: Tenant },
    /// Answers who holds it.
    Inspect,
}

/// An operation on a semaphore, whose permits are held through tenancies, or else by [nobody](TenancyId::NONE).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SemaphoreOp {
    /// Gives it its first permits, and answers whether it had had none.
    Init { permits: i32 },
    /// Takes permits, and answers whether it did. A negative wait is for ever.
    Acquire { by: Tenant, permits: i32, wait_millis: i64 },
    /// Gives back permits that the tenancy holds.
    Release { by: Tenant, permits: i32 },
    /// Takes all that are free, and counts them.
    Drain { by: Tenant },
    /// Adds permits, or takes them away for good.
    Change { by: Tenant, permits: i32 },
    /// Counts the free permits.
    Available,
}

/// An operation on a latch. Each count that it is given begins a round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LatchOp {
    /// Begins a round unless one is under way, and answers whether it did.
    TrySetCount { count: i32 },
    /// Waits up to `wait` for the count to reach zero, and answers whether it did.
    Await { invocation: Uuid, wait: Duration },
    /// Lowers the count of this round, once for each invocation.
    CountDown { invocation: Uuid, round: i32 },
    /// Answers the count.
    Count,
    /// Answers the round.
    Round,
}

/// An operation on an atomic number, which starts at zero and wraps around.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LongOp {
    /// Answers the number.
    Get,
    /// Adds to it, and answers the sum.
    AddAndGet { delta: i64 },
    /// Adds to it, and answers it as it was.
    GetAndAdd { delta: i64 },
    /// Replaces it, and answers it as it was.
    Swap { value: i64 },
    /// Replaces it only if it is as expected, and answers whether it did.
    CompareAndSet { expected: i64, value: i64 },
    /// Answers a function of it.
    Apply { function: Data },
    /// Replaces it with a function of it. Answers it as it was if `answer` is 0, and else as it is now.
    Alter { function: Data, answer: i32 },
}

/// An operation on an atomic value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ReferenceOp {
    /// Answers the value.
    Get,
    /// Answers whether the reference holds this value.
    Contains { value: Option<Data> },
    /// Replaces it, and answers the old one if asked to.
    Set { value: Option<Data>, answer_old: bool },
    /// Replaces it only if it is as expected, and answers whether it did.
    CompareAndSet { expected: Option<Data>, value: Option<Data> },
    /// Works out a function of it, which replaces it if this `alters`. An `answer` of 1 asks for the old value, 2 for the
    /// function's, and 0 for none.
    Apply { function: Data, answer: i32, alters: bool },
}

/// An operation on what Hazelcast calls a PN counter. Here it is as exact as an atomic number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CounterOp {
    /// Answers the count.
    Get,
    /// Adds to it, and answers it as it was `before`, or else as it is now.
    Add { delta: i64, before: bool },
}

/// An operation on a generator of unique ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum IdsOp {
    /// Answers `count` consecutive ids, above all earlier ones.
    Take { count: u32 },
}

/// An operation on a cardinality estimator, which counts distinct items approximately.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EstimatorOp {
    /// Adds an item by its hash. Hazelcast's clients send the 64-bit MurmurHash3 of the serialized item.
    Add { hash: i64 },
    /// Answers about how many distinct items have been added.
    Estimate,
}

impl TenancyOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, group: &'a Name) -> Description<'a> {
        let write = Description::write(Route::Name(group)).access(Access::Group(group)).carrying(Payload::Name(group));
        match self {
            Self::Open { .. } | Self::Renew { .. } | Self::NewThreadId => write.idempotent(),
            Self::Close { .. } => write,
        }
    }
}

impl FencedLockOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let read = Description::read(Route::Name(name));
        let write = Description::write(Route::Name(name));
        match self {
            Self::Lock { wait, .. } => write.idempotent().waiting(*wait),
            Self::Unlock { .. } => write.idempotent().using_disk_reserve(),
            Self::Inspect => read,
        }
    }
}

impl SemaphoreOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let read = Description::read(Route::Name(name));
        let write = Description::write(Route::Name(name));
        match self {
            Self::Init { .. } => write,
            Self::Acquire { wait_millis, .. } => {
                write.idempotent().waiting(u64::try_from(*wait_millis).map_or(FOREVER, Duration::from_millis))
            }
            Self::Release { .. } => write.idempotent().using_disk_reserve(),
            Self::Drain { .. } | Self::Change { .. } => write.idempotent(),
            Self::Available => read,
        }
    }
}

impl LatchOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let read = Description::read(Route::Name(name));
        let write = Description::write(Route::Name(name));
        match self {
            Self::TrySetCount { .. } => write,
            Self::CountDown { .. } => write.idempotent(),
            Self::Await { wait, .. } => read.waiting(*wait),
            Self::Count | Self::Round => read,
        }
    }
}

impl LongOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        match self {
            Self::Get => Description::read(Route::Name(name)),
            Self::AddAndGet { .. } | Self::GetAndAdd { .. } | Self::Swap { .. } | Self::CompareAndSet { .. } => {
                Description::write(Route::Name(name))
            }
            Self::Apply { .. } | Self::Alter { .. } => Description::write(Route::Service(Family::Work)),
        }
    }
}

impl ReferenceOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        match self {
            Self::Get | Self::Contains { .. } => Description::read(Route::Name(name)),
            Self::Set { .. } | Self::CompareAndSet { .. } => Description::write(Route::Name(name)),
            Self::Apply { .. } => Description::write(Route::Service(Family::Work)),
        }
    }
}

impl CounterOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        match self {
            Self::Get => Description::read(Route::Name(name)),
            Self::Add { .. } => Description::write(Route::Name(name)),
        }
    }
}

impl IdsOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        match self {
            // A repeat only wastes the first block of ids.
            Self::Take { .. } => Description::write(Route::Name(name)).idempotent(),
        }
    }
}

impl EstimatorOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        match self {
            Self::Add { .. } => Description::write(Route::Name(name)),
            Self::Estimate => Description::read(Route::Name(name)),
        }
    }
}
