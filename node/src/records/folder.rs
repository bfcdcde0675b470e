//! Records as a folder, with a file for each. The path is the id, so an id can have slashes.
//!
//! A file has just the record's bytes. Where an import would not make the same record of those, an export notes the type in a
//! hidden file beside the others.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use filbert_protocol::{Data, Plain, wire::MAX_MESSAGE};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use walkdir::{DirEntry, WalkDir};

use super::{Fields, InputFlags, Location, Row, Rows, envelope, replacement::sync_folder_of, text, too_large, xml};
use crate::{
    datum::{Datum, Json},
    representation::{Form, Typing, Untyped},
};

/// It has a [`Note`] on each line.
const TYPES_FILE: &str = ".filbert-types.jsonl";
/// Files that operating systems and tools leave in folders.
const SYSTEM_FILES: [&str; 6] = [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", ".git", TYPES_FILE];

#[derive(Serialize, Deserialize)]
struct Note {
    id: String,
    #[serde(rename = "key-type", skip_serializing_if = "Option::is_none")]
    key_form: Option<Form>,
    #[serde(flatten)]
    typing: Typing,
}

struct Content {
    /// The file itself if it is JSON, and otherwise its text as a string. The flags for fields look in this.
    json: Json,
    stored: Data,
}

/// Whether the input is one XML document, which is read as if it were alone in a folder.
pub(super) fn is_one_document(flags: &InputFlags) -> bool {
    flags.format.is_none()
        && flags.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("xml"))
        && flags.path.is_file()
}

pub(super) fn rows(flags: &InputFlags) -> Result<Rows> {
    let InputFlags { path, encoding, .. } = flags;
    let (folder, notes) = match path.parent().filter(|_| is_one_document(flags)) {
        Some(parent) => (parent.to_owned(), HashMap::new()),
        None => (path.clone(), notes_in(path).context(TYPES_FILE)?),
    };
    let (encoding, untyped) = (*encoding, flags.fields.untyped());
    let read = move |name: &str, entry: &DirEntry, note: Option<&Note>| {
        let bytes = bytes_of(entry)?;
        let content = Content::of(name, &bytes, encoding, untyped);
        let Some(Note { typing, .. }) = note else { return content };
        let json = content.map_or_else(|_| to_raw_value(""), |content| Ok(content.json))?;
        Ok(Content { json, stored: typing.stored_from_content(&bytes).with_context(|| format!("see {TYPES_FILE}"))? })
    };
    let row = move |entry: DirEntry| {
        let name = entry.path().strip_prefix(&folder)?;
        let location = Location::File(name.to_string_lossy().into());
        let note = name.to_str().and_then(|name| notes.get(name));
        Ok(match name.to_str().context("its name is not UTF-8").and_then(|name| read(name, &entry, note)) {
            Ok(Content { json, stored }) => {
                Row { location, json: Ok(json), original: Some(stored), key_form: note.and_then(|it| it.key_form) }
            }
            Err(error) => Row::new(location, Err(error)),
        })
    };
    Ok(Box::new(files(path).map(move |entry| row(entry?))))
}

/// The files in and below a folder, without those that systems leave there.
pub(super) fn files(folder: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> + use<> {
    let walk = WalkDir::new(folder).follow_links(true).into_iter();
    let entries =
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_str().is_some_and(is_system_file));
    entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()))
}

/// Whether an export has left its notes in the folder.
pub(super) fn has_types(folder: &Path) -> bool {
    folder.join(TYPES_FILE).exists()
}

fn is_system_file(name: &str) -> bool {
    SYSTEM_FILES.contains(&name) || name.starts_with("._")
}

fn notes_in(folder: &Path) -> Result<HashMap<String, Note>> {
    let file = match File::open(folder.join(TYPES_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashMap::new()),
        file => file?,
    };
    let notes = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter::<Note>();
    Ok(notes.map(|note| note.map(|note| (note.id.clone(), note))).collect::<Result<_, _>>()?)
}

