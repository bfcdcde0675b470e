//! Any stored value as JSON, with nothing lost. Exports, the change feed and HTTP's lists all write this form.
//!
//! JSON stands for itself, and a string for text. Where that would not give back the very value, the row has a `type`, and
//! perhaps a `content-type` and the `verbatim` text.

use std::fmt;

use anyhow::{Context, Result, bail};
use filbert::Document;
use filbert_protocol::{Data, Plain};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::{
    datum::{Datum, Json},
    ui::output::single_line,
};

/// How a value is stored, which decides what other clients read it as.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    Text,
    Json,
    Bytes,
    /// In another language's own format, such as Java's serialization or Python's pickle.
    Serialized,
    Bool,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

/// What JSON without a `type` is stored as.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Untyped {
    /// A string is text, and all else is JSON. This is for catalogs.
    #[default]
    Document,
    /// Whole numbers and booleans are stored as such too. This is for maps.
    Value,
}

/// What stands beside a value's JSON where that alone would lose something.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Typing {
    /// Left out for JSON, and for text, which is a string. Bytes and a serialized value are a list of numbers.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub(crate) form: Option<Form>,
    /// Left out if it is the one that the content implies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) content_type: Option<String>,
    /// The exact text of JSON that has line breaks, or spacing around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) verbatim: Option<String>,
}

impl Untyped {
    pub(crate) fn stored(self, json: &RawValue) -> Data {
        match (self, Datum::from_json(json.to_owned())) {
            (Self::Value, datum) | (Self::Document, datum @ Datum::Text(_)) => datum.stored(),
            (Self::Document, _) => Plain::Json(json.get()).into(),
        }
    }

    /// The value as JSON on one line, and what it takes to read that back.
    pub(crate) fn represent(self, value: &Data) -> (Json, Typing) {
        let (form, content) = Form::and_content(value);
        let text = || String::from_utf8_lossy(&content).into_owned();
        let json = match form {
            Form::Bytes | Form::Serialized => to_raw_value(&content),
            Form::Text => to_raw_value(&text()),
            // Clients do not check what they give as JSON.
            _ => serde_json::from_slice::<&RawValue>(&content)
                .and_then(|json| RawValue::from_string(single_line(json.get())))
                .or_else(|_| to_raw_value(&text())),
        };
        let json = json.expect("bytes and text have a form in JSON");
        if self.stored(&json) == *value {
            return (json, Typing::default());
        }
        let verbatim = (form == Form::Json && json.get().as_bytes() != content).then(text);
        (json, Typing { form: Some(form), content_type: value.given_content_type().map(String::from), verbatim })
    }
}

impl Form {
    /// The form of a value, and the bytes from which [`Typing::stored_from_content`] makes it again.
    pub(crate) fn and_content(value: &Data) -> (Self, Vec<u8>) {
        let form = match value.plain() {
            Some(Plain::Text(_)) => Self::Text,
            Some(Plain::Json(_)) => Self::Json,
            Some(Plain::Bytes(_)) => Self::Bytes,
            Some(Plain::Bool(_)) => Self::Bool,
            Some(Plain::I8(_)) => Self::I8,
            Some(Plain::I16(_)) => Self::I16,
            Some(Plain::I32(_)) => Self::I32,
            Some(Plain::I64(_)) => Self::I64,
            Some(Plain::F32(_)) => Self::F32,
            Some(Plain::F64(_)) => Self::F64,
            None => Self::Serialized,
        };
        let content = Document::from_data(value.clone()).content().into_owned();
        // JSON has no NaN, for one.
        let is_exact = form.stored(&content).is_ok_and(|back| back == value.without_content_type());
        if is_exact { (form, content) } else { (Self::Serialized, value.as_bytes().into()) }
    }

    /// The form of a key, and the JSON whose text [`Self::parse`] makes it of again.
    pub(crate) fn and_key(key: &Data) -> (Self, Json) {
        let (form, _) = Self::and_content(key);
        match Untyped::Value.represent(key) {
            (json, Typing { verbatim, .. })
                if form == Self::Json && (verbatim.is_some() || json.get().starts_with('"')) =>
            {
                (form, to_raw_value(verbatim.as_deref().unwrap_or(json.get())).expect("text has a form in JSON"))
            }
            (json, _) => (form, json),
        }
    }

    /// The value that this text stands for in a table's cell or a file's name. Bytes are a list of numbers.
    pub(crate) fn parse(self, text: &str) -> Result<Data> {
        match self {
            Self::Bytes | Self::Serialized => self.stored(&serde_json::from_str::<Vec<u8>>(text)?),
            _ => self.stored(text.as_bytes()),
        }
    }

