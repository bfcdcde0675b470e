//! A row for each file in a folder and below it. The path is the id, so an id can have slashes.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use filbert_protocol::{Data, Plain};
use serde_json::value::to_raw_value;
use walkdir::{DirEntry, WalkDir};

use super::{MAX_ROW_BYTES, Place, Row, Rows, text, too_long, xml};
use crate::datum::Json;

/// What systems leave in folders unasked.
const LITTER: [&str; 5] = [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", ".git"];

pub(super) fn rows(folder: &Path, encoding: Option<&'static Encoding>) -> Rows {
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
    let entries = walk.filter_entry(|entry| !entry.file_name().to_str().is_some_and(is_litter));
    let folder = folder.to_owned();
    let row = move |entry: DirEntry| {
        let name = entry.path().strip_prefix(&folder)?;
        let place = Place::File(name.to_string_lossy().into());
        Ok(match name.to_str().context("its name is not UTF-8").and_then(|_| content(&entry, encoding)) {
            Ok((json, original)) => Row { place, json: Ok(json), original },
            Err(error) => Row::new(place, Err(error)),
        })
    };
    let files = entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()));
    Box::new(files.map(move |entry| row(entry?)))
}

pub(super) fn is_litter(name: &str) -> bool {
    LITTER.contains(&name) || name.starts_with("._")
}

/// JSON is itself, and any other text is a string. With it comes what to store, if that would lose some of the file.
fn content(entry: &DirEntry, given: Option<&'static Encoding>) -> Result<(Json, Option<Data>)> {
    ensure!(entry.file_type().is_file(), "not a plain file");
    let (mut bytes, mut decoded) = (Vec::new(), Vec::new());
    File::open(entry.path())?.take(MAX_ROW_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_ROW_BYTES, too_long());
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    let declared = xml::declared_encoding(&bytes).map(Encoding::output_encoding);
    let encoding = text::encoding_of(&bytes, declared.or(given));
    text::decoded(&bytes[..], encoding).read_to_end(&mut decoded)?;
    ensure!(!decoded.contains(&0), "not text");
    let text = text::utf8(&decoded)?;
    match serde_json::from_str::<Json>(text) {
        Ok(json) => Ok((json, Some(Plain::Json(text).into()))),
        Err(error) if entry.path().extension().is_some_and(|it| it == "json") => Err(error).context("not JSON"),
        Err(_) if encoding == UTF_8 => Ok((to_raw_value(text::utf8(&bytes)?)?, None)),
        // XML says its own encoding. As a string it would be written out in UTF-8, under the old declaration.
        Err(_) if decoded != bytes && text.starts_with("<?xml") => {
            Ok((to_raw_value(text)?, Some(Plain::Bytes(&bytes).into())))
        }
        Err(_) => Ok((to_raw_value(text)?, None)),
    }
}
