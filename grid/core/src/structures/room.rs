//! What becomes of a write at a limit: it evicts as much as it adds, or is refused.
//!
//! Evictions are effects of that write, so every copy drops the same entries at the same position.

use std::collections::BTreeSet;

use filbert_protocol::{Data, Error, ErrorKind, Kind, Name, Request, Result, Structure};

use super::{
    Context, Effect, Structures, footprint, key_locks, latch, lock,
    map::{self, Amount, Cause},
    multimap, sequence, set,
};
use crate::{
    memory::{Eviction, Pressure},
    settings::Settings,
};

/// In one partition.
const MAX_STRUCTURES: usize = 100_000;
/// How many names one partition has in the directory.
const MAX_LISTED: usize = 1024;
/// The most that one step evicts of what is not a write's own doing.
const STEP: Amount = Amount { entries: 64, bytes: 64 << 10 };

/// The evictions of one step, as they are chosen.
struct Evictions<'a> {
    structures: &'a Structures,
    dice: u64,
    /// Written or evicted in this step.
    touched: BTreeSet<(&'a Name, Data)>,
    effects: Vec<Effect>,
    freed: usize,
}

impl Structures {
    /// Remembers that the request's keys were used, if their map evicts by that.
    #[inline]
    pub fn note_use(&mut self, request: &Request, settings: &Settings) {
        if let Request::Map(name, op) = request
            && let eviction @ (Eviction::Lru | Eviction::Lfu) = settings.eviction.of(name)
        {
            self.maps.note_use(name, op, eviction);
        }
    }

    /// The evictions that must come before a write, or why it is refused.
    #[inline]
    pub fn room_for(&self, write: &[Effect], pressure: Pressure, context: Context) -> Result<Vec<Effect>> {
        let is_plain = matches!(write, [Effect::Map(..), ..]) && self.count() < MAX_STRUCTURES;
        if is_plain && pressure == Pressure::Low && !context.settings.limits_maps() {
            return Ok(Vec::new());
        }
        self.check_count(write)?;
        let mut evictions = Evictions::new(self, write, context);
        let own = if let [Effect::Map(name, _), ..] = write { Some(name) } else { None };
        let evicts = |name: &Name| context.settings.eviction.of(name) != Eviction::None;
        let growth = write.iter().map(|effect| self.growth(effect)).fold(Amount::NONE, std::ops::Add::add);
        if let Some(name) = own.filter(|_| growth != Amount::NONE) {
            // What a lower limit has left over is the sweep's.
            let Amount { entries, bytes } = self.maps.excess(name, growth, context.settings);
            match (Amount { entries: entries.min(growth.entries), bytes: bytes.min(growth.bytes) }) {
                Amount::NONE => {}
                excess if evicts(name) => evictions.take(name, excess),
                Amount { entries: 0, .. } => return Err(full(format!("map `{name}` is at its `max-bytes`"))),
                _ => return Err(full(format!("map `{name}` is at its `max-entries`"))),
            }
        }
        if pressure > Pressure::Low && evictions.freed < growth.bytes {
            let own = own.filter(|name| evicts(name));
            own.inspect(|name| evictions.free(name, growth.bytes));
            if evictions.freed < growth.bytes {
                self.maps.evictable(context.settings).into_iter().for_each(|name| evictions.free(name, growth.bytes));
            }
            if pressure == Pressure::Full && evictions.freed < growth.bytes {
                let why = "a member that holds the partition is at its `memory.max`";
                // The sweep is making room in other partitions.
                return Err(if own.is_some() { Error::unavailable(why) } else { full(why.into()) });
            }
        }
        Ok(evictions.effects)
    }

    /// A page of a backup evicts nothing, and no map's limit refuses it.
    pub(crate) fn check_room_to_restore(&self, page: &[Effect], pressure: Pressure) -> Result<()> {
        // The first page of a partition may free as much as it takes, and the next ones find out.
        let replaces = matches!(page, [Effect::Wipe, ..]) && self.count() > 0;
        let grows = page.iter().any(|effect| self.growth(effect) != Amount::NONE);
        if pressure == Pressure::Full && grows && !replaces {
            return Err(full("a member that holds the partition is at its `memory.max`".into()));
        }
        Ok(())
    }

