//! Indexes, which say where the matches of a query may be.
//!
//! An index keeps a hash or a prefix of each value, so it finds too many rows, never too few. Where a
//! predicate would fail on some row, the index asks for a scan instead, so that it does not hide that error.

mod probe;
mod runs;

use filbert_protocol::{Error, ErrorKind, IndexKind, IndexSpec, Result};
use smallvec::SmallVec;

pub use self::probe::Probe;
use self::runs::Runs;
use crate::{
    Row, Schemas,
    error::excerpt,
    read::{Path, canonical},
    scalar::{Class, Key, Scalar},
};

/// One index over the rows of one partition, each known by its place: a hash of its key, which
/// other rows may share.
///
/// An index on several attributes uses only the first.
#[derive(Debug)]
pub struct Index {
    entries: Entries,
    /// The classes of which the index holds any value.
    present: Classes,
    /// The rows whose attribute cannot be read or compared.
    unreadable: Runs<u32>,
    counts: [usize; Class::ALL.len()],
    /// `None` if the attribute is malformed, and then no probe is meant for this index.
    path: Option<Path>,
    /// These never change, so that a row reads the same at its removal as at its insertion.
    schemas: Schemas,
}

#[derive(Debug)]
enum Entries {
    Hash(Runs<(u32, u32)>),
    Sorted(Runs<(Key, u32)>),
}

/// A set of [`Class`]es.
#[derive(Clone, Copy, Debug, Default)]
struct Classes(u16);

impl Classes {
    fn set(&mut self, class: Class, member: bool) {
        self.0 = self.0 & !(1 << class as u8) | u16::from(member) << class as u8;
    }

    fn has(self, class: Class) -> bool {
        self.0 >> class as u8 & 1 == 1
    }
}

/// As in Hazelcast.
const MAX_ATTRIBUTES: usize = 255;

/// Checks what a client asked for, and spells its attributes as a query plan does.
///
/// # Errors
/// There are no attributes or too many, or one is malformed or repeated.
pub fn check_index(spec: &IndexSpec) -> Result<IndexSpec> {
    if !(1..=MAX_ATTRIBUTES).contains(&spec.attributes.len()) {
        return Err(Error::invalid(format!("an index has from 1 to {MAX_ATTRIBUTES} attributes")));
    }
    let mut attributes = Vec::new();
    for given in &spec.attributes {
        let attribute = String::from(Path::parse(given.trim())?.text);
        if attributes.contains(&attribute) {
            return Err(Error::invalid(format!("an index has the attribute `{}` twice", excerpt(&attribute))));
        }
        attributes.push(attribute);
    }
    Ok(IndexSpec { attributes, kind: spec.kind })
}

/// The attribute that an index really holds.
fn leading(spec: &IndexSpec) -> Option<&str> {
    spec.attributes.first().map(|attribute| canonical(attribute))
}

impl Index {
    /// An index of no rows.
    pub fn new(spec: IndexSpec, schemas: Schemas) -> Self {
        Self {
            entries: match spec.kind {
                IndexKind::Hash => Entries::Hash(Runs::default()),
                IndexKind::Sorted => Entries::Sorted(Runs::default()),
            },
            present: Classes::default(),
            unreadable: Runs::default(),
            counts: Default::default(),
            path: leading(&spec).and_then(|attribute| Path::parse(attribute).ok()),
            schemas,
        }
    }

    /// Adds a row.
    ///
    /// # Errors
    /// The row has a schema that is newer than the index. Nothing was changed.
    pub fn insert(&mut self, place: u32, row: Row<'_>) -> Result<()> {
        self.change(place, row, true)
    }

    /// Removes a row that is exactly as it was inserted. Any other is passed over.
    ///
    /// # Errors
    /// As for [`insert`](Self::insert).
    pub fn remove(&mut self, place: u32, row: Row<'_>) -> Result<()> {
        self.change(place, row, false)
    }

    fn change(&mut self, place: u32, row: Row<'_>, insert: bool) -> Result<()> {
        fn apply<T: Ord + Clone>(runs: &mut Runs<T>, item: T, insert: bool) -> bool {
            if !insert {
                return runs.remove(&item);
            }
            runs.insert(item);
            true
        }

        let Some(path) = &self.path else { return Ok(()) };
        let mut values = SmallVec::<[Scalar<'_>; 1]>::new();
        let read = path.any(row, &self.schemas, &mut |node| {
            values.extend(path.scalar(node)?);
            Ok(false)
        });
        if let Err(error) = read {
            if error.kind() == ErrorKind::Unavailable {
                return Err(error);
            }
            apply(&mut self.unreadable, place, insert);
            return Ok(());
        }
        for value in values {
            let has_changed = match &mut self.entries {
                Entries::Hash(runs) => apply(runs, (value.hash(), place), insert),
                Entries::Sorted(runs) => apply(runs, (value.key(), place), insert),
            };
            if !has_changed {
                continue;
            }
            let count = &mut self.counts[value.class() as usize];
            *count = if insert { *count + 1 } else { count.saturating_sub(1) };
            self.present.set(value.class(), *count > 0);
        }
        Ok(())
    }

    /// About how much memory it takes.
    #[inline]
    pub fn footprint(&self) -> usize {
        let entries = match &self.entries {
            Entries::Hash(runs) => runs.footprint(),
            Entries::Sorted(runs) => runs.footprint(),
        };
        size_of::<Self>() + entries + self.unreadable.footprint()
    }

    /// The memory that [`candidates`](Self::candidates) will probably read first, for the caller to load ahead.
    pub fn locate(&self, probe: &Probe) -> Option<&[impl Sized]> {
        let Entries::Hash(runs) = &self.entries else { return None };
        Some(runs.around(probe.spans.iter().find(|span| self.present.has(span.class))?.hash?))
    }

    /// The places of all the rows that may match, sorted and each once.
    ///
    /// `None` means that the partition must be scanned: there are more than `limit`, or it has values
    /// that the predicate will fail on.
    pub fn candidates(&self, probe: &Probe, limit: usize) -> Option<Vec<u32>> {
        if self.present.0 & probe.failing.0 != 0 {
            return None;
        }
        let mut places = Places { found: Vec::new(), limit };
        for span in probe.spans.iter().filter(|span| self.present.has(span.class)) {
            match &self.entries {
                Entries::Hash(runs) => {
                    let hash = span.hash?;
                    places.add(runs.near(hash).take_while(|item| item.0 == hash).map(|item| item.1))?;
                }
                Entries::Sorted(runs) => {
                    let onward = runs.from(|item| item.0 < span.low);
                    places.add(onward.take_while(|item| item.0 <= span.high).map(|item| item.1))?;
                }
            }
        }
        places.add(self.unreadable.from(|_| false).copied())?;
        places.settle().map(|()| places.found)
    }
}

struct Places {
    found: Vec<u32>,
    limit: usize,
}

impl Places {
    fn add(&mut self, places: impl Iterator<Item = u32>) -> Option<()> {
        for place in places {
            self.found.push(place);
            // Some may be repeats. Waiting for twice the limit keeps the sorting rare.
            if self.found.len() / 2 > self.limit {
                self.settle()?;
            }
        }
        Some(())
    }

    fn settle(&mut self) -> Option<()> {
        self.found.sort_unstable();
        self.found.dedup();
        (self.found.len() <= self.limit).then_some(())
    }
}
