//! Writes records as a table, with a column for each field.
//!
//! The columns and their types are known only after the last record, so the rows wait in a temporary file.

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::{self, BufReader, BufWriter, Seek, Write},
};

use anyhow::{Context, Result, ensure};
use filbert_protocol::Data;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{dialect::looks_like_rows, footer, guard, numbers};
use crate::{
    records::{
        Names,
        entry_types::{KEY_TYPE, VALUE_TYPE},
        unquoted,
    },
    representation::Form,
    ui::output::warn,
};

/// As many columns as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

pub(crate) struct TableWriter {
    names: Names,
    /// By the name of the field.
    columns: HashMap<String, Column>,
    /// Whether some record has a field of the id's name, with another value.
    has_other_ids: bool,
    /// Whether a map has some key that is not text, and some value whose type its cell does not show.
    needs_types: [bool; 2],
    /// Whether a map has some value that is an object, and some that is not.
    has_objects: bool,
    has_others: bool,
    /// A temporary file with a [`Row`] for each record.
    rows: BufWriter<File>,
}

#[derive(Default)]
struct Column {
    /// Columns are numbered in the order in which their fields were first seen.
    number: usize,
    has_numbers: bool,
    /// Whether some cell needs no guard and is no number, so that an import reads the whole column as text.
    has_words: bool,
}

#[derive(Serialize, Deserialize)]
struct Row {
    id: String,
    /// Of a map's key and value.
    forms: Option<[Form; 2]>,
    /// A map's value, if it is an object.
    whole: Option<String>,
    /// By the number of the column.
    cells: HashMap<usize, Cell>,
}

#[derive(Default, Serialize, Deserialize)]
struct Cell {
    text: String,
    /// False for a number and for a null.
    is_text: bool,
}

impl TableWriter {
    pub(crate) fn new(names: Names) -> Result<Self> {
        let rows = BufWriter::new(tempfile::tempfile().context("cannot make a temporary file")?);
        Ok(Self {
            names,
            columns: HashMap::new(),
            has_other_ids: false,
            needs_types: [false; 2],
            has_objects: false,
            has_others: false,
            rows,
        })
    }

    /// Adds a row with a cell for each field. A record that is not an object fills one cell.
    pub(crate) fn add(&mut self, id: &RawValue, record: &RawValue) -> Result<()> {
        self.add_row(id, record, None)
    }

    /// Adds a map's entry, with the types that an import would not make of its cells.
    pub(crate) fn add_entry(&mut self, key: &Data, value: &Data) -> Result<()> {
        let ((key_form, id), (form, _)) = (Form::and_key(key), Form::and_content(value));
        let (json, _) = self.names.untyped.represent(value);
        let is_plain = match form {
            Form::Json => json.get().starts_with('{') || json.get().parse::<i64>().is_err() && !Cell::of(&json).is_text,
            _ => form == Form::Text || form == Form::I64 && !Cell::of(&json).is_text,
        };
        self.needs_types = [self.needs_types[0] || key_form != Form::Text, self.needs_types[1] || !is_plain];
        self.add_row(&id, &json, Some([key_form, form]))
    }

    fn add_row(&mut self, id: &RawValue, record: &RawValue, forms: Option<[Form; 2]>) -> Result<()> {
        let whole = (forms.is_some() && record.get().starts_with('{')).then(|| record.get().to_owned());
        *if whole.is_some() { &mut self.has_objects } else { &mut self.has_others } = true;
        let mut row = Row { id: unquoted(id), forms, whole, cells: HashMap::new() };
        for (name, value) in fields_in_order(record).unwrap_or_else(|| vec![(self.names.record.into(), record)]) {
            let cell = Cell::of(value);
            let next = self.columns.len();
            ensure!(next <= MAX_COLUMNS, "the records have over {MAX_COLUMNS} different fields, so use another format");
            self.has_other_ids |= name == self.names.id && cell.text != row.id;
            let column = self.columns.entry(name).or_insert(Column { number: next, ..Column::default() });
            column.note(&cell);
            row.cells.insert(column.number, cell);
        }
        Ok(serde_json::to_writer(&mut self.rows, &row)?)
    }

