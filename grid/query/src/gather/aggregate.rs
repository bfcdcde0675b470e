//! Aggregates. Each member folds its rows into an [`Accumulator`], and one member merges those.
//!
//! Ties and duplicates are settled the same way in whatever order the rows come, so that they do not depend on
//! which member holds which partition.

use std::{cmp::Ordering, collections::BTreeMap, num::NonZero};

use bigdecimal::{BigDecimal, RoundingMode};
use filbert_protocol::{
    Aggregator, Data, Error, Fold, Plain, Result,
    type_id::{F64, I64},
};
use serde::{Deserialize, Serialize};

use crate::{
    Row, Schemas,
    error::{excerpt, foreign_partial, type_mismatch},
    read::{Node, Object, Path, write_entry},
    scalar::{Class, Scalar},
};

/// A compiled [`Aggregator`].
#[derive(Debug)]
pub(crate) struct Aggregate {
    fold: Fold,
    path: Path,
}

/// What an aggregate keeps of the values so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Accumulator {
    /// The sum, and how many values went into it.
    Sum(Sum, i64),
    Extreme(Option<Extreme>),
    /// Each value, under the form that it shares with equal numbers of other types.
    Distinct(BTreeMap<Data, Data>),
}

/// The least or greatest value so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extreme {
    value: Data,
    /// The entry that has the value, for `MinBy` and `MaxBy`.
    entry: Option<(Data, Data)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Sum {
    Long(i64),
    Double(f64),
    /// A serialized decimal.
    Big(Data),
}

/// The digits of an average that has no exact decimal form: those of Java's `DECIMAL128`.
const AVERAGE_DIGITS: NonZero<u64> = NonZero::new(34).unwrap();

impl Accumulator {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Sum(..) | Self::Extreme(None) => 0,
            Self::Extreme(Some(Extreme { value, entry })) => {
                value.size() + entry.as_ref().map_or(0, |(key, value)| key.size() + value.size())
            }
            Self::Distinct(values) => {
                values.iter().map(|(form, value)| form.size_in_list() + value.size_in_list()).sum()
            }
        }
    }
}

impl Aggregate {
    pub(crate) fn compile(aggregator: &Data) -> Result<Self> {
        let Aggregator { fold, path } = Aggregator::from_data(aggregator)?;
        Ok(Self { fold, path: path.as_deref().map_or(Ok(Path::this()), Path::parse)? })
    }

    pub(crate) fn begin(&self) -> Accumulator {
        use Fold::*;
        let zero = match self.fold {
            Min | Max | MinBy | MaxBy => return Accumulator::Extreme(None),
            Distinct => return Accumulator::Distinct(BTreeMap::new()),
            Count | IntegerSum | IntegerAverage | LongSum | LongAverage | FixedPointSum => Sum::Long(0),
            DoubleSum | DoubleAverage | FloatingPointSum | NumberAverage => Sum::Double(0.0),
            DecimalSum | DecimalAverage | BigIntegerSum | BigIntegerAverage => Sum::big(BigDecimal::default()),
        };
        Accumulator::Sum(zero, 0)
    }

    pub(crate) fn add(&self, accumulator: &mut Accumulator, key: &Data, value: &Data, schemas: &Schemas) -> Result<()> {
        let mut take = |node| {
            match (&mut *accumulator, node) {
                (_, Node::Absent | Node::Json(_)) => {}
                (Accumulator::Sum(_, count), _) if self.fold == Fold::Count => *count += 1,
                (Accumulator::Sum(sum, count), node) => {
                    sum.add(self.term(&self.path.scalar(node)?.unwrap_or(Scalar::Null))?)?;
                    *count += 1;
                }
                (Accumulator::Distinct(values), node) => {
                    let shared = if let Node::Scalar(it) = &node { shared(it) } else { None };
                    let value = node.into_data()?;
                    keep_distinct(values, shared.unwrap_or_else(|| value.clone()), value);
                }
                (Accumulator::Extreme(best), node) => {
                    let wanted = matches!(self.fold, Fold::MinBy | Fold::MaxBy);
                    let scalar = self.path.scalar(node)?.unwrap_or(Scalar::Null);
                    if self.beats(&scalar, wanted.then_some(key), best)? {
                        let entry = wanted.then(|| (key.clone(), value.clone()));
                        *best = Some(Extreme { value: scalar.to_data(), entry });
                    }
                }
            }
            Ok(false)
        };
        self.path.any(Row::new(key, value), schemas, &mut take).map(drop)
    }

