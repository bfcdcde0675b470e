//! An input that has been checked from end to end.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::Encoding;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Fields, Format, Place, Record, Rows, Versioning,
    fields::Parts,
    folder, json,
    repeats::{Repeat, Seen},
    table::Table,
    text::Text,
    version::{Convention, Evidence, Version},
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
    /// Take a quoted cell as one, though it holds what look like rows
    #[arg(long, conflicts_with = "no_quotes")]
    pub(crate) quotes: bool,
    /// How many rows come before a table's header, without empty lines
    #[arg(long, value_name = "N")]
    pub(crate) title_rows: Option<usize>,
    /// Store a table's rows that look like totals or notes
    #[arg(long)]
    pub(crate) keep_totals: bool,
    /// Store a table's numbers as text
    #[arg(long)]
    pub(crate) all_text: bool,
    /// Read 1.500 in a table of semicolons as one and a half
    #[arg(long, conflicts_with_all = ["all_text", "decimal_comma"])]
    pub(crate) decimal_point: bool,
    /// Read 1,5 and 1.200,5 in a table as numbers
    #[arg(long, conflicts_with = "all_text")]
    pub(crate) decimal_comma: bool,
    /// The list that holds the records within a JSON object, such as result.items; . is the object itself
    #[arg(long, value_name = "PATH")]
    pub(crate) records_at: Option<String>,
    /// Its character set, if it is not UTF-8 and has no byte-order mark
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub(crate) encoding: Option<&'static Encoding>,
    /// Leave out the rows that cannot be read, and store the rest
    #[arg(long)]
    pub(crate) skip_bad_rows: bool,
}

pub(crate) struct Input {
    reading: Reading,
    source: Source,
    convention: Convention,
    /// How it was read, where that may not be as it was meant.
    pub(super) warnings: Vec<String>,
    pub(crate) findings: Findings,
}

pub(super) enum Source {
    Empty,
    Folder,
    Json(Text, json::Layout),
    Table(Text, Box<Table>),
}

/// What the check found. The lists have the first few.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Findings {
    #[serde(skip)]
    pub(crate) records: u64,
    /// The records that lack the version which others have.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) unversioned: u64,
    pub(super) duplicates: u64,
    pub(super) first_duplicates: Vec<Repeat>,
    pub(super) skipped: u64,
    pub(super) first_skipped: Vec<String>,
}

impl Reading {
    pub(super) fn format(&self) -> Option<Format> {
        self.format.or_else(|| Format::of_name(&self.path))
    }
}

impl Input {
    pub(crate) fn open(mut reading: Reading, versioning: Versioning) -> Result<Self> {
        reading.fields.version.clone_from(&versioning.field);
        let (name, is_folder) = (name_of(&reading.path), reading.path != Path::new("-") && reading.path.is_dir());
        let open = || {
            ensure!(reading.format.is_none_or(|it| (it == Format::Folder) == is_folder), "it does not fit --format");
            let mut warnings = Vec::new();
            let source = if is_folder {
                Source::Folder
            } else {
                Source::of(rereadable(&reading.path)?, &reading, &mut warnings)?
            };
            ensure!(
                reading.records_at.is_none() || matches!(source, Source::Json(..) | Source::Empty),
                "--records-at is for a file of JSON"
            );
            let mut input =
                Self { reading, source, convention: Convention::default(), warnings, findings: Findings::default() };
            if versioning.field.is_some() {
                input.convention = input.evidence()?.convention(&versioning, Timestamp::now(), &mut input.warnings)?;
            }
            input.check().map(|()| input)
        };
        open().map_err(|error| anyhow!("{name}: {error:#}; nothing was stored"))
    }

    /// The good rows, in order.
    pub(crate) fn records(&self) -> Result<impl Iterator<Item = Result<Record>> + Send + use<>> {
        let (fields, convention, skips) = (self.reading.fields.clone(), self.convention, self.findings.skipped > 0);
        let record = move |row| {
            let Parts { id, json, original, version, .. } = fields.read(row)?;
            anyhow::Ok(Record { id, json, original, version: version.map(|it| convention.settle(it)).transpose()? })
        };
        Ok(self.rows()?.filter_map(move |row| match row.map(&record) {
            Ok(Err(_)) if skips => None,
            Ok(record) => Some(record.context("the input has changed since it was checked")),
            Err(error) => Some(Err(error)),
        }))
    }

    pub(crate) fn warn_of_findings(&self) {
        let (name, Findings { duplicates, first_duplicates, skipped, first_skipped, .. }) =
            (name_of(&self.reading.path), &self.findings);
        self.warnings.iter().for_each(|warning| warn(format_args!("{name}: {warning}")));
        let winner = if self.reading.fields.version.is_some() { "the higher version" } else { "the later" };
        let unit = if matches!(self.source, Source::Folder) { "file" } else { "line" };
        first_skipped.iter().for_each(|fault| warn(format_args!("{name}: left out {fault}")));
        for Repeat { line, first_line, id } in first_duplicates {
            warn(format_args!("{name}: {unit} {line} repeats the id `{id:.80}` of {unit} {first_line}; {winner} wins"));
        }
        let unlisted = (skipped + duplicates) - (first_skipped.len() + first_duplicates.len()) as u64;
        if unlisted > 0 {
            warn(format_args!("{name}: and {} like those", counted(unlisted, "more row")));
        }
    }

