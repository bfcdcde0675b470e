//! Predicates as a tree, and their serialized form, which is that of Hazelcast's predicate classes.

use super::{ObjectReader, ObjectWriter, type_id};
use crate::{Data, Error, Result};

/// A predicate on entries. The strings that come first are paths, and a `None` is null.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    /// Every entry, or none.
    Always(bool),
    /// All of these hold.
    And(Vec<Condition>),
    /// One of these holds.
    Or(Vec<Condition>),
    /// This does not hold.
    Not(Box<Condition>),
    /// The attribute compares so with the value.
    Compare(String, Comparison, Option<Data>),
    /// The attribute is at least the first value and at most the second.
    Between(String, Option<Data>, Option<Data>),
    /// The attribute equals one of the values.
    In(String, Vec<Option<Data>>),
    /// The whole attribute fits the pattern.
    Pattern(String, Syntax, Option<String>),
    /// The text form, such as `age > 18 AND city = 'Oslo'`.
    Sql(String),
    /// The value is of this Java class.
    InstanceOf(String),
    /// The condition holds, and the entry is in the partition of one of these keys.
    Partitions(Vec<Data>, Box<Condition>),
}

/// How an attribute must compare with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// How a pattern is to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `%` is any text and `_` any character.
    Like,
    /// As `Like`, ignoring case.
    ILike,
    /// A regular expression.
    Regex,
}

/// Java's builder travels as the attribute that it was last given, and its conditions. Only the first
/// condition counts.
const BUILDER: &str = "com.hazelcast.query.impl.PredicateBuilderImpl";
const FACTORY: i32 = -20;

const SQL: i32 = 0;
const AND: i32 = 1;
const BETWEEN: i32 = 2;
const EQUAL: i32 = 3;
const ORDER: i32 = 4;
const LIKE: i32 = 5;
const ILIKE: i32 = 6;
const IN: i32 = 7;
const INSTANCE_OF: i32 = 8;
const NOT_EQUAL: i32 = 9;
const NOT: i32 = 10;
const OR: i32 = 11;
const REGEX: i32 = 12;
const FALSE: i32 = 13;
const TRUE: i32 = 14;
const PAGING: i32 = 15;
const PARTITION: i32 = 16;
const PARTITIONS: i32 = 21;

impl Condition {
    /// How deep conditions may nest. They are walked by recursion.
    pub const MAX_DEPTH: usize = 128;
    /// How long an encoded condition may be. Its compiled form is many times larger.
    pub const MAX_SIZE: usize = 2 << 20;

    /// Reads what a client sent.
    ///
    /// # Errors
    /// It is malformed, past a limit, or not one of the built-in predicates.
    pub fn from_data(data: &Data) -> Result<Self> {
        if data.size() > Self::MAX_SIZE {
            let size = data.size();
            let limit = Self::MAX_SIZE;
            return Err(Error::invalid(format!("the predicate has {size} bytes; the limit is {limit}")));
        }
        Self::read(&mut ObjectReader::of(data), 0)
    }

    /// The form in which it travels.
    pub fn to_data(&self) -> Data {
        let mut writer = ObjectWriter(vec![0; 4]);
        self.write(&mut writer);
        writer.finish()
    }

    /// The depth of a condition inside one at this depth.
    ///
    /// # Errors
    /// That would be past [`MAX_DEPTH`](Self::MAX_DEPTH).
    pub fn deeper(depth: usize) -> Result<usize> {
        match depth < Self::MAX_DEPTH {
            true => Ok(depth + 1),
            false => Err(Error::invalid(format!("the predicate nests more than {} deep", Self::MAX_DEPTH))),
        }
    }

    fn read(reader: &mut ObjectReader<'_>, depth: usize) -> Result<Self> {
        let depth = Self::deeper(depth)?;
        let inner = |reader: &mut ObjectReader<'_>| Self::read(reader, depth);
        if reader.skip_named_class(BUILDER) {
            reader.text()?;
            let mut built = reader.list(Self::MAX_SIZE, inner)?.into_iter();
            return built.next().ok_or_else(|| Error::invalid("a predicate builder has no condition"));
        }
        Ok(match reader.class(FACTORY, "predicate")? {
            AND => Self::And(reader.list(Self::MAX_SIZE, inner)?),
            OR => Self::Or(reader.list(Self::MAX_SIZE, inner)?),
            NOT => Self::Not(inner(reader)?.into()),
            PARTITION => Self::Partitions(vec![partition_key(reader)?], inner(reader)?.into()),
            PARTITIONS => Self::Partitions(partition_keys(reader)?, inner(reader)?.into()),
            class => Self::read_leaf(class, reader)?,
        })
    }

    fn read_leaf(class: i32, reader: &mut ObjectReader<'_>) -> Result<Self> {
        let mut text = || reader.text()?.map(String::from).ok_or_else(|| Error::invalid("a predicate's text is null"));
        Ok(match class {
            TRUE | FALSE => Self::Always(class == TRUE),
            SQL => Self::Sql(text()?),
            INSTANCE_OF => Self::InstanceOf(text()?),
            EQUAL => Self::Compare(text()?, Comparison::Equal, reader.object()?),
            NOT_EQUAL => Self::Compare(text()?, Comparison::NotEqual, reader.object()?),
            ORDER => {
                let path = text()?;
                let value = reader.object()?;
                let [or_equal, less] = reader.array()?;
                let comparison = match (less != 0, or_equal != 0) {
                    (true, false) => Comparison::Less,
                    (true, true) => Comparison::AtMost,
                    (false, false) => Comparison::Greater,
                    (false, true) => Comparison::AtLeast,
                };
                Self::Compare(path, comparison, value)
            }
            BETWEEN => {
                let path = text()?;
                let high = reader.object()?;
                let low = reader.object()?;
                Self::Between(path, low, high)
            }
            IN => Self::In(text()?, reader.list(Self::MAX_SIZE, ObjectReader::object)?),
            LIKE => Self::Pattern(text()?, Syntax::Like, reader.text()?.map(String::from)),
            ILIKE => Self::Pattern(text()?, Syntax::ILike, reader.text()?.map(String::from)),
            REGEX => Self::Pattern(text()?, Syntax::Regex, reader.text()?.map(String::from)),
            PAGING => {
                return Err(Error::invalid("a paging predicate can only stand alone, for keys, values or entries"));
            }
            _ => {
                return Err(Error::unsupported(format!("there is no built-in predicate with class id {class}"))
                    .for_want_of_code());
            }
        })
    }