    /// One step toward the limits, for a member or a map that is past them.
    pub(crate) fn overflow(&self, pressure: Pressure, context: Context) -> Vec<Effect> {
        let settings = context.settings;
        if pressure < Pressure::Full && !settings.limits_maps() || !settings.eviction.may_differ_from(Eviction::None) {
            return Vec::new();
        }
        let (mut evictions, maps) = (Evictions::new(self, &[], context), self.maps.evictable(settings));
        for &name in &maps {
            let Amount { entries, bytes } = self.maps.excess(name, Amount::NONE, settings);
            let step = Amount { entries: entries.min(STEP.entries), bytes: bytes.min(STEP.bytes) };
            evictions.take_at_most(name, step, self.maps.len_of(name).saturating_sub(1));
        }
        if pressure == Pressure::Full {
            // A little from each partition in turn, so that none is emptied for the others.
            let wanted = (self.footprint() / 64).clamp(1, STEP.bytes);
            maps.into_iter().for_each(|name| evictions.free(name, wanted));
        }
        evictions.effects
    }

    fn check_count(&self, write: &[Effect]) -> Result<()> {
        match write {
            [Effect::Set(name, set::Effect::Add(_)), ..] if *name == Structure::DIRECTORY => {
                let too_many = || Error::invalid(format!("a partition may list {MAX_LISTED} structures; destroy some"));
                (self.sets.len_of(name) < MAX_LISTED).then_some(()).ok_or_else(too_many)
            }
            _ if self.count() >= MAX_STRUCTURES && write.iter().any(|effect| self.is_new(effect)) => {
                Err(Error::invalid(format!("a partition may hold {MAX_STRUCTURES} structures and locks")))
            }
            _ => Ok(()),
        }
    }

    /// Whether the effect begins a structure.
    fn is_new(&self, effect: &Effect) -> bool {
        match effect {
            Effect::Map(name, _) => !self.maps.has(name),
            Effect::MultiMap(name, _) => !self.multimaps.has(name),
            Effect::Set(name, _) => !self.sets.has(name),
            Effect::Sequence(_, sequence::Effect::Reframe(_)) => false,
            Effect::Sequence(structure, _) => !self.sequences.has(structure),
            Effect::Atomic(structure, Some(_)) => !self.atomics.has(structure),
            Effect::Latch(name, latch::Effect::Begin { .. }) => !self.latches.has(name),
            Effect::Lock(name, lock::Effect::Hold { .. }) => !self.locks.has(name),
            Effect::Tenancy(effect) => self.tenancies.is_new(effect),
            _ => false,
        }
    }

    fn growth(&self, effect: &Effect) -> Amount {
        let bytes = match effect {
            Effect::Map(name, effect) => return self.maps.growth(name, effect),
            // A stock client lists a structure before it reads or removes anything.
            Effect::Set(name, _) if *name == Structure::DIRECTORY => 0,
            Effect::Set(_, it @ set::Effect::Add(_)) => it.size(),
            Effect::MultiMap(_, it @ multimap::Effect::Put(..)) => it.size(),
            Effect::Sequence(_, it) => it.size(),
            Effect::KeyLock(of, key_locks::Effect::Hold(key, ..)) if !self.key_locks.of(of.kind, &of.name).has(key) => {
                footprint::of(key)
            }
            Effect::Topic(name, _) if self.event_count(&Structure::new(Kind::Topic, name)) == 0 => footprint::NOTE,
            Effect::Atomic(_, it) => super::atomics::size(it) + usize::from(self.is_new(effect)) * footprint::STRUCTURE,
            _ => usize::from(self.is_new(effect)) * footprint::STRUCTURE,
        };
        Amount { entries: 0, bytes }
    }
}

impl<'a> Evictions<'a> {
    fn new(structures: &'a Structures, write: &'a [Effect], context: Context) -> Self {
        let written = write.iter().filter_map(|effect| match effect {
            Effect::Map(name, map::Effect::Put { key, .. }) => Some((name, key.clone())),
            _ => None,
        });
        Self { structures, dice: context.token.0, touched: written.collect(), effects: Vec::new(), freed: 0 }
    }

    /// Goes on until this many bytes are freed in all.
    fn free(&mut self, name: &'a Name, bytes: usize) {
        self.take(name, Amount { entries: 0, bytes: bytes.saturating_sub(self.freed) });
    }

    fn take(&mut self, name: &'a Name, wanted: Amount) {
        self.take_at_most(name, wanted, usize::MAX);
    }

    fn take_at_most(&mut self, name: &'a Name, mut wanted: Amount, entries: usize) {
        let locks = self.structures.key_locks.of(Kind::Map, name);
        let mut victims = self.structures.maps.victims(name, self.dice).take(entries);
        while wanted != Amount::NONE
            && let Some(entry) = victims.next()
        {
            let key = entry.key();
            if !locks.has(&key) && self.touched.insert((name, key.clone())) {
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
