//! Checks an input from end to end before anything is stored.
//!
//! The input is read up to three times: to learn how it writes its versions, to find bad rows and duplicate ids, and to
//! yield its records. No pass holds the records in memory.

use std::{fs::File, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use filbert_protocol::Data;
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Format, InputFlags, Location, Record, Rows, VersionFlags,
    duplicates::{Duplicate, DuplicateFinder},
    fields::Parts,
    folder,
    pages::Pages,
    source::{Source, open_seekable},
    version::{Convention, Evidence, Version},
    workbook,
};
use crate::ui::output::{counted, progress_bar, warn};

const BAD_ROWS_LISTED: usize = 20;
/// An error is one line, so it names fewer rows.
const BAD_ROWS_IN_AN_ERROR: usize = 5;

pub(crate) struct Input {
    flags: InputFlags,
    source: Source,
    convention: Convention,
    /// Notes on choices in the reading that the user may not have meant.
    pub(super) warnings: Vec<String>,
    pub(crate) findings: Findings,
}

/// What the check found. The lists hold only the first few cases.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Findings {
    #[serde(skip)]
    pub(crate) records: u64,
    /// The records that lack the version which others have.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) unversioned: u64,
    pub(super) duplicates: u64,
    pub(super) first_duplicates: Vec<Duplicate>,
    pub(super) skipped: u64,
    pub(super) first_skipped: Vec<String>,
}

impl Input {
    pub(crate) fn open(mut flags: InputFlags, version_flags: VersionFlags) -> Result<Self> {
        flags.fields.version.clone_from(&version_flags.field);
        let name = name_of(&flags.path);
        let is_folder = flags.path != Path::new("-") && (flags.path.is_dir() || folder::is_one_document(&flags));
        let open = || {
            let fits = |format| {
                if is_folder { !matches!(format, Format::Csv | Format::Tsv) } else { format != Format::Folder }
            };
            ensure!(flags.format.is_none_or(fits), "it does not fit --format");
            let mut warnings = Vec::new();
            let source = if is_folder {
                Pages::find(&flags, &mut warnings)?.map_or(Source::Folder, Source::Pages)
            } else {
                Source::of(open_as_text(&mut flags)?, &flags, &mut warnings)?
            };
            ensure!(flags.records_at.is_none() || !matches!(source, Source::Table(..)), "--records-at is for JSON");
            let mut input =
                Self { flags, source, convention: Convention::default(), warnings, findings: Findings::default() };
            if version_flags.field.is_some() {
                input.convention =
                    input.evidence()?.convention(&version_flags, Timestamp::now(), &mut input.warnings)?;
            }
            input.check().map(|()| input)
        };
        open().map_err(|error| anyhow!("{name}: {error:#}; nothing was stored"))
    }

    /// The good rows, in order.
    pub(crate) fn records(&self) -> Result<impl Iterator<Item = Result<Record>> + Send + use<>> {
        let fields = self.flags.fields.clone();
        let convention = self.convention;
        let skips = self.findings.skipped > 0;
        let record = move |row| {
            let Parts { id, key, json, original, version, .. } = fields.read(row)?;
            anyhow::Ok(Record {
                id,
                key,
                json,
                original,
                version: version.map(|it| convention.settle(it)).transpose()?,
            })
        };
        Ok(self.rows()?.filter_map(move |row| match row.map(&record) {
            Ok(Err(_)) if skips => None,
            Ok(record) => Some(record.context("the input has changed since it was checked")),
            Err(error) => Some(Err(error)),
        }))
    }

    pub(crate) fn warn_of_findings(&self) {
        let name = name_of(&self.flags.path);
        let Findings { duplicates, first_duplicates, skipped, first_skipped, .. } = &self.findings;
        self.warnings.iter().for_each(|warning| warn(format_args!("{name}: {warning}")));
        let winner = if self.flags.fields.version.is_some() { "the higher version" } else { "the later" };
        let unit = match self.source {
            Source::Folder => "file",
            Source::Pages(_) => "record",
            _ => "line",
        };
        first_skipped.iter().for_each(|fault| warn(format_args!("{name}: left out {fault}")));
        for Duplicate { line, first_line, id } in first_duplicates {
            warn(format_args!("{name}: {unit} {line} repeats the id `{id:.80}` of {unit} {first_line}; {winner} wins"));
        }
        let unlisted = (skipped + duplicates) - (first_skipped.len() + first_duplicates.len()) as u64;
        if unlisted > 0 {
            warn(format_args!("{name}: and {} like those", counted(unlisted, "more row")));
        }
    }

