//! Cuts a table's text into rows of cells, by its separator and its use of quotes.
//!
//! The `csv` crate does the parsing, and accepts anything. This module adds the checks that keep a stray quote from
//! swallowing rows.

use std::io::{self, Read, Take};

use anyhow::{Result, ensure};
use csv::{ByteRecord, ReaderBuilder};

use crate::records::{
    MAX_ROW_BYTES,
    text::{ByteFilter, Text, plain_line_end},
    too_long,
};

/// A marker that is appended to the input. If it turns up within a cell, a quote was never closed.
const END: &[u8] = b"\n\0end";
const ADVICE: &str = "if quotes are plain text in this file, say --no-quotes";

/// A table's rows, as cells.
pub(super) struct RowReader(csv::Reader<Take<Box<dyn Read + Send>>>);

pub(super) struct RawRow {
    /// The line on which the row begins.
    pub(super) line: u64,
    pub(super) cells: ByteRecord,
}

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) has_quotes: bool,
    /// Whether spaces follow each separator, as in `a, "b, c"`.
    pub(super) is_spaced: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Start,
    Bare,
    Quotes,
    /// Just after a quote within quotes. That quote closes the cell, unless a second one follows.
    AfterQuote,
}

impl Dialect {
    pub(super) fn reader<R: Read>(self, input: R) -> csv::Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.separator).quoting(self.has_quotes).has_headers(false).flexible(true).from_reader(input)
    }

    /// The rows after the first `skipped`.
    pub(super) fn cells(self, text: &Text, skipped: usize) -> Result<RowReader> {
        let input: Box<dyn Read + Send> = Box::new(self.checked(text.read()?).chain(END));
        let mut cells = RowReader(self.reader(input.take(0)));
        (0..skipped).try_for_each(|_| cells.read().map(drop))?;
        Ok(cells)
    }

    /// Drops the spaces after separators, normalises line ends outside quotes, and refuses text after a closing quote.
    /// The parser would accept such text, and two stray quotes would then swallow the rows between them.
    fn checked<R: Read>(self, input: R) -> impl Read + use<R> {
        let mut state = State::Start;
        let mut line = 1_u64;
        let mut opened = 1;
        let mut before = 0;
        ByteFilter::new(input, move |byte| {
            let plain = plain_line_end(std::mem::replace(&mut before, byte), byte);
            let Some(byte) = (if state == State::Quotes { Some(byte) } else { plain }) else { return Ok(None) };
            let is_end = byte == self.separator || byte == b'\n';
            state = match (state, byte) {
                (State::Quotes, b'"') => State::AfterQuote,
                (State::Quotes, _) | (State::AfterQuote, b'"') => State::Quotes,
                _ if is_end => State::Start,
                (State::Start, b' ') if self.is_spaced => return Ok(None),
                (State::Start, b'"') if self.has_quotes => {
                    opened = line;
                    State::Quotes
                }
                (State::Start | State::Bare, _) => State::Bare,
                (State::AfterQuote, _) => {
                    return Err(io::Error::other(format!(
                        "line {opened}: a cell goes on after its closing quote; {ADVICE}"
                    )));
                }
            };
            line += u64::from(byte == b'\n');
            Ok(Some(byte))
        })
    }
}

impl RowReader {
    pub(super) fn read(&mut self) -> Result<Option<RawRow>> {
        let mut cells = ByteRecord::new();
        self.0.get_mut().set_limit(MAX_ROW_BYTES as u64);
        let is_read = self.0.read_byte_record(&mut cells)?;
        if !is_read || cells.as_slice() == &END[1..] {
            return Ok(None);
        }
        let breaks = cells.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let is_cut = self.0.get_ref().limit() == 0;
        let is_open = cells.as_slice().ends_with(END);
        let line = self.0.position().line().saturating_sub(breaks + u64::from(!is_cut && !is_open));
        ensure!(!is_cut, "line {line}: {}; is a quote left open?", too_long());
        ensure!(!is_open, "line {line}: a quote is never closed; {ADVICE}");
        Ok(Some(RawRow { line, cells }))
    }
}

/// Whether a quoted cell in this column could also be the rest of its row, whole rows and the start of another,
/// between two stray quotes.
pub(super) fn looks_like_rows(cell: &[u8], column: usize, width: usize, separator: u8) -> bool {
    let lines = Vec::from_iter(cell.split(|byte| b"\r\n".contains(byte)));
    let [first, between @ .., last] = &lines[..] else { return false };
    let separators = |line: &[u8]| line.iter().filter(|&&byte| byte == separator).count();
    let is_row = |line: &&[u8]| match separators(line) + 1 {
        1 => width == 1 || line.trim_ascii().is_empty(),
        cells => cells == width || separator == b'\t',
    };
    separators(first) + column + 1 == width && between.iter().all(is_row) && separators(last) == column
}
