//! How a table's cells are written.

use std::io::{self, Read};

use csv::ReaderBuilder;

use super::text::Sifted;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) has_quotes: bool,
    /// As in `a, "b, c"`.
    pub(super) is_spaced: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Start,
    Bare,
    Quotes,
    /// It closes the cell, unless another follows.
    AfterQuote,
}

impl Dialect {
    pub(super) fn reader<R: Read>(self, input: R) -> csv::Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.separator).quoting(self.has_quotes).has_headers(false).flexible(true).from_reader(input)
    }

    /// Drops the spacing, and refuses text after a closing quote. The parser would make something of that, and
    /// two stray quotes would swallow the rows between them.
    pub(super) fn checked<R: Read>(self, input: R) -> impl Read + use<R> {
        let (mut within, mut line, mut opened) = (Within::Start, 1_u64, 1);
        Sifted(input, move |byte| {
            let is_end = byte == self.separator || byte == b'\n';
            within = match (within, byte) {
                (Within::Quotes, b'"') => Within::AfterQuote,
                (Within::Quotes, _) | (Within::AfterQuote, b'"') => Within::Quotes,
                _ if is_end => Within::Start,
                (Within::Start, b' ') if self.is_spaced => return Ok(None),
                (Within::Start, b'"') if self.has_quotes => {
                    opened = line;
                    Within::Quotes
                }
                (Within::Start | Within::Bare, _) => Within::Bare,
                (Within::AfterQuote, _) => {
                    let advice = "if quotes are plain text in this file, say --no-quotes";
                    return Err(io::Error::other(format!(
                        "line {opened}: a cell goes on after its closing quote; {advice}"
                    )));
                }
            };
            line += u64::from(byte == b'\n');
            Ok(Some(byte))
        })
    }
}
