//! Records as a table. Its columns are known only at the end, so the rows wait on disk.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{self, BufReader, BufWriter, Seek, Write},
};

use anyhow::{Context, Result, ensure};
use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{dialect::looks_like_rows, footer, guard, numbers};
use crate::{
    records::{Names, bare},
    ui::output::warn,
};

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

pub(crate) struct Sheet {
    names: Names,
    /// Each field's place, by when it was first seen.
    columns: HashMap<String, usize>,
    /// Whether some record has a field of the id's name, with another value.
    has_other_ids: bool,
    rows: BufWriter<File>,
}

impl Sheet {
    pub(crate) fn new(names: Names) -> Result<Self> {
        let rows = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        Ok(Self { names, columns: HashMap::new(), has_other_ids: false, rows })
    }

    /// A record that is no object has one column.
    pub(crate) fn add(&mut self, id: &RawValue, record: &RawValue) -> Result<()> {
        let ([id_name, record_name], id, mut cells) = (self.names, bare(id), Vec::new());
        let fields = serde_json::Deserializer::from_str(record.get()).deserialize_map(InOrder);
        for (name, value) in fields.unwrap_or_else(|_| vec![(record_name.into(), record)]) {
            let (cell, next) = (if value.get() == "null" { String::new() } else { bare(value) }, self.columns.len());
            ensure!(next <= MAX_COLUMNS, "the records have over {MAX_COLUMNS} different fields, so use another format");
            self.has_other_ids |= name == id_name && cell != id;
            cells.push((*self.columns.entry(name).or_insert(next), cell));
        }
        Ok(serde_json::to_writer(&mut self.rows, &(id, cells))?)
    }

    pub(crate) fn write(self, out: impl Write, separator: u8) -> Result<()> {
        let (mut id_name, mut columns) = (String::from(self.names[0]), Vec::from_iter(&self.columns));
        if self.has_other_ids {
            while self.columns.contains_key(&id_name) {
                id_name.insert(0, '_');
            }
            warn(format_args!(
                "the records have an `{}` of their own, so the first column is `{id_name}`; import it with --id-field {id_name}",
                self.names[0]
            ));
        }
        columns.retain(|(name, _)| **name != id_name);
        columns.sort_by_key(|&(_, place)| place);
        let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        let mut is_header = true;
        let mut write_row = |cells: Vec<&str>| {
            table.write_record(written(&cells, &id_name, separator, std::mem::take(&mut is_header))).map_err(into_io)
        };
        write_row([&*id_name].into_iter().chain(columns.iter().map(|(name, _)| name.as_str())).collect())?;
        let mut rows = self.rows.into_inner()?;
        rows.rewind()?;
        for row in serde_json::Deserializer::from_reader(BufReader::new(rows)).into_iter() {
            let (id, cells): (String, Vec<(usize, String)>) = row?;
            let cells: HashMap<_, _> = cells.into_iter().collect();
            let fields = columns.iter().map(|(_, place)| cells.get(place).map_or("", String::as_str));
            write_row([&*id].into_iter().chain(fields).collect())?;
        }
        Ok(table.flush()?)
    }
}

/// A row's cells, so that no spreadsheet runs one and an import reads each as it is. The id is the first.
fn written(cells: &[&str], id_name: &str, separator: u8, is_header: bool) -> Vec<String> {
    let write = |(column, &cell): (usize, &&str)| {
        // Under another separator the whole line is one cell, so the first may not begin with a sign.
        if column > 0 && cell.trim() == cell && numbers::as_json(cell, false).is_some() {
            return cell.into();
        }
        let mut written = guard::guarded(cell, separator);
        let is_like_the_header = || cells.iter().any(|cell| cell.trim_start_matches('\u{feff}').trim() == id_name);
        let is_id = column == 0 && !is_header;
        let is_misleading = is_id && (footer::judge(cells, 0).is_some() || is_like_the_header());
        let would_be_trimmed = (is_id || is_header) && cell.trim() != cell;
        if is_misleading || would_be_trimmed || looks_like_rows(cell.as_bytes(), column, cells.len(), separator) {
            guard::insist(&mut written);
        }
        written
    };
    cells.iter().enumerate().map(write).collect()
}

/// So that a closed pipe is known as one.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Reads an object's fields in the order in which it has them.
struct InOrder;

impl<'a> Visitor<'a> for InOrder {
    type Value = Vec<(String, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