    /// Reads all the good rows, to see how they write their versions.
    fn evidence(&self) -> Result<Evidence> {
        let mut evidence = Evidence::default();
        for row in progress_bar(None, "versions read").wrap_iter(self.rows()?) {
            let row = row?;
            let location = row.location.clone();
            if let Ok(Parts { version: Some(version), .. }) = self.flags.fields.read(row) {
                evidence.note(version, &location);
            }
        }
        Ok(evidence)
    }

    fn check(&mut self) -> Result<()> {
        let mut found = Findings::default();
        let mut seen = DuplicateFinder::default();
        let mut first = FirstRows::default();
        for (row, number) in progress_bar(None, "rows checked").wrap_iter(self.rows()?).zip(1..) {
            let row = row?;
            let location = row.location.clone();
            let read = self.flags.fields.read(row);
            match read.and_then(|parts| parts.version.map(|it| self.convention.settle(it)).transpose().map(|_| parts)) {
                Ok(parts) => {
                    found.records += 1;
                    found.unversioned += u64::from(parts.version == Some(Version::Absent));
                    first.note(&parts, &location);
                    let line = if let Location::Line(line) = location { line } else { number };
                    seen.note(&parts.id, parts.key.as_ref().and_then(Data::type_id), line)
                        .context("cannot write a temporary file")?;
                }
                Err(error) => {
                    found.skipped += 1;
                    found.first_skipped.push(format!("{location}: {error:#}"));
                    found.first_skipped.truncate(BAD_ROWS_LISTED);
                }
            }
        }
        ensure!(found.skipped == 0 || self.flags.skip_bad_rows && found.records > 0, found.refusal());
        if let (Some(unwrapped), Some(whole)) = (first.unwrapped, first.whole) {
            bail!(
                "{unwrapped} looks like a row of an export, and {whole} does not; --record-field . stores every row whole"
            );
        }
        if let (Some(location), Some(name)) = (first.unversioned, &self.flags.fields.version) {
            ensure!(
                found.unversioned < found.records,
                "{location}: no `{name}` field, which --version-field names, and no other row has a version"
            );
            self.warnings.push(format!(
                "{location} is the first with no version in `{name}`; such a record gives way to any that has one"
            ));
        }
        if let (Some(location), Source::Json(..) | Source::Pages(_)) = (first.spaced_id, &self.source) {
            self.warnings.push(format!("{location} is the first whose id begins or ends with a space, which is kept"));
        }
        let duplicates = seen.duplicates()?;
        self.findings = Findings { duplicates: duplicates.count, first_duplicates: duplicates.listed, ..found };
        Ok(())
    }

    fn rows(&self) -> Result<Rows> {
        self.source.rows(&self.flags)
    }
}

/// Where each kind of good row was first seen.
#[derive(Default)]
struct FirstRows {
    unwrapped: Option<Location>,
    whole: Option<Location>,
    unversioned: Option<Location>,
    spaced_id: Option<Location>,
}

impl FirstRows {
    fn note(&mut self, parts: &Parts, location: &Location) {
        let note = |first: &mut Option<Location>| _ = first.get_or_insert_with(|| location.clone());
        note(if parts.is_unwrapped { &mut self.unwrapped } else { &mut self.whole });
        if parts.version == Some(Version::Absent) {
            note(&mut self.unversioned);
        }
        if parts.id.trim() != parts.id && !parts.is_unwrapped {
            note(&mut self.spaced_id);
        }
    }
}

/// Opens the file. For a workbook it gives a table, and sets the flags by which that is read.
fn open_as_text(flags: &mut InputFlags) -> Result<File> {
    let file = open_seekable(&flags.path)?;
    if !workbook::begins(&file)? {
        ensure!(flags.sheet.is_none(), "--sheet is for an .xlsx workbook");
        return Ok(file);
    }
    (flags.format, flags.separator, flags.encoding) = (Some(Format::Csv), Some(b','), None);
    (flags.quotes, flags.no_quotes, flags.decimal_comma) = (true, false, false);
    workbook::to_csv(file, flags.sheet.as_deref())
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Findings {
    fn refusal(&self) -> String {
        let shown = if self.records == 0 { 1 } else { BAD_ROWS_IN_AN_ERROR.min(self.first_skipped.len()) };
        let faults = self.first_skipped[..shown].join("; ");
        let more = self.skipped - shown as u64;
        let more = if more > 0 { format!("; and {}", counted(more, "more bad row")) } else { String::new() };
        format!("{faults}{more}{}", if self.records > 0 { " (--skip-bad-rows stores the rest)" } else { "" })
    }
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { path.display().to_string() }
}