    pub(crate) fn write(mut self, out: impl Write, separator: u8) -> Result<()> {
        // An import could not tell a map's objects from its other values by their cells, so each then fills one cell.
        let Names { id, record, .. } = self.names;
        let keeps_whole =
            self.has_objects && (self.has_others || self.columns.keys().all(|name| name == id || name == record));
        if keeps_whole {
            self.columns.retain(|name, _| name == record);
            self.columns.entry(record.into()).or_default();
            (self.needs_types[1], self.has_other_ids) = (true, false);
        }
        let given_id_name = self.names.id;
        let mut id_name = String::from(given_id_name);
        if self.has_other_ids {
            while self.columns.contains_key(&id_name) {
                id_name.insert(0, '_');
            }
            warn(format_args!(
                "the records have a field `{given_id_name}` of their own, so the first column is `{id_name}`; import it with --id-field {id_name}"
            ));
        }
        let mut columns = Vec::from_iter(self.columns.iter().filter(|(name, _)| **name != id_name));
        columns.sort_by_key(|(_, column)| column.number);
        let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(out);
        let mut header = Vec::from_iter([&*id_name].into_iter().chain(columns.iter().map(|(name, _)| name.as_str())));
        for (name, _) in [KEY_TYPE, VALUE_TYPE].into_iter().zip(self.needs_types).filter(|(_, is_needed)| *is_needed) {
            ensure!(
                !self.columns.contains_key(name),
                "the values have a field `{name}` of their own, so use another format"
            );
            header.push(name);
        }
        table.write_record(written(&header, &id_name, separator, true)).map_err(into_io)?;
        let mut rows = self.rows.into_inner()?;
        rows.rewind()?;
        let absent = Cell::default();
        for row in serde_json::Deserializer::from_reader(BufReader::new(rows)).into_iter() {
            let Row { id, forms, whole, cells } = row?;
            let whole = whole.filter(|_| keeps_whole).map(|text| Cell { text, is_text: true });
            let cell_in = |column: &Column| whole.as_ref().or(cells.get(&column.number)).unwrap_or(&absent);
            let texts = [&*id].into_iter().chain(columns.iter().map(|(_, column)| &*cell_in(column).text));
            let mut row = written(&Vec::from_iter(texts), &id_name, separator, false);
            for (text, (_, column)) in row[1..].iter_mut().zip(&columns) {
                if column.needs_guard_for_type(cell_in(column)) {
                    guard::force(text);
                }
            }
            let forms = forms.into_iter().flatten().zip(self.needs_types).filter(|(_, is_needed)| *is_needed);
            row.extend(forms.map(|(form, _)| form.to_string()));
            table.write_record(row).map_err(into_io)?;
        }
        Ok(table.flush()?)
    }
}

impl Cell {
    fn of(value: &RawValue) -> Self {
        match value.get() {
            "null" => Self::default(),
            // A cell such as `1e5` is read as a code, and `1e+5` as a number.
            json if let Some(signed) = with_signed_exponent(json) => Self { text: signed, is_text: false },
            json => Self { text: unquoted(value), is_text: numbers::as_json(json, false).is_none() },
        }
    }
}

/// The same number with a sign on its exponent, if an import would otherwise take it for text.
fn with_signed_exponent(json: &str) -> Option<String> {
    let (mantissa, power) = json.split_once(['e', 'E']).filter(|_| numbers::as_json(json, false).is_none())?;
    numbers::as_json(&format!("{mantissa}e+{power}"), false)
}

impl Column {
    fn note(&mut self, Cell { text, is_text }: &Cell) {
        self.has_numbers |= !is_text && !text.is_empty();
        let is_never_guarded = text.starts_with(char::is_alphanumeric) && !text.contains(['\r', '\n']);
        self.has_words = self.has_words || is_never_guarded && numbers::is_word(text);
    }

    /// An import reads a guarded cell as text, and reads the others as numbers only if all of them are. So beside
    /// numbers every text needs the guard. Elsewhere only a text such as "5" does, unless words give its column away.
    fn needs_guard_for_type(&self, cell: &Cell) -> bool {
        cell.is_text && (self.has_numbers || !self.has_words && numbers::as_json(&cell.text, false).is_some())
    }
}

/// Guards a row's cells, so that no spreadsheet runs one and an import reads each as it is. The first is the id.
fn written(cells: &[&str], id_name: &str, separator: u8, is_header: bool) -> Vec<String> {
    let write = |(column, &cell): (usize, &&str)| {
        // Under another separator the whole line is one cell, so the first may not begin with a sign.
        if column > 0 && cell.trim() == cell && numbers::as_json(cell, false).is_some() {
            return cell.into();
        }
        let mut written = guard::guarded(cell, separator);
        let is_like_the_header = || cells.iter().any(|cell| cell.trim_start_matches('\u{feff}').trim() == id_name);
        let is_id = column == 0 && !is_header;
        let is_misleading = is_id && (footer::classify(cells, 0).is_some() || is_like_the_header());
        let would_be_trimmed = (is_id || is_header) && cell.trim() != cell;
        if is_misleading || would_be_trimmed || looks_like_rows(cell.as_bytes(), column, cells.len(), separator) {
            guard::force(&mut written);
        }
        written
    };
    cells.iter().enumerate().map(write).collect()
}

/// Unwraps an I/O error, so that the caller can recognise a closed pipe.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// An object's fields, in the order in which it has them.
pub(crate) fn fields_in_order(json: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    serde_json::Deserializer::from_str(json.get()).deserialize_map(InOrder).ok()
}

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

#[test]
fn a_number_with_a_bare_exponent_is_written_so_that_it_stays_a_number() {
    let cell = |json: &str| Cell::of(&RawValue::from_string(json.into()).unwrap());
    let cells = ["1e5", "1.5e3", "\"1e5\"", "true"].map(cell).map(|cell| (cell.text, cell.is_text));
    assert_eq!(cells, [("1e+5", false), ("1.5e3", false), ("1e5", true), ("true", true)].map(|(a, b)| (a.into(), b)));
}