    fn stored(self, content: &[u8]) -> Result<Data> {
        let text = || str::from_utf8(content);
        Ok(Data::from(match self {
            Self::Serialized => return Ok(Data::from_bytes(content)),
            Self::Bytes => Plain::Bytes(content),
            Self::Text => Plain::Text(text()?),
            Self::Json => Plain::Json(text()?),
            Self::Bool => Plain::Bool(text()?.trim().parse()?),
            Self::I8 => Plain::I8(text()?.trim().parse()?),
            Self::I16 => Plain::I16(text()?.trim().parse()?),
            Self::I32 => Plain::I32(text()?.trim().parse()?),
            Self::I64 => Plain::I64(text()?.trim().parse()?),
            Self::F32 => Plain::F32(text()?.trim().parse()?),
            Self::F64 => Plain::F64(text()?.trim().parse()?),
        }))
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Typing {
    /// The names of its fields in a row.
    pub(crate) const FIELDS: [&str; 3] = ["type", "content-type", "verbatim"];

    /// The value that [`Untyped::represent`] gave this JSON for.
    pub(crate) fn stored(&self, json: &RawValue) -> Result<Data> {
        let content: Vec<u8> = match (self.form, &self.verbatim) {
            (Some(Form::Bytes | Form::Serialized), _) => {
                serde_json::from_str(json.get()).context("its type asks for a list of bytes")?
            }
            (Some(Form::Text), _) => {
                serde_json::from_str::<String>(json.get()).context("its type asks for a string")?.into()
            }
            // If somebody has edited the row since the export, the edit counts.
            (_, Some(verbatim)) if is_shown_as(verbatim, json) => verbatim.as_bytes().into(),
            _ => json.get().into(),
        };
        self.stored_from_content(&content)
    }

    pub(crate) fn stored_from_content(&self, content: &[u8]) -> Result<Data> {
        let Some(form) = self.form else { bail!("it has no type") };
        let value = form.stored(content).context("it does not fit its type")?;
        Ok(self.content_type.iter().try_fold(value, |value, given| value.with_content_type(given))?)
    }
}

fn is_shown_as(verbatim: &str, json: &RawValue) -> bool {
    single_line(verbatim.trim()) == json.get()
        || serde_json::from_str::<String>(json.get()).is_ok_and(|it| it == verbatim)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(untyped: Untyped, value: impl Into<Data>) -> String {
        let value = value.into();
        let (json, typing) = untyped.represent(&value);
        let back = if typing.form.is_some() { typing.stored(&json).unwrap() } else { untyped.stored(&json) };
        assert_eq!(back.as_bytes(), value.as_bytes());
        format!("{json} {}", serde_json::to_string(&typing).unwrap())
    }

    #[test]
    fn a_value_comes_back_exactly_and_has_a_type_only_if_it_needs_one() {
        let of = |plain| row(Untyped::Document, plain);
        assert_eq!(of(Plain::Text("<a>\n</a>")), r#""<a>\n</a>" {}"#);
        assert_eq!(of(Plain::Json("{\"a\": 1.50}")), r#"{"a": 1.50} {}"#);
        assert_eq!(of(Plain::Json("{\n}\n")), r#"{ } {"type":"json","verbatim":"{\n}\n"}"#);
        assert_eq!(of(Plain::Json("\"a\"")), r#""a" {"type":"json"}"#);
        assert_eq!(of(Plain::Json("{oops")), r#""{oops" {"type":"json","verbatim":"{oops"}"#);
        assert_eq!(of(Plain::I64(5)), r#"5 {"type":"i64"}"#);
        assert_eq!(of(Plain::F32(0.1)), r#"0.1 {"type":"f32"}"#);
        assert!(of(Plain::F64(f64::NAN)).ends_with(r#"{"type":"serialized"}"#));
        assert_eq!(row(Untyped::Value, Plain::I64(5)), "5 {}");
        let image = Data::document_of_type(&[137, 0], "image/png").unwrap();
        assert_eq!(row(Untyped::Document, image), r#"[137,0] {"type":"bytes","content-type":"image/png"}"#);
    }

    #[test]
    fn an_edit_of_the_json_outranks_the_verbatim_text() {
        let (_, typing) = Untyped::Document.represent(&Plain::Json("{\n}").into());
        assert_eq!(typing.stored(&RawValue::from_string("[1]".into()).unwrap()).unwrap(), Plain::Json("[1]").into());
    }
}
