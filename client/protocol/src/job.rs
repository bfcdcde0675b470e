//! The work that members hand to *workers*, because it needs the user's own code.
//!
//! A worker is a Java client with Filbert's jar, or an embedded member with functions and stores of its own. It gets
//! a [`Job`] with all the bytes that it needs, and answers with an [`Outcome`]. It changes nothing in the grid itself.

#![expect(missing_docs, reason = "each variant's line explains its fields")]

use serde::{Deserialize, Serialize};

use crate::{Data, Edit, Exception, Name, ObjectReader, ObjectWriter, Plain, Structure, type_id};

/// One piece of work on one structure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub structure: Structure,
    /// The structure's setting `extractors`.
    pub extractors: Name,
    /// Whether it is for a query that only reads, so that its worker has no say in what is stored.
    pub is_read: bool,
    /// After this long its worker is interrupted, and must still say when the job has ended.
    pub interrupt_after: Option<std::time::Duration>,
    pub task: Task,
}

/// What a worker is to do. Each line says what its [`Output::values`] are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// The result of an entry processor or a [`Function`]. It comes with an edit.
    Process { processor: Data, key: Data, value: Option<Data>, is_locked: bool },
    /// The value of each key, or of as many of the first as fit in an answer.
    Load { from: Backing, keys: Vec<Data> },
    /// The keys to load. A worker that has many asks for their loading itself, page by page, and answers the last page.
    ListKeys { from: Backing, replaces: bool },
    /// Nothing. The entries are written, and those without a value are deleted.
    Store { to: Backing, entries: Vec<(Data, Option<Data>)> },
    /// The keys of the entries that match.
    Filter { predicate: Data, entries: Vec<(Data, Data)> },
    /// The projection of each entry.
    Project { projection: Data, entries: Vec<(Data, Data)> },
    /// The aggregator, once it has seen the entries.
    Accumulate { aggregator: Data, entries: Vec<(Data, Data)> },
    /// The result of the aggregators that `Accumulate` gave.
    Combine { aggregator: Data, parts: Vec<Data> },
    /// The keys of the entries that come after `after`, in order. With no comparator they are sorted by key or value.
    Sort { comparator: Option<Data>, is_by_value: bool, after: Option<(Data, Data)>, entries: Vec<(Data, Data)> },
    /// The result of a function of an atomic value.
    Apply { function: Data, value: Option<Data> },
    /// The result of an executor's task.
    Run { task: Data },
    /// The result of a JCache entry processor. It comes with an edit, which the cache's writer has already been given.
    Invoke { config: Data, processor: Data, arguments: Vec<Data>, key: Data, value: Option<Data> },
    /// The milliseconds for which a cache's entry is now to live, or none to leave that as it is. The `policy`
    /// overrides that of the cache.
    Expiry { config: Data, policy: Option<Data>, occasion: Occasion },
    /// Nothing. The cache has been destroyed, so its loader, writer and expiry policy are closed.
    Close,
}

/// The system of record behind a map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Backing {
    /// The map's setting `store`.
    Store(Name),
    /// The loader and writer in a cache's configuration.
    Cache(Data),
}

/// When JCache asks an expiry policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Occasion {
    Creation,
    Access,
    Update,
}

/// A worker's answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done(Output),
    /// Nothing was run, for this reason. Another worker may have the code.
    Declined(String),
    /// The code failed. The first exception is caused by the others.
    Threw(Vec<Exception>),
}

/// What a [`Task`] gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub values: Vec<Option<Data>>,
    pub edit: Edit,
}

impl Output {
    /// The result of a task that has only one.
    pub fn value(&self) -> Option<Data> {
        self.values.first().cloned().flatten()
    }
}

impl Task {
    /// Whether it is meant to change something outside the grid, so that its caller must be told if it may have run.
    pub fn has_side_effects(&self) -> bool {
        matches!(self, Self::Store { .. } | Self::Run { .. } | Self::Invoke { .. })
    }
}

/// A call of a function that an embedded member has registered. It travels in the place of an entry processor.
#[derive(Debug, PartialEq)]
pub struct Function<'a> {
    pub name: &'a str,
    pub argument: Option<Data>,
}

impl<'a> Function<'a> {
    /// The ids by which any client can write one as an `IdentifiedDataSerializable`. The factory spells `FLB`.
    const FACTORY: i32 = 0x46_4C_42;
    const CLASS: i32 = 1;

    /// `None` if the processor is some other code. A bare string is a call without an argument.
    pub fn from_data(processor: &'a Data) -> Option<Self> {
        if let Some(Plain::Text(name)) = processor.plain() {
            return Some(Self { name, argument: None });
        }
        let mut reader = ObjectReader::of(processor);
        reader.class(Self::FACTORY, "function").ok().filter(|&class| class == Self::CLASS)?;
        let name = reader.text().ok()??;
        let id = reader.int().ok()?;
        Some(Self { name, argument: (id != type_id::NULL).then(|| ObjectWriter::new(id).bytes(reader.0).finish()) })
    }

    pub fn to_data(&self) -> Data {
        ObjectWriter::identified(Self::FACTORY, Self::CLASS).text(self.name).object(self.argument.as_ref()).finish()
    }
}
