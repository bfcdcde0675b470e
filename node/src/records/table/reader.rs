//! Rows from CSV and TSV. Each becomes an object.
//!
//! A row alone does not show what its cells mean. So the whole table is [surveyed](Survey) first, for columns of
//! numbers, for stray quotes and for where its ordinary rows end.

use anyhow::{Context, Result, bail, ensure};
use csv::ByteRecord;
use serde_json::value::RawValue;

use super::{
    dialect::{Dialect, RawRow, RowReader, looks_like_rows},
    footer::{self, Footer},
    guard::{GUARD, trimmed, unguarded},
    header::{self, Header},
    numbers::{self, ColumnStats, Example},
};
use crate::{
    datum::Json,
    records::{
        InputFlags, Location, Row, Rows,
        text::{Text, utf8},
    },
};

/// How to read one table.
#[derive(Clone)]
pub(crate) struct TableReader {
    dialect: Dialect,
    title_rows: usize,
    header: Header,
    has_decimal_commas: bool,
    keeps_totals: bool,
    survey: Survey,
}

#[derive(Clone, Default)]
struct Survey {
    /// What was seen in each column. Empty with `--all-text`.
    stats: Vec<ColumnStats>,
    last_ordinary_line: Option<u64>,
    first_short_line: Option<u64>,
    /// How many quoted cells of several lines cannot be rows of the table.
    plain_paragraphs: u64,
    /// How many such cells could be rows between two stray quotes.
    doubtful_paragraphs: u64,
    first_doubtful_line: Option<u64>,
    /// Whether one of the doubtful cells begins with a quote that stands alone, as a ditto mark does.
    has_ditto_marks: bool,
}

impl TableReader {
    /// Surveys a table. `head` is the start of the text. What the user should know is added to `warnings`.
    pub(in crate::records) fn open(
        text: &Text,
        head: &str,
        flags: &InputFlags,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let header::Candidate { dialect, before: title_rows, .. } = header::find(head, flags)?;
        let mut table = Self::surveyed(text, dialect, title_rows, flags)?;
        if let Some(line) = table.survey.stray_quote().filter(|_| !flags.quotes) {
            // A real cell never holds tabs and line breaks in the pattern of rows, so that case needs no flag. It may
            // hold commas so.
            ensure!(
                dialect.separator == b'\t',
                "line {line}: a quoted cell holds what look like rows of the table; \
                 say --no-quotes if the quotes are plain text, or --quotes if it is one cell"
            );
            warnings.push(format!(
                "quotes are read as plain text, since the one in line {line} would swallow rows (--quotes lets it)"
            ));
            table = Self::surveyed(text, Dialect { has_quotes: false, ..dialect }, title_rows, flags)?;
        }
        // Spreadsheets write semicolons where the comma is the decimal sign.
        if dialect.separator == b';' && !flags.decimal_comma && !flags.decimal_point {
            let mut columns = table.survey.stats.iter().enumerate().filter(|&(column, _)| column != table.header.id);
            if let Some(Example { line, cell }) = columns.find_map(|(_, stats)| stats.unclear_point()) {
                bail!(
                    "line {line}: `{cell}` may have a decimal point or thousands; say --decimal-point or --decimal-comma"
                );
            }
        }
        warnings.extend(table.survey.first_short_line.map(|line| {
            format!("line {line} is the first with fewer cells than the header; the missing ones are taken as empty")
        }));
        for field in table.header.fields.iter().filter(|field| field.columns != [table.header.id]) {
            let why_text = field.columns.iter().find_map(|&column| table.survey.stats.get(column)?.why_text());
            warnings.extend(
                why_text.map(|why| format!("{:.60} is stored as text, and compares as text, since {why}", field.name)),
            );
        }
        Ok(table)
    }

    pub(in crate::records) fn rows(&self, text: &Text) -> Result<Rows> {
        let mut cells = self.dialect.cells(text, self.title_rows + 1)?;
        let table = self.clone();
        Ok(Box::new(std::iter::from_fn(move || {
            let row = table.next_row(&mut cells).transpose()?;
            Some(row.map(|RawRow { line, cells }| Row::new(Location::Line(line), table.object(line, &cells))))
        })))
    }

    fn surveyed(text: &Text, dialect: Dialect, title_rows: usize, flags: &InputFlags) -> Result<Self> {
        let mut cells = dialect.cells(text, title_rows)?;
        let RawRow { line, cells: names } = cells.read()?.context("it has changed")?;
        let header = Header::new(names, &flags.fields).with_context(|| Location::Line(line))?;
        let stats = vec![ColumnStats::default(); if flags.all_text { 0 } else { header.cells.len() }];
        let mut survey = Survey { stats, ..Survey::default() };
        let table = Self {
            dialect,
            title_rows,
            header,
            has_decimal_commas: flags.decimal_comma,
            keeps_totals: flags.keep_totals,
            survey: Survey::default(),
        };
        while let Some(RawRow { line, cells: row }) = table.next_row(&mut cells)? {
            survey.note_quotes(&table, line, &row);
            // A bad row is named when the rows are checked.
            if let Ok(row) = table.fitted(&row) {
                survey.note_cells(&table, line, &row);
            }
        }
        Ok(Self { survey, ..table })
    }

