//! Predicates and aggregates, for asking a map about its entries.
//!
//! ```
//! use filbert_client::query::{Aggregate, Predicate, field};
//!
//! let local_adults = field("age").ge(18) & field("address.city").eq("Oslo");
//! let the_same = Predicate::sql("age >= 18 AND address.city = 'Oslo'");
//! let oldest = Aggregate::max::<u32>("age");
//! ```
//!
//! # Paths
//!
//! A path names a part of the value, such as `address.city` or `tags[0]`. With `tags[any]`, it is
//! enough that one item fits. `this` is the whole value, `__key` the key, and `__key.region` a part
//! of that. What is missing counts as null.
//!
//! # Comparing
//!
//! Numbers compare by value, whatever their types. Null is neither less nor greater than anything,
//! so both `field("age").lt(18)` and its negation leave out the entries that have no age.

use std::{fmt, ops};

use filbert_protocol::{
    Aggregator, Comparison, Condition, Data, Error, ErrorKind, Fold, Plain, Projection, Result, Syntax,
};
use serde::Serialize;
use serde_json::Value as Json;

use crate::encoding::{Value, decode, encode};

const THIS: &str = "this";
const KEY: &str = "__key";

/// The part of an entry at this [path](self#paths).
pub fn field(path: impl Into<String>) -> Field {
    Field(path.into())
}

/// An entry's whole key.
pub fn key() -> Field {
    field(KEY)
}

/// An entry's whole value.
pub fn this() -> Field {
    field(THIS)
}

/// A part of an entry, from which to make a [`Predicate`].
///
/// It can be compared with whatever serializes as a string, a number or a boolean. Anything else
/// fails the query with [`ErrorKind::Encoding`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Field(String);

impl Field {
    /// It equals `value`.
    pub fn eq(self, value: impl Serialize) -> Predicate {
        self.compare(Comparison::Equal, value)
    }

    /// It differs from `value`. Null differs from all but `None`.
    pub fn ne(self, value: impl Serialize) -> Predicate {
        self.compare(Comparison::NotEqual, value)
    }

    /// It is less than `value`.
    pub fn lt(self, value: impl Serialize) -> Predicate {
        self.compare(Comparison::Less, value)
    }

    /// It is at most `value`.
    pub fn le(self, value: impl Serialize) -> Predicate {
        self.compare(Comparison::AtMost, value)
    }

    /// It is greater than `value`.
    pub fn gt(self, value: impl Serialize) -> Predicate {
        self.compare(Comparison::Greater, value)
    }

    /// It is at least `value`.
    pub fn ge(self, value: impl Serialize) -> Predicate {
        self.compare(Comparison::AtLeast, value)
    }

    /// It is at least `low` and at most `high`.
    pub fn between<T: Serialize>(self, low: T, high: T) -> Predicate {
        let low = self.literal(low);
        let high = self.literal(high);
        Predicate(low.and_then(|low| Ok(Condition::Between(self.0, low, high?))))
    }

    /// It equals one of `values`.
    pub fn is_in(self, values: impl IntoIterator<Item: Serialize>) -> Predicate {
        let values: Result<_> = values.into_iter().map(|value| self.literal(value)).collect();
        Predicate(values.map(|values| Condition::In(self.0, values)))
    }

    /// It is null or missing.
    pub fn is_null(self) -> Predicate {
        Predicate(Ok(Condition::Compare(self.0, Comparison::Equal, None)))
    }

    /// It fits `pattern`, where `%` is any text and `_` any character, unless after a backslash.
    pub fn like(self, pattern: impl Into<String>) -> Predicate {
        self.fits(Syntax::Like, pattern.into())
    }

    /// As [`like`](Self::like), ignoring case.
    pub fn ilike(self, pattern: impl Into<String>) -> Predicate {
        self.fits(Syntax::ILike, pattern.into())
    }

    /// All of it fits a regular expression, which has no look-around or back-references.
    pub fn regex(self, pattern: impl Into<String>) -> Predicate {
        self.fits(Syntax::Regex, pattern.into())
    }

    fn fits(self, syntax: Syntax, pattern: String) -> Predicate {
        Predicate(Ok(Condition::Pattern(self.0, syntax, Some(pattern))))
    }

    fn compare(self, comparison: Comparison, value: impl Serialize) -> Predicate {
        Predicate(self.literal(value).map(|value| Condition::Compare(self.0, comparison, value)))
    }

    fn literal(&self, value: impl Serialize) -> Result<Option<Data>> {
        let unfit = || {
            let message = format!("`{}` can only be compared with a string, a number or a boolean", self.0);
            Error::new(ErrorKind::Encoding, message)
        };
        let data = encode::<String>(&value)?;
        let json = match data.plain() {
            Some(Plain::Json(json)) => serde_json::from_str(json).map_err(|_| unfit())?,
            // Inside JSON an `f32` is stored as its shortest digits, which widening would not give.
            Some(Plain::F32(number)) if self.0 != THIS && self.0 != KEY => {
                return Ok(Some(Plain::F64(number.to_string().parse().map_err(|_| unfit())?).into()));
            }
            Some(Plain::Bytes(_)) => return Err(unfit()),
            _ => return Ok(Some(data)),
        };
        let plain = match &json {
            Json::Null => return Ok(None),
            Json::Bool(value) => Plain::Bool(*value),
            Json::String(text) => Plain::Text(text),
            Json::Number(number) => {
                number.as_i64().map(Plain::I64).or(number.as_f64().map(Plain::F64)).ok_or_else(unfit)?
            }
            Json::Array(_) | Json::Object(_) => return Err(unfit()),
        };
        Ok(Some(plain.into()))
    }
}

