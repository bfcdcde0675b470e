//! A row for each file in a folder and below it. The path is the id, so an id can have slashes.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use filbert_protocol::{Data, Plain};
use serde_json::value::to_raw_value;
use walkdir::{DirEntry, WalkDir};

use super::{Location, MAX_ROW_BYTES, Row, Rows, text, too_long, xml};
use crate::datum::Json;

/// Files that operating systems and tools leave in folders.
const SYSTEM_FILES: [&str; 5] = [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", ".git"];

pub(super) fn rows(folder: &Path, encoding: Option<&'static Encoding>) -> Rows {
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
    let entries = walk.filter_entry(|entry| !entry.file_name().to_str().is_some_and(is_system_file));
    let folder = folder.to_owned();
    let row = move |entry: DirEntry| {
        let name = entry.path().strip_prefix(&folder)?;
        let location = Location::File(name.to_string_lossy().into());
        Ok(match name.to_str().context("its name is not UTF-8").and_then(|_| content(&entry, encoding)) {
            Ok(Content { json, original }) => Row { location, json: Ok(json), original },
            Err(error) => Row::new(location, Err(error)),
        })
    };
    let files = entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()));
    Box::new(files.map(move |entry| row(entry?)))
}

pub(super) fn is_system_file(name: &str) -> bool {
    SYSTEM_FILES.contains(&name) || name.starts_with("._")
}

struct Content {
    /// The file itself if it is JSON, and otherwise its text as a string.
    json: Json,
    /// What to store instead, if `json` would lose some of the file.
    original: Option<Data>,
}

fn content(entry: &DirEntry, given: Option<&'static Encoding>) -> Result<Content> {
    ensure!(entry.file_type().is_file(), "not a plain file");
    let mut bytes = Vec::new();
    let mut decoded = Vec::new();
    File::open(entry.path())?.take(MAX_ROW_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_ROW_BYTES, too_long());
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    let declared = xml::declared_encoding(&bytes).map(Encoding::output_encoding);
    let encoding = text::encoding_of(&bytes, declared.or(given));
    text::decoded(&bytes[..], encoding).read_to_end(&mut decoded)?;
    ensure!(!decoded.contains(&0), "not text");
    let text = text::utf8(&decoded)?;
    match serde_json::from_str::<Json>(text) {
        Ok(json) => Ok(Content { json, original: Some(Plain::Json(text).into()) }),
        Err(error) if entry.path().extension().is_some_and(|it| it == "json") => Err(error).context("not JSON"),
        Err(_) if encoding == UTF_8 => Ok(Content { json: to_raw_value(text::utf8(&bytes)?)?, original: None }),
        // XML says its own encoding. As a string it would be written out in UTF-8, under the old declaration.
        Err(_) if decoded != bytes && text.starts_with("<?xml") => {
            Ok(Content { json: to_raw_value(text)?, original: Some(Plain::Bytes(&bytes).into()) })
        }
        Err(_) => Ok(Content { json: to_raw_value(text)?, original: None }),
    }
}
