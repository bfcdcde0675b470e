//! A catalog's record as a *document*: bytes with a content type.
//!
//! JSON, text and bytes are stored as every client stores them, and their usual content type is implied. Any other type is
//! kept in a *label* around that form, which is taken off for the clients that would not understand it:
//!
//! ```text
//! partition hash 0, type id LABELLED, length u8, content type, the plain form with its own header
//! ```

use serde::de::IgnoredAny;

use super::data::{Data, Plain};
use crate::{Error, Result};

/// "FLB", far below Hazelcast's own ids.
pub(super) const LABELLED: i32 = -0x46_4C_42;

const JSON: &str = "application/json";
const XML: &str = "application/xml";
const TEXT: &str = "text/plain; charset=utf-8";
const BYTES: &str = "application/octet-stream";

impl Data {
    /// The content type of a value that only its own language can read. Its content is the serialized form.
    pub const SERIALIZED: &str = "application/x-hazelcast-data";

    /// A document whose type nobody has given: JSON if it is that, or else text, or else bytes.
    pub fn document(content: &[u8]) -> Self {
        Self::from(match str::from_utf8(content) {
            Ok(text) if is_json(text) => Plain::Json(text),
            Ok(text) => Plain::Text(text),
            Err(_) => Plain::Bytes(content),
        })
    }

    /// A document of this type.
    ///
    /// # Errors
    /// The type is malformed, or is one of JSON and the content is not.
    pub fn document_of_type(content: &[u8], content_type: &str) -> Result<Self> {
        let essence = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let is = |syntax| essence.rsplit(['/', '+']).next() == Some(syntax);
        let plain = match str::from_utf8(content) {
            _ if essence == Self::SERIALIZED => {
                let serialized = Some(Self::from_bytes(content)).filter(|data| !data.is_null());
                return serialized.ok_or_else(|| Error::invalid("it is not a value that a client has serialized"));
            }
            Ok(text) if is("json") && is_json(text) => Plain::Json(text),
            // No client's parser takes the byte-order mark, so to them it is text.
            Ok(text) if is("json") && is_json(text.trim_start_matches('\u{feff}')) => Plain::Text(text),
            _ if is("json") => return Err(Error::invalid(format!("the type is `{essence}`, and it is not JSON"))),
            Ok(text) if essence.starts_with("text/") || is("xml") || is("yaml") => Plain::Text(text),
            _ => Plain::Bytes(content),
        };
        Self::from(plain).with_content_type(content_type)
    }

    /// This JSON, text or bytes under a content type.
    ///
    /// # Errors
    /// The type is malformed, or the value is no document.
    pub fn with_content_type(&self, content_type: &str) -> Result<Self> {
        let plain = self.without_content_type();
        match u8::try_from(content_type.len()) {
            _ if plain.content_type() == content_type => Ok(plain),
            _ if plain.content().is_none() => Err(Error::invalid("only JSON, text and bytes have a content type")),
            Ok(length) if is_content_type(content_type) => Ok(Self::labelled(length, content_type, &plain)),
            _ => Err(Error::invalid("a content type has the form TYPE/SUBTYPE, in up to 255 characters of ASCII")),
        }
    }

    /// The form that every client can read.
    pub fn without_content_type(&self) -> Self {
        self.label().map_or_else(|| self.clone(), |(_, plain)| plain.into())
    }

    /// The content type, if it is not the one that the content implies.
    pub fn given_content_type(&self) -> Option<&str> {
        Some(self.label()?.0)
    }

    /// The content type, whether it was given or is implied.
    pub fn content_type(&self) -> &str {
        self.given_content_type().unwrap_or_else(|| match self.plain() {
            Some(Plain::Text(text)) if is_markup(text) => XML,
            Some(Plain::Text(_)) => TEXT,
            Some(Plain::Bytes(_)) => BYTES,
            Some(_) => JSON,
            None => Self::SERIALIZED,
        })
    }

    /// The bytes of JSON, text or bytes. Other values have none.
    pub fn content(&self) -> Option<&[u8]> {
        match self.plain()? {
            Plain::Json(text) | Plain::Text(text) => Some(text.as_bytes()),
            Plain::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Whether the two differ at most in the type that their writers gave them, and a byte-order mark. A text is also the JSON string that
    /// holds it.
    pub fn is_same_document(&self, other: &Self) -> bool {
        let quotes = |json: &Self, text: &Self| match (json.plain(), text.plain()) {
            (Some(Plain::Json(json)), Some(Plain::Text(text))) => {
                serde_json::from_str::<String>(json).is_ok_and(|held| held == text)
            }
            _ => false,
        };
        self == other
            || self.content().is_some_and(|content| other.content().map(unmarked) == Some(unmarked(content)))
            || quotes(self, other)
            || quotes(other, self)
    }

    pub(super) fn label(&self) -> Option<(&str, Plain<'_>)> {
        let rest = self.as_bytes().strip_prefix(&[0; 4])?.strip_prefix(&LABELLED.to_be_bytes())?;
        let (&length, rest) = rest.split_first()?;
        let (content_type, inner) = rest.split_at_checked(length.into())?;
        let content_type = str::from_utf8(content_type).ok().filter(|it| is_content_type(it))?;
        let (type_id, payload) = inner.strip_prefix(&[0; 4])?.split_first_chunk()?;
        let plain = Plain::read(i32::from_be_bytes(*type_id), payload)?;
        matches!(plain, Plain::Json(_) | Plain::Text(_) | Plain::Bytes(_)).then_some((content_type, plain))
    }

    fn labelled(length: u8, content_type: &str, plain: &Self) -> Self {
        let parts = [&[0; 4], &LABELLED.to_be_bytes(), &[length][..], content_type.as_bytes(), plain.as_bytes()];
        Self::from_bytes(&parts.concat())
    }
}

fn unmarked(content: &[u8]) -> &[u8] {
    content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content)
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn is_markup(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with('<') && text.trim_end().ends_with('>')
}

/// Such a type is safe in a header.
fn is_content_type(text: &str) -> bool {
    text.contains('/') && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_gives_back_its_bytes_and_its_type() {
        let documents: [(&[u8], &str); 7] = [
            (b"\xef\xbb\xbf{}", JSON),
            (b"{ \"a\": 1.50 }\n", "application/ld+json"),
            (b"{}", JSON),
            (b"<a/>\r\n", XML),
            (b"<a>\xe9</a>", "text/xml; charset=iso-8859-1"),
            (b"5", "text/plain"),
            (b"", "image/png"),
        ];
        for (content, content_type) in documents {
            let document = Data::document_of_type(content, content_type).unwrap();
            assert_eq!((document.content(), document.content_type()), (Some(content), content_type));
            assert!(document.is_same_document(&Data::document(content)));
            assert_eq!(document.without_content_type().given_content_type(), None);
        }
        assert_eq!(Data::document_of_type(b"<a/>", XML).unwrap(), Data::from("<a/>"));
        assert!(Data::from("a\nb").is_same_document(&Plain::Json(r#""a\nb""#).into()));
        assert!(!Data::from("a").is_same_document(&Data::from("b")));
    }

    #[test]
    fn a_type_that_is_untrue_or_unfit_for_a_header_is_refused() {
        for content_type in [JSON, "text/html\r\nSet-Cookie: a", "html", &"a/".repeat(128)] {
            assert!(Data::document_of_type(b"<a/>", content_type).is_err(), "{content_type}");
        }
    }
}