    /// The next row that is neither blank nor the header again.
    fn next_row(&self, cells: &mut RowReader) -> Result<Option<RawRow>> {
        while let Some(row) = cells.read()? {
            let is_blank = row.cells.as_slice().trim_ascii().is_empty();
            if !is_blank && !self.header.is_repeated_by(&row.cells).with_context(|| Location::Line(row.line))? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// The cells, if they fit the header.
    fn fitted<'a>(&self, row: &'a ByteRecord) -> Result<Vec<&'a str>> {
        let Header { cells: names, width, .. } = &self.header;
        // Editors and databases drop the separators at the end of a line. A row of one cell is likelier a broken line.
        let has_quoted_tabs = self.dialect.separator == b'\t' && row.as_slice().contains(&b'\t');
        let fits = (row.len() >= *width || row.len() > 1 && !has_quoted_tabs)
            && row.iter().skip(names.len()).all(<[u8]>::is_empty);
        ensure!(fits, "the header has {width} cells, and this row has {}", row.len());
        row.iter().take(names.len()).map(utf8).collect()
    }

    fn footer(&self, cells: &[&str]) -> Option<Footer> {
        let is_kept = self.keeps_totals || cells.first().is_some_and(|cell| cell.starts_with(GUARD));
        if is_kept { None } else { footer::classify(cells, self.header.id) }
    }

    fn object(&self, line: u64, row: &ByteRecord) -> Result<Json> {
        let cells = self.fitted(row)?;
        let is_last = self.survey.last_ordinary_line.is_some_and(|last| last < line);
        if self.footer(&cells).is_some_and(|footer| footer == Footer::Anywhere || is_last) {
            let label = cells.iter().map(|cell| cell.trim()).find(|cell| !cell.is_empty()).unwrap_or_default();
            bail!("`{label:.40}` looks like a total or a note, and not a record (--keep-totals stores such rows)");
        }
        let cell = |column: usize| cells.get(column).copied().unwrap_or_default();
        let mut pairs = Vec::new();
        for field in self.header.fields.iter().filter(|field| !field.is_unnamed || !cell(field.columns[0]).is_empty()) {
            let values = field.columns.iter().map(|&column| self.value(column, cell(column)));
            let values = values.collect::<Result<Vec<_>>>()?.join(",");
            let name = &field.name;
            pairs.push(if field.columns.len() > 1 { format!("{name}:[{values}]") } else { format!("{name}:{values}") });
        }
        Ok(RawValue::from_string(format!("{{{}}}", pairs.join(",")))?)
    }

    /// A cell as JSON.
    fn value(&self, column: usize, cell: &str) -> Result<String> {
        let is_id = column == self.header.id;
        let is_guarded = cell.trim_start().starts_with(GUARD);
        if !is_id && !is_guarded && self.survey.stats.get(column).is_some_and(ColumnStats::is_numeric) {
            return Ok(numbers::as_json(cell, self.has_decimal_commas).unwrap_or_else(|| "null".into()));
        }
        Ok(serde_json::to_string(&if is_id { trimmed(cell) } else { unguarded(cell) })?)
    }
}

impl Survey {
    fn note_cells(&mut self, table: &TableReader, line: u64, cells: &[&str]) {
        match table.footer(cells) {
            Some(Footer::Anywhere) => return,
            Some(Footer::IfLast) => {}
            None => self.last_ordinary_line = Some(line),
        }
        if cells.len() < table.header.width {
            self.first_short_line.get_or_insert(line);
        }
        for (stats, cell) in self.stats.iter_mut().zip(cells) {
            stats.note(cell, line, table.has_decimal_commas);
        }
    }

    fn note_quotes(&mut self, table: &TableReader, line: u64, row: &ByteRecord) {
        let separator = table.dialect.separator;
        for (column, cell) in row.iter().enumerate().filter(|(_, cell)| cell.contains(&b'\n') || cell.contains(&b'\r'))
        {
            if cell.starts_with(GUARD.as_bytes()) || !looks_like_rows(cell, column, row.len(), separator) {
                self.plain_paragraphs += 1;
                continue;
            }
            self.doubtful_paragraphs += 1;
            self.first_doubtful_line.get_or_insert(line);
            self.has_ditto_marks |= [separator, b'\r', b'\n'].contains(&cell[0]);
        }
    }

    /// The line of a quote that was not meant to open a cell. Among many real cells of several lines, a few
    /// look like rows by chance, and are allowed.
    fn stray_quote(&self) -> Option<u64> {
        self.first_doubtful_line
            .filter(|_| self.has_ditto_marks || self.doubtful_paragraphs * 4 > self.plain_paragraphs)
    }
}
