//! The query engine of the Filbert data grid. It has no I/O and no clock.
//!
//! Each member compiles a query into a [`Plan`], tests its [`Row`]s against it, and gathers those
//! that match into a [`Partial`]. One member merges the partials and finishes the answer. An
//! [`Index`] only narrows down which rows are tested, so it never decides a result.
//!
//! Rows are read where they lie: plain values, JSON, Compact (with [`Schemas`]), Portable, and the fields of
//! Java's `Serializable` objects.
//! What a predicate means is what it means to Hazelcast.
//!
//! This crate is part of `filbert`, and changes with it.

mod error;
mod filter;
mod gather;
mod index;
mod plan;
mod read;
mod row;
mod scalar;
#[cfg(test)]
mod tests;

pub use crate::{
    filter::Filter,
    gather::Pager,
    index::{Index, Probe, check_index},
    plan::{Partial, Plan},
    read::{Cell, Field, Schemas, fields_of, json_members, write_compact},
    row::Row,
};
