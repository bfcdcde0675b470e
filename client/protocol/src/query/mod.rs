//! Queries over a map, and their answers.
//!
//! Predicates, aggregators and projections travel as [`Data`], in the form of Hazelcast's own
//! classes. The SDK encodes them from the trees here, and the query engine decodes them.

mod aggregator;
mod condition;
pub mod java;
mod object;
mod projection;

use serde::{Deserialize, Serialize};

pub use self::{
    aggregator::{Aggregator, Fold},
    condition::{Comparison, Condition, Syntax},
    object::{ObjectReader, ObjectWriter, type_id},
    projection::Projection,
};
use crate::Data;

/// Which entries of a map are wanted, and what of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query {
    /// An encoded [`Condition`]. Without one, every entry matches.
    pub filter: Option<Data>,
    /// What to make of the entries that match.
    pub select: Select,
    /// Only for keys, values and entries. It brings its own predicate.
    pub paging: Option<Box<Paging>>,
}

impl Query {
    /// Its predicate, and its aggregator or projection.
    pub fn code(&self) -> Vec<&Data> {
        let selector = if let Select::Aggregate(it) | Select::Project(it) = &self.select { Some(it) } else { None };
        let paged = self.paging.as_ref().and_then(|paging| paging.predicate.as_ref());
        [self.filter.as_ref(), paged, selector].into_iter().flatten().collect()
    }
}

/// What a [`Query`] makes of the entries that match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Select {
    /// Their keys.
    Keys,
    /// Their values.
    Values,
    /// Their keys and values.
    Entries,
    /// One result, by an encoded [`Aggregator`].
    Aggregate(Data),
    /// A result for each, by an encoded [`Projection`].
    Project(Data),
}

/// The answer to a [`Query`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    /// Keys or values.
    Values(Vec<Data>),
    /// Keys with their values.
    Entries(Vec<(Data, Data)>),
    /// An aggregator's result, which may be null.
    Aggregate(Option<Data>),
    /// A projection's results, which may be null.
    Projected(Vec<Option<Data>>),
    /// A page of keys or values.
    ValuePage(Vec<Data>, Anchors),
    /// A page of entries.
    EntryPage(Vec<(Data, Data)>, Anchors),
}

/// Asks for one page of the sorted matches. The member keeps nothing between pages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paging {
    /// What the last answer carried.
    pub anchors: Anchors,
    /// An encoded [`Condition`].
    pub predicate: Option<Data>,
    /// Names a Java class to sort by.
    pub comparator: Option<Data>,
    /// How many entries a page has.
    pub page_size: i32,
    /// Counts from zero.
    pub page: i32,
    /// Repeats the [`Select`]: 0 for keys, 1 for values, 2 for entries.
    pub iteration: u8,
    /// If there are any, only their partitions are searched.
    pub partition_keys: Vec<Data>,
}

/// The number and the last entry of each full page so far, so that the next can start from there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchors(pub Vec<(i32, (Data, Data))>);
