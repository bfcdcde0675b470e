//! Where in memory a lookup will go, so that the processor can load it ahead of time.
//!
//! These are only hints. If the map changes in between, the wrong memory is loaded, and that is all.

use std::collections::VecDeque;

use filbert_protocol::{Data, Name, Reply, Request};

use super::{Effect, Structures, keyed::Place, map};

const CACHE_LINE: usize = 64;
/// Beyond this, the processor sees for itself that memory is being read in order.
const MAX_REGION: usize = 512;

/// The map entry that a request or an effect will look up, or the first of them.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    map: &'a Name,
    place: Place,
}

/// What a lookup reads. Each is found from the one before, and in a large map each is a cache miss.
#[derive(Clone, Copy)]
pub enum Depth {
    Leaf,
    Slots,
    Record,
}

/// Some memory to prefetch. The pointer is never dereferenced, so it may dangle.
#[derive(Clone, Copy)]
pub struct Region {
    start: *const u8,
    size: usize,
}

impl<'a> Lookup<'a> {
    pub fn of_request(request: &'a Request) -> Option<Self> {
        let Request::Map(name, op) = request else { return None };
        Some(Self::new(name, op.first_key()?))
    }

    pub fn of_effect(effect: &'a Effect) -> Option<Self> {
        let Effect::Map(name, map::Effect::Put { key, .. } | map::Effect::Remove { key, .. }) = effect else {
            return None;
        };
        Some(Self::new(name, key))
    }

    /// `None` if nothing from this depth on is worth loading.
    pub fn locate(self, structures: &Structures, depth: Depth) -> Option<Region> {
        structures.maps.get(self.map)?.locate(self.place, depth)
    }

    fn new(name: &'a Name, key: &Data) -> Self {
        Self { map: name, place: Place::of(key.packed()) }
    }
}

impl Region {
    pub fn of<T>(items: &[T]) -> Self {
        Self { start: items.as_ptr().cast(), size: size_of_val(items).min(MAX_REGION) }
    }

    /// What an `Arc` points to, with the counts before it.
    #[inline]
    pub fn shared<T>(items: &[T]) -> Self {
        const COUNTS: usize = 2 * size_of::<usize>();
        let Self { start, size } = Self::of(items);
        Self { start: start.wrapping_sub(COUNTS), size: size + COUNTS }
    }

    /// One item, whose fields are not read in order.
    #[inline]
    pub fn whole<T: ?Sized>(item: &T) -> Self {
        Self { start: std::ptr::from_ref(item).cast(), size: size_of_val(item) }
    }

    /// Where the next item will probably be put.
    #[inline]
    pub fn behind<T>(queue: &VecDeque<T>) -> Self {
        let (front, back) = queue.as_slices();
        let last = if back.is_empty() { front } else { back };
        Self { start: last.as_ptr_range().end.cast(), size: size_of::<T>() }
    }

    /// The value in a reply.
    #[inline]
    pub fn of_reply(reply: &Reply) -> Option<Self> {
        if let Reply::Value(Some(value)) = reply { Some(Self::shared(value.as_bytes())) } else { None }
    }

    /// Starts the load, and does not wait for it.
    #[inline]
    pub fn prefetch(self) {
        let Self { start, size } = self;
        let lines = (start.addr() % CACHE_LINE + size).div_ceil(CACHE_LINE);
        (0..lines).for_each(|line| branches::prefetch_read_data::<_, 0>(start.wrapping_add(line * CACHE_LINE)));
    }
}
