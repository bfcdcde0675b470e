//! Hazelcast's built-in projections, and their serialized form.

use super::{ObjectReader, ObjectWriter};
use crate::{Data, Error, Result};

/// Makes one result of each matching entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Projection {
    /// The attribute at this path.
    Single(String),
    /// An array of the attributes at these paths.
    Multi(Vec<String>),
    /// The entry itself.
    Identity,
}

const FACTORY: i32 = -30;

const SINGLE: i32 = 0;
const MULTI: i32 = 1;
const IDENTITY: i32 = 2;

/// Each path adds to the result of every entry.
const MAX_PATHS: usize = 256;

impl Projection {
    /// Reads what a client sent.
    ///
    /// # Errors
    /// It is malformed, or not one of the built-in projections.
    pub fn from_data(data: &Data) -> Result<Self> {
        let path = |reader: &mut ObjectReader<'_>| {
            reader.text()?.map(String::from).ok_or_else(|| Error::invalid("a projection's path is null"))
        };
        let mut reader = ObjectReader::of(data);
        match reader.class(FACTORY, "projection")? {
            SINGLE => path(&mut reader).map(Self::Single),
            MULTI => reader.list(MAX_PATHS, path).map(Self::Multi),
            IDENTITY => Ok(Self::Identity),
            class => {
                Err(Error::unsupported(format!("there is no built-in projection with class id {class}"))
                    .for_want_of_code())
            }
        }
    }

    /// The form in which it travels.
    pub fn to_data(&self) -> Data {
        match self {
            Self::Single(path) => ObjectWriter::identified(FACTORY, SINGLE).text(&**path).finish(),
            Self::Multi(paths) => {
                let mut writer = ObjectWriter::identified(FACTORY, MULTI);
                paths.iter().fold(writer.count(paths.len()), |writer, path| writer.text(&**path)).finish()
            }
            Self::Identity => ObjectWriter::identified(FACTORY, IDENTITY).finish(),
        }
    }
}
