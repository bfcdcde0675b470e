//! A store in brief: each partition's sketch and counts, kept in memory.
//!
//! Writing the cells with every commit would cost more than the records do. So a commit writes only
//! a line of the journal, and now and then a checkpoint replaces the journal. Loading reads those
//! two, and walks no entries.

use std::collections::BTreeSet;

use filbert_core::reconcile::{Key, Sketch, Symbol, report::Slice};
use filbert_protocol::{PartitionId, codec};
use serde::{Deserialize, Serialize};

use super::{
    log::Log,
    notes::{self, Condition, Entry, Header},
    reader::Reader,
    scope::Scopes,
};
use crate::{
    comparisons::Sketches,
    conflict,
    store::{Batch, Result},
    version::Version,
};

const MAX_JOURNAL_LINES: u32 = 4096;
/// A journal may have this many deltas, and one more for every eight entries. A checkpoint then
/// costs about as much as the journal did.
const MIN_JOURNAL_DELTAS: usize = 16_384;

pub(crate) struct Index {
    pub(crate) header: Header,
    /// By partition.
    parts: Vec<PartitionIndex>,
    /// The partitions that have changed since the last checkpoint.
    dirty: BTreeSet<PartitionId>,
    journal: Journal,
    pub(super) scopes: Scopes,
    pub(crate) log: Log,
}

/// What has been written since the last checkpoint.
#[derive(Default)]
struct Journal {
    /// The key of each line.
    lines: Vec<Vec<u8>>,
    deltas: usize,
}

/// One partition's share of the index. Checkpoints hold these, so the layout is frozen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PartitionIndex {
    sketch: Sketch,
    /// By [`Class`].
    counts: [u64; 5],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Class {
    Record,
    Tombstone,
    Conflict,
    Damaged,
    Suspect,
}

/// The adding of one entry to the index, or its removal. The journal holds these, so the layout is frozen.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Delta {
    partition: PartitionId,
    symbol: Symbol,
    class: Class,
    is_added: bool,
}

pub(crate) fn symbol(key: Key, id: &str, version: &Version) -> Symbol {
    key.symbol(id.as_bytes(), &codec::encode(version))
}

impl Index {
    pub(crate) fn empty(header: Header) -> Self {
        let parts = vec![PartitionIndex::default(); PartitionId::COUNT];
        Self {
            header,
            parts,
            dirty: BTreeSet::new(),
            journal: Journal::default(),
            scopes: Scopes::default(),
            log: Log::default(),
        }
    }

    /// Also says whether every note was readable. If one was not, every partition's index must be made anew.
    pub(super) fn load(reader: Reader<'_>, header: Header) -> Result<(Self, bool)> {
        let mut index = Self::empty(header);
        let mut is_intact = true;
        for partition in PartitionId::all() {
            let part = reader.store.note(&notes::checkpoint_key(partition))?.map(|note| notes::unseal(&note));
            is_intact &= part != Some(None);
            index.parts[partition.index()] = part.flatten().unwrap_or_default();
        }
        reader.store.notes(notes::JOURNAL, &mut |key, note| {
            let in_journal = key.starts_with(notes::JOURNAL);
            if in_journal {
                let deltas: Option<Vec<Delta>> = notes::unseal(note);
                is_intact &= deltas.is_some();
                index.apply(key.into(), &deltas.unwrap_or_default());
            }
            in_journal
        })?;
        Ok((index, is_intact))
    }

    pub(crate) fn count(&self, class: Class) -> u64 {
        PartitionId::all().map(|partition| self.count_in(partition, class)).sum()
    }

    pub(crate) fn count_in(&self, partition: PartitionId, class: Class) -> u64 {
        self.parts[partition.index()].counts[class as usize]
    }

    pub(crate) fn entries_in(&self, partition: PartitionId) -> u64 {
        self.parts[partition.index()].entries()
    }

    /// How many of a partition's entries a walk has not found. An older tombstone may show in the place of one.
    pub(crate) fn lost_in(&self, partition: PartitionId, found: &PartitionIndex) -> u64 {
        let uncovered =
            found.counts[Class::Tombstone as usize].saturating_sub(self.count_in(partition, Class::Tombstone));
        self.parts[partition.index()].entries().saturating_sub(found.entries()).saturating_add(uncovered)
    }

    /// The key of the journal's next line.
    pub(crate) fn next_line(&self) -> Vec<u8> {
        notes::journal_key(self.journal.lines.len() as u32)
    }

    /// Takes in a line that is now in the journal.
    pub(crate) fn apply(&mut self, line: Vec<u8>, deltas: &[Delta]) {
        for deltas in deltas.chunk_by(|one, other| one.partition == other.partition) {
            let part = &mut self.parts[deltas[0].partition.index()];
            part.sketch.reserve(deltas.len());
            deltas.iter().for_each(|delta| part.apply(delta));
            self.dirty.insert(deltas[0].partition);
        }
        self.journal.lines.push(line);
        self.journal.deltas += deltas.len();
    }