    pub(crate) fn merge(&self, accumulator: &mut Accumulator, other: Accumulator) -> Result<()> {
        match (accumulator, other) {
            (Accumulator::Sum(sum, count), Accumulator::Sum(more, more_count)) => {
                sum.add(more)?;
                *count = count.wrapping_add(more_count);
            }
            (Accumulator::Distinct(values), Accumulator::Distinct(more)) => {
                more.into_iter().for_each(|(shared, value)| keep_distinct(values, shared, value));
            }
            (Accumulator::Extreme(_), Accumulator::Extreme(None)) => {}
            (Accumulator::Extreme(best), Accumulator::Extreme(Some(Extreme { value, entry }))) => {
                if self.beats(&Scalar::from_data(&value)?, entry.as_ref().map(|(key, _)| key), best)? {
                    *best = Some(Extreme { value, entry });
                }
            }
            _ => return Err(foreign_partial()),
        }
        Ok(())
    }

    pub(crate) fn finish(&self, accumulator: Accumulator) -> Result<Option<Data>> {
        use Fold::*;
        let average = matches!(
            self.fold,
            IntegerAverage | LongAverage | DoubleAverage | NumberAverage | DecimalAverage | BigIntegerAverage
        );
        Ok(Some(match accumulator {
            Accumulator::Extreme(None) => return Ok(None),
            Accumulator::Extreme(Some(Extreme { value, entry: None })) => value,
            Accumulator::Extreme(Some(Extreme { entry: Some((key, value)), .. })) => {
                write_entry(Row::new(&key, &value))?
            }
            Accumulator::Distinct(values) => {
                let mut writer = Aggregator::write_set(values.len());
                values.values().try_for_each(|value| Node::Whole(Object::of(value.packed())?).write(&mut writer))?;
                writer.finish()
            }
            Accumulator::Sum(_, count) if self.fold == Count => Plain::I64(count).into(),
            Accumulator::Sum(_, 0) if average => return Ok(None),
            Accumulator::Sum(Sum::Long(sum), count) if average => Plain::F64(sum as f64 / count as f64).into(),
            Accumulator::Sum(Sum::Double(sum), count) if average => Plain::F64(sum / count as f64).into(),
            Accumulator::Sum(Sum::Big(sum), count) if average => {
                Scalar::Decimal(mean(&decimal(&sum)?, count).into()).to_data()
            }
            Accumulator::Sum(Sum::Long(sum), _) => Plain::I64(sum).into(),
            Accumulator::Sum(Sum::Double(sum), _) => Plain::F64(sum).into(),
            Accumulator::Sum(Sum::Big(sum), _) if self.fold == BigIntegerSum => {
                Scalar::BigInteger(decimal(&sum)?.into()).to_data()
            }
            Accumulator::Sum(Sum::Big(sum), _) => sum,
        }))
    }