fn bytes_of(entry: &DirEntry) -> Result<Vec<u8>> {
    ensure!(entry.file_type().is_file(), "not a plain file");
    let mut bytes = Vec::new();
    File::open(entry.path())?.take(MAX_MESSAGE as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_MESSAGE, too_large());
    Ok(bytes)
}

impl Content {
    fn of(name: &str, bytes: &[u8], given: Option<&'static Encoding>, untyped: Untyped) -> Result<Self> {
        // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
        let declared = xml::declared_encoding(bytes).map(Encoding::output_encoding);
        let encoding = text::encoding_of(bytes, declared.or(given));
        let is_named_json = name.ends_with(".json");
        if encoding.is_ascii_compatible() && bytes.contains(&0) && !is_named_json {
            return Ok(Self { json: to_raw_value("")?, stored: Data::document(bytes) });
        }
        let mut decoded = Vec::new();
        text::decoded(bytes, encoding).read_to_end(&mut decoded)?;
        let text = text::utf8(&decoded)?;
        let stored = match serde_json::from_str::<Json>(text) {
            Ok(json) => {
                let stored = match (untyped, Datum::from_json(json.clone())) {
                    (Untyped::Document, _) | (_, Datum::Json(_)) => Plain::Json(text).into(),
                    (Untyped::Value, datum) => datum.stored(),
                };
                return Ok(Self { json, stored });
            }
            Err(error) if is_named_json => return Err(error).context("not JSON"),
            Err(_) if encoding == UTF_8 => Plain::Text(text::utf8(bytes)?),
            // XML says its own encoding. As a string it would be written out in UTF-8, under the old declaration.
            Err(_) if decoded != bytes && text.starts_with("<?xml") => Plain::Bytes(bytes),
            Err(_) => Plain::Text(text),
        };
        Ok(Self { json: to_raw_value(text)?, stored: stored.into() })
    }
}

/// Fills a new or empty folder.
pub(super) struct FolderWriter {
    root: PathBuf,
    /// Those of an import with no flags.
    fields: Fields,
}

impl FolderWriter {
    pub(super) fn create(root: &Path, untyped: Untyped) -> Result<Self> {
        fs::create_dir_all(root)?;
        ensure!(root.read_dir()?.next().is_none(), "the folder is not empty");
        Ok(Self { root: root.into(), fields: Fields { is_for_a_map: untyped == Untyped::Value, ..Fields::default() } })
    }

    pub(super) fn add(&self, id: String, key_form: Option<Form>, record: &Data) -> Result<()> {
        let create = || {
            let is_name = |part: &str| !matches!(part, "" | "." | "..") && !is_system_file(part);
            ensure!(id.split('/').all(is_name), "it is not a plain path");
            let path = self.root.join(&id);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            ensure!(!path.exists(), "another id has the same name");
            anyhow::Ok(File::create_new(path)?)
        };
        let (form, bytes) = Form::and_content(record);
        create()
            .with_context(|| format!("the id `{id}` cannot name a file, so use another format"))?
            .write_all(&bytes)?;
        let comes_back =
            |read: Content| read.stored == *record && envelope::path_in_page(&read.json, &self.fields).is_none();
        if key_form.is_none() && Content::of(&id, &bytes, None, self.fields.untyped()).is_ok_and(comes_back) {
            return Ok(());
        }
        let typing =
            Typing { form: Some(form), content_type: record.given_content_type().map(String::from), verbatim: None };
        let line = serde_json::to_string(&Note { id, key_form, typing })? + "\n";
        Ok(File::options().create(true).append(true).open(self.root.join(TYPES_FILE))?.write_all(line.as_bytes())?)
    }

    /// The files are synced after all are written, so that one flush of the disk serves many.
    pub(super) fn finish(self) -> Result<()> {
        for entry in WalkDir::new(&self.root).contents_first(true) {
            File::open(entry?.path())?.sync_all()?;
        }
        Ok(sync_folder_of(&self.root)?)
    }
}
