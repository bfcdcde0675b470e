//! Any stored key or value as text for a person to read.

use filbert_protocol::{Data, Plain};

use crate::datum::Datum;

/// How much of each key and value a list shows.
const EXCERPT_CHARS: usize = 300;

/// Bytes are shown in hexadecimal. A value in another language's own format is only described.
pub(super) fn whole(data: &Data) -> String {
    match data.plain() {
        Some(Plain::Bytes(bytes)) => bytes.iter().fold("0x".into(), |text, byte| text + &format!("{byte:02x}")),
        Some(Plain::Json(text) | Plain::Text(text)) => text.into(),
        Some(Plain::F64(_)) => Datum::shown(data).to_string(),
        _ => data.to_sql_text().unwrap_or_else(|| Datum::shown(data).to_string()),
    }
}

pub(super) fn excerpt(data: &Data) -> String {
    let text = whole(data);
    text.char_indices().nth(EXCERPT_CHARS).map(|(end, _)| format!("{}…", &text[..end])).unwrap_or(text)
}
