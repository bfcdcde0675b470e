//! One partition's share of every data structure: pure state, with no idea of copies.
//!
//! An operation runs in two steps. [`Structures::plan`] reads the state and decides the reply and
//! the [`Effect`]s; only the primary does that. [`Structures::apply`] carries an effect out, and
//! every copy does. A whole copy travels as effects too, so replication and hand-over need to
//! know nothing else about a structure.
//!
//! Effects give times as durations, which each copy adds to its own clock as it applies them. A
//! backup's deadline is thus never earlier than the primary's, however their clocks are set.

mod atomics;
mod durability;
mod effect;
mod expiry;
mod footprint;
mod herald;
mod items;
mod key_locks;
mod keyed;
mod latch;
pub mod lock;
mod lookup;
mod map;
mod multimap;
pub mod page;
mod plan;
mod room;
mod sequence;
mod set;
mod snapshot;
mod tenancy;
#[cfg(test)]
mod tests;
mod topic;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};

pub use durability::Durable;
pub use effect::Effect;
pub use expiry::EXPIRY_BATCH;
use filbert_protocol::{
    BackupOp, Change, Cursor, Data, Error, ErrorKind, Kind, Moment, Name, Request, Result, Structure,
};
use herald::Herald;
pub use herald::Numbered;
pub use items::{Item, Items};
pub use lookup::{Depth, Lookup, Region};
pub use map::{Search, Wanted};
pub use plan::{Context, Plan};
use sequence::Sequence;
use snapshot::estimate;
pub use snapshot::{PART_BYTES, Parts, Snapshot};
use uuid::Uuid;

/// No count gets here by counting. One that a peer or a file gives is cut to this, so that it has room to rise.
const MAX_COUNT: u64 = 1 << 62;

#[derive(Default)]
pub struct Structures {
    maps: map::Maps,
    multimaps: multimap::MultiMaps,
    key_locks: key_locks::KeyLocks,
    sets: set::Sets,
    sequences: sequence::Sequences,
    locks: lock::Locks,
    atomics: atomics::Atomics,
    latches: latch::Latches,
    tenancies: tenancy::Tenancies,
    tombstones: BTreeSet<Structure>,
    /// The same on every copy, so that the numbering survives a change of primary.
    event_counts: BTreeMap<Structure, u64>,
    /// As of the last effect.
    footprint: usize,
}

impl Structures {
    #[inline]
    pub fn plan(&self, request: &Request, context: Context) -> Plan<Effect> {
        match request {
            Request::Map(name, op) => {
                let plan = self.maps.plan(name, op, self.key_locks.of(Kind::Map, name), context);
                plan.map(|effect| Effect::Map(name.clone(), effect))
            }
            _ => match request.structure().map(|(kind, name)| Structure::new(kind, name)) {
                Some(structure) if self.tombstones.contains(&structure) => {
                    Plan::fail(Error::new(ErrorKind::Destroyed, format!("{structure} has been destroyed")))
                }
                _ => self.plan_other(request, context),
            },
        }
    }

    fn plan_other(&self, request: &Request, context: Context) -> Plan<Effect> {
        let capacity = |name: &Name| Some(context.settings.capacity.of(name)).filter(|&capacity| capacity > 0);
        let atomic = |kind, name, plan: Plan<_>| plan.map(|effect| Effect::Atomic(Structure::new(kind, name), effect));
        match request {
            Request::MultiMap(name, op) => {
                let plan = self.multimaps.plan(name, op, self.key_locks.of(Kind::MultiMap, name));
                plan.map(|effect| Effect::MultiMap(name.clone(), effect))
            }
            Request::KeyLock(of, op) => {
                self.key_locks.plan(of, op, context.now).map(|it| Effect::KeyLock(of.clone(), it))
            }
            Request::Set(name, op) => {
                self.sets.plan(name, op, context.settings.fetch_bytes).map(|it| Effect::Set(name.clone(), it))
            }
            Request::Topic(name, op) => topic::plan(op, context.wall).map(|it| Effect::Topic(name.clone(), it)),
            Request::Queue(name, op) => {
                self.plan_sequence(Kind::Queue, name, |items| items.as_queue(op, capacity(name)))
            }
            Request::List(name, op) => self.plan_sequence(Kind::List, name, |items| items.as_list(op)),
            Request::Ring(name, op) => self.plan_sequence(Kind::Ringbuffer, name, |items| {
                let capacity = Some(context.settings.capacity.of_ringbuffer(name)).filter(|&capacity| capacity > 0);
                items.as_ring(op, capacity, context.settings.fetch_bytes)
            }),
            Request::Lock(name, op) => {
                self.locks.plan(name, op, context.token).map(|it| Effect::Lock(name.clone(), it))
            }
            Request::Counter(name, op) => atomic(Kind::Counter, name, self.atomics.plan_counter(name, op)),
            Request::Ids(name, op) => atomic(Kind::IdGenerator, name, self.atomics.plan_ids(name, op, context.wall)),
            Request::Long(name, op) => atomic(Kind::Long, name, self.atomics.plan_long(name, op)),
            Request::Reference(name, op) => atomic(Kind::Reference, name, self.atomics.plan_reference(name, op)),
            Request::Latch(name, op) => self.latches.plan(name, op).map(|it| Effect::Latch(name.clone(), it)),
            Request::FencedLock(name, op) => self.tenancies.plan_lock(name, op, context.token).map(Effect::Tenancy),
            Request::Semaphore(name, op) => self.tenancies.plan_semaphore(name, op).map(Effect::Tenancy),
            Request::Tenancy(_, op) => self.tenancies.plan(op, context).map(Effect::Tenancy),
            Request::Backup(BackupOp::Write { page, is_first, age, .. }) => {
                self.plan_restore(page.as_ref(), *is_first, *age)
            }
            Request::Upkeep(_, op) => self.plan_upkeep(op),
            _ => Plan::fail(Error::invalid("no partition serves this request")),
        }
    }

