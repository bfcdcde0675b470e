//! An input that has been checked from end to end.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs::Encoding;
use serde::Serialize;

use super::{
    Fields, Format, Place, Record, Rows, Versioning, folder, json,
    repeats::{Repeat, Seen},
    table,
    text::Text,
    version::{DateOrder, Evidence},
};
use crate::output::{counted, progress_in, warn};

/// How much of a text decides its format and holds its header.
const HEAD_BYTES: u64 = 1 << 20;
const BAD_ROWS_LISTED: usize = 20;
/// A failure is one line.
const BAD_ROWS_IN_AN_ERROR: usize = 5;

/// Where an input is, and how to read it.
#[derive(Debug, Default, clap::Args)]
pub(crate) struct Reading {
    /// JSON Lines, JSON, CSV or TSV, perhaps gzipped; a folder of files; or - for standard input
    #[arg(value_name = "FILE")]
    pub(crate) path: PathBuf,
    #[command(flatten)]
    pub(crate) fields: Fields,
    /// What it holds, if its name and its start mislead
    #[arg(long)]
    pub(crate) format: Option<Format>,
    /// What separates a table's cells, if not a comma, semicolon, tab or bar
    #[arg(long, alias = "delimiter", value_name = "CHAR", value_parser = separator)]
    pub(crate) separator: Option<u8>,
    /// Take a table's quotes as plain text
    #[arg(long)]
    pub(crate) no_quotes: bool,
    /// Its encoding, if not UTF-8, UTF-16 or Windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
    /// Leave out the rows that cannot be read, and store the rest
    #[arg(long)]
    pub(crate) skip_bad_rows: bool,
}

pub(crate) struct Input {
    reading: Reading,
    /// `None` for a folder.
    text: Option<Text>,
    order: Option<DateOrder>,
    pub(crate) findings: Findings,
}

/// What the check found. The lists have the first few.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Findings {
    #[serde(skip)]
    pub(crate) records: u64,
    #[serde(skip)]
    is_an_export: bool,
    pub(super) duplicates: u64,
    pub(super) first_duplicates: Vec<Repeat>,
    pub(super) skipped: u64,
    pub(super) first_skipped: Vec<String>,
}

impl Input {
    pub(crate) fn open(mut reading: Reading, versioning: Versioning) -> Result<Self> {
        reading.fields.version = versioning.field;
        let (name, is_folder) = (name_of(&reading.path), reading.path != Path::new("-") && reading.path.is_dir());
        let open = || {
            ensure!(reading.format.is_none_or(|it| (it == Format::Folder) == is_folder), "it does not fit --format");
            let text = (!is_folder).then(|| Text::new(rereadable(&reading.path)?, reading.encoding)).transpose()?;
            let mut input = Self { reading, text, order: versioning.order, findings: Findings::default() };
            input.check().map(|()| input)
        };
        open().map_err(|error| anyhow!("{name}: {error:#}; nothing was stored"))
    }

    /// The good rows, in order.
    pub(crate) fn records(&self) -> Result<impl Iterator<Item = Result<Record>> + Send + use<>> {
        let (fields, order, skips) = (self.reading.fields.clone(), self.order, self.findings.skipped > 0);
        let record = move |row| {
            let (id, json, version) = fields.read(row)?;
            anyhow::Ok(Record { id, json, version: version.map(|version| version.settle(order)).transpose()? })
        };
        Ok(self.rows()?.filter_map(move |row| match row.map(&record) {
            Ok(Err(_)) if skips => None,
            Ok(record) => Some(record.context("the input has changed since it was checked")),
            Err(error) => Some(Err(error)),
        }))
    }

