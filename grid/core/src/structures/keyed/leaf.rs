//! A leaf: up to a few hundred neighbouring entries.
//!
//! The small entries lie end to end in one allocation, in the order in which they were written, and a sorted array of
//! slots points to them. A removal leaves garbage behind, and the leaf is compacted once there is enough of it.

use std::ops::Range;

use filbert_protocol::{Data, Packed};

use super::{
    Place, Timers,
    entry::{Entry, Large, MAX_SMALL, Metadata, Record},
};
use crate::structures::{footprint, lookup::Region};

// These two bound the work of any one write, which at worst copies the leaf.
const MAX_SLOTS: usize = 256;
const MAX_BYTES: usize = 48 << 10;
/// Keys that were chosen to share a place can keep a leaf from splitting. Beyond this size they are stored as large entries.
pub(super) const MAX_PACKED_BYTES: usize = 4 * MAX_BYTES;
/// This many slots around an interpolated position include the right one about nineteen times in twenty.
const GUESS: usize = 24;

#[derive(Clone, Default)]
pub struct Leaf {
    /// In the order of their places, and then of their keys.
    slots: Vec<Slot>,
    /// Kept here so that a guess need not read the slots.
    span: Span,
    records: Vec<u8>,
    /// How many bytes of `records` no slot points to.
    garbage: usize,
    large: Vec<Large>,
    /// The sum of the sizes of the large entries.
    large_size: usize,
}

/// The places of a leaf's first and last entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub first: Place,
    pub last: Place,
}

#[derive(Clone, Copy)]
struct Slot {
    place: Place,
    /// An offset in `records`, or with [`LARGE`] an index in `large`.
    at: u32,
}

const LARGE: u32 = 1 << 31;

impl Leaf {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = (Place, Entry<'_>)> {
        self.slots.iter().map(|&slot| (slot.place, self.entry(slot)))
    }

    pub fn entries_from(&self, slot: usize) -> impl Iterator<Item = (Place, Entry<'_>)> {
        self.slots[slot..].iter().map(|&slot| (slot.place, self.entry(slot)))
    }

