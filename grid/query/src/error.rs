//! The errors that several parts of the engine give.

use filbert_protocol::{Error, ErrorKind};

/// The query is well formed and so is the entry, but they do not go together.
#[cold]
pub(crate) fn type_mismatch(message: String) -> Error {
    Error::new(ErrorKind::Query, message)
}

/// The start of a client's text, so that an error that quotes it stays short.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}

/// A peer sent a partial result of a shape that this query does not make.
pub(crate) fn foreign_partial() -> Error {
    Error::invalid("a partial result belongs to another query")
}
