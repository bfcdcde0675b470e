//! The snapshots that `filbert backup` is reading, a page at a time.

use std::time::Duration;

use filbert_protocol::{Error, ErrorKind, Moment, Reply, Result};

use crate::structures::{PART_BYTES, Parts, Structures, page};

/// Each export costs memory, since it keeps the leaves that have been overwritten since it began.
const MAX_EXPORTS: usize = 4;
/// An export that nobody reads is dropped after this long.
const IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Exports(Vec<Export>);

struct Export {
    /// Chosen by its reader.
    id: u64,
    next_page: u32,
    effects: Parts,
    taken: Moment,
    last_read: Moment,
}

impl Exports {
    /// The first page begins an export, and an answer of none ends it.
    pub(super) fn read(&mut self, id: u64, number: u32, structures: &Structures, now: Moment) -> Result<Reply> {
        let known = self.0.iter().position(|export| export.id == id).map(|at| self.0.swap_remove(at));
        let mut export = match known {
            Some(export) if export.next_page == number => export,
            _ if number > 0 => {
                return Err(Error::new(
                    ErrorKind::IllegalState,
                    "the partition has moved, or a page was lost; begin it again",
                ));
            }
            _ if self.0.len() >= MAX_EXPORTS => return Err(Error::unavailable("too many backups are being taken")),
            _ => Export { id, next_page: 0, effects: Parts::of(structures.backup(now)), taken: now, last_read: now },
        };
        let part = export.effects.next(PART_BYTES);
        if part.is_empty() {
            return Ok(Reply::Value(None));
        }
        let page = page::encode(part.into_iter().map(|effect| effect.aged(now - export.taken)).collect());
        self.0.push(Export { next_page: number.wrapping_add(1), last_read: now, ..export });
        Ok(Reply::Value(Some(page)))
    }

    pub(super) fn expire(&mut self, now: Moment) {
        self.0.retain(|export| now - export.last_read < IDLE);
    }
}
