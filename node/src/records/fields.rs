//! Finds a row's id, its record and its version among its fields.
//!
//! Flags can name each field, by a dotted path and in any case. A row that an export wrote is recognised by its field
//! names, and only the record inside it is stored.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use filbert_protocol::{Data, check_key, wire::MAX_MESSAGE};
use serde_json::value::{RawValue, to_raw_value};

use super::{Location, Row, entry_types::EntryTypes, too_large, unquoted, version::Version, xml};
use crate::{
    datum::{Json, Type},
    representation::{Form, Typing, Untyped},
};

/// A catalog's own limit, checked here so that the line can be named before anything is stored.
const MAX_ID_BYTES: usize = 4096;
const NAMES_SHOWN: usize = 8;
/// The path to an object itself.
pub(super) const WHOLE: &str = ".";

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Fields {
    /// The field or column that holds each id; a.b is within a [default: id; for a map, key or id]
    #[arg(long = "id-field", alias = "key-field", value_name = "NAME")]
    pub(crate) id: Option<String>,
    /// Store only this field of each row; . is the whole row, even of an export
    #[arg(long = "record-field", alias = "value-field", value_name = "NAME")]
    pub(crate) record: Option<String>,
    #[arg(skip)]
    pub(crate) version: Option<String>,
    #[arg(skip)]
    pub(crate) is_for_a_map: bool,
    #[arg(skip)]
    pub(crate) key_type: Option<Type>,
}

pub(super) type Object<'a> = BTreeMap<String, &'a RawValue>;

/// A row, taken apart.
pub(crate) struct Parts {
    pub(crate) id: String,
    pub(super) key: Option<Data>,
    pub(crate) json: Json,
    pub(super) original: Option<Data>,
    pub(super) version: Option<Version>,
    /// Whether the record was taken out of a row of a catalog's export.
    pub(super) is_unwrapped: bool,
}