    fn plan_sequence(
        &self,
        kind: Kind,
        name: &Name,
        plan: impl FnOnce(&Sequence) -> Plan<sequence::Effect>,
    ) -> Plan<Effect> {
        self.sequences.plan(kind, name, plan).map(|effect| Effect::Sequence(Structure::new(kind, name), effect))
    }

    pub fn apply(&mut self, effect: &Effect, now: Moment, events: Option<&mut Vec<Numbered>>) {
        let counts = &mut self.event_counts;
        let herald = |kind, name: &Name, counts| Herald { source: Structure::new(kind, name), counts, events };
        match effect {
            Effect::Map(name, effect) => self.maps.apply(name, effect, now, &mut herald(Kind::Map, name, counts)),
            Effect::MultiMap(name, effect) => {
                self.multimaps.apply(name, effect, &mut herald(Kind::MultiMap, name, counts))
            }
            Effect::KeyLock(structure, effect) => self.key_locks.apply(structure, effect, now),
            Effect::Set(name, effect) => self.sets.apply(name, effect, herald(Kind::Set, name, counts)),
            Effect::Topic(name, effect) => herald(Kind::Topic, name, counts).tell(|| effect.change()),
            Effect::Sequence(of, effect) => self.sequences.apply(of, effect, &mut herald(of.kind, &of.name, counts)),
            Effect::Lock(name, effect) => self.locks.apply(name, effect, now),
            Effect::Atomic(structure, effect) => self.atomics.apply(structure, effect),
            Effect::Latch(name, effect) => self.latches.apply(name, effect),
            Effect::Tenancy(effect) => self.tenancies.apply(effect, now),
            Effect::Tombstone(structure) => _ = self.tombstones.insert(structure.clone()),
            &Effect::AllCleared { ref structure, count, evicted } => {
                herald(structure.kind, &structure.name, counts).tell(|| Change::AllCleared { count, evicted });
            }
            Effect::EventCount(source, count) => _ = counts.insert(source.clone(), (*count).min(MAX_COUNT)),
            Effect::Wipe => {
                // Every subscriber finds one event missing, which is a gap.
                let event_counts = std::mem::take(counts).into_iter().map(|(source, count)| (source, count + 1));
                *self = Self { event_counts: event_counts.collect(), ..Self::default() };
            }
        }
        self.reckon_footprint();
    }

    /// One step of a query. It adds to `found`, and returns where the next step begins.
    pub fn search(
        &mut self,
        search: &Search<'_>,
        cursor: Cursor,
        found: &mut Vec<(Data, Data)>,
    ) -> Result<Option<Cursor>> {
        self.maps.search(search, cursor, found)
    }

    pub fn locate_search(&self, search: &Search<'_>) -> Option<Region> {
        self.maps.locate_search(search)
    }

    /// The clients that hold key locks.
    pub fn key_holders(&self) -> impl Iterator<Item = Uuid> {
        self.key_locks.clients()
    }

    /// Frees a little of what was cleared, and says whether there is more.
    pub(crate) fn free_some(&mut self) -> bool {
        self.maps.scrap.free_some()
    }

    pub(crate) fn event_count(&self, source: &Structure) -> u64 {
        self.event_counts.get(source).copied().unwrap_or(0)
    }
}
