//! What a query makes of the rows that match, where that is more than listing them.

mod aggregate;
mod page;
mod project;

pub use self::page::Pager;
pub(crate) use self::{
    aggregate::{Accumulator, Aggregate},
    page::Page,
    project::Projector,
};
