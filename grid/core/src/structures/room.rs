//! What becomes of a write at a limit: it evicts as much as it adds, or is refused.
//!
//! Evictions are effects of that write, so every copy drops the same entries at the same position.

use std::collections::BTreeSet;

use filbert_protocol::{Data, Error, ErrorKind, Moment, Name, ParkOp, Request, Result};

use super::{
    Amount, Context, Effect, StructureId, Structures,
    keyed::Entry,
    map::{self, Cause},
    set,
};
use crate::{
    memory::{Eviction, Pressure},
    quota::Part,
    settings::Settings,
};

/// How many structures one partition may hold.
const MAX_STRUCTURES: usize = 100_000;
/// How many names one partition may have in the directory.
const MAX_LISTED: usize = 1024;
/// The most that one step of the background sweep evicts.
const STEP: Amount = Amount { entries: 64, bytes: 64 << 10 };

/// The evictions of one step, as they are chosen.
struct Evictions<'a> {
    structures: &'a Structures,
    /// Chooses the samples.
    seed: u64,
    /// The keys that this step writes or has already evicted, which must not be chosen.
    touched: BTreeSet<(&'a Name, Data)>,
    effects: Vec<Effect>,
    /// In bytes.
    freed: usize,
}

impl Structures {
    /// Remembers that the request's keys were used, if their map evicts by that.
    #[inline]
    pub fn note_use(&mut self, request: &Request, settings: &Settings, now: Moment) {
        if let Request::Map(name, _) | Request::Park(name, ParkOp::Commit { .. }) = request
            && let eviction @ (Eviction::Lru | Eviction::Lfu) = settings.eviction_of(name)
        {
            self.maps.note_use(name, request.describe().payload, eviction, now);
        }
    }

    /// This partition's part of a map.
    pub fn part_of(&self, map: &Name) -> Part {
        self.maps.part(map)
    }

    pub(crate) fn map_names(&self) -> impl Iterator<Item = &Name> {
        self.maps.entries().map(|(name, _)| name)
    }

    /// How much a write would add.
    pub(crate) fn growth_by(&self, write: &[Effect]) -> Amount {
        write.iter().map(|effect| self.growth(effect)).sum()
    }

    /// The size of the largest entry that a write would put in a map.
    pub(crate) fn largest_entry(write: &[Effect]) -> usize {
        let size = |effect: &Effect| match effect {
            Effect::Map(_, map::Effect::Put { key, value, .. }) => Entry::size_for(key, value),
            _ => 0,
        };
        write.iter().map(size).max().unwrap_or(0)
    }

    /// The evictions that must come before a write, or why it is refused. The write takes its map past the map's own limits
    /// by `excess`, which is evicted in any case.
    #[inline]
    pub fn room_for(
        &self,
        write: &[Effect],
        excess: Amount,
        pressure: Pressure,
        context: Context,
    ) -> Result<Vec<Effect>> {
        let is_map_write = matches!(write, [Effect::Map(..), ..]) && self.count() < MAX_STRUCTURES;
        if is_map_write && pressure == Pressure::Low && excess == Amount::NONE {
            return Ok(Vec::new());
        }
        self.check_count(write)?;
        let mut evictions = Evictions::new(self, write, context);
        let written_map = if let [Effect::Map(name, _), ..] = write { Some(name) } else { None };
        let evicts = |name: &Name| context.settings.eviction_of(name) != Eviction::None;
        let growth = self.growth_by(write);
        written_map.filter(|_| excess != Amount::NONE).inspect(|name| evictions.take(name, excess));
        if pressure > Pressure::Low && evictions.freed < growth.bytes {
            let why = "a member that holds the partition is at its `memory.max`";
            let cache = written_map.filter(|name| evicts(name));
            // A cache is full only if its evictions have not given memory back yet. The sweep is making room.
            if pressure == Pressure::Full && cache.is_some() {
                return Err(Error::unavailable(why));
            }
            cache.inspect(|name| evictions.free(name, growth.bytes));
            if evictions.freed < growth.bytes {
                self.maps.evictable(context.settings).into_iter().for_each(|name| evictions.free(name, growth.bytes));
            }
            if pressure == Pressure::Full && evictions.freed < growth.bytes {
                return Err(full(why.into()));
            }
        }
        Ok(evictions.effects)
    }