    /// The value as this fold adds it up.
    fn term(&self, value: &Scalar<'_>) -> Result<Sum> {
        use Fold::*;
        let term = match (self.fold, value) {
            (IntegerSum | IntegerAverage, _) => {
                value.exact_long().filter(|&it| i32::try_from(it).is_ok()).map(Sum::Long)
            }
            (LongSum | LongAverage, _) => value.exact_long().map(Sum::Long),
            (DoubleSum | DoubleAverage, _) => value.exact_double().map(Sum::Double),
            (FixedPointSum, _) => value.long().map(Sum::Long),
            (FloatingPointSum | NumberAverage, _) => value.double().map(Sum::Double),
            (DecimalSum | DecimalAverage, Scalar::Decimal(big))
            | (BigIntegerSum | BigIntegerAverage, Scalar::BigInteger(big)) => Some(Sum::big((**big).clone())),
            _ => None,
        };
        term.ok_or_else(|| {
            let fold = self.fold;
            let path = excerpt(&self.path.text);
            let big = matches!(fold, DecimalSum | DecimalAverage | BigIntegerSum | BigIntegerAverage);
            match value.double() {
                Some(_) if !big => Error::invalid(format!("{fold:?} cannot hold `{path}` exactly when it is {value}")),
                _ => type_mismatch(format!("{fold:?} cannot add up `{path}` when it is {}", value.class().name())),
            }
        })
    }

    /// Whether `value` should replace `best`. A tie goes the same way whichever row comes first.
    fn beats(&self, value: &Scalar<'_>, key: Option<&Data>, best: &Option<Extreme>) -> Result<bool> {
        if value.class() == Class::Null {
            return Ok(false);
        }
        let Some(Extreme { value: best, entry }) = best else { return Ok(true) };
        let best = Scalar::from_data(best)?;
        if best.class() != value.class() {
            let path = excerpt(&self.path.text);
            let one = best.class().name();
            let other = value.class().name();
            return Err(type_mismatch(format!("`{path}` is {one} in one entry and {other} in another")));
        }
        let order = if matches!(self.fold, Fold::Min | Fold::MinBy) { value.order(&best) } else { best.order(value) };
        let tie = || (key, value.type_id()).cmp(&(entry.as_ref().map(|(key, _)| key), best.type_id()));
        Ok(order.then_with(tie) == Ordering::Less)
    }
}

impl Sum {
    fn big(value: BigDecimal) -> Self {
        Self::Big(Scalar::Decimal(value.into()).to_data())
    }

    fn add(&mut self, term: Self) -> Result<()> {
        *self = match (&*self, term) {
            (Self::Long(sum), Self::Long(term)) => Self::Long(sum.wrapping_add(term)),
            (Self::Double(sum), Self::Double(term)) => Self::Double(sum + term),
            (Self::Big(sum), Self::Big(term)) => {
                let sum = decimal(sum)?;
                let term = decimal(&term)?;
                let scale = sum.fractional_digit_count().max(term.fractional_digit_count());
                Self::big((sum + term).with_scale(scale))
            }
            _ => return Err(foreign_partial()),
        };
        Ok(())
    }
}

fn decimal(data: &Data) -> Result<BigDecimal> {
    if let Scalar::Decimal(value) = Scalar::from_data(data)? { Ok(*value) } else { Err(foreign_partial()) }
}

/// The average, which has as many decimal places as the sum, or as many more as it needs.
fn mean(sum: &BigDecimal, count: i64) -> BigDecimal {
    let count = BigDecimal::from(count);
    let mut mean = sum / &count;
    if &mean * &count != *sum {
        mean = mean.with_precision_round(AVERAGE_DIGITS, RoundingMode::HalfEven);
    }
    let mean = mean.normalized();
    mean.with_scale(mean.fractional_digit_count().max(sum.fractional_digit_count()))
}

/// The form that a number shares with those of other types that equal it.
fn shared(value: &Scalar<'_>) -> Option<Data> {
    let long = value.exact_long().map(|long| Scalar::Int(long, I64));
    Some(long.or_else(|| value.exact_double().map(|double| Scalar::Float(double, F64)))?.to_data())
}

/// Of equal values, the same one stays whichever comes first.
fn keep_distinct(values: &mut BTreeMap<Data, Data>, shared: Data, value: Data) {
    let kept = values.entry(shared).or_insert_with(|| value.clone());
    if value > *kept {
        *kept = value;
    }
}
