//! How one partition stores the entries of one map or set.
//!
//! Entries are sorted by a hash of the key, their *place*, and cut into small [`Leaf`]s. So:
//!
//! - Places are spread evenly, and a search starts within a cache line or two of its end.
//! - Growth splits one leaf, and never rehashes the rest.
//! - The order depends only on the keys. A scan can stop on one copy and go on from another, and
//!   neither miss nor repeat a key that stayed.
//! - A clone shares the leaves until either side writes, so a snapshot costs next to nothing.

mod entry;
mod leaf;
mod run;
#[cfg(test)]
mod tests;
mod timers;

use std::sync::Arc;

pub(super) use entry::{Entry, Metadata};
use filbert_protocol::{Cursor, Data, Packed};
use leaf::Leaf;
pub(crate) use run::Run;
pub(crate) use timers::Timers;
use xxhash_rust::xxh3::xxh3_64;

use super::lookup::{Depth, Region};

/// With fewer entries in each partition than this, a whole map fits in the processor's cache, and needs no prefetch.
const SMALL: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Keyed {
    /// A leaf is removed when it becomes empty.
    leaves: Vec<Arc<Leaf>>,
    /// The place at which each leaf but the first begins.
    separators: Vec<Place>,
    len: usize,
    /// The sum over all leaves.
    sizes: Sizes,
}

#[derive(Clone, Copy, Default)]
struct Sizes {
    /// The bytes of the entries themselves.
    size: usize,
    /// The bytes that were allocated for them.
    allocated: usize,
}

impl Sizes {
    const NONE: Self = Self { size: 0, allocated: 0 };

    #[inline]
    fn of(leaf: &Leaf) -> Self {
        Self { size: leaf.size(), allocated: leaf.allocated() }
    }

    #[inline]
    fn replace(&mut self, old: Self, new: Self) {
        *self =
            Self { size: self.size + new.size - old.size, allocated: self.allocated + new.allocated - old.allocated };
    }
}

/// The leaves of cleared maps. To free them may return memory to the system, which is slow, so it is
/// done a little at a time.
#[derive(Default)]
pub(super) struct Garbage(Vec<Arc<Leaf>>);

impl Garbage {
    const STEP: usize = 2;

    pub(super) fn add(&mut self, cleared: Keyed) {
        self.0.extend(cleared.leaves);
    }

    /// Frees a few leaves, and says whether any are left.
    pub(super) fn free_some(&mut self) -> bool {
        self.0.truncate(self.0.len().saturating_sub(Self::STEP));
        if self.0.is_empty() {
            self.0.shrink_to_fit();
        }
        !self.0.is_empty()
    }
}

/// The hash of a key, by which entries are sorted. All members must compute the same, or a scan could not move between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub u32);

impl From<Cursor> for Place {
    fn from(cursor: Cursor) -> Self {
        Self(Self::LAST.0.saturating_sub(cursor.index))
    }
}

impl Place {
    /// A cursor counts down from here, so there are as many places as cursors.
    pub(super) const LAST: Self = Self(Cursor::START.index);

    #[inline]
    pub fn of(key: Packed<'_>) -> Self {
        Self((xxh3_64(key.body) >> 33) as u32)
    }
}

impl Keyed {
    pub(super) const fn new() -> Self {
        Self { leaves: Vec::new(), separators: Vec::new(), len: 0, sizes: Sizes::NONE }
    }

