//! The structures that are one number or one value.

use std::{marker::PhantomData, ops::Range};

use filbert_protocol::{CounterOp, IdsOp, LongOp, ReferenceOp, Request, Result};

use super::{Named, Tally, decode_optional, handle};
use crate::{Value, encoding::encode};

/// A linearizable number, which starts at zero and wraps around.
#[derive(Clone, Debug)]
pub struct AtomicLong(pub(crate) Named);

impl AtomicLong {
    /// The number.
    pub async fn get(&self) -> Result<i64> {
        self.0.call(Request::Long, LongOp::Get).await
    }

    /// Adds to the number, and returns the sum.
    pub async fn add(&self, delta: i64) -> Result<i64> {
        self.0.call(Request::Long, LongOp::AddAndGet { delta }).await
    }

    /// Replaces the number, and returns the previous one.
    pub async fn swap(&self, value: i64) -> Result<i64> {
        self.0.call(Request::Long, LongOp::Swap { value }).await
    }

    /// Replaces the number only if it is the `expected` one, and returns whether it did.
    pub async fn compare_and_set(&self, expected: i64, value: i64) -> Result<bool> {
        self.0.call(Request::Long, LongOp::CompareAndSet { expected, value }).await
    }
}

/// What Hazelcast's clients call a PN counter. Here it is linearizable too.
#[derive(Clone, Debug)]
pub struct Counter(pub(crate) Named);

impl Counter {
    /// The count.
    pub async fn get(&self) -> Result<i64> {
        self.0.call(Request::Counter, CounterOp::Get).await.map(|Tally(count)| count)
    }

    /// Adds to the count, and returns the sum.
    pub async fn add(&self, delta: i64) -> Result<i64> {
        self.0.call(Request::Counter, CounterOp::Add { delta, before: false }).await.map(|Tally(count)| count)
    }
}

/// Gives positive ids that never repeat, and rise with time. Hazelcast's clients call them flake ids.
#[derive(Clone, Debug)]
pub struct IdGenerator(pub(crate) Named);

impl IdGenerator {
    /// A new id.
    pub async fn next(&self) -> Result<i64> {
        self.take(1).await.map(|ids| ids.start)
    }

    /// From 1 to 100,000 new ids, for the price of one.
    pub async fn take(&self, count: u32) -> Result<Range<i64>> {
        self.0.call(Request::Ids, IdsOp::Take { count }).await
    }
}

/// A linearizable value, or none.
pub struct AtomicReference<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(AtomicReference<T>);

impl<T: Value> AtomicReference<T> {
    /// The value.
    pub async fn get(&self) -> Result<Option<T>> {
        decode_optional(self.named.call(Request::Reference, ReferenceOp::Get).await?)
    }

    /// Replaces the value, and returns the previous one.
    pub async fn swap(&self, value: Option<&T>) -> Result<Option<T>> {
        let op = ReferenceOp::Set { value: value.map(encode::<T>).transpose()?, answer_old: true };
        decode_optional(self.named.call(Request::Reference, op).await?)
    }

    /// Replaces the value only if its bytes are those of the `expected` one, and returns whether it did.
    pub async fn compare_and_set(&self, expected: Option<&T>, value: Option<&T>) -> Result<bool> {
        let [expected, value] = [expected, value].map(|it| it.map(encode::<T>).transpose());
        self.named.call(Request::Reference, ReferenceOp::CompareAndSet { expected: expected?, value: value? }).await
    }
}
