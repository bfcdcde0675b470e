//! The fields in which a map's export says how each key and value is stored. A client finds the key `5` only by its type.

use anyhow::Result;
use serde_json::value::{RawValue, to_raw_value};

use super::table::fields_in_order;
use crate::{datum::Json, representation::Form};

/// Left out where the key is text.
pub(super) const KEY_TYPE: &str = "key-type";
/// Only a table has it, and only if some value would come back as another type.
pub(super) const VALUE_TYPE: &str = "value-type";

#[derive(Clone, Copy, Default)]
pub(super) struct EntryTypes {
    pub(super) key: Option<Form>,
    pub(super) value: Option<Form>,
}

impl EntryTypes {
    /// Takes the types out of a row. A field of such a name that names no type is the user's own, and stays.
    pub(super) fn take_from(row: Json) -> Result<(Json, Self)> {
        let mut types = Self::default();
        let may_have_any = row.get().contains(KEY_TYPE) || row.get().contains(VALUE_TYPE);
        let mut others = Vec::new();
        for (name, value) in may_have_any.then(|| fields_in_order(&row)).flatten().unwrap_or_default() {
            match (&*name, serde_json::from_str(value.get())) {
                (KEY_TYPE, Ok(form)) => types.key = Some(form),
                (VALUE_TYPE, Ok(form)) => types.value = Some(form),
                _ => others.push(format!("{}:{value}", to_raw_value(&name)?)),
            }
        }
        let is_changed = types.key.or(types.value).is_some();
        Ok((if is_changed { RawValue::from_string(format!("{{{}}}", others.join(",")))? } else { row }, types))
    }
}