/// Says which entries are wanted. Start from a [`field`], and combine with `&`, `|` and `!`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Predicate(Result<Condition>);

impl Predicate {
    /// Every entry.
    pub fn all() -> Self {
        Self(Ok(Condition::Always(true)))
    }

    /// Hazelcast's text form, such as `active AND (age > 20 OR name LIKE 'A%')`.
    ///
    /// Do not paste untrusted text into it; [`field`] takes values safely.
    pub fn sql(text: impl Into<String>) -> Self {
        Self(Ok(Condition::Sql(text.into())))
    }

    pub(crate) fn to_data(&self) -> Result<Data> {
        self.0.as_ref().map(Condition::to_data).map_err(Error::clone)
    }
}

// A chain becomes one list, since members limit how deep a predicate nests.
macro_rules! chain {
    ($($operator:ident::$method:ident as $variant:ident;)*) => {$(
        impl ops::$operator for Predicate {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                let parts = |it| if let Condition::$variant(parts) = it { parts } else { vec![it] };
                Self(self.0.map(parts).and_then(|mut all| {
                    all.extend(parts(other.0?));
                    Ok(Condition::$variant(all))
                }))
            }
        }
    )*};
}

chain! {
    BitAnd::bitand as And;
    BitOr::bitor as Or;
}

impl ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|condition| Condition::Not(condition.into())))
    }
}

/// Folds the matching entries into an `R` on the members, so that only the result travels.
///
/// A sum or an average fails with [`ErrorKind::Query`] where its [path](self#paths) is null. Leave
/// such entries out with `!field(path).is_null()`.
#[must_use]
pub struct Aggregate<R> {
    aggregator: Aggregator,
    read: fn(Option<Data>) -> Result<R>,
}

// On one type, so that `Aggregate::max::<u32>(path)` needs no annotation for `R`.
impl Aggregate<()> {
    /// How many entries there are.
    pub fn count() -> Aggregate<u64> {
        Aggregate { aggregator: Aggregator { fold: Fold::Count, path: None }, read: required }
    }

    /// The sum of whole numbers, which wraps on overflow.
    pub fn sum_i64(path: impl Into<String>) -> Aggregate<i64> {
        Aggregate::new(Fold::LongSum, path, required)
    }

    /// The sum of any numbers.
    pub fn sum_f64(path: impl Into<String>) -> Aggregate<f64> {
        Aggregate::new(Fold::FloatingPointSum, path, required)
    }

    /// The mean, if there are any entries.
    pub fn average(path: impl Into<String>) -> Aggregate<Option<f64>> {
        Aggregate::new(Fold::NumberAverage, path, optional)
    }

    /// The least value that is not null.
    pub fn min<T: Value>(path: impl Into<String>) -> Aggregate<Option<T>> {
        Aggregate::new(Fold::Min, path, optional)
    }

    /// The greatest value that is not null.
    pub fn max<T: Value>(path: impl Into<String>) -> Aggregate<Option<T>> {
        Aggregate::new(Fold::Max, path, optional)
    }

    /// Each string, number or boolean once, in no particular order.
    pub fn distinct<T: Value>(path: impl Into<String>) -> Aggregate<Vec<T>> {
        Aggregate::new(Fold::Distinct, path, |set| {
            Aggregator::read_set(&set.ok_or_else(no_result)?)?.iter().flatten().map(decode).collect()
        })
    }
}

impl<R> Aggregate<R> {
    fn new(fold: Fold, path: impl Into<String>, read: fn(Option<Data>) -> Result<R>) -> Self {
        Self { aggregator: Aggregator { fold, path: Some(path.into()) }, read }
    }

    pub(crate) fn to_data(&self) -> Result<Data> {
        Ok(self.aggregator.to_data())
    }

    pub(crate) fn read(&self, result: Option<Data>) -> Result<R> {
        (self.read)(result)
    }
}

impl<R> Clone for Aggregate<R> {
    fn clone(&self) -> Self {
        Self { aggregator: self.aggregator.clone(), read: self.read }
    }
}

impl<R> fmt::Debug for Aggregate<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.aggregator.fmt(f)
    }
}

fn required<T: Value>(result: Option<Data>) -> Result<T> {
    optional(result)?.ok_or_else(no_result)
}

fn optional<T: Value>(result: Option<Data>) -> Result<Option<T>> {
    result.as_ref().map(decode).transpose()
}

fn no_result() -> Error {
    Error::new(ErrorKind::Encoding, "the aggregate's result is null")
}

/// Asks for the attribute at `path` of each entry.
pub(crate) fn projection(path: &str) -> Data {
    Projection::Single(path.into()).to_data()
}

#[cfg(test)]
mod tests;