    /// How the good rows write their versions.
    fn evidence(&self) -> Result<Evidence> {
        let mut evidence = Evidence::default();
        for row in progress_in(None, "versions read").wrap_iter(self.rows()?) {
            let row = row?;
            let place = row.place.clone();
            if let Ok(Parts { version: Some(version), .. }) = self.reading.fields.read(row) {
                evidence.note(version, &place);
            }
        }
        Ok(evidence)
    }

    fn check(&mut self) -> Result<()> {
        let (mut found, mut seen, mut oddities) = (Findings::default(), Seen::default(), Oddities::default());
        for (row, number) in progress_in(None, "rows checked").wrap_iter(self.rows()?).zip(1..) {
            let row = row?;
            let place = row.place.clone();
            let read = self.reading.fields.read(row);
            match read.and_then(|parts| parts.version.map(|it| self.convention.settle(it)).transpose().map(|_| parts)) {
                Ok(parts) => {
                    found.records += 1;
                    found.unversioned += u64::from(parts.version == Some(Version::Absent));
                    oddities.note(&parts, &place);
                    let line = if let Place::Line(line) = place { line } else { number };
                    seen.note(&parts.id, line).context("cannot write a temporary file")?;
                }
                Err(error) => {
                    found.skipped += 1;
                    found.first_skipped.push(format!("{place}: {error:#}"));
                    found.first_skipped.truncate(BAD_ROWS_LISTED);
                }
            }
        }
        ensure!(found.skipped == 0 || self.reading.skip_bad_rows && found.records > 0, found.refusal());
        if let (Some(unwrapped), Some(whole)) = (oddities.unwrapped, oddities.whole) {
            bail!(
                "{unwrapped} looks like a row of an export, and {whole} does not; --record-field . stores every row whole"
            );
        }
        if let (Some(place), Some(name)) = (oddities.unversioned, &self.reading.fields.version) {
            ensure!(
                found.unversioned < found.records,
                "{place}: no `{name}` field, which --version-field names, and no other row has a version"
            );
            self.warnings.push(format!(
                "{place} is the first with no version in `{name}`; such a record gives way to any that has one"
            ));
        }
        if let (Some(place), Source::Json(..)) = (oddities.spaced_id, &self.source) {
            self.warnings.push(format!("{place} is the first whose id begins or ends with a space, which is kept"));
        }
        let repeats = seen.repeats()?;
        self.findings = Findings { duplicates: repeats.count, first_duplicates: repeats.listed, ..found };
        Ok(())
    }

    fn rows(&self) -> Result<Rows> {
        self.source.rows(&self.reading)
    }
}

/// Where each kind of good row was first seen.
#[derive(Default)]
struct Oddities {
    unwrapped: Option<Place>,
    whole: Option<Place>,
    unversioned: Option<Place>,
    spaced_id: Option<Place>,
}

impl Oddities {
    fn note(&mut self, parts: &Parts, place: &Place) {
        let note = |first: &mut Option<Place>| _ = first.get_or_insert_with(|| place.clone());
        note(if parts.is_unwrapped { &mut self.unwrapped } else { &mut self.whole });
        if parts.version == Some(Version::Absent) {
            note(&mut self.unversioned);
        }
        if parts.id.trim() != parts.id && !parts.is_unwrapped {
            note(&mut self.spaced_id);
        }
    }
}

impl Source {
    pub(super) fn of(file: File, reading: &Reading, warnings: &mut Vec<String>) -> Result<Self> {
        let (text, mut head) = (Text::new(file, reading.encoding)?, Vec::new());
        text.read_lines()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        let head = String::from_utf8_lossy(&head);
        ensure!(
            !head.lines().next().unwrap_or_default().contains('\0'),
            "line 1: not UTF-8 text; if it is UTF-16 with no byte-order mark, say --encoding utf-16le or utf-16be"
        );
        let is_json = match reading.format() {
            Some(format) => matches!(format, Format::Json | Format::Jsonl),
            None => reading.separator.is_none() && json::begins(&head),
        };
        Ok(if is_json {
            let layout = json::Layout::of(&text, &head, reading)?;
            Self::Json(text, layout)
        } else if head.trim().is_empty() && (head.len() as u64) < HEAD_BYTES {
            Self::Empty
        } else {
            let table = Table::open(&text, &head, reading, warnings)?;
            Self::Table(text, Box::new(table))
        })
    }

    pub(super) fn rows(&self, reading: &Reading) -> Result<Rows> {
        match self {
            Self::Empty => Ok(Box::new(std::iter::empty())),
            Self::Folder => Ok(folder::rows(&reading.path, reading.encoding)),
            Self::Json(text, layout) => layout.rows(text),
            Self::Table(text, table) => table.rows(text),
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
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
