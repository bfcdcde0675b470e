//! Keeps a spreadsheet from running an exported cell as a formula, in a way that an import can undo exactly.
//!
//! The usual guard is an apostrophe. But people's own cells begin with apostrophes too, so ours is followed by a
//! zero-width space. An import also reads a guarded cell as plain text: never as a number, a total, a stray quote or a
//! stray space.

use std::borrow::Cow;

pub(super) const GUARD: &str = "'\u{200b}";
/// A spreadsheet that expects another separator than the file's begins a cell after any of these, quoted or not.
const BREAKS: [char; 5] = [',', ';', '\t', '\n', '\r'];

/// A cell as it is written in a table with this separator.
pub(super) fn guarded(cell: &str, separator: u8) -> String {
    let mut written = String::with_capacity(cell.len());
    let mut may_begin_a_cell = true;
    for piece in cell.split_inclusive(BREAKS) {
        let would_run = piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@'])
            || written.is_empty() && piece.starts_with(['\t', '\r']);
        if may_begin_a_cell && would_run || piece.starts_with(GUARD) {
            written.push_str(GUARD);
        }
        written.push_str(piece);
        may_begin_a_cell = !piece.ends_with(char::from(separator));
    }
    written
}

/// Guards the start of a cell that [`guarded`] has written, unless that is guarded already.
pub(super) fn force(written: &mut String) {
    if !written.starts_with(GUARD) {
        written.insert_str(0, GUARD);
    }
}

pub(super) fn unguarded(cell: &str) -> Cow<'_, str> {
    if !cell.contains(GUARD) {
        return cell.into();
    }
    cell.split_inclusive(BREAKS).map(|piece| piece.strip_prefix(GUARD).unwrap_or(piece)).collect()
}

/// An id or a column's name, without stray spaces around it.
pub(super) fn trimmed(cell: &str) -> Cow<'_, str> {
    unguarded(if cell.starts_with(GUARD) { cell } else { cell.trim() })
}

/// A cell that is read as this text, even if it looks like a number.
pub(in crate::records) fn as_text(text: &str) -> String {
    if super::numbers::as_json(text, false).is_some() { format!("{GUARD}{text}") } else { text.into() }
}