    pub(super) fn get(&self, key: &Data) -> Option<Entry<'_>> {
        let key = key.packed();
        let place = Place::of(key);
        let leaf = self.leaves.get(self.leaf_of(place))?;
        leaf.find(place, key).ok().map(|(_, entry)| entry)
    }

    /// The entries whose keys have this place.
    pub(super) fn at(&self, place: Place) -> impl Iterator<Item = Entry<'_>> {
        self.leaves.get(self.leaf_of(place)).into_iter().flat_map(move |leaf| leaf.at(place))
    }

    /// Where one part of a lookup lies. `None` if there is no such part, or it is probably in the cache.
    pub(super) fn locate(&self, place: Place, depth: Depth) -> Option<Region> {
        let leaf = self.leaves.get(self.leaf_of(place)).filter(|_| self.len >= SMALL)?;
        match depth {
            Depth::Leaf => Some(Region::of(std::slice::from_ref(&**leaf))),
            Depth::Slots => Some(leaf.locate_slots(place)),
            Depth::Record => leaf.locate_record(place),
        }
    }

    /// Calls `inspect` with the entry that is replaced, if there is one, and returns its result.
    pub(super) fn insert<T>(
        &mut self,
        key: &Data,
        value: &Data,
        metadata: Metadata,
        inspect: impl FnOnce(Entry<'_>) -> T,
    ) -> Option<T> {
        if self.leaves.is_empty() {
            self.leaves.push(Default::default());
            self.sizes = Sizes::of(&self.leaves[0]);
        }
        let place = Place::of(key.packed());
        let at = self.leaf_of(place);
        let before = Sizes::of(&self.leaves[at]);
        let leaf = Arc::make_mut(&mut self.leaves[at]);
        let seen = leaf.insert(place, key, value, metadata, inspect);
        self.len += usize::from(seen.is_none());
        let upper = leaf.split_if_full();
        self.sizes.replace(before, Sizes::of(leaf));
        if let Some((place, upper)) = upper {
            self.sizes.replace(Sizes::NONE, Sizes::of(&upper));
            self.leaves.insert(at + 1, Arc::new(upper));
            self.separators.insert(at, place);
        }
        seen
    }

    /// Calls `inspect` with the entry that is removed, if there is one, and returns its result.
    pub(super) fn remove<T>(&mut self, key: &Data, inspect: impl FnOnce(Entry<'_>) -> T) -> Option<T> {
        let key = key.packed();
        let place = Place::of(key);
        let at = self.leaf_of(place);
        let leaf = self.leaves.get_mut(at)?;
        let (slot, seen) = leaf.find(place, key).ok().map(|(slot, entry)| (slot, inspect(entry)))?;
        let before = Sizes::of(leaf);
        if leaf.len() > 1 {
            Arc::make_mut(leaf).remove(slot);
            self.sizes.replace(before, Sizes::of(leaf));
        } else {
            self.sizes.replace(before, Sizes::NONE);
            self.leaves.remove(at);
            // If the leaf had a neighbour, that takes over the leaf's places.
            self.separators.drain(at.saturating_sub(1)..at.max(1).min(self.separators.len()));
        }
        self.len -= 1;
        Some(seen)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// How many bytes the entries have.
    pub(super) fn size(&self) -> usize {
        self.sizes.size
    }

    /// How many bytes are allocated for the entries.
    #[inline]
    pub(super) fn allocated(&self) -> usize {
        self.sizes.allocated
    }

    /// Every entry once, beginning with a random one and wrapping around.
    ///
    /// The start is a random slot. A random place would favour the entries that follow a gap, and evictions there
    /// would widen the gap.
    pub(super) fn around(&self, seed: u64) -> impl Iterator<Item = (Place, Entry<'_>)> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let leaves = self.leaves.len().max(1);
        let draws = std::iter::repeat_with(|| (rng.usize(..leaves), rng.usize(..=2 * self.len / leaves)));
        let is_a_hit = |&(leaf, slot): &(usize, usize)| self.leaves.get(leaf).is_some_and(|leaf| slot < leaf.len());
        let (at, slot) = draws.take(32).find(is_a_hit).unwrap_or_default();
        let later = self.leaves.get(at).into_iter().flat_map(move |leaf| leaf.entries_from(slot));
        let others = self.leaves.iter().cycle().skip(at + 1).flat_map(|leaf| leaf.entries());
        later.chain(others).take(self.len)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        self.leaves.iter().flat_map(|leaf| leaf.entries()).map(|(_, entry)| entry)
    }

    /// What `read` makes of each entry as it is now, however long the iterator is kept.
    pub(super) fn snapshot<T, F: Fn(Entry<'_>) -> T>(&self, read: F) -> impl Iterator<Item = T> + use<T, F> {
        let read_leaf = move |leaf: Arc<Leaf>| Vec::from_iter(leaf.entries().map(|(_, entry)| read(entry)));
        self.leaves.clone().into_iter().flat_map(read_leaf)
    }

    /// Like [`snapshot`](Self::snapshot), but entries go in runs where they can.
    pub(super) fn snapshot_in_runs<T, F: Fn(Entry<'_>) -> T, R: Fn(Run) -> T>(
        &self,
        read: F,
        wrap: R,
    ) -> impl Iterator<Item = T> + use<T, F, R> {
        self.leaves.clone().into_iter().flat_map(move |leaf| match Run::of(&leaf) {
            Some(run) => vec![wrap(run)],
            None => Vec::from_iter(leaf.entries().map(|(_, entry)| read(entry))),
        })
    }

    /// Takes a run as it is, if it comes after every entry here. Says whether it did.
    pub(super) fn append(&mut self, Run(leaf): &Run) -> bool {
        let first = leaf.span().first;
        if let Some(last) = self.leaves.last() {
            if last.span().last >= first {
                return false;
            }
            self.separators.push(first);
        }
        self.leaves.push(leaf.clone());
        self.len += leaf.len();
        self.sizes.replace(Sizes::NONE, Sizes::of(leaf));
        true
    }

    /// Up to about `limit` entries from `cursor` on, and where the rest begin. A page exceeds `most_bytes` only
    /// if its first entry does.
    pub(super) fn page(&self, cursor: Cursor, limit: u32, most_bytes: u64) -> (Option<Cursor>, Vec<Entry<'_>>) {
        let limit = limit as usize;
        let most_bytes = most_bytes as usize;
        let start = Place::from(cursor);
        let entries = self.leaves[self.leaf_of(start)..].iter().flat_map(|leaf| leaf.entries());
        let mut page = Vec::new();
        let mut bytes = 0;
        let mut last = None;
        for (place, entry) in entries.skip_while(|&(place, _)| place < start) {
            // Keys that share a place must share a page, since the cursor cannot point between them.
            if last.is_some_and(|last| last != place) && (page.len() >= limit || bytes + entry.size() > most_bytes) {
                return (Some(Cursor::at(Place::LAST.0 - place.0)), page);
            }
            bytes += entry.size();
            last = Some(place);
            page.push(entry);
        }
        (None, page)
    }

    #[inline]
    fn leaf_of(&self, place: Place) -> usize {
        self.separators.partition_point(|&separator| separator <= place)
    }
}
