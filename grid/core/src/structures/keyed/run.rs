//! A leaf as it travels in a snapshot: whole, so that the receiver neither searches nor splits.

use std::sync::Arc;

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, Visitor},
};

use super::{
    Entry,
    entry::Record,
    leaf::{Leaf, MAX_PACKED_BYTES},
};

/// Neighbouring entries, at least one, all small and with no timers. They travel as their records.
#[derive(Clone)]
pub struct Run(pub Arc<Leaf>);

impl Run {
    pub fn of(leaf: &Arc<Leaf>) -> Option<Self> {
        let travels_as_stored = |entry| matches!(entry, Entry::Small(Record { timers: None, .. }));
        leaf.entries().all(|(_, entry)| travels_as_stored(entry)).then(|| Self(leaf.clone()))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.0.entries().map(|(_, entry)| entry)
    }

    pub fn size(&self) -> usize {
        self.0.packed_size()
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.0.pack() == other.0.pack()
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Run({} entries)", self.0.len())
    }
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0.pack())
    }
}

impl<'de> Deserialize<'de> for Run {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Unpacker;

        impl Visitor<'_> for Unpacker {
            type Value = Run;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "up to {MAX_PACKED_BYTES} bytes of records, in order")
            }

            fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Run, E> {
                Leaf::unpack(bytes).map(|leaf| Run(leaf.into())).ok_or_else(|| E::invalid_length(bytes.len(), &self))
            }
        }

        deserializer.deserialize_bytes(Unpacker)
    }
}