    pub fn at(&self, place: Place) -> impl Iterator<Item = Entry<'_>> {
        let slots = self.slots[self.first_from(place)..].iter().take_while(move |slot| slot.place == place);
        slots.map(|&slot| self.entry(slot))
    }

    /// The key's slot and entry, or else the slot that it would get.
    pub fn find(&self, place: Place, key: Packed<'_>) -> Result<(usize, Entry<'_>), usize> {
        // Load the likely slots all at once, or each step of the search would wait for a cache line of its own.
        self.locate_slots(place).prefetch();
        let first = self.first_from(place);
        let entry =
            self.slots.get(first).filter(|slot| slot.place == place).map(|&slot| self.entry(slot)).ok_or(first)?;
        if entry.record().key == key {
            return Ok((first, entry));
        }
        let order = |&slot: &Slot| slot.place.cmp(&place).then_with(|| self.entry(slot).record().key.cmp(&key));
        self.slots.binary_search_by(order).map(|index| (index, self.entry(self.slots[index])))
    }

    pub(super) fn locate_slots(&self, place: Place) -> Region {
        Region::of(&self.slots[self.guess(place)])
    }

    pub(super) fn locate_record(&self, place: Place) -> Option<Region> {
        let slot = self.slots.get(self.first_from(place)).filter(|slot| slot.place == place)?;
        if slot.at & LARGE != 0 {
            return Some(Region::of(&self.large[(slot.at & !LARGE) as usize..][..1]));
        }
        // A record's length is stored in the record, so this uses the average length.
        let rest = &self.records[slot.at as usize..];
        let length = self.records.len() / self.len();
        Some(Region::of(&rest[..rest.len().min(length)]))
    }

    pub(super) fn insert<T>(
        &mut self,
        place: Place,
        key: &Data,
        value: &Data,
        metadata: Metadata,
        inspect: impl FnOnce(Entry<'_>) -> T,
    ) -> Option<T> {
        let packed_key = key.packed();
        let timers = metadata.timers.map(Timers::store);
        let found = self.find(place, packed_key);
        let version = metadata.version.unwrap_or_else(|| found.map_or(0, |(_, old)| old.version().wrapping_add(1)));
        let record = Record { key: packed_key, value: value.packed(), version, timers: timers.as_ref() };
        let large = || Large { key: key.clone(), value: value.clone(), version, timers };
        let (index, seen) = match found {
            Ok((index, old @ Entry::Small(_))) if old.size() == record.size() => {
                let seen = inspect(old);
                let at = self.slots[index].at as usize;
                record.write(&mut self.records[at..][..record.size()]);
                return Some(seen);
            }
            Ok((index, old @ Entry::Large(_))) if !record.is_small() => {
                let seen = inspect(old);
                let at = (self.slots[index].at & !LARGE) as usize;
                self.large_size = self.large_size + record.size() - old.size();
                self.large[at] = large();
                return Some(seen);
            }
            Ok((index, old)) => {
                let seen = inspect(old);
                self.remove(index);
                (index, Some(seen))
            }
            Err(index) => (index, None),
        };
        let fits = record.is_small() && self.records.len() + MAX_SMALL <= MAX_PACKED_BYTES;
        let at = if fits { self.append(record) } else { self.append_large(large()) };
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(size_class(self.len() + 1) - self.len());
        }
        self.slots.insert(index, Slot { place, at });
        self.update_span();
        seen
    }

    pub fn remove(&mut self, index: usize) {
        let slot = self.slots.remove(index);
        if slot.at & LARGE == 0 {
            self.garbage += self.entry(slot).size();
        } else {
            self.large_size -= Entry::Large(&self.large.swap_remove((slot.at & !LARGE) as usize)).size();
            let moved = LARGE | self.large.len() as u32;
            self.slots.iter_mut().filter(|other| other.at == moved).for_each(|other| other.at = slot.at);
        }
        if self.garbage > self.records.len() / 5 || self.large.len() < self.large.capacity() / 4 {
            *self = self.part(&self.slots, 0);
        }
        self.update_span();
    }

    /// Splits off the upper part of a full leaf, and returns it with the place at which it begins.
    pub(super) fn split_if_full(&mut self) -> Option<(Place, Self)> {
        if self.len() < MAX_SLOTS && self.packed_size() < MAX_BYTES {
            return None;
        }
        // The cut is anywhere in the middle half. Leaves that split evenly would all grow in step, and leave
        // the allocator with one half-empty size class after another.
        let middle = self.len() / 4 + self.span.last.0 as usize % (self.len() / 2);
        let cut = (middle..self.len()).find(|&cut| self.slots[cut - 1].place < self.slots[cut].place)?;
        let upper = self.part(&self.slots[cut..], 0);
        *self = self.part(&self.slots[..cut], 0);
        Some((upper.span.first, upper))
    }

    pub(super) fn span(&self) -> Span {
        self.span
    }

    pub fn size(&self) -> usize {
        self.packed_size() + self.large_size
    }

    pub(super) fn packed_size(&self) -> usize {
        self.records.len() - self.garbage
    }

    /// The small entries' records, in order.
    pub(super) fn pack(&self) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.packed_size());
        for &slot in self.slots.iter().filter(|slot| slot.at & LARGE == 0) {
            packed.extend_from_slice(&self.records[slot.at as usize..][..self.entry(slot).size()]);
        }
        packed
    }

    /// `None` unless these are some whole records, in order.
    pub(super) fn unpack(packed: &[u8]) -> Option<Self> {
        let mut slots = Vec::with_capacity(MAX_SLOTS);
        let mut at = 0;
        let mut last = None;
        while at < packed.len().min(MAX_PACKED_BYTES) {
            let record = Record::read_checked(&packed[at..])?;
            let place = Place::of(record.key);
            if last.replace((place, record.key)) >= last {
                return None;
            }
            slots.push(Slot { place, at: at as u32 });
            at += record.size();
        }
        let span = Span { first: slots.first()?.place, last: slots.last()?.place };
        (at == packed.len()).then(|| Self {
            slots: with_spare_capacity(&slots),
            span,
            records: with_spare_capacity(packed),
            ..Self::default()
        })
    }

    /// The first slot at this place or after it.
    #[inline]
    fn first_from(&self, place: Place) -> usize {
        let Range { start, end } = self.guess(place);
        let is_before = |slot: &Slot| slot.place < place;
        match start + self.slots[start..end].partition_point(is_before) {
            point if point == start => self.slots[..start].partition_point(is_before),
            point if point == end => end + self.slots[end..].partition_point(is_before),
            point => point,
        }
    }

    /// The slots among which this place probably is, since places are spread evenly.
    #[inline]
    fn guess(&self, Place(place): Place) -> Range<usize> {
        let Span { first: Place(low), last: Place(high) } = self.span;
        let middle = u64::from(place.saturating_sub(low)) * self.len() as u64 / u64::from(high - low + 1);
        let end = (middle as usize + GUESS / 2).min(self.len());
        end.saturating_sub(GUESS)..end
    }

    #[inline(always)]
    fn entry(&self, slot: Slot) -> Entry<'_> {
        match slot.at & LARGE {
            0 => Entry::Small(Record::read(&self.records[slot.at as usize..])),
            _ => Entry::Large(&self.large[(slot.at & !LARGE) as usize]),
        }
    }

    fn append(&mut self, record: Record<'_>) -> u32 {
        let size = record.size();
        if self.records.capacity() - self.records.len() < size {
            match self.garbage {
                0 => self.records.reserve_exact(size_class(self.records.len() + size) - self.records.len()),
                // Compact with some room to spare, or each overwrite of a full leaf would copy it.
                _ => *self = self.part(&self.slots, size + self.records.len() / 16),
            }
        }
        let at = self.records.len();
        self.records.resize(at + size, 0);
        record.write(&mut self.records[at..]);
        at as u32
    }

    fn append_large(&mut self, large: Large) -> u32 {
        self.large_size += Entry::Large(&large).size();
        self.large.push(large);
        LARGE | (self.large.len() - 1) as u32
    }

    /// A leaf of these slots' entries, with no garbage and room for `spare` more bytes.
    fn part(&self, slots: &[Slot], spare: usize) -> Self {
        let small = slots.iter().filter(|slot| slot.at & LARGE == 0);
        let bytes = small.map(|&slot| self.entry(slot).size()).sum::<usize>();
        let mut part = Self {
            slots: Vec::with_capacity(size_class(slots.len() + 1)),
            records: Vec::with_capacity(size_class(bytes + spare)),
            ..Self::default()
        };
        for &slot in slots {
            let at = match self.entry(slot) {
                Entry::Small(record) => {
                    part.records.extend_from_slice(&self.records[slot.at as usize..][..record.size()]);
                    (part.records.len() - record.size()) as u32
                }
                Entry::Large(large) => part.append_large(large.clone()),
            };
            part.slots.push(Slot { at, ..slot });
        }
        part.update_span();
        part
    }

    fn update_span(&mut self) {
        if let (Some(first), Some(last)) = (self.slots.first(), self.slots.last()) {
            self.span = Span { first: first.place, last: last.place };
        }
    }

    #[inline]
    pub(super) fn allocated(&self) -> usize {
        let slots = self.slots.capacity() * size_of::<Slot>();
        let large = self.large.capacity() * size_of::<Large>();
        size_of::<Self>() + slots + self.records.capacity() + large + footprint::allocated(self.large_size)
    }
}

fn with_spare_capacity<T: Copy>(items: &[T]) -> Vec<T> {
    let mut copy = Vec::with_capacity(size_class(items.len()));
    copy.extend_from_slice(items);
    copy
}

/// Rounds up to one of four sizes for each doubling, as allocators would do anyway.
fn size_class(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 8).max(1))
}
