//! The snapshots that `filbert backup` is reading, a page at a time.
//!
//! A backup must have all of a transaction or none, so it begins with a *cut*: a moment at which no partition has anything
//! prepared. Each partition's *stamp* names the last transaction that it shared with another, and is read only as it was at the
//! cut's stamp. The snapshot is put off until it is read or that stamp is about to change, since it costs memory.

use std::time::Duration;

use filbert_protocol::{BackupOp, Data, Error, ErrorKind, Moment, Reply, Result};

use crate::structures::{PART_BYTES, Parts, Structures, page};

/// Each snapshot keeps the leaves that have been overwritten since it was taken.
const MAX_EXPORTS: usize = 4;
/// An export that nobody asks about is dropped after this long.
const IDLE: Duration = Duration::from_secs(60);
/// A step of a commit is tried for longer than this.
const MAX_PAUSE: Duration = Duration::from_secs(8);

/// The one that was last asked about comes last.
#[derive(Default)]
pub(super) struct Exports(Vec<Export>);

struct Export {
    /// Chosen by its reader.
    id: u64,
    last_asked: Moment,
    /// Until then, no commit of several partitions begins here.
    paused_until: Option<Moment>,
    snapshot: Option<Snapshot>,
}

struct Snapshot {
    stamp: Data,
    taken: Moment,
    next_page: u32,
    effects: Parts,
}

impl Snapshot {
    fn of(structures: &Structures, now: Moment) -> Self {
        Self { stamp: structures.stamp(), taken: now, next_page: 0, effects: Parts::of(structures.backup(now)) }
    }
}

impl Exports {
    /// `None` if it is no step of taking a backup.
    pub(super) fn answer(&mut self, op: &BackupOp, structures: &Structures, now: Moment) -> Option<Result<Reply>> {
        Some(match *op {
            BackupOp::Pause { export, length, .. } => self.pause(export, length, structures, now),
            BackupOp::Resume { export, .. } => {
                let known = self.take(export);
                self.0.extend(known.map(|known| Export { last_asked: now, paused_until: None, ..known }));
                Ok(Reply::Done)
            }
            BackupOp::Read { export, ref stamp, page, .. } => self.read(export, (stamp, page), structures, now),
            _ => return None,
        })
    }

    pub(super) fn pause_commits(&self, now: Moment) -> bool {
        self.0.iter().any(|export| export.paused_until.is_some_and(|until| now < until))
    }

    /// Takes the snapshots that were put off, because the stamp is about to change.
    pub(super) fn take_snapshots(&mut self, structures: &Structures, now: Moment) {
        self.0.iter_mut().for_each(|export| _ = export.snapshot.get_or_insert_with(|| Snapshot::of(structures, now)));
    }

    pub(super) fn expire(&mut self, now: Moment) {
        self.0.retain(|export| now - export.last_asked < IDLE);
    }

    fn pause(&mut self, id: u64, length: Duration, structures: &Structures, now: Moment) -> Result<Reply> {
        self.take(id);
        self.make_room()?;
        self.0.push(Export { id, last_asked: now, paused_until: Some(now + length.min(MAX_PAUSE)), snapshot: None });
        Ok(Reply::Value((!structures.has_prepared()).then(|| structures.stamp())))
    }

    /// An answer of none ends the export.
    fn read(&mut self, id: u64, (stamp, number): (&Data, u32), structures: &Structures, now: Moment) -> Result<Reply> {
        let mut snapshot = match self.take(id).and_then(|export| export.snapshot) {
            Some(snapshot) if (&snapshot.stamp, snapshot.next_page) == (stamp, number) => snapshot,
            _ if structures.stamp() != *stamp => {
                return Err(Error::conflict("a partition has moved, or a page was lost, while transactions committed"));
            }
            _ if number > 0 => {
                let why = "the partition has moved, or a page was lost; begin it again";
                return Err(Error::new(ErrorKind::IllegalState, why));
            }
            _ => self.make_room().map(|()| Snapshot::of(structures, now))?,
        };
        let part = snapshot.effects.next(PART_BYTES);
        if part.is_empty() {
            return Ok(Reply::Value(None));
        }
        let page = page::encode(part.into_iter().map(|effect| effect.aged(now - snapshot.taken)).collect());
        snapshot.next_page = number.wrapping_add(1);
        self.0.push(Export { id, last_asked: now, paused_until: None, snapshot: Some(snapshot) });
        Ok(Reply::Value(Some(page)))
    }

    fn take(&mut self, id: u64) -> Option<Export> {
        self.0.iter().position(|export| export.id == id).map(|at| self.0.remove(at))
    }

    /// A backup that was killed leaves an export in each partition that it had not read. One of those may give way.
    fn make_room(&mut self) -> Result<()> {
        if self.0.len() >= MAX_EXPORTS {
            let unread = self.0.iter().position(|it| it.snapshot.as_ref().is_none_or(|it| it.next_page == 0));
            self.0.remove(unread.ok_or_else(|| Error::unavailable("too many backups are being taken"))?);
        }
        Ok(())
    }
}
