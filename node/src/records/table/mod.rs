//! CSV and TSV, in both directions.
//!
//! The [`reader`] finds the [`header`] and the [`dialect`], tells columns of [`numbers`] from text, and refuses a
//! [`footer`] of totals. The [`writer`] knows the same rules, and puts a [`guard`] on each cell that the reader would
//! misread or that a spreadsheet would run.

mod dialect;
mod footer;
mod guard;
mod header;
mod numbers;
mod reader;
mod writer;

pub(super) use guard::as_text;
pub(crate) use reader::TableReader;
pub(crate) use writer::{TableWriter, fields_in_order};
