//! Reads records from JSON Lines, a line at a time.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::fd::AsFd,
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::value::RawValue;

use super::{Entry, Json, version};

pub(crate) const DEFAULT_ID_FIELD: &str = "id";

/// A member's own limit, checked here so that the line can be named before anything is stored.
const MAX_ID_BYTES: usize = 4096;
/// Well within one request. It also keeps a file without line breaks out of memory.
const MAX_LINE_BYTES: usize = 16 << 20;

/// The fields of a record that an import reads.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Fields {
    /// The field that holds each record's id
    #[arg(long = "id-field", value_name = "NAME", default_value = DEFAULT_ID_FIELD)]
    pub(crate) id: String,
    /// A field with each record's own version, a whole number or a date; the highest wins
    #[arg(long = "version-field", value_name = "NAME")]
    pub(crate) version: Option<String>,
}

/// An entry, with its own version if the import reads one.
pub(crate) type Line = (Entry, Option<i64>);

/// The entries of an input. An error names its line, and should end the reading.
pub(crate) struct Lines<R> {
    input: BufReader<R>,
    name: String,
    fields: Fields,
    number: u64,
}

impl Lines<File> {
    /// Opens a file, or for `-` standard input.
    pub(crate) fn open(path: &Path, fields: Fields) -> Result<Self> {
        let (name, file) = match path.to_str() {
            Some("-") => ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
            _ => (path.display().to_string(), File::open(path)),
        };
        let file = file.with_context(|| format!("cannot read {name}"))?;
        ensure!(!file.metadata()?.is_dir(), "cannot read {name}: it is a directory");
        Ok(Self::new(file, name, fields))
    }

    /// Reads every line and goes back, to return how many records there are. A pipe can be read
    /// only once, so it gives `None`.
    pub(crate) fn check(&mut self) -> Result<Option<u64>> {
        if !self.input.get_ref().metadata()?.is_file() {
            return Ok(None);
        }
        let start = self.input.stream_position()?;
        let records = self.by_ref().try_fold(0, |count, entry| entry.map(|_| count + 1))?;
        self.input.seek(SeekFrom::Start(start))?;
        self.number = 0;
        Ok(Some(records))
    }
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(input: R, name: String, fields: Fields) -> Self {
        Self { input: BufReader::with_capacity(64 << 10, input), name, fields, number: 0 }
    }