impl Fields {
    pub(crate) fn read(&self, Row { location, json, original, key_form }: Row) -> Result<Parts> {
        let file_name = if let Location::File(name) = location { Some(name) } else { None };
        let is_file = file_name.is_some();
        let (json, types) = match self.is_for_a_map && !is_file {
            true => EntryTypes::take_from(json?)?,
            false => {
                (json?, EntryTypes { key: key_form.filter(|_| self.is_for_a_map && self.id.is_none()), value: None })
            }
        };
        let of_xml = if is_file && json.get().starts_with('"') { self.fields_of_xml(&json)? } else { Vec::new() };
        let is_whole = is_file && self.id.is_none() && self.record.is_none() && self.version.is_none();
        let mut object: Object<'_> = match is_whole || is_file && json.get().starts_with('"') {
            true => of_xml.iter().map(|(name, text)| (name.clone(), &**text)).collect(),
            false => serde_json::from_str(json.get()).map_err(|_| anyhow!("not a JSON object with plain names"))?,
        };
        let wrapped = if is_file { None } else { self.wrapped_in(&object) };
        let typing = wrapped.and_then(|_| typing_in(&object));
        let is_unwrapped = wrapped.is_some() && self.record.is_none() && object.contains_key("record");
        let key = wrapped.and_then(|_| find(&object, "key"));
        let is_untyped =
            self.key_type.is_none() && types.key.is_none() && key.is_some_and(|key| !key.get().starts_with('"'));
        ensure!(!is_untyped, "the key is a number, so say which --key-type it is to have");
        let part = match self.record.as_deref() {
            Some(WHOLE) => None,
            Some(name) => {
                Some(find(&object, name).with_context(|| format!("no `{name}` field, which --record-field names"))?)
            }
            None => wrapped,
        };
        // The flags may name fields of the record within an export's row.
        if let Some(Ok(inner)) = wrapped.map(|it| serde_json::from_str::<Object<'_>>(it.get())) {
            let is_hidden = |name: &String| self.id.is_none() && self.is_id(name);
            inner
                .into_iter()
                .filter(|(name, _)| !is_hidden(name))
                .for_each(|(name, value)| _ = object.entry(name).or_insert(value));
        }
        let is_xml =
            |record: &&RawValue| record.get().starts_with("\"<") && (self.id.is_some() || self.version.is_some());
        let of_inner_xml = wrapped.filter(is_xml).and_then(|it| self.fields_of_xml(it).ok()).unwrap_or_default();
        of_inner_xml.iter().for_each(|(name, text)| _ = object.entry(name.clone()).or_insert(text));
        let id = match file_name {
            Some(name) if self.id.is_none() => name,
            _ if let Some(key) = key.filter(|_| types.key.is_some() && self.id.is_none()) => unquoted(key),
            _ => self.id_in(&object)?,
        };
        // An export has what the map had, and a map may have an empty key.
        ensure!(!id.is_empty() || key.is_some() && self.id.is_none(), "the id is empty");
        let key = self.key_of(&id, types.key)?;
        let version = self.version.as_ref().map(|name| {
            find(&object, name)
                .map_or(Ok(Version::Absent), Version::parse)
                .with_context(|| format!("`{name}` is not a version"))
        });
        let original = match (part, typing) {
            (Some(record), Some(typing)) => Some(typing.stored(record)?),
            (Some(record), None) => {
                types.value.filter(|_| wrapped.is_some()).map(|form| stored_as(form, record)).transpose()?
            }
            (None, _) => original,
        };
        let json = part.map_or_else(|| json.clone(), RawValue::to_owned);
        let fits = |record: &Data| id.len() + record.size() <= MAX_MESSAGE;
        let is_short = id.len() + json.get().len() <= MAX_MESSAGE / 2;
        ensure!(original.as_ref().map_or_else(|| is_short || fits(&self.untyped().stored(&json)), fits), too_large());
        Ok(Parts { id, key, json, original, version: version.transpose()?, is_unwrapped })
    }

    pub(super) fn untyped(&self) -> Untyped {
        if self.is_for_a_map { Untyped::Value } else { Untyped::Document }
    }

    pub(super) fn is_export(&self, row: &Object<'_>) -> bool {
        self.wrapped_in(row).is_some()
    }

    /// Returns the record within the row, if the row has exactly the fields that an export writes.
    fn wrapped_in<'a>(&self, row: &Object<'a>) -> Option<&'a RawValue> {
        let typed = Typing::FIELDS.iter().filter(|&&name| row.contains_key(name)).count();
        if row.len() != 2 + typed || typed > 0 && typing_in(row).is_none() {
            return None;
        }
        let of_a_map = find(row, "key").filter(|_| self.is_for_a_map).and_then(|_| find(row, "value"));
        of_a_map.or(row.get("id").and(row.get("record")).copied())
    }

    /// The fields that the flags name, as JSON strings. `document` is a JSON string that holds XML.
    fn fields_of_xml(&self, document: &RawValue) -> Result<Vec<(String, Json)>> {
        let mut fields = Vec::new();
        for name in [&self.id, &self.record, &self.version].into_iter().flatten() {
            if let Some(text) = xml::field(&serde_json::from_str::<String>(document.get())?, name)? {
                fields.push((name.clone(), to_raw_value(&text)?));
            }
        }
        Ok(fields)
    }

    /// Checks an id against the limits of a catalog or a map. It answers the key, unless that is the id as text.
    fn key_of(&self, id: &str, form: Option<Form>) -> Result<Option<Data>> {
        if !self.is_for_a_map {
            ensure!(id.len() <= MAX_ID_BYTES, "the id has {} bytes, and the limit is {MAX_ID_BYTES}", id.len());
            ensure!(!id.contains('\0'), "the id contains NUL");
            return Ok(None);
        }
        let key = match (self.key_type, form) {
            (Some(given), _) => given.parse(id)?.stored(),
            (None, form) => form.unwrap_or(Form::Text).parse(id).context("the key does not fit its type")?,
        };
        check_key(&key)?;
        Ok((key != Data::from(id)).then_some(key))
    }

    pub(super) fn has_id(&self, object: &Object<'_>) -> bool {
        self.id_names().into_iter().any(|name| find(object, name).is_some())
    }

    /// `columns` have been [respelt](Self::respell).
    pub(super) fn id_column(&self, columns: &[String]) -> Option<usize> {
        self.id_names().into_iter().find_map(|id| columns.iter().position(|column| column == id))
    }

    pub(super) fn is_id(&self, name: &str) -> bool {
        self.id_names().iter().any(|id| is_same(id, name))
    }

    /// Normalises a header's names. If the id's column differs from the wanted name in case, all names go to lower
    /// case.
    pub(super) fn respell(&self, columns: Vec<&str>) -> Vec<String> {
        let ids = self.id_names();
        let is_in_capitals = !columns.iter().any(|column| ids.contains(column))
            && columns.iter().any(|column| ids.contains(&&*column.to_lowercase()));
        let respell =
            |column: &str| match ids.iter().copied().chain(self.version.as_deref()).find(|it| is_same(it, column)) {
                Some(name) if !columns.contains(&name) => name.into(),
                _ if is_in_capitals => column.to_lowercase(),
                _ => column.into(),
            };
        columns.iter().copied().map(respell).collect()
    }

    pub(super) fn no_id<'a>(&self, what: &str, names: impl Iterator<Item = &'a str>) -> Error {
        let names = Vec::from_iter(names.take(NAMES_SHOWN).map(|name| format!("`{name:.40}`"))).join(", ");
        anyhow!("no `{}` {what} among [{names}] (--id-field names another)", self.id_names().join("` or `"))
    }

    fn id_names(&self) -> Vec<&str> {
        match &self.id {
            Some(name) => vec![name],
            None if self.is_for_a_map => vec!["key", "id"],
            None => vec!["id"],
        }
    }

    /// Finds the id. A numeric id keeps its exact digits.
    fn id_in(&self, object: &Object<'_>) -> Result<String> {
        let id = self.id_names().into_iter().find_map(|name| find(object, name));
        let id = id.ok_or_else(|| self.no_id("field", object.keys().map(String::as_str)))?.get();
        match id.as_bytes() {
            [b'"', ..] => serde_json::from_str(id).map_err(|_| anyhow!("the id is not valid Unicode")),
            [b'-' | b'0'..=b'9', ..] => Ok(id.into()),
            _ => bail!("the id is neither a string nor a number"),
        }
    }
}

