//! Where in memory a lookup will go, so that the processor can load it ahead of time.
//!
//! These are only hints. If the map changes in between, the wrong memory is loaded, and that is all.

use filbert_protocol::{Data, MapOp, Name, Request};

use super::{Effect, Structures, keyed::Place, map};

const CACHE_LINE: usize = 64;
/// Beyond this, the processor sees for itself that memory is being read in order.
const MAX_REGION: usize = 512;

/// The map entry that a request or an effect will look up, or the first of them.
#[derive(Clone, Copy)]
pub struct Lookup<'a>(&'a Name, Place);

/// What a lookup reads. Each is found from the one before, and in a large map each is a cache miss.
#[derive(Clone, Copy)]
pub enum Depth {
    Leaf,
    Slots,
    Record,
}

/// Addresses that are never read through.
#[derive(Clone, Copy)]
pub struct Region(*const u8, usize);

impl<'a> Lookup<'a> {
    pub fn of_request(request: &'a Request) -> Option<Self> {
        match request {
            Request::Map(name, MapOp::GetAll { keys }) => keys.first().map(|key| Self::new(name, key)),
            Request::Map(name, MapOp::PutAll { entries }) => entries.first().map(|(key, _)| Self::new(name, key)),
            Request::Map(name, op) => op.key().map(|key| Self::new(name, key)),
            _ => None,
        }
    }

    pub fn of_effect(effect: &'a Effect) -> Option<Self> {
        match effect {
            Effect::Map(name, map::Effect::Put { key, .. } | map::Effect::Remove { key, .. }) => {
                Some(Self::new(name, key))
            }
            _ => None,
        }
    }

    /// `None` if nothing from this depth on is worth loading.
    pub fn locate(self, structures: &Structures, depth: Depth) -> Option<Region> {
        structures.maps.get(self.0)?.locate(self.1, depth)
    }

    fn new(name: &'a Name, key: &Data) -> Self {
        Self(name, Place::of(key.packed()))
    }
}

impl Region {
    pub fn of<T>(items: &[T]) -> Self {
        Self(items.as_ptr().cast(), size_of_val(items).min(MAX_REGION))
    }

    /// Starts the load, and does not wait for it.
    #[inline]
    pub fn prefetch(self) {
        let Self(start, size) = self;
        let lines = (start.addr() % CACHE_LINE + size).div_ceil(CACHE_LINE);
        (0..lines).for_each(|line| branches::prefetch_read_data::<_, 0>(start.wrapping_add(line * CACHE_LINE)));
    }
}
