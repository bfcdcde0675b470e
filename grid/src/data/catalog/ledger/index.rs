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
    notes::{self, Condition, Entry, Header},
    reader::Reader,
};
use crate::data::{
    catalog::{conflict, version::Version},
    store::{Batch, Result},
};

const MAX_JOURNAL_LINES: u32 = 4096;
/// A journal may have this many postings, and one more for every eight entries. A checkpoint then
/// costs about as much as the journal did.
const MIN_JOURNAL_POSTINGS: usize = 16_384;

pub(in crate::data::catalog) struct Index {
    pub(super) header: Header,
    /// By partition.
    parts: Vec<Part>,
    /// Changed since the last checkpoint.
    dirty: BTreeSet<PartitionId>,
    /// The keys of the journal's lines, and how many postings those have.
    journal: (Vec<Vec<u8>>, usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    sketch: Sketch,
    /// By [`Class`].
    counts: [u64; 5],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::data::catalog) enum Class {
    Record,
    Tombstone,
    Conflict,
    Damaged,
    Suspect,
}

/// One entry's coming or going.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Posting {
    partition: PartitionId,
    symbol: Symbol,
    class: Class,
    comes: bool,
}

pub(in crate::data::catalog) fn symbol(key: Key, id: &str, version: &Version) -> Symbol {
    key.symbol(id.as_bytes(), &codec::encode(version))
}

impl Index {
    pub(super) fn empty(header: Header) -> Self {
        let parts = vec![Part::default(); PartitionId::COUNT];
        Self { header, parts, dirty: BTreeSet::new(), journal: Default::default() }
    }

    /// With whether every note was readable. If not, the parts must be made anew.
    pub(super) fn load(reader: Reader<'_>, header: Header) -> Result<(Self, bool)> {
        let (mut index, mut whole) = (Self::empty(header), true);
        for partition in PartitionId::all() {
            let part = reader.store.note(&notes::checkpoint_key(partition))?.map(|note| notes::unseal(&note));
            whole &= part != Some(None);
            index.parts[partition.index()] = part.flatten().unwrap_or_default();
        }
        reader.store.notes(notes::JOURNAL, &mut |key, note| {
            let in_journal = key.starts_with(notes::JOURNAL);
            if in_journal {
                let postings: Option<Vec<Posting>> = notes::unseal(note);
                whole &= postings.is_some();
                index.post(key.into(), &postings.unwrap_or_default());
            }
            in_journal
        })?;
        Ok((index, whole))
    }

    pub(in crate::data::catalog) fn sketch(&self, partition: PartitionId) -> &Sketch {
        &self.parts[partition.index()].sketch
    }

    pub(in crate::data::catalog) fn count(&self, class: Class) -> u64 {
        PartitionId::all().map(|partition| self.count_in(partition, class)).sum()
    }

    pub(in crate::data::catalog) fn count_in(&self, partition: PartitionId, class: Class) -> u64 {
        self.parts[partition.index()].counts[class as usize]
    }

    /// The key of the journal's next line.
    pub(super) fn next_line(&self) -> Vec<u8> {
        notes::journal_key(self.journal.0.len() as u32)
    }

    /// Takes in a line that is now in the journal.
    pub(super) fn post(&mut self, line: Vec<u8>, postings: &[Posting]) {
        for posting in postings {
            self.parts[posting.partition.index()].post(posting);
            self.dirty.insert(posting.partition);
        }
        self.journal.0.push(line);
        self.journal.1 += postings.len();
    }

    pub(super) fn crowded(&self) -> Vec<PartitionId> {
        self.dirty.iter().copied().filter(|&partition| self.sketch(partition).is_crowded()).collect()
    }

    pub(super) fn is_checkpoint_due(&self) -> bool {
        let entries: usize = self.parts.iter().map(|part| part.sketch.len()).sum();
        self.journal.0.len() >= MAX_JOURNAL_LINES as usize || self.journal.1 >= MIN_JOURNAL_POSTINGS + entries / 8
    }

    pub(super) fn has(&self, partition: PartitionId, part: &Part) -> bool {
        let own = &self.parts[partition.index()];
        own.counts == part.counts && own.sketch.agrees_with(&part.sketch)
    }

    /// The commit that makes a checkpoint, with this header and with some parts replaced.
    pub(super) fn checkpoint(&self, header: Header, replaced: &[(PartitionId, Part)]) -> Batch {
        let kept = self.dirty.iter().filter(|&dirty| replaced.iter().all(|(partition, _)| partition != dirty));
        let parts = kept.map(|partition| (partition, &self.parts[partition.index()]));
        let parts = parts.chain(replaced.iter().map(|(partition, part)| (partition, part)));
        let mut notes = Vec::from(header_notes(header));
        notes.extend(parts.map(|(&partition, part)| {
            (notes::checkpoint_key(partition), (*part != Part::default()).then(|| notes::seal(part)))
        }));
        notes.extend(self.journal.0.iter().map(|line| (line.clone(), None)));
        Batch { records: Vec::new(), notes }
    }

    /// Takes in a checkpoint that is now committed.
    pub(super) fn checkpointed(&mut self, header: Header, replaced: Vec<(PartitionId, Part)>) {
        replaced.into_iter().for_each(|(partition, part)| self.parts[partition.index()] = part);
        (self.header, self.dirty, self.journal) = (header, BTreeSet::new(), Default::default());
    }
}

pub(super) fn header_notes(header: Header) -> [(Vec<u8>, Option<Vec<u8>>); 2] {
    let sealed = [&notes::FORMAT.to_le_bytes()[..], &notes::seal(&header)].concat();
    [(notes::HEADER.into(), Some(sealed)), (notes::FILL.into(), header.fill.note())]
}

impl Part {
    /// Walks the partition's entries.
    pub(super) fn make(reader: Reader<'_>, key: Key, partition: PartitionId) -> Result<(PartitionId, Self)> {
        let (mut counts, mut symbols) = ([0; 5], Vec::new());
        for (id, entry) in reader.walk(partition, Slice::ALL)? {
            let posting = Posting::new(key, &id, &entry, true);
            counts[posting.class as usize] += 1;
            symbols.extend(entry.is_sound().then_some(posting.symbol));
        }
        Ok((partition, Self { sketch: Sketch::of(&symbols), counts }))
    }

    fn post(&mut self, &Posting { symbol, class, comes, .. }: &Posting) {
        let count = &mut self.counts[class as usize];
        *count = count.saturating_add_signed(if comes { 1 } else { -1 });
        match class {
            Class::Damaged | Class::Suspect => {}
            _ if comes => self.sketch.insert(symbol),
            _ => self.sketch.remove(symbol),
        }
    }
}

impl Posting {
    pub(super) fn new(key: Key, id: &str, entry: &Entry, comes: bool) -> Self {
        let class = match entry.condition {
            Condition::Damaged => Class::Damaged,
            Condition::Suspect => Class::Suspect,
            Condition::Sound if entry.version.stamp.is_tombstone() => Class::Tombstone,
            Condition::Sound if conflict::is_conflict(id) => Class::Conflict,
            Condition::Sound => Class::Record,
        };
        Self { partition: PartitionId::of_text(id), symbol: symbol(key, id, &entry.version), class, comes }
    }
}
