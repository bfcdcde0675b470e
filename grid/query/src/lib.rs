//! The query engine of the Filbert data grid. It has no I/O and no clock.
//!
//! Each member compiles a query into a [`Plan`], tests its [`Row`]s against it, and gathers those
//! that match into a [`Partial`]. One member merges the partials and finishes the answer. An
//! [`Index`] only narrows down which rows are tested, so it never decides a result.
//!
//! Rows are read where they lie: plain values, JSON, Compact (with [`Schemas`]) and Portable.
//! What a predicate means is what it means to Hazelcast.
//!
//! This crate is part of `filbert`, and changes with it.

mod filter;
mod gather;
mod index;
mod plan;
mod read;
mod scalar;
mod schemas;
#[cfg(test)]
mod tests;

use filbert_protocol::{Data, Error, ErrorKind, Packed};

pub use crate::{
    filter::Filter,
    index::{Index, Probe, check_index},
    plan::{Partial, Plan},
    schemas::Schemas,
};

/// An entry, borrowed from where it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Its key.
    pub key: Packed<'a>,
    /// Its value.
    pub value: Packed<'a>,
}

impl<'a> Row<'a> {
    /// Borrows an entry that is not packed.
    pub fn new(key: &'a Data, value: &'a Data) -> Self {
        Self { key: key.packed(), value: value.packed() }
    }
}

/// The query is well formed and so is the entry, but they do not go together.
#[cold]
fn misfit(message: String) -> Error {
    Error::new(ErrorKind::Query, message)
}

/// The start of a client's text, so that an error that quotes it stays short.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}
