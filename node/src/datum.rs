//! Keys and values as the command line and the console take and show them.
//!
//! The cluster stores typed bytes, and a user types text. A [`Type`] says how to parse that text, and a [`Datum`] is
//! the result.

use std::fmt;

use anyhow::{Context, Result};
use filbert_protocol::{Data, Plain};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// JSON as text, so that long numbers and the order of fields survive.
pub(crate) type Json = Box<RawValue>;

/// Keys are equal only when their types are, and each language has its own for a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Type {
    #[default]
    Text,
    Json,
    Bool,
    /// Java's int, and Python's small numbers
    I32,
    /// Java's long, and Go's int
    I64,
    /// Node's numbers
    F64,
}

/// A key or value. It is stored in the form that every Hazelcast client uses for its type, and is read back as JSON.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Datum {
    Text(String),
    Json(Json),
    Bool(bool),
    I32(i32),
    I64(i64),
    F64(f64),
}

impl Type {
    pub(crate) fn parse(self, text: &str) -> Result<Datum> {
        let datum = match self {
            Self::Text => Some(Datum::Text(text.into())),
            Self::Json => return serde_json::from_str(text).map(Datum::Json).context("that is not JSON"),
            Self::Bool => text.parse().ok().map(Datum::Bool),
            Self::I32 => text.parse().ok().map(Datum::I32),
            Self::I64 => text.parse().ok().map(Datum::I64),
            Self::F64 => text.parse().ok().filter(|number: &f64| number.is_finite()).map(Datum::F64),
        };
        datum.with_context(|| format!("`{text:.80}` is no {}", format!("{self:?}").to_lowercase()))
    }
}

impl Datum {
    /// Converts JSON to the plainest type that loses nothing.
    pub(crate) fn from_json(json: Json) -> Self {
        let whole = json.get().parse().ok().map(Self::I64);
        let plain = whole.or_else(|| json.get().parse().ok().map(Self::Bool));
        plain.or_else(|| serde_json::from_str(json.get()).ok().map(Self::Text)).unwrap_or(Self::Json(json))
    }

    /// Converts any stored key or value for display. A value in another language's own format is only described.
    pub(crate) fn shown(data: &Data) -> Self {
        match data.plain() {
            Some(Plain::Text(text)) => Self::Text(text.into()),
            Some(Plain::Json(json)) => {
                RawValue::from_string(json.into()).map_or_else(|_| Self::Text(json.into()), Self::Json)
            }
            Some(Plain::Bool(flag)) => Self::Bool(flag),
            Some(Plain::I8(number)) => Self::I32(number.into()),
            Some(Plain::I16(number)) => Self::I32(number.into()),
            Some(Plain::I32(number)) => Self::I32(number),
            Some(Plain::I64(number)) => Self::I64(number),
            Some(Plain::F32(number)) => Self::F64(number.into()),
            Some(Plain::F64(number)) => Self::F64(number),
            Some(Plain::Bytes(bytes)) => Self::Text(format!("({} bytes)", bytes.len())),
            None => Self::Text(format!("({} bytes of serializer {})", data.size(), data.type_id().unwrap_or(0))),
        }
    }

    pub(crate) fn stored(&self) -> Data {
        Data::from(match self {
            Self::Text(text) => Plain::Text(text),
            Self::Json(json) => Plain::Json(json.get()),
            &Self::Bool(flag) => Plain::Bool(flag),
            &Self::I32(number) => Plain::I32(number),
            &Self::I64(number) => Plain::I64(number),
            &Self::F64(number) => Plain::F64(number),
        })
    }
}

impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(Self::from_json)
    }
}

/// A string is shown without quotes, and anything else as JSON.
impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            // JSON has only `null` for these.
            Self::F64(number) if !number.is_finite() => number.to_string().replace("inf", "Infinity").fmt(f),
            other => to_raw_value(other).map_err(|_| fmt::Error)?.fmt(f),
        }
    }
}
