//! The structures that are one number or one value.

use std::{marker::PhantomData, ops::Range};

use filbert_protocol::{CounterOp, IdsOp, LongOp, ReferenceOp, Request, Result};

use super::{CounterValue, Named, decode_optional, handle};
use crate::{Value, encoding::encode};

/// A linearizable number, which starts at zero and wraps around.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let seats = client.atomic_long("seats");
/// assert_eq!(seats.add(40).await?, 40);
/// assert!(seats.compare_and_set(40, 39).await?);
/// # Ok(()) }
/// ```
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
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let visits = client.counter("visits");
/// visits.add(2).await?;
/// assert_eq!(visits.get().await?, 2);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Counter(pub(crate) Named);

impl Counter {
    /// The count.
    pub async fn get(&self) -> Result<i64> {
        self.0.call(Request::Counter, CounterOp::Get).await.map(|CounterValue(count)| count)
    }

    /// Adds to the count, and returns the sum.
    pub async fn add(&self, delta: i64) -> Result<i64> {
        self.0.call(Request::Counter, CounterOp::Add { delta, before: false }).await.map(|CounterValue(count)| count)
    }
}

/// Gives positive ids that never repeat, and rise with time. Hazelcast's clients call them flake ids.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let orders = client.id_generator("orders");
/// assert!(orders.next().await? < orders.next().await?);
/// # Ok(()) }
/// ```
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
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let release = client.atomic_reference::<u32>("release");
/// assert!(release.compare_and_set(None, Some(&7)).await?);
/// assert_eq!(release.get().await?, Some(7));
/// # Ok(()) }
/// ```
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
