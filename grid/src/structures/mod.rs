//! One partition's share of every data structure: pure state, with no idea of copies.
//!
//! An operation runs in two steps. [`Structures::plan`] reads the state and decides the reply and
//! the [`Effect`]s; only the primary does that. [`Structures::apply`] carries an effect out, and
//! every copy does. A whole copy travels as effects too, so replication and hand-over need to
//! know nothing else about a structure.
//!
//! Effects give times as durations, which each copy adds to its own clock as it applies them. A
//! backup's deadline is thus never earlier than the primary's, however their clocks are set.

mod keyed;
pub(crate) mod lock;
mod lookup;
mod map;
mod set;
mod topic;

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{Change, Error, FencingToken, Name, Reply, Request, Result, Source, SourceKind};
pub(crate) use lookup::{Depth, Lookup, Region};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::env::Moment;

/// How many entries one step may expire, so that a wave of them cannot stall the partition.
pub(crate) const EXPIRY_BATCH: usize = 256;
/// How many a request expires besides its own, so that expiry keeps up with any rate of writes.
const EXPIRY_SHARE: usize = 2;

/// A whole copy, made as it is read.
pub(crate) type Snapshot = Box<dyn Iterator<Item = Effect> + Send>;

/// What a plan may know besides the state.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub(crate) wall: Duration,
    /// Above every token that this partition has given out.
    pub(crate) token: FencingToken,
}

/// What an operation answers, and what it changes.
pub(crate) struct Plan<E> {
    pub(crate) reply: Reply,
    pub(crate) effects: SmallVec<[E; 1]>,
    /// The reply is a refusal that another caller's write could turn into a grant.
    pub(crate) blocked: bool,
}

impl<E> Plan<E> {
    fn read(reply: Reply) -> Self {
        Self { reply, effects: SmallVec::new(), blocked: false }
    }

    fn write(reply: Reply, effects: impl IntoIterator<Item = E>) -> Self {
        Self { reply, effects: effects.into_iter().collect(), blocked: false }
    }

    #[inline]
    fn named(self, name: &Name, wrap: impl Fn(Name, E) -> Effect) -> Plan<Effect> {
        if self.effects.is_empty() {
            return Plan { blocked: self.blocked, ..Plan::read(self.reply) };
        }
        let effects = self.effects.into_iter().map(|effect| wrap(name.clone(), effect)).collect();
        Plan { reply: self.reply, effects, blocked: self.blocked }
    }
}

/// A change that needs no further decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Effect {
    Map(Name, map::Effect),
    Set(Name, set::Effect),
    Topic(Name, topic::Effect),
    Lock(Name, lock::Effect),
    /// Ends a copy: how many events the structure has really given.
    EventCount(Source, u64),
}

impl Effect {
    /// About how many bytes it holds.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Map(name, effect) => name.len() + effect.size(),
                Self::Set(name, effect) => name.len() + effect.size(),
                Self::Topic(name, effect) => name.len() + effect.size(),
                Self::Lock(name, _) | Self::EventCount(Source { name, .. }, _) => name.len(),
            }
    }

    /// The same, with each entry on its own. Equal copies may cut their runs differently.
    pub(crate) fn singly(self) -> Vec<Self> {
        match self {
            Self::Map(name, map::Effect::Load(run)) => {
                map::Effect::puts(&run).map(|put| Self::Map(name.clone(), put)).collect()
            }
            single => vec![single],
        }
    }

    /// Whether it is the same in every snapshot of one state, and may come anywhere in it. A time
    /// that is left is not, and a count of events must come last.
    pub(crate) fn is_steady(&self) -> bool {
        matches!(self, Self::Map(_, map::Effect::Put { ttl: None, .. }) | Self::Set(..))
    }

    /// Whether a blocked request is worth another try after this.
    pub(crate) fn unblocks(&self) -> bool {
        matches!(self, Self::Lock(_, lock::Effect::Free))
    }
}

/// A structure's event, with its number among that structure's events in this partition.
pub(crate) struct Numbered {
    pub(crate) source: Source,
    pub(crate) number: u64,
    pub(crate) change: Change,
}

/// Counts one structure's events, and makes them only if they are wanted.
struct Herald<'a> {
    source: Source,
    counts: &'a mut BTreeMap<Source, u64>,
    events: Option<&'a mut Vec<Numbered>>,
}

