//! Rows from JSON: an object on each line, or an array or a run of objects laid out in any way.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Json, MAX_ROW_BYTES, Place, Row, Rows,
    text::{Reader, Text, utf8},
    too_long,
};

pub(super) fn begins(head: &str) -> bool {
    head.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').starts_with(['{', '['])
}

/// `head` is the start of the text.
pub(super) fn rows(text: &Text, head: &str) -> Result<Rows> {
    let first = head.trim_start().lines().next().unwrap_or_default().trim_end();
    let is_laid_out = first.starts_with('[') || first.starts_with('{') && first.ends_with(['{', '[', ',']);
    let mut cursor = Cursor { input: text.read()?, line: 1, is_in_array: false };
    let next = if is_laid_out { Cursor::value } else { Cursor::line };
    Ok(Box::new(std::iter::from_fn(move || next(&mut cursor).with_context(|| Place::Line(cursor.line)).transpose())))
}

/// The same JSON. If it had several lines, it has lost all its spacing.
pub(super) fn on_one_line(json: Json) -> Result<Json> {
    if !json.get().contains('\n') {
        return Ok(json);
    }
    let (mut is_quoted, mut is_escaped, mut text) = (false, false, String::from(json.get()));
    text.retain(|c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_quoted || !c.is_ascii_whitespace()
    });
    Ok(RawValue::from_string(text)?)
}

struct Cursor {
    input: Reader,
    line: u64,
    is_in_array: bool,
}

impl Cursor {
    fn line(&mut self) -> Result<Option<Row>> {
        loop {
            let mut bytes = Vec::new();
            if self.input.by_ref().take(MAX_ROW_BYTES as u64 + 1).read_until(b'\n', &mut bytes)? == 0 {
                return Ok(None);
            }
            ensure!(bytes.len() <= MAX_ROW_BYTES, too_long());
            let place = Place::Line(self.line);
            self.line += 1;
            // A byte-order mark may begin any line of files that were joined.
            match utf8(&bytes).map(|text| text.trim_start_matches('\u{feff}').trim_end()) {
                Ok("") => {}
                text => return Ok(Some(Row { place, json: text.and_then(parse_line) })),
            }
        }
    }

    fn value(&mut self) -> Result<Option<Row>> {
        loop {
            match (self.input.fill_buf()?.first(), self.is_in_array) {
                (None, false) => return Ok(None),
                (None, true) => bail!("the array has no end, so the input may be cut short"),
                (Some(b'{'), _) => break,
                (Some(b'\n'), _) => self.line += 1,
                (Some(b' ' | b'\t' | b','), _) => {}
                (Some(b'['), false) | (Some(b']'), true) => self.is_in_array ^= true,
                (Some(_), _) => bail!("not a JSON object; each record must be one"),
            }
            self.input.consume(1);
        }
        // It reads no further than the closing brace.
        let mut rest = self.input.by_ref().take(MAX_ROW_BYTES as u64);
        let json = match Json::deserialize(&mut serde_json::Deserializer::from_reader(&mut rest)) {
            Ok(json) => json,
            Err(_) if rest.limit() == 0 => return Err(too_long()),
            Err(error) => {
                self.line += error.line().saturating_sub(1) as u64;
                bail!("not JSON: {}", fault(&error));
            }
        };
        let place = Place::Line(self.line);
        self.line += json.get().matches('\n').count() as u64;
        Ok(Some(Row { place, json: on_one_line(json) }))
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
        anyhow!("not JSON: {} at column {}{hint}", fault(&error), error.column())
    })
}

/// serde_json sees one record at a time, so its own line number would mislead.
fn fault(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(why, _)| why).into()
}
