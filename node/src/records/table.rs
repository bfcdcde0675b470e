//! Rows from CSV and TSV. Each becomes an object of strings, since a table does not say which cells are numbers.
//!
//! The header is the first row that names the id field. That finds the separator too, and passes any title.

use std::{
    collections::BTreeSet,
    io::{BufReader, Chain, Read, Take},
};

use anyhow::{Context, Result, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};
use serde_json::value::RawValue;

use super::{
    Fields, Json, MAX_ROW_BYTES, Place, Row, Rows,
    text::{Reader, Sifted, Text, utf8},
    too_long,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_TITLE_ROWS: usize = 50;
/// Read after the input. If it turns up within a cell, a quote was never closed.
const END: &[u8] = b"\n\0end";

struct Table {
    cells: csv::Reader<Take<Chain<Reader, &'static [u8]>>>,
    /// An empty one has no name in the file.
    columns: Vec<String>,
    header: ByteRecord,
}

/// `head` is the start of the text.
pub(super) fn rows(text: &Text, head: &str, fields: &Fields, separator: Option<u8>) -> Result<Rows> {
    if head.trim().is_empty() {
        return Ok(Box::new(std::iter::empty()));
    }
    let (separator, title_rows, header) = find_header(head, fields, separator)?;
    let mut input = text.read()?;
    if header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(b" ")) {
        input = Box::new(BufReader::new(without_spaces_after(separator, input)));
    }
    let mut table = Table { cells: reader(input.chain(END).take(0), separator), columns: Vec::new(), header };
    for _ in 0..=title_rows {
        table.header = table.read()?.context("it has changed")?.1;
    }
    let names = table.header.iter().map(|name| utf8(name).map(|name| unguarded(name.trim())));
    table.columns = fields.respell(names.collect::<Result<_>>()?);
    let mut seen = BTreeSet::new();
    if let Some(name) = table.columns.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
        bail!("two columns are named `{name}`");
    }
    Ok(Box::new(std::iter::from_fn(move || table.row().transpose())))
}

/// Whether a spreadsheet would run the cell, or it looks like one that was guarded against that.
pub(super) fn needs_guard(cell: &str) -> bool {
    let is_number = || cell.parse::<f64>().is_ok_and(f64::is_finite);
    cell.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number()
}

fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}

/// For a table that is typed as `a, "b, c"`.
fn without_spaces_after(separator: u8, input: Reader) -> impl Read {
    let (mut is_quoted, mut is_at_start) = (false, false);
    Sifted(input, move |byte| {
        let is_dropped = is_at_start && byte == b' ';
        is_quoted ^= byte == b'"';
        is_at_start = is_dropped || byte == separator && !is_quoted;
        (!is_dropped).then_some(byte)
    })
}

fn reader<R: Read>(input: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
}

/// The separator, how many rows come before the header, and the header.
fn find_header(head: &str, fields: &Fields, separator: Option<u8>) -> Result<(u8, usize, ByteRecord)> {
    let separators = separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let first_rows = |&separator: &u8| {
        let rows = reader(head.as_bytes(), separator).into_byte_records().flatten().take(MAX_TITLE_ROWS);
        rows.enumerate().map(move |(before, row)| (separator, before, row))
    };
    let names_the_id = |(.., row): &(_, _, ByteRecord)| row.iter().flat_map(utf8).any(|name| fields.is_id(name));
    // Of equals the last is taken, so they are tried backwards.
    let found = separators.iter().rev().filter_map(|separator| first_rows(separator).find(names_the_id));
    found.max_by_key(|(.., row)| row.len()).ok_or_else(|| {
        let rows = separators.iter().flat_map(|separator| first_rows(separator).take(8));
        let widest = rows.min_by_key(|(_, before, row)| (std::cmp::Reverse(row.len()), *before));
        fields.no_id("column", widest.iter().flat_map(|(.., row)| row.iter().flat_map(utf8)))
    })
}

impl Table {
    fn row(&mut self) -> Result<Option<Row>> {
        while let Some((line, cells)) = self.read()? {
            // Files that were joined have the header again.
            if cells != self.header && !cells.as_slice().trim_ascii().is_empty() {
                return Ok(Some(Row { place: Place::Line(line), json: self.object(&cells) }));
            }
        }
        Ok(None)
    }

    /// With the line on which it begins.
    fn read(&mut self) -> Result<Option<(u64, ByteRecord)>> {
        let (mut cells, after) = (ByteRecord::new(), Place::Line(self.cells.position().line()));
        self.cells.get_mut().set_limit(MAX_ROW_BYTES as u64);
        let is_read = self.cells.read_byte_record(&mut cells).context(after)?;
        if !is_read || cells.as_slice() == &END[1..] {
            return Ok(None);
        }
        let breaks = cells.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let (is_cut, is_open) = (self.cells.get_ref().limit() == 0, cells.as_slice().ends_with(END));
        let line = self.cells.position().line().saturating_sub(breaks + u64::from(!is_cut && !is_open));
        ensure!(!is_cut, "line {line}: {}; is a quote left open?", too_long());
        ensure!(!is_open, "line {line}: a quote is never closed");
        Ok(Some((line, cells)))
    }

    fn object(&self, cells: &ByteRecord) -> Result<Json> {
        let named = self.columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let fits = cells.len() >= named && cells.iter().skip(self.columns.len()).all(<[u8]>::is_empty);
        ensure!(fits, "the header has {named} cells, and this row has {}", cells.len());
        let mut pairs = Vec::new();
        for ((name, cell), number) in self.columns.iter().zip(cells).zip(1..) {
            if !(name.is_empty() && cell.is_empty()) {
                let name = if name.is_empty() { &format!("column {number}") } else { name };
                pairs.push(format!(
                    "{}:{}",
                    serde_json::to_string(name)?,
                    serde_json::to_string(unguarded(utf8(cell)?))?
                ));
            }
        }
        Ok(RawValue::from_string(format!("{{{}}}", pairs.join(",")))?)
    }
}
