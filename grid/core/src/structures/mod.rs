//! One partition's share of every data structure: pure state, which knows nothing of copies.
//!
//! An operation runs in two steps. [`Structures::plan`] reads the state and decides the reply and the [`Effect`]s, and
//! only the primary does that. [`Structures::apply`] carries an effect out, and every copy does that. A whole copy
//! travels as effects too, so replication, the journal and backups need to know nothing else about a structure.
//!
//! Effects give times as durations, which each copy adds to its own clock as it applies them. A backup's deadline is
//! thus never earlier than the primary's, however their clocks are set.
//!
//! Each kind of structure has a module that implements the traits of `structure.rs`, and a row in the list below.
//! `latch.rs` is a short example.

mod atomics;
mod dispatch;
mod durability;
mod estimator;
mod events;
mod expiry;
mod footprint;
mod idle;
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
mod structure;
mod tenancy;
#[cfg(test)]
mod tests;
mod topic;
mod transactions;
mod upkeep;

use std::collections::BTreeSet;

pub use durability::Durable;
pub use events::NumberedEvent;
use events::{EventCounts, Events};
pub use expiry::EXPIRY_BATCH;
use filbert_protocol::{Cursor, Data, Error, ErrorKind, Moment, Name, Request, Result, Structure as StructureId};
use footprint::Footprint;
pub use items::{Item, Items};
use key_locks::KeyLocks;
pub use lookup::{Depth, Lookup, Region};
pub use map::{Search, WantedIndex};
pub use plan::{Context, Plan};
pub use sequence::{Block, Retained, SequenceItems};
use serde::{Deserialize, Serialize};
pub use snapshot::{PART_BYTES, Parts, Snapshot};
use structure::{Effects, Planner, Stored, Structure};
pub use transactions::Unfinished;
pub(crate) use transactions::{Keys, Reach};
use uuid::Uuid;

use crate::amount::Amount;

/// No count gets this high by counting. A higher one from a peer or a file is cut to this, so that it has room to rise.
const MAX_COUNT: u64 = 1 << 62;

// A row has the variant of `Effect`, the field of `Structures`, and each `Kind` that the field holds with the variant of
// `Request` for it. Journals store an effect by the number of its variant, so a new row goes at the very end.
dispatch::structures! {
    before_the_common_effects {
        Map(Name, map::Effect) in maps: map::Maps { Map => Map }
        MultiMap(Name, multimap::Effect) in multimaps: multimap::MultiMaps { MultiMap => MultiMap }
        KeyLock(StructureId, key_locks::Effect) in key_locks: KeyLocks {}
        Set(Name, set::Effect) in sets: set::Sets { Set => Set }
        Topic(Name, topic::Effect) in topics: topic::Topics { Topic => Topic }
        Sequence(StructureId, sequence::Effect) in sequences: sequence::Sequences {
            Queue => Queue, List => List, Ringbuffer => Ring
        }
        Lock(Name, lock::Effect) in locks: lock::Locks { Lock => Lock }
        Atomic(StructureId, atomics::Effect) in atomics: atomics::Atomics {
            Counter => Counter, IdGenerator => Ids, Long => Long, Reference => Reference
        }
        Latch(Name, latch::Effect) in latches: latch::Latches { Latch => Latch }
        Tenancy((), tenancy::Effect) in tenancies: tenancy::Tenancies {
            FencedLock => FencedLock, Semaphore => Semaphore
        }
    }
    after_the_common_effects {
        Estimator(Name, estimator::Effect) in estimators: estimator::Estimators { Estimator => Estimator }
        Transaction(StructureId, Box<transactions::Effect>) in transactions: transactions::Transactions {}
    }
}

impl Structures {
    /// Decides what a request answers and changes, and changes nothing yet.
    #[inline]
    pub fn plan(&self, request: &Request, context: Context) -> Plan<Effect> {
        // Maps are the hot path, and have no tombstones.
        if let Request::Map(name, op) = request {
            let plan = self.maps.plan(name, op, context, &self.key_locks);
            return plan.map(|effect| Effect::Map(name.clone(), effect));
        }
        match request.structure().map(|(kind, name)| StructureId::new(kind, name)) {
            Some(id) if self.tombstones.contains(&id) => {
                Plan::fail(Error::new(ErrorKind::Destroyed, format!("{id} has been destroyed")))
            }
            _ => self.plan_by_kind(request, context),
        }
    }

    /// Empties the partition. Every subscriber then finds one event missing, which it reports as a gap.
    fn wipe(&mut self) {
        *self = Self { event_counts: self.event_counts.skipping_one(), ..Self::default() };
    }

    /// Takes one step of a query: adds some matches to `found`, and returns where the next step begins.
    pub fn search(
        &mut self,
        search: &Search<'_>,
        cursor: Cursor,
        found: &mut Vec<(Data, Data)>,
    ) -> Result<Option<Cursor>> {
        if self.has_prepared()
            && self.is_held(Reach { kind: Kind::Map, name: search.map, keys: Keys::All, writes: false })
        {
            return Err(Error::unavailable("a transaction on the map is being committed"));
        }
        let next = self.maps.search(search, cursor, found);
        self.update_footprint();
        next
    }

    /// The memory that a search will read first, for a prefetch.
    pub fn locate_search(&self, search: &Search<'_>) -> Option<Region> {
        self.maps.locate_search(search)
    }

    /// The clients that hold key locks. A client comes once for each of its locks.
    pub fn key_holders(&self) -> impl Iterator<Item = Uuid> {
        self.key_locks.all().map(|(_, _, lock)| lock.client())
    }

    /// Frees a little of the memory of cleared maps, and says whether there is more.
    pub(crate) fn free_some(&mut self) -> bool {
        self.maps.garbage.free_some()
    }
}