    fn write(&self, writer: &mut ObjectWriter) {
        use Comparison::*;
        writer.class(FACTORY, self.class());
        match self {
            Self::Always(_) => {}
            Self::And(parts) | Self::Or(parts) => {
                writer.count(parts.len());
                parts.iter().for_each(|part| part.write(writer));
            }
            Self::Not(inner) => inner.write(writer),
            Self::Compare(path, comparison, value) => {
                writer.text(&**path).object(value.as_ref());
                if !matches!(comparison, Equal | NotEqual) {
                    let flags = [matches!(comparison, AtMost | AtLeast), matches!(comparison, Less | AtMost)];
                    writer.bytes(&flags.map(u8::from));
                }
            }
            Self::Between(path, low, high) => _ = writer.text(&**path).object(high.as_ref()).object(low.as_ref()),
            Self::In(path, values) => {
                writer.text(&**path).count(values.len());
                values.iter().for_each(|value| _ = writer.object(value.as_ref()));
            }
            Self::Pattern(path, _, pattern) => _ = writer.text(&**path).text(pattern.as_deref()),
            Self::Sql(text) | Self::InstanceOf(text) => _ = writer.text(&**text),
            Self::Partitions(keys, inner) => {
                writer.int(type_id::HASH_SET).count(keys.len());
                keys.iter().for_each(|key| _ = writer.object(Some(key)));
                inner.write(writer);
            }
        }
    }

    fn class(&self) -> i32 {
        match self {
            Self::Always(true) => TRUE,
            Self::Always(false) => FALSE,
            Self::And(_) => AND,
            Self::Or(_) => OR,
            Self::Not(_) => NOT,
            Self::Compare(_, Comparison::Equal, _) => EQUAL,
            Self::Compare(_, Comparison::NotEqual, _) => NOT_EQUAL,
            Self::Compare(..) => ORDER,
            Self::Between(..) => BETWEEN,
            Self::In(..) => IN,
            Self::Pattern(_, Syntax::Like, _) => LIKE,
            Self::Pattern(_, Syntax::ILike, _) => ILIKE,
            Self::Pattern(_, Syntax::Regex, _) => REGEX,
            Self::Sql(_) => SQL,
            Self::InstanceOf(_) => INSTANCE_OF,
            Self::Partitions(..) => PARTITIONS,
        }
    }
}

fn partition_key(reader: &mut ObjectReader<'_>) -> Result<Data> {
    reader.object()?.ok_or_else(|| Error::invalid("a partition key is null"))
}

fn partition_keys(reader: &mut ObjectReader<'_>) -> Result<Vec<Data>> {
    match reader.int()? {
        type_id::HASH_SET | type_id::LINKED_HASH_SET | type_id::ARRAY_LIST => {
            reader.list(Condition::MAX_SIZE, partition_key)
        }
        _ => Err(Error::unsupported("the keys of a multi-partition predicate must be in a HashSet or LinkedHashSet")),
    }
}

#[cfg(test)]
mod tests {
    use super::{Comparison::*, Condition::*, *};
    use crate::{ErrorKind, Plain};

    fn everything() -> Condition {
        let one = Some(Data::from(Plain::I32(1)));
        let text = Some(Data::from("x"));
        let compared = [Equal, NotEqual, Less, AtMost, Greater, AtLeast].map(|c| Compare("a".into(), c, one.clone()));
        let patterns = [Syntax::Like, Syntax::ILike, Syntax::Regex].map(|s| Pattern("a".into(), s, Some("%".into())));
        let rest = vec![
            Or(patterns.into()),
            Not(And(compared.into()).into()),
            Between("b".into(), one.clone(), text.clone()),
            In("c".into(), vec![one, None, text]),
            Sql("a = 1".into()),
            InstanceOf("java.lang.String".into()),
            Always(true),
            Always(false),
        ];
        Partitions(vec!["k".into()], And(rest).into())
    }

    #[test]
    fn every_condition_comes_back() {
        assert_eq!(Condition::from_data(&everything().to_data()), Ok(everything()));
    }

    #[test]
    fn a_condition_cut_short_is_invalid() {
        let data = everything().to_data();
        for length in 0..data.size() {
            let error = Condition::from_data(&Data::from_bytes(&data.as_bytes()[..length])).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid, "{length}: {error}");
        }
    }

    #[test]
    fn nesting_is_bounded() {
        let mut writer = ObjectWriter::identified(FACTORY, NOT);
        (0..100_000).for_each(|_| _ = writer.class(FACTORY, NOT));
        assert!(Condition::from_data(&writer.finish()).unwrap_err().to_string().contains("nests"));
    }

    #[test]
    fn a_custom_predicate_is_unsupported() {
        let error = Condition::from_data(&ObjectWriter::identified(66, 1).finish()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
}
