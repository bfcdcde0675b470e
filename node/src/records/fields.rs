//! Which fields of a row are its id, its record and its version.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use serde_json::value::RawValue;

use super::{Json, Place, Row, version::Version};
use crate::datum::Type;

/// A catalog's own limit, checked here so that the line can be named before anything is stored.
const MAX_ID_BYTES: usize = 4096;
const NAMES_SHOWN: usize = 8;

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Fields {
    /// The field or column that holds each id [default: id; for a map, key or id]
    #[arg(long = "id-field", alias = "key-field", value_name = "NAME")]
    pub(crate) id: Option<String>,
    /// Store only this field of each row; `record` reads what a catalog's export wrote
    #[arg(long = "record-field", alias = "value-field", value_name = "NAME")]
    pub(crate) record: Option<String>,
    #[arg(skip)]
    pub(crate) version: Option<String>,
    /// A row of just a `key` and a `value` is then one entry, as an export has it.
    #[arg(skip)]
    pub(crate) is_for_a_map: bool,
    #[arg(skip)]
    pub(crate) key_type: Option<Type>,
}

type Object<'a> = BTreeMap<String, &'a RawValue>;

impl Fields {
    pub(super) fn read(&self, Row { place, json }: Row) -> Result<(String, Json, Option<Version>)> {
        let (json, is_file) = (json?, matches!(place, Place::File(_)));
        let is_whole = is_file && self.id.is_none() && self.record.is_none() && self.version.is_none();
        let object: Object<'_> = match is_whole {
            true => Object::new(),
            false => serde_json::from_str(json.get()).map_err(|_| anyhow!("not a JSON object with plain names"))?,
        };
        let id = match place {
            Place::File(name) if self.id.is_none() => name,
            _ => self.id_in(&object)?,
        };
        ensure!(!id.is_empty(), "the id is empty");
        ensure!(id.len() <= MAX_ID_BYTES, "the id has {} bytes, and the limit is {MAX_ID_BYTES}", id.len());
        ensure!(!id.contains('\0'), "the id contains NUL");
        self.key_type.map(|it| it.parse(&id)).transpose()?;
        let named =
            |name: &String, flag| find(&object, name).with_context(|| format!("no `{name}` field, which {flag} names"));
        let version = self.version.as_ref().map(|name| {
            Version::parse(named(name, "--version-field")?).with_context(|| format!("`{name}` is not a version"))
        });
        let key =
            find(&object, "key").filter(|_| self.is_for_a_map && object.len() == 2 && find(&object, "value").is_some());
        let is_untyped = self.key_type.is_none() && key.is_some_and(|key| !key.get().starts_with('"'));
        ensure!(!is_untyped, "the key is a number, so say which --key-type it is to have");
        let part = match &self.record {
            Some(name) => Some(named(name, "--record-field")?),
            None => find(&object, "value").filter(|_| key.is_some()),
        };
        Ok((id, part.map(RawValue::to_owned).unwrap_or_else(|| json.clone()), version.transpose()?))
    }

    /// Whether the row is one of a catalog's export, and would be stored with its wrapping.
    pub(super) fn would_nest(&self, row: &RawValue) -> bool {
        self.record.is_none()
            && serde_json::from_str::<Object<'_>>(row.get()).is_ok_and(|it| it.keys().eq(["id", "record"]))
    }

    pub(super) fn is_id(&self, name: &str) -> bool {
        self.id_names().iter().any(|id| is_same(id, name))
    }

    /// A header as a clean file would have it. If the id's column is in another case than was asked for, all are.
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

    /// A number is its exact text.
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

/// The field of just this name, or else the only one that is spelt like it.
fn find<'a>(object: &Object<'a>, name: &str) -> Option<&'a RawValue> {
    let mut alike = object.iter().filter(|(other, _)| is_same(name, other)).map(|(_, value)| value);
    object.get(name).or_else(|| alike.next().filter(|_| alike.next().is_none())).copied()
}

fn is_same(name: &str, other: &str) -> bool {
    let folded = |name: &str| name.trim().to_lowercase().replace([' ', '-'], "_");
    folded(name) == folded(other)
}