impl Herald<'_> {
    fn is_heard(&self) -> bool {
        self.events.is_some()
    }

    fn tell(&mut self, change: impl FnOnce() -> Change) {
        let count = match self.counts.get_mut(&self.source) {
            Some(count) => count,
            None => self.counts.entry(self.source.clone()).or_default(),
        };
        *count += 1;
        if let Some(events) = &mut self.events {
            events.push(Numbered { source: self.source.clone(), number: *count, change: change() });
        }
    }
}

#[derive(Default)]
pub(crate) struct Structures {
    maps: map::Maps,
    sets: set::Sets,
    locks: lock::Locks,
    /// The same on every copy, so that the numbering survives a change of primary.
    event_counts: BTreeMap<Source, u64>,
}

impl Structures {
    pub(crate) fn plan(&self, request: &Request, context: Context) -> Result<Plan<Effect>> {
        Ok(match request {
            Request::Map(name, op) => self.maps.plan(name, op).named(name, Effect::Map),
            Request::Set(name, op) => self.sets.plan(name, op).named(name, Effect::Set),
            Request::Topic(name, op) => topic::plan(op, context.wall).named(name, Effect::Topic),
            Request::Lock(name, op) => self.locks.plan(name, op, context.token).named(name, Effect::Lock),
            Request::Catalog(..) | Request::Admin(_) => return Err(Error::invalid("no partition serves this request")),
        })
    }

    pub(crate) fn apply(&mut self, effect: &Effect, now: Moment, events: Option<&mut Vec<Numbered>>) {
        let counts = &mut self.event_counts;
        let herald = |kind, name: &Name, counts| Herald { source: Source { kind, name: name.clone() }, counts, events };
        match effect {
            Effect::Map(name, effect) => self.maps.apply(name, effect, now, &mut herald(SourceKind::Map, name, counts)),
            Effect::Set(name, effect) => self.sets.apply(name, effect, herald(SourceKind::Set, name, counts)),
            Effect::Topic(name, effect) => herald(SourceKind::Topic, name, counts).tell(|| effect.change()),
            Effect::Lock(name, effect) => self.locks.apply(name, effect, now),
            Effect::EventCount(source, count) => drop(counts.insert(source.clone(), *count)),
        }
    }

    /// Frees a little of what was cleared, and says whether there is more.
    pub(crate) fn free_some(&mut self) -> bool {
        self.maps.scrap.free_some()
    }

    pub(crate) fn has_expired(&self, now: Moment) -> bool {
        [self.locks.next_deadline(), self.maps.next_deadline()].into_iter().flatten().any(|deadline| deadline <= now)
    }

    /// The effects that remove up to `limit` of what has run out, locks first.
    pub(crate) fn expired(&self, now: Moment, limit: usize) -> Vec<Effect> {
        let locks = self.locks.expired(now).map(|(name, effect)| Effect::Lock(name, effect));
        locks.chain(self.maps.expired(now).map(|(name, effect)| Effect::Map(name, effect))).take(limit).collect()
    }

    /// What to expire before this request, so that it sees none of its own keys past their time.
    pub(crate) fn expired_before(&self, request: &Request, now: Moment) -> Vec<Effect> {
        match request {
            Request::Map(name, op) if let Some(own) = self.maps.expired_among(name, op, now) => {
                let own = own.into_iter().map(|effect| Effect::Map(name.clone(), effect));
                own.chain(self.expired(now, EXPIRY_SHARE)).collect()
            }
            Request::Map(..) => self.expired(now, EXPIRY_BATCH),
            _ => self.lapsed(now),
        }
    }

    /// The effects that free locks whose leases have run out.
    pub(crate) fn lapsed(&self, now: Moment) -> Vec<Effect> {
        Vec::from_iter(self.locks.expired(now).take(EXPIRY_BATCH).map(|(name, free)| Effect::Lock(name, free)))
    }

    /// The effects that make an empty copy equal to this one, as it is now.
    pub(crate) fn snapshot(&self, now: Moment) -> Snapshot {
        let maps = self.maps.snapshot(now).map(|(name, effect)| Effect::Map(name, effect));
        let sets = self.sets.snapshot().map(|(name, effect)| Effect::Set(name, effect));
        let locks = self.locks.snapshot(now).map(|(name, effect)| Effect::Lock(name, effect));
        let counts = self.event_counts.iter().map(|(source, count)| Effect::EventCount(source.clone(), *count));
        Box::new(maps.chain(sets).chain(Vec::from_iter(locks.chain(counts))))
    }

    pub(crate) fn event_count(&self, source: &Source) -> u64 {
        self.event_counts.get(source).copied().unwrap_or(0)
    }
}