/// A table's cell as a value of this form.
fn stored_as(form: Form, cell: &RawValue) -> Result<Data> {
    let text = unquoted(cell);
    let is_json_string = form == Form::Json && serde_json::from_str::<&RawValue>(&text).is_err();
    form.parse(if is_json_string { cell.get() } else { &text }).context("the value does not fit its type")
}

/// The typing in a row, if it is one that an export could have written.
fn typing_in(row: &Object<'_>) -> Option<Typing> {
    let [form, content_type, verbatim] = Typing::FIELDS.map(|name| row.get(name).map_or("null", |json| json.get()));
    let typing = Typing {
        form: Some(serde_json::from_str(form).ok()?),
        content_type: serde_json::from_str(content_type).ok()?,
        verbatim: serde_json::from_str(verbatim).ok()?,
    };
    (typing.form != Some(Form::Text) || typing.content_type.is_some()).then_some(typing)
}

/// The field of this name, or else at this dotted path. A name may have dots of its own.
pub(super) fn find<'a>(object: &Object<'a>, path: &str) -> Option<&'a RawValue> {
    named(object, path).or_else(|| {
        path.match_indices('.').find_map(|(dot, _)| {
            let inner = serde_json::from_str(named(object, &path[..dot])?.get()).ok()?;
            find(&inner, &path[dot + 1..])
        })
    })
}

/// The field with exactly this name, or else the only one that differs just in case, spaces or hyphens.
fn named<'a>(object: &Object<'a>, name: &str) -> Option<&'a RawValue> {
    let mut alike = object.iter().filter(|(other, _)| is_same(name, other)).map(|(_, value)| value);
    object.get(name).or_else(|| alike.next().filter(|_| alike.next().is_none())).copied()
}

fn is_same(name: &str, other: &str) -> bool {
    let folded = |name: &str| name.trim().to_lowercase().replace([' ', '-'], "_");
    folded(name) == folded(other)
}
