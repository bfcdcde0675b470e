//! The unit that queries and indexes read: one entry of a map.

use filbert_protocol::{Data, Packed};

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