    pub(crate) fn warn_of_findings(&self) {
        let (name, Findings { is_an_export, duplicates, first_duplicates, skipped, first_skipped, .. }) =
            (name_of(&self.reading.path), &self.findings);
        if *is_an_export {
            warn(format_args!(
                "{name} looks like an export, and each row is stored whole; --record-field record takes just the records"
            ));
        }
        let winner = if self.reading.fields.version.is_some() { "the higher version" } else { "the later" };
        let unit = if self.text.is_some() { "line" } else { "file" };
        first_skipped.iter().for_each(|fault| warn(format_args!("{name}: left out {fault}")));
        for Repeat { line, first_line, id } in first_duplicates {
            warn(format_args!("{name}: {unit} {line} repeats the id `{id:.80}` of {unit} {first_line}; {winner} wins"));
        }
        let unlisted = (skipped + duplicates) - (first_skipped.len() + first_duplicates.len()) as u64;
        if unlisted > 0 {
            warn(format_args!("{name}: and {} like those", counted(unlisted, "more row")));
        }
    }

    fn check(&mut self) -> Result<()> {
        let (mut found, mut seen, mut evidence) = (Findings::default(), Seen::default(), Evidence::default());
        for (row, number) in progress_in(None, "rows checked").wrap_iter(self.rows()?).zip(1..) {
            let row = row?;
            let place = row.place.clone();
            found.is_an_export |=
                number == 1 && row.json.as_ref().is_ok_and(|json| self.reading.fields.would_nest(json));
            let read = self.reading.fields.read(row).and_then(|(id, _, version)| {
                version.map(|version| version.settle(self.order)).transpose()?;
                Ok((id, version))
            });
            match read {
                Ok((id, version)) => {
                    found.records += 1;
                    version.into_iter().for_each(|version| evidence.note(version, &place));
                    let line = if let Place::Line(line) = place { line } else { number };
                    seen.note(&id, line).context("cannot write a temporary file")?;
                }
                Err(error) => {
                    found.skipped += 1;
                    found.first_skipped.push(format!("{place}: {error:#}"));
                    found.first_skipped.truncate(BAD_ROWS_LISTED);
                }
            }
        }
        ensure!(found.skipped == 0 || self.reading.skip_bad_rows && found.records > 0, found.refusal());
        let repeats = seen.repeats()?;
        self.order = evidence.order(self.order)?;
        self.findings = Findings { duplicates: repeats.count, first_duplicates: repeats.listed, ..found };
        Ok(())
    }

    fn rows(&self) -> Result<Rows> {
        let Reading { path, encoding, .. } = &self.reading;
        self.text.as_ref().map_or_else(|| Ok(folder::rows(path, *encoding)), |text| rows_of(text, &self.reading))
    }
}

pub(super) fn rows_of(text: &Text, reading @ Reading { path, format, separator, .. }: &Reading) -> Result<Rows> {
    let mut head = Vec::new();
    text.read()?.take(HEAD_BYTES).read_to_end(&mut head)?;
    let head = String::from_utf8_lossy(&head);
    match format.or_else(|| Format::of_name(path)) {
        Some(Format::Json | Format::Jsonl) => json::rows(text, &head),
        None if separator.is_none() && json::begins(&head) => json::rows(text, &head),
        _ => table::rows(text, &head, reading),
    }
}

impl Findings {
    fn refusal(&self) -> String {
        let shown = if self.records == 0 { 1 } else { BAD_ROWS_IN_AN_ERROR.min(self.first_skipped.len()) };
        let (faults, more) = (self.first_skipped[..shown].join("; "), self.skipped - shown as u64);
        let more = if more > 0 { format!("; and {}", counted(more, "more bad row")) } else { String::new() };
        format!("{faults}{more}{}", if self.records > 0 { " (--skip-bad-rows stores the rest)" } else { "" })
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}

/// A pipe can be read only once, so it goes to a temporary file.
fn rereadable(path: &Path) -> Result<File> {
    let mut pipe: Box<dyn Read> = match (path != Path::new("-")).then(|| File::open(path)).transpose()? {
        Some(file) if file.metadata()?.is_file() => return Ok(file),
        Some(file) => Box::new(file),
        None => Box::new(io::stdin()),
    };
    let copy = tempfile::tempfile().and_then(|mut file| io::copy(&mut pipe, &mut file).map(|_| file));
    copy.context("cannot copy it to a temporary file (TMPDIR says where)")
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("it must be one ASCII character, or `tab`"),
    }
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or("it must be a name such as windows-1251 or shift_jis")
}
