//! Rows from CSV and TSV. Each becomes an object of strings, since a table does not say which cells are numbers.
//!
//! The header is the first row that names the id field. That finds the separator too, and passes any title.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    io::{Read, Take},
};

use anyhow::{Context, Result, bail, ensure};
use csv::ByteRecord;
use serde_json::value::RawValue;

use super::{
    Json, MAX_ROW_BYTES, Place, Reading, Row, Rows,
    dialect::Dialect,
    text::{Text, utf8},
    too_long,
};

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_TITLE_ROWS: usize = 50;
/// Read after the input. If it turns up within a cell, a quote was never closed.
const END: &[u8] = b"\n\0end";

struct Table {
    cells: csv::Reader<Take<Box<dyn Read + Send>>>,
    /// An empty one has no name in the file.
    columns: Vec<String>,
    header: ByteRecord,
}

/// `head` is the start of the text.
pub(super) fn rows(text: &Text, head: &str, reading: &Reading) -> Result<Rows> {
    if head.trim().is_empty() {
        return Ok(Box::new(std::iter::empty()));
    }
    let (dialect, title_rows) = find_header(head, reading)?;
    let input: Box<dyn Read + Send> = Box::new(dialect.checked(text.read()?).chain(END));
    let mut table = Table { cells: dialect.reader(input.take(0)), columns: Vec::new(), header: ByteRecord::new() };
    for _ in 0..=title_rows {
        table.header = table.read()?.context("it has changed")?.1;
    }
    let names = table.header.iter().map(|name| utf8(name).map(|name| unguarded(name.trim())));
    table.columns = reading.fields.respell(names.collect::<Result<_>>()?);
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

/// The dialect, and how many rows come before the header.
fn find_header(head: &str, Reading { fields, separator, no_quotes, .. }: &Reading) -> Result<(Dialect, usize)> {
    let separators = separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let first_rows = |separator: u8| {
        let dialect = Dialect { separator, has_quotes: !no_quotes, is_spaced: false };
        let rows = dialect.reader(head.as_bytes()).into_byte_records().flatten().take(MAX_TITLE_ROWS);
        rows.enumerate().map(move |(before, row)| (dialect, before, row))
    };
    let lacking_id = |row: &ByteRecord| fields.no_id("column", row.iter().flat_map(utf8));
    let names_the_id = |(.., row): &(_, _, ByteRecord)| row.iter().flat_map(utf8).any(|name| fields.is_id(name));
    let found = separators.iter().filter_map(|&separator| first_rows(separator).find(names_the_id));
    let Some((dialect, before, header)) = found.min_by_key(|(_, before, row)| (*before, Reverse(row.len()))) else {
        let rows = separators.iter().flat_map(|&separator| first_rows(separator).take(8));
        let widest = rows.min_by_key(|(_, before, row)| (Reverse(row.len()), *before));
        return Err(lacking_id(&widest.map(|(.., row)| row).unwrap_or_default()));
    };
    // Below a full table, it is a row that happens to have the word.
    let filled = |row: &ByteRecord| row.iter().filter(|cell| !cell.is_empty()).count();
    let above = Vec::from_iter(first_rows(dialect.separator).take(before).map(|(.., row)| row));
    if above.len() > 1 && header.len() > 1 && above.iter().all(|row| filled(row) >= filled(&header)) {
        return Err(lacking_id(&above[0]));
    }
    let is_spaced = header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(b" "));
    Ok((Dialect { is_spaced, ..dialect }, before))
}

/// The cells as a header's would be compared.
fn names_in(row: &ByteRecord) -> impl Iterator<Item = &[u8]> {
    row.iter().map(|cell| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).trim_ascii())
}

impl Table {
    fn row(&mut self) -> Result<Option<Row>> {
        while let Some((line, cells)) = self.read()? {
            // Files that were joined have the header again.
            if !names_in(&cells).eq(names_in(&self.header)) && !cells.as_slice().trim_ascii().is_empty() {
                let has = |name| names_in(&cells).any(|cell| cell == name);
                ensure!(
                    !names_in(&self.header).all(has),
                    "line {line}: the header comes again, with other columns or in another order"
                );
                return Ok(Some(Row { place: Place::Line(line), json: self.object(&cells) }));
            }
        }
        Ok(None)
    }

    /// With the line on which it begins.
    fn read(&mut self) -> Result<Option<(u64, ByteRecord)>> {
        let mut cells = ByteRecord::new();
        self.cells.get_mut().set_limit(MAX_ROW_BYTES as u64);
        let is_read = self.cells.read_byte_record(&mut cells)?;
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
