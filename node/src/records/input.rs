//! An input that has been checked from end to end.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;

use super::{
    Format, Place, Reading, Record, Rows, Versioning,
    fields::Parts,
    repeats::{Repeat, Seen},
    source::{Source, rereadable},
    version::{Convention, Evidence, Version},
};
use crate::ui::output::{counted, progress_in, warn};

const BAD_ROWS_LISTED: usize = 20;
/// A failure is one line.
const BAD_ROWS_IN_AN_ERROR: usize = 5;

pub(crate) struct Input {
    reading: Reading,
    source: Source,
    convention: Convention,
    /// How it was read, where that may not be as it was meant.
    pub(super) warnings: Vec<String>,
    pub(crate) findings: Findings,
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