    /// The partitions that have outgrown their sketches.
    pub(crate) fn crowded(&self) -> Vec<PartitionId> {
        self.dirty.iter().copied().filter(|&partition| self.sketch(partition).is_crowded()).collect()
    }

    pub(crate) fn is_checkpoint_due(&self) -> bool {
        let entries: usize = self.parts.iter().map(|part| part.sketch.len()).sum();
        self.journal.lines.len() >= MAX_JOURNAL_LINES as usize
            || self.journal.deltas >= MIN_JOURNAL_DELTAS + entries / 8
    }

    /// Whether the index of a partition agrees with `part`.
    pub(crate) fn has(&self, partition: PartitionId, part: &PartitionIndex) -> bool {
        let own = &self.parts[partition.index()];
        own.counts == part.counts && own.sketch.agrees_with(&part.sketch)
    }

    /// The commit that makes a checkpoint, with this header and with some parts replaced.
    pub(crate) fn checkpoint(&self, header: Header, replaced: &[(PartitionId, PartitionIndex)]) -> Batch {
        let kept = self.dirty.iter().filter(|&dirty| replaced.iter().all(|(partition, _)| partition != dirty));
        let parts = kept.map(|partition| (partition, &self.parts[partition.index()]));
        let parts = parts.chain(replaced.iter().map(|(partition, part)| (partition, part)));
        let mut notes = Vec::from(header_notes(header));
        notes.extend(parts.map(|(&partition, part)| {
            (notes::checkpoint_key(partition), (*part != PartitionIndex::default()).then(|| notes::seal(part)))
        }));
        notes.extend(self.journal.lines.iter().map(|line| (line.clone(), None)));
        Batch::of_notes(notes)
    }

    pub(super) fn replace(&mut self, partition: PartitionId, part: PartitionIndex) {
        self.parts[partition.index()] = part;
        self.scopes.forget(partition);
    }

    /// Takes in a checkpoint that is now committed.
    pub(crate) fn checkpointed(&mut self, header: Header, replaced: Vec<(PartitionId, PartitionIndex)>) {
        replaced.into_iter().for_each(|(partition, part)| self.replace(partition, part));
        self.header = header;
        self.dirty.clear();
        self.journal = Journal::default();
    }
}

impl Sketches for Index {
    fn sketch(&self, partition: PartitionId) -> &Sketch {
        &self.parts[partition.index()].sketch
    }
}

pub(crate) fn header_notes(header: Header) -> [(Vec<u8>, Option<Vec<u8>>); 4] {
    let sealed = [&notes::FORMAT.to_le_bytes()[..], &notes::seal(&header)].concat();
    let milestones = (header.last_purge, header.last_drop);
    [
        (notes::HEADER.into(), Some(sealed)),
        (notes::FILL.into(), header.fill.note()),
        (notes::UNSHARED.into(), (header.unshared > 0).then(|| notes::seal(&header.unshared))),
        (notes::MILESTONES.into(), (milestones != Default::default()).then(|| notes::seal(&milestones))),
    ]
}

impl PartitionIndex {
    /// Makes it anew, by walking the partition's entries.
    pub(super) fn make(reader: Reader<'_>, key: Key, partition: PartitionId) -> Result<(PartitionId, Self)> {
        let mut counts = [0; 5];
        let mut symbols = Vec::new();
        for (id, entry) in reader.walk(partition, Slice::ALL)? {
            let delta = Delta::new(key, &id, &entry, true);
            counts[delta.class as usize] += 1;
            symbols.extend(entry.is_sound().then_some(delta.symbol));
        }
        Ok((partition, Self { sketch: Sketch::of(&symbols), counts }))
    }

    pub(crate) fn entries(&self) -> u64 {
        self.counts.iter().copied().fold(0, u64::saturating_add)
    }

    fn apply(&mut self, &Delta { symbol, class, is_added, .. }: &Delta) {
        let count = &mut self.counts[class as usize];
        *count = count.saturating_add_signed(if is_added { 1 } else { -1 });
        match class {
            Class::Damaged | Class::Suspect => {}
            _ if is_added => self.sketch.insert(symbol),
            _ => self.sketch.remove(symbol),
        }
    }
}

impl Delta {
    pub(crate) fn new(key: Key, id: &str, entry: &Entry, is_added: bool) -> Self {
        let class = match entry.condition {
            Condition::Damaged => Class::Damaged,
            Condition::Suspect => Class::Suspect,
            Condition::Sound if entry.version.stamp.is_tombstone() => Class::Tombstone,
            Condition::Sound if conflict::is_conflict(id) => Class::Conflict,
            Condition::Sound => Class::Record,
        };
        Self { partition: PartitionId::of_text(id), symbol: symbol(key, id, &entry.version), class, is_added }
    }
}
