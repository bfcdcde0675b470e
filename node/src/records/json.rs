//! Rows from JSON: an object on each line, or an array or a run of objects laid out in any way.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{
    Format, InputFlags, Location, MAX_ROW_BYTES, Row, Rows, envelope,
    fields::WHOLE,
    text::{ByteFilter, NOT_UTF8, Reader, Text, utf8},
    too_long,
};
use crate::datum::Json;

/// An object that holds the records is read whole, so its size is limited.
const MAX_ENVELOPE_BYTES: usize = 256 << 20;

/// Where the records are in a text.
pub(crate) enum Layout {
    Lines,
    /// In an array, or one after another.
    Values,
    /// In the list at this path within each value.
    Within(String),
}

pub(super) fn begins(head: &str) -> bool {
    head.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').starts_with(['{', '['])
}

/// The object with which a text begins, unless that is within an array.
pub(super) fn first_value(text: &Text) -> Option<Json> {
    let mut scanner = Scanner::new(text, MAX_ENVELOPE_BYTES).ok()?;
    scanner.value().ok()?.map(|first| first.json).filter(|_| !scanner.is_in_array)
}

impl Layout {
    /// Works out the layout. `head` is the start of the text.
    pub(super) fn of(text: &Text, head: &str, flags: &InputFlags) -> Result<Self> {
        let first_line = head.trim_start().lines().next().unwrap_or_default().trim_end();
        let is_array = first_line.starts_with('[');
        let is_laid_out = is_array || first_line.starts_with('{') && first_line.ends_with(['{', '[', ',']);
        let path = match flags.records_at.as_deref() {
            Some(path) => (path != WHOLE).then(|| path.into()),
            None => {
                // A fault in the first value is named when the rows are read.
                let mut scanner = Scanner::new(text, MAX_ENVELOPE_BYTES)?;
                let first = scanner.value().ok().flatten();
                let is_alone = !is_array && matches!(scanner.is_at_a_value(), Ok(false));
                let is_a_line = !is_laid_out && flags.format() == Some(Format::Jsonl);
                let path = first.map(|first| envelope::path_in(&first.json, &flags.fields, is_alone && !is_a_line));
                path.transpose()?.flatten()
            }
        };
        Ok(path.map_or(if is_laid_out { Self::Values } else { Self::Lines }, Self::Within))
    }

    pub(super) fn rows(&self, text: &Text) -> Result<Rows> {
        Ok(match self {
            Self::Lines => Box::new(Scanner::new(text, MAX_ROW_BYTES)?.each(Scanner::line)),
            Self::Values => {
                let values = Scanner::new(text, MAX_ROW_BYTES)?.each(Scanner::value);
                Box::new(
                    values.map(|value| {
                        value.map(|Value { line, json }| Row::new(Location::Line(line), on_one_line(json)))
                    }),
                )
            }
            Self::Within(path) => {
                let path = path.clone();
                let envelopes = Scanner::new(text, MAX_ENVELOPE_BYTES)?.each(Scanner::value);
                Box::new(envelopes.flat_map(move |envelope| {
                    match envelope.and_then(|Value { line, json }| rows_within(&json, line, &path)) {
                        Ok(rows) => Vec::from_iter(rows.into_iter().map(Ok)),
                        Err(error) => vec![Err(error)],
                    }
                }))
            }
        })
    }
}

/// The records at `path` in an envelope that begins on `line`.
fn rows_within(envelope: &RawValue, mut line: u64, path: &str) -> Result<Vec<Row>> {
    let records = envelope::records_at(envelope, path).with_context(|| Location::Line(line))?;
    let text = envelope.get();
    let mut counted = 0;
    let row = |record: &RawValue| {
        // Each record is a slice of the envelope.
        let start = record.get().as_ptr().addr() - text.as_ptr().addr();
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        let json = if record.get().len() > MAX_ROW_BYTES { Err(too_long()) } else { on_one_line(record.to_owned()) };
        Row::new(Location::Line(line), json)
    };
    Ok(records.into_iter().map(row).collect())
}

/// Strips all spacing from JSON that spans several lines. JSON on one line is left as it is.
fn on_one_line(json: Json) -> Result<Json> {
    if !json.get().contains('\n') {
        return Ok(json);
    }
    let mut is_quoted = false;
    let mut is_escaped = false;
    let mut text = String::from(json.get());
    text.retain(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    });
    Ok(RawValue::from_string(text)?)
}

struct Value {
    /// The line on which the value begins.
    line: u64,
    json: Json,
}

/// Reads a text one line or one object at a time, and counts its lines.
struct Scanner {
    input: Reader,
    line: u64,
    is_in_array: bool,
    max_value_bytes: usize,
}

impl Scanner {
    fn new(text: &Text, max_value_bytes: usize) -> Result<Self> {
        Ok(Self { input: text.read_lines()?, line: 1, is_in_array: false, max_value_bytes })
    }

    fn each<T>(mut self, next: fn(&mut Self) -> Result<Option<T>>) -> impl Iterator<Item = Result<T>> {
        std::iter::from_fn(move || next(&mut self).with_context(|| Location::Line(self.line)).transpose())
    }

    fn line(&mut self) -> Result<Option<Row>> {
        loop {
            let mut bytes = Vec::new();
            if self.input.by_ref().take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(None);
            }
            ensure!(bytes.len() <= MAX_ROW_BYTES, too_long());
            let location = Location::Line(self.line);
            self.line += 1;
            // A byte-order mark may begin any line of files that were joined.
            match utf8(&bytes).map(|text| text.trim_start_matches('\u{feff}').trim_end()) {
                Ok("") => {}
                text => return Ok(Some(Row::new(location, text.and_then(parse_line)))),
            }
        }
    }

    /// Skips what comes between objects, and returns whether another object follows.
    fn is_at_a_value(&mut self) -> Result<bool> {
        loop {
            match (self.input.fill_buf()?.first(), self.is_in_array) {
                (None, false) => return Ok(false),
                (None, true) => bail!("the array has no end, so the input may be cut short"),
                (Some(b'{'), _) => return Ok(true),
                (Some(b'\n'), _) => self.line += 1,
                (Some(b' ' | b'\t' | b','), _) => {}
                (Some(b'['), false) | (Some(b']'), true) => self.is_in_array ^= true,
                (Some(_), _) => bail!("not a JSON object; each record must be one"),
            }
            self.input.consume(1);
        }
    }

    /// Reads the next object, however many lines it takes.
    fn value(&mut self) -> Result<Option<Value>> {
        if !self.is_at_a_value()? {
            return Ok(None);
        }
        // The parser reads no further than the closing brace. It checks the syntax, and the encoding is checked below.
        let mut rest = self.input.by_ref().take(self.max_value_bytes as u64);
        let mut bytes = Vec::new();
        let copying = ByteFilter::new(&mut rest, |byte| Ok(Some(*bytes.push_mut(byte))));
        match IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(copying)) {
            Ok(IgnoredAny) => {}
            Err(_) if rest.limit() == 0 => bail!("longer than the limit of {} MiB", self.max_value_bytes >> 20),
            Err(error) if error.is_io() => bail!(without_position(&error)),
            Err(error) => {
                self.line += error.line().saturating_sub(1) as u64;
                bail!("not JSON: {}", without_position(&error));
            }
        }
        let json = RawValue::from_string(String::from_utf8(bytes).map_err(|_| anyhow!(NOT_UTF8))?)?;
        let line = self.line;
        self.line += json.get().matches('\n').count() as u64;
        Ok(Some(Value { line, json }))
    }
}

fn parse_line(text: &str) -> Result<Json> {
    ensure!(text.trim_start().starts_with('{'), "not a JSON object; each line must hold one");
    serde_json::from_str(text).map_err(|error| {
        let rest = text.get(error.column().saturating_sub(1)..).unwrap_or_default();
        let hint = match rest {
            _ if error.is_eof() => "; each record must be whole on one line",
            _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => "; JSON has no NaN or Infinity",
            _ => "",
        };
        anyhow!("not JSON: {} at column {}{hint}", without_position(&error), error.column())
    })
}

/// The error's message without its position. serde_json sees one record at a time, so its line number would mislead.
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(why, _)| why).into()
}
