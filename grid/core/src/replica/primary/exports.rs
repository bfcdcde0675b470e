//! The snapshots that `filbert backup` is reading, a page at a time.

use std::time::Duration;

use filbert_protocol::{Error, ErrorKind, Moment, Reply, Result};

use crate::structures::{PART_BYTES, Parts, Structures, page};

/// Each export costs memory, since it keeps the leaves that have been overwritten since it began.
const MAX_EXPORTS: usize = 4;
/// An export that nobody reads is dropped after this long.
const IDLE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Exports {
    open: Vec<Export>,
    /// The export that was last asked for, and when that first was.
    asked: Option<(u64, Moment)>,
}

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
        let known = self.open.iter().position(|export| export.id == id).map(|at| self.open.swap_remove(at));
        let mut export = match known {
            Some(export) if export.next_page == number => export,
            _ if number > 0 => {
                return Err(Error::new(
                    ErrorKind::IllegalState,
                    "the partition has moved, or a page was lost; begin it again",
                ));
            }
            _ if self.open.len() >= MAX_EXPORTS => return Err(Error::unavailable("too many backups are being taken")),
            _ if self.must_wait(id, structures, now) => {
                return Err(Error::unavailable("a transaction is being committed"));
            }
            _ => Export { id, next_page: 0, effects: Parts::of(structures.backup(now)), taken: now, last_read: now },
        };
        let part = export.effects.next(PART_BYTES);
        if part.is_empty() {
            return Ok(Reply::Value(None));
        }
        let page = page::encode(part.into_iter().map(|effect| effect.aged(now - export.taken)).collect());
        self.open.push(Export { next_page: number.wrapping_add(1), last_read: now, ..export });
        Ok(Reply::Value(Some(page)))
    }

    /// What was prepared before the backup began may have been acknowledged, so the backup must have it.
    fn must_wait(&mut self, id: u64, structures: &Structures, now: Moment) -> bool {
        self.asked.take_if(|(asked, _)| *asked != id);
        structures.has_prepared_before(self.asked.get_or_insert((id, now)).1)
    }

    pub(super) fn expire(&mut self, now: Moment) {
        self.open.retain(|export| now - export.last_read < IDLE);
    }
}
