//! Hazelcast's built-in aggregators, and their serialized form.

use super::{ObjectReader, ObjectWriter};
use crate::{Data, Error, Result};

/// Folds an attribute of all the matching entries into one result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregator {
    /// Which aggregator it is.
    pub fold: Fold,
    /// The attribute. Without one, it is the whole value.
    pub path: Option<String>,
}

/// The built-in aggregators, numbered by class id.
///
/// Those named after a type take only numbers that the type holds exactly. The fixed-point,
/// floating-point and number ones take any number, and round it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named as in Hazelcast's `Aggregators`")]
pub enum Fold {
    DecimalAverage = 0,
    DecimalSum = 1,
    BigIntegerAverage = 2,
    BigIntegerSum = 3,
    Count = 4,
    Distinct = 5,
    DoubleAverage = 6,
    DoubleSum = 7,
    FixedPointSum = 8,
    FloatingPointSum = 9,
    IntegerAverage = 10,
    IntegerSum = 11,
    LongAverage = 12,
    LongSum = 13,
    Max = 14,
    Min = 15,
    NumberAverage = 16,
    MaxBy = 17,
    MinBy = 18,
}

/// Each fold, and how many zero bytes spell its state before the first entry.
const FOLDS: [(Fold, usize); 19] = [
    (Fold::DecimalAverage, 8),
    (Fold::DecimalSum, 0),
    (Fold::BigIntegerAverage, 8),
    (Fold::BigIntegerSum, 0),
    (Fold::Count, 8),
    (Fold::Distinct, 4),
    (Fold::DoubleAverage, 16),
    (Fold::DoubleSum, 8),
    (Fold::FixedPointSum, 8),
    (Fold::FloatingPointSum, 8),
    (Fold::IntegerAverage, 16),
    (Fold::IntegerSum, 8),
    (Fold::LongAverage, 16),
    (Fold::LongSum, 8),
    (Fold::Max, 4),
    (Fold::Min, 4),
    (Fold::NumberAverage, 16),
    (Fold::MaxBy, 8),
    (Fold::MinBy, 8),
];

const FACTORY: i32 = -29;
/// The class of the set that [`Fold::Distinct`] gives.
const SET: i32 = 19;

impl Aggregator {
    /// Reads what a client sent.
    ///
    /// # Errors
    /// It is malformed, or not one of the built-in aggregators.
    pub fn from_data(data: &Data) -> Result<Self> {
        let mut reader = ObjectReader::of(data);
        let class = reader.class(FACTORY, "aggregator")?;
        let Some(&(fold, _)) = FOLDS.iter().find(|(fold, _)| *fold as i32 == class) else {
            return Err(
                Error::unsupported(format!("there is no built-in aggregator with class id {class}")).for_want_of_code()
            );
        };
        Ok(Self { fold, path: reader.text()?.map(String::from) })
    }

    /// The form in which it travels.
    pub fn to_data(&self) -> Data {
        use super::type_id::{BIG_INTEGER, DECIMAL};
        let mut writer = ObjectWriter::identified(FACTORY, self.fold as i32);
        writer.text(self.path.as_deref());
        match self.fold {
            Fold::DecimalAverage | Fold::DecimalSum => _ = writer.int(DECIMAL).counted(&[0]).int(0),
            Fold::BigIntegerAverage | Fold::BigIntegerSum => _ = writer.int(BIG_INTEGER).counted(&[0]),
            _ => {}
        }
        writer.bytes(&[0; 16][..FOLDS[self.fold as usize].1]).finish()
    }

    /// Starts the result of [`Fold::Distinct`], which `count` nested objects must follow.
    pub fn write_set(count: usize) -> ObjectWriter {
        let mut writer = ObjectWriter::identified(FACTORY, SET);
        writer.count(count);
        writer
    }

    /// Reads the result of [`Fold::Distinct`].
    ///
    /// # Errors
    /// It is something else, or an item is not of a simple type.
    pub fn read_set(data: &Data) -> Result<Vec<Option<Data>>> {
        let mut reader = ObjectReader::of(data);
        match reader.class(FACTORY, "set") {
            Ok(SET) => reader.list(data.size(), ObjectReader::object),
            _ => Err(Error::invalid("the result is not a set of distinct values")),
        }
    }
}
