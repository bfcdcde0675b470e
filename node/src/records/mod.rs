//! Records in files, for catalogs and maps alike.
//!
//! A file is turned into [`text`], and that into rows by [`json`] or [`table`]; a [`folder`] has a row for each
//! file. The [`fields`] of a row make a [`Record`]. An [`Input`] is checked whole before it is read for
//! storing, so that one with a fault stores nothing.
//!
//! Records stay JSON text throughout, so long numbers and the order of keys survive.

mod dates;
mod envelope;
pub(crate) mod export;
mod fields;
mod flags;
mod folder;
mod input;
mod json;
mod pipeline;
mod repeats;
mod replacement;
pub(crate) mod source;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod text;
mod version;
pub(crate) mod xml;

use std::{fmt, path::Path};

pub(crate) use fields::Fields;
use filbert_protocol::{Data, Plain};
pub(crate) use flags::Reading;
pub(crate) use input::Input;
pub(crate) use pipeline::{Stored, import, store};
use serde_json::value::RawValue;
pub(crate) use version::Versioning;

use crate::datum::Json;

/// Well within one request. It also keeps a file without line breaks out of memory.
const MAX_ROW_BYTES: usize = 16 << 20;

#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) id: String,
    pub(crate) json: Json,
    /// What is stored instead, where `json` would lose some of a file's bytes.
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

/// One line, table row or file.
pub(crate) struct Row {
    place: Place,
    /// The rows after a bad one can still be read.
    json: anyhow::Result<Json>,
    /// As in a [`Record`].
    original: Option<Data>,
}

/// After an error, nothing more can be read.
type Rows = Box<dyn Iterator<Item = anyhow::Result<Row>> + Send>;

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Line(u64),
    /// Its name, which is its id.
    File(String),
}

impl Record {
    pub(crate) fn stored(&self) -> Data {
        self.original.clone().unwrap_or_else(|| Plain::Json(self.json.get()).into())
    }
}

impl Row {
    fn new(place: Place, json: anyhow::Result<Json>) -> Self {
        Self { place, json, original: None }
    }
}

impl Format {
    /// What a file's name says that it holds, under any `.gz`.
    fn of_name(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.to_lowercase();
        let (_, ending) = name.trim_end_matches(".gz").rsplit_once('.')?;
        clap::ValueEnum::from_str(ending, true).ok().filter(|&format| format != Self::Folder)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::File(name) => write!(f, "file {name}"),
        }
    }
}

fn too_long() -> anyhow::Error {
    anyhow::anyhow!("longer than the limit of {} MiB", MAX_ROW_BYTES >> 20)
}

/// What the two halves of an entry are called.
pub(crate) type Names = [&'static str; 2];

/// A string's own text, and any other JSON as it is.
fn bare(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().into())
}