    /// Refuses a page of a backup only if the member is full. A page evicts nothing, and ignores the limits of maps.
    pub(crate) fn check_room_to_restore(&self, page: &[Effect], pressure: Pressure) -> Result<()> {
        // The first page of a partition may free as much as it takes, so only the later pages are refused.
        let replaces = matches!(page, [Effect::Wipe, ..]) && self.count() > 0;
        let grows = page.iter().any(|effect| self.growth(effect) != Amount::NONE);
        if pressure == Pressure::Full && grows && !replaces {
            return Err(full("a member that holds the partition is at its `memory.max`".into()));
        }
        Ok(())
    }

    /// The evictions of one step of the sweep, for a member that is past its limit.
    pub(crate) fn overflow(&self, pressure: Pressure, context: Context) -> Vec<Effect> {
        if pressure < Pressure::Full || !context.settings.eviction.may_differ_from(Eviction::None) {
            return Vec::new();
        }
        let mut evictions = Evictions::new(self, &[], context);
        // A little from each partition in turn, so that none is emptied for the others.
        let wanted = (self.footprint() / 64).clamp(1, STEP.bytes);
        self.maps.evictable(context.settings).into_iter().for_each(|name| evictions.free(name, wanted));
        evictions.effects
    }

    /// The evictions of one step toward taking so much from a map.
    pub(crate) fn trimming(&self, map: &Name, amount: Amount, context: Context) -> Vec<Effect> {
        let mut evictions = Evictions::new(self, &[], context);
        evictions.take(map, amount.at_most(STEP));
        evictions.effects
    }

    fn check_count(&self, write: &[Effect]) -> Result<()> {
        if let [Effect::Set(name, set::Effect::Add(_)), ..] = write
            && *name == StructureId::DIRECTORY
        {
            if self.sets.len_of(name) >= MAX_LISTED {
                return Err(Error::invalid(format!("a partition may list {MAX_LISTED} structures; destroy some")));
            }
        } else if self.count() >= MAX_STRUCTURES && write.iter().any(|effect| self.creates(effect)) {
            return Err(Error::invalid(format!("a partition may hold {MAX_STRUCTURES} structures and locks")));
        }
        Ok(())
    }
}

impl<'a> Evictions<'a> {
    fn new(structures: &'a Structures, write: &'a [Effect], context: Context) -> Self {
        let written = write.iter().filter_map(|effect| {
            let Effect::Map(name, map::Effect::Put { key, .. }) = effect else { return None };
            Some((name, key.clone()))
        });
        Self { structures, seed: context.token.0, touched: written.collect(), effects: Vec::new(), freed: 0 }
    }

    /// Evicts from this map until the step has freed this many bytes in all.
    fn free(&mut self, name: &'a Name, bytes: usize) {
        self.take(name, Amount::bytes(bytes.saturating_sub(self.freed)));
    }

    fn take(&mut self, name: &'a Name, mut wanted: Amount) {
        let mut victims = self.structures.maps.victims(name, self.seed);
        while wanted != Amount::NONE
            && let Some(entry) = victims.next()
        {
            let key = entry.key();
            if !self.structures.is_pinned(name, &key) && self.touched.insert((name, key.clone())) {
                wanted = wanted.less(Amount { entries: 1, bytes: entry.size() });
                self.freed += entry.size();
                self.effects.push(Effect::Map(name.clone(), map::Effect::Remove { key, cause: Cause::Evicted }));
            }
        }
    }
}

fn full(why: String) -> Error {
    Error::new(ErrorKind::Full, why)
}
