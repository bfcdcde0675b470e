//! Import and export of records in files, for catalogs and maps alike.
//!
//! An import decodes a file into [`text`], and [`json`] or [`table`] cuts that into rows; a [`folder`] has a row for
//! each file, unless it holds [`pages`], and a [`workbook`] is turned into a table.
//! The [`fields`] of a row make a [`Record`]. An [`Input`] is checked from end to end before the
//! [`pipeline`] stores it, so that a faulty input stores nothing. [`export`] writes the same formats.
//!
//! Records stay JSON text throughout, so long numbers and the order of keys survive.

mod dates;
mod duplicates;
mod entry_types;
mod envelope;
pub(crate) mod export;
mod fields;
mod flags;
mod folder;
mod input;
mod json;
mod pages;
mod pipeline;
mod replacement;
pub(crate) mod source;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod text;
mod version;
mod workbook;
pub(crate) mod xml;

use std::{fmt, path::Path};

pub(crate) use fields::Fields;
use filbert_protocol::{Data, wire::MAX_MESSAGE};
pub(crate) use flags::InputFlags;
pub(crate) use input::Input;
pub(crate) use pipeline::{Stored, import, store};
use serde_json::value::RawValue;
pub(crate) use version::VersionFlags;

use crate::{
    datum::Json,
    representation::{Form, Untyped},
};

/// JSON spells a record of the largest size in up to seven times its bytes. The limit keeps a file without line breaks out
/// of memory.
const MAX_ROW_BYTES: usize = 8 * MAX_MESSAGE;

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) id: String,
    /// A map's key, if it is not the id as text.
    pub(crate) key: Option<Data>,
    pub(crate) json: Json,
    /// What is stored instead, where `json` would lose a type or some of a file's bytes.
    pub(crate) original: Option<Data>,
    /// Every record of an input has its own version, or none has.
    pub(crate) version: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[value(alias = "ndjson")]
    Jsonl,
    Json,
    Csv,
    Tsv,
    Folder,
}

/// What an export calls the two halves of an entry, and how an import reads the second.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    id: &'static str,
    record: &'static str,
    untyped: Untyped,
}

/// One line, table row or file.
pub(crate) struct Row {
    location: Location,
    /// An error here spoils only this row, and later rows can still be read.
    json: anyhow::Result<Json>,
    /// See [`Record::original`].
    original: Option<Data>,
    /// How a file's name is stored as a key, if an export has noted that.
    key_form: Option<Form>,
}

/// The rows of an input. An error from the iterator itself means that nothing more can be read.
type Rows = Box<dyn Iterator<Item = anyhow::Result<Row>> + Send>;

#[derive(Clone, Debug, PartialEq)]
enum Location {
    Line(u64),
    /// The file's path within the folder, which is also its id.
    File(String),
    InFile(String, Box<Location>),
}

impl Names {
    pub(crate) const CATALOG: Self = Self { id: "id", record: "record", untyped: Untyped::Document };
    pub(crate) const MAP: Self = Self { id: "key", record: "value", untyped: Untyped::Value };
}

impl Record {
    pub(crate) fn stored(&self, untyped: Untyped) -> Data {
        self.original.clone().unwrap_or_else(|| untyped.stored(&self.json))
    }
}

impl Row {
    fn new(location: Location, json: anyhow::Result<Json>) -> Self {
        Self { location, json, original: None, key_form: None }
    }
}

impl Format {
    /// The format that a file's extension names, ignoring any `.gz`.
    fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_lowercase();
        let (_, ending) = name.trim_end_matches(".gz").rsplit_once('.')?;
        clap::ValueEnum::from_str(ending, true).ok().filter(|&format| format != Self::Folder)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::File(name) => write!(f, "file {name}"),
            Self::InFile(name, place) => write!(f, "file {name}, {place}"),
        }
    }
}

fn too_long() -> anyhow::Error {
    anyhow::anyhow!("longer than the limit of {} MiB", MAX_ROW_BYTES >> 20)
}

/// The text of a JSON string without its quotes and escapes. Any other JSON is returned as it is.
fn unquoted(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().into())
}

fn too_large() -> anyhow::Error {
    anyhow::anyhow!("the record is over the limit of {} MiB", MAX_MESSAGE >> 20)
}
