//! Finds a table's header, which is the first row that names the id field. That finds the separator too.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::{Context, Result, bail, ensure};
use csv::ByteRecord;

use super::{
    dialect::Dialect,
    guard::{GUARD, trimmed, unguarded},
};
use crate::records::{Fields, InputFlags, text::utf8};

const SEPARATORS: [u8; 4] = *b",;\t|";
const MAX_TITLE_ROWS: usize = 50;

#[derive(Clone)]
pub(super) struct Header {
    /// The header's cells, as the file has them.
    pub(super) cells: ByteRecord,
    /// In the order of their first columns.
    pub(super) fields: Vec<Field>,
    /// The id's column.
    pub(super) id: usize,
    /// How many columns there are, up to the last that has a name.
    pub(super) width: usize,
}

#[derive(Clone)]
pub(super) struct Field {
    /// The name as a JSON string.
    pub(super) name: String,
    /// The columns with this name. If there are several, the field is a list.
    pub(super) columns: Vec<usize>,
    /// A column without a name is left out of the rows in which it is empty.
    pub(super) is_unnamed: bool,
}

/// A row that may be the header, when the text is read in this dialect.
pub(super) struct Candidate {
    pub(super) dialect: Dialect,
    /// How many rows come before it.
    pub(super) before: usize,
    row: ByteRecord,
}

/// Finds the header in `head`, which is the start of the text.
pub(super) fn find(head: &str, flags: &InputFlags) -> Result<Candidate> {
    let InputFlags { fields, separator, no_quotes, title_rows, .. } = flags;
    let separators = separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let first_rows = |separator: u8| {
        let dialect = Dialect { separator, has_quotes: !no_quotes, is_spaced: false };
        let rows = dialect.reader(head.as_bytes()).into_byte_records().flatten().enumerate();
        let rows = rows.skip(title_rows.unwrap_or(0)).take(if title_rows.is_some() { 1 } else { MAX_TITLE_ROWS });
        rows.map(move |(before, row)| Candidate { dialect, before, row })
    };
    let lacking_id = |row: &ByteRecord| fields.no_id("column", row.iter().flat_map(utf8));
    let names_the_id = |Candidate { row, .. }: &Candidate| {
        // An empty name counts only before other names, so that a title's empty cells are no header.
        row.iter().take(width_of(row)).flat_map(utf8).any(|name| fields.is_id(&unguarded(name)))
    };
    let found = separators.iter().filter_map(|&separator| first_rows(separator).find(names_the_id));
    let Some(Candidate { dialect, before, row: header }) = found.min_by_key(|it| (it.before, Reverse(it.row.len())))
    else {
        let rows = separators.iter().flat_map(|&separator| first_rows(separator).take(8));
        let widest = rows.min_by_key(|it| (Reverse(it.row.len()), it.before));
        return Err(lacking_id(&widest.map(|it| it.row).unwrap_or_default()));
    };
    let is_spaced = |row: &ByteRecord| {
        width_of(row) > 1 && row.iter().take(width_of(row)).skip(1).all(|name| name.starts_with(b" "))
    };
    let is_title = |row: &ByteRecord| {
        let is_prose = is_spaced(row) && !is_spaced(&header);
        let is_comment = row.as_slice().starts_with(b"# ");
        width_of(row) < width_of(&header) || is_prose || is_comment
    };
    // If an earlier row could be the header, this row may be data that happens to hold the word, as `ID,Idaho` does.
    let mut above = first_rows(dialect.separator).take_while(|it| it.before < before);
    if let Some(rival) = above.find(|it| !is_title(&it.row)) {
        bail!("{}; if the header is the later row that has it, say --title-rows {before}", lacking_id(&rival.row));
    }
    Ok(Candidate { dialect: Dialect { is_spaced: is_spaced(&header), ..dialect }, before, row: header })
}

/// How many cells the row has, up to the last that is not blank.
fn width_of(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

impl Header {
    pub(super) fn new(cells: ByteRecord, wanted: &Fields) -> Result<Self> {
        let names = cells.iter().map(|name| utf8(name).map(trimmed));
        let names = names.collect::<Result<Vec<_>>>()?;
        let names = wanted.respell(names.iter().map(|name| &**name).collect());
        let id = wanted.id_column(&names).context("the header has no column for the id")?;
        let mut fields = Vec::<Field>::new();
        let mut indexes = BTreeMap::new();
        for (column, name) in names.iter().enumerate() {
            let is_unnamed = name.is_empty() && column != id;
            let name = if is_unnamed { format!("column {}", column + 1) } else { name.clone() };
            let index = *indexes.entry(name.clone()).or_insert(fields.len());
            if index == fields.len() {
                fields.push(Field { name: serde_json::to_string(&name)?, columns: Vec::new(), is_unnamed });
            }
            ensure!(!fields[index].columns.contains(&id), "two columns are named `{name}`");
            fields[index].columns.push(column);
        }
        Ok(Self { width: width_of(&cells), cells, fields, id })
    }

    /// Whether this row is the header again, as in files that were concatenated.
    pub(super) fn is_repeated_by(&self, row: &ByteRecord) -> Result<bool> {
        if row.as_slice().starts_with(GUARD.as_bytes()) {
            return Ok(false);
        }
        if names_in(row).eq(names_in(&self.cells)) {
            return Ok(true);
        }
        let has_every_name = names_in(&self.cells).all(|name| names_in(row).any(|cell| cell == name));
        ensure!(!has_every_name, "the header comes again, with other columns or in another order");
        Ok(false)
    }
}

/// The row's cells without spaces or byte-order marks, for comparing with a header.
fn names_in(row: &ByteRecord) -> impl Iterator<Item = &[u8]> {
    row.iter().take(width_of(row)).map(|cell| cell.strip_prefix("\u{feff}".as_bytes()).unwrap_or(cell).trim_ascii())
}