    fn read(&mut self) -> Result<Option<Line>> {
        let mut line = Vec::new();
        loop {
            line.clear();
            self.number += 1;
            if self.input.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            ensure!(line.len() <= MAX_LINE_BYTES, "longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
            // A byte-order mark may begin any line of files that were joined.
            let text = decode(&line)?.trim_start_matches('\u{feff}').trim_end();
            if !text.is_empty() {
                return parse(text, &self.fields).map(Some);
            }
        }
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().with_context(|| format!("{}, line {}", self.name, self.number)).transpose()
    }
}

fn decode(line: &[u8]) -> Result<&str> {
    match line {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => bail!("UTF-16; save the file as UTF-8"),
        [0x1f, 0x8b, ..] => bail!("gzip data; decompress it first"),
        _ => str::from_utf8(line).map_err(|error| anyhow!("not UTF-8 at byte {}", error.valid_up_to() + 1)),
    }
}

fn parse(text: &str, Fields { id: id_field, version: version_field }: &Fields) -> Result<Line> {
    ensure!(!text.trim_start().starts_with('['), "a JSON array, not an object; `jq -c '.[]'` gives JSON Lines");
    ensure!(text.trim_start().starts_with('{'), "not a JSON object; each line must hold one");
    let not_json = |error| not_json(&error, text);
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(not_json)?;
    let id = fields.get(id_field).with_context(|| format!("no `{id_field}` field (--id-field names another)"))?.get();
    let id: String = match id.as_bytes() {
        [b'"', ..] => serde_json::from_str(id).map_err(|_| anyhow!("`{id_field}` is not valid Unicode"))?,
        [b'-' | b'0'..=b'9', ..] => id.into(),
        _ => bail!("`{id_field}` is neither a string nor a number"),
    };
    ensure!(!id.is_empty(), "`{id_field}` is empty");
    ensure!(id.len() <= MAX_ID_BYTES, "`{id_field}` has {} bytes, and the limit is {MAX_ID_BYTES}", id.len());
    ensure!(!id.contains('\0'), "`{id_field}` contains NUL");
    let version = version_field.as_ref().map(|field| {
        let version = fields.get(field).with_context(|| format!("no `{field}` field, which --version-field names"))?;
        version::parse(version).with_context(|| format!("`{field}` is not a version"))
    });
    Ok(((id, serde_json::from_str::<Json>(text).map_err(not_json)?), version.transpose()?))
}

/// serde_json sees one line at a time, so its own line number would mislead.
fn not_json(error: &serde_json::Error, text: &str) -> anyhow::Error {
    let message = error.to_string();
    let why = message.rsplit_once(" at line ").map_or(&*message, |(why, _)| why);
    let (before, rest) = text.split_at_checked(error.column().saturating_sub(1)).unwrap_or_default();
    let hint = match rest {
        _ if error.is_eof() => "; each record must be whole on one line",
        _ if before.ends_with('\r') => "; lines must end in LF or CRLF, not CR",
        _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => "; JSON has no NaN or Infinity",
        _ => "",
    };
    anyhow!("not JSON: {why} at column {}{hint}", error.column())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &[u8]) -> Result<Vec<(String, String)>, String> {
        let entries = Lines::new(input, "in".into(), Fields { id: "id".into(), version: None })
            .map(|entry| entry.map(|((id, json), _)| (id, json.to_string())));
        entries.collect::<Result<_>>().map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn marks_and_spacing_around_records_are_dropped() {
        let entries = read("\u{feff}{\"id\": \"a\"}\r\n\r\n \t\n\u{feff} {\"z\":1,\"id\":\"\\u00e9\"}".as_bytes());
        let expected = [("a", r#"{"id": "a"}"#), ("é", r#"{"z":1,"id":"\u00e9"}"#)];
        assert_eq!(entries.unwrap(), expected.map(|(id, json)| (id.to_owned(), json.to_owned())));
    }

    #[test]
    fn a_numeric_id_is_its_exact_text() {
        for number in ["123456789012345678901234567890", "1.50", "-1e400"] {
            assert_eq!(read(format!(r#"{{"id": {number} }}"#).as_bytes()).unwrap()[0].0, number);
        }
    }

    #[test]
    fn a_malformed_line_is_named_with_its_fault() {
        let long_id = format!(r#"{{"id":"{}"}}"#, "x".repeat(MAX_ID_BYTES + 1));
        let long_line = vec![b'{'; MAX_LINE_BYTES + 1];
        let faults: [(&[u8], &str); 14] = [
            (br#"{"id":"a",}"#, "not JSON: trailing comma at column 11"),
            (br#"{"id":"a"}{"id":"b"}"#, "not JSON: trailing characters at column 11"),
            (b"{", "not JSON: EOF while parsing an object at column 1; each record must be whole on one line"),
            (b"{\"id\":\"\xe9\"}", "not UTF-8 at byte 8"),
            (b"\xff\xfe{\0", "UTF-16; save the file as UTF-8"),
            (br#"{"n":-Infinity}"#, "not JSON: invalid number at column 7; JSON has no NaN or Infinity"),
            (b"{}\r{}", "not JSON: trailing characters at column 4; lines must end in LF or CRLF, not CR"),
            (br#"[{"id":"a"}]"#, "a JSON array, not an object; `jq -c '.[]'` gives JSON Lines"),
            (b"# a comment", "not a JSON object; each line must hold one"),
            (br#"{"inner":{"id":"a"}}"#, "no `id` field (--id-field names another)"),
            (br#"{"id":null}"#, "`id` is neither a string nor a number"),
            (br#"{"id":""}"#, "`id` is empty"),
            (long_id.as_bytes(), "`id` has 4097 bytes, and the limit is 4096"),
            (&long_line, "longer than the limit of 16 MiB"),
        ];
        for (line, fault) in faults {
            assert_eq!(read(&[b"{\"id\":1}\n\n", line].concat()), Err(format!("in, line 3: {fault}")));
        }
    }
}
