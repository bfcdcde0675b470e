//! The event journal of a map: in each partition, a ringbuffer of the latest changes to the entries there.
//!
//! Its items are added by the very write that makes the changes, so it misses none at a failover. Each is serialized as
//! Hazelcast's clients expect. As in Hazelcast, a clear leaves no trace.

use std::collections::BTreeMap;

use filbert_protocol::{Change, Data, Error, EventJournalOp, Kind, Name, ObjectWriter, PartitionId, Reply, RingOp};

use super::{Sequences, ring::Retention};
use crate::structures::{
    Context, Effect, Plan, Structure, StructureId, Structures,
    keyed::Entry,
    map::{self, Cause},
};

/// The ids of Hazelcast's class for an event.
const FACTORY: i32 = -4;
const CLASS: i32 = 132;

/// `None` if the map has no journal.
fn retention(map: &Name, Context { settings, now, .. }: Context) -> Option<Retention> {
    let in_all = Some(settings.journal_capacity.of(map)).filter(|&it| it > 0 && !StructureId::is_exempt(map))?;
    Some(Retention { capacity: (in_all / PartitionId::COUNT as u32).max(1), ttl: settings.journal_ttl.of(map), now })
}

fn journal_of(map: &Name) -> StructureId {
    StructureId { kind: Kind::Ringbuffer, name: StructureId::event_journal_of(map) }
}

impl Structures {
    /// The effects that add a write's changes to the journals of their maps. Call this before the write is applied.
    pub(crate) fn journal_entries(&self, write: &[Effect], context: Context) -> Vec<Effect> {
        let mut events = BTreeMap::<&Name, (Retention, Vec<Data>)>::new();
        // One write may change a key twice.
        let mut written = BTreeMap::new();
        for effect in write {
            let (name, key, value, cause) = match effect {
                Effect::Map(name, map::Effect::Put { key, value, .. }) => (name, key, Some(value), None),
                Effect::Map(name, map::Effect::Remove { key, cause }) => (name, key, None, Some(*cause)),
                _ => continue,
            };
            let Some(retention) = retention(name, context) else { continue };
            let stored = || self.maps.get(name)?.get(key).map(Entry::value);
            let old = written.insert((name, key), value.cloned()).unwrap_or_else(stored);
            let kind = match (cause, &old) {
                (None, None) => Change::ADDED,
                (None, Some(_)) => Change::UPDATED,
                (Some(_), None) => continue,
                (Some(Cause::Removed | Cause::Deleted), _) => Change::REMOVED,
                (Some(Cause::Evicted), _) => Change::EVICTED,
                (Some(Cause::Expired), _) => Change::EXPIRED,
            };
            events.entry(name).or_insert((retention, Vec::new())).1.push(event(kind, [Some(key), value, old.as_ref()]));
        }
        let append = |(map, (retention, items)): (&Name, (Retention, Vec<Data>))| {
            let id = journal_of(map);
            let effects = self.sequences.with(id.kind, &id.name, |ring| ring.push(&items, ring.frame, retention));
            effects.map(move |effect| Effect::Sequence(id.clone(), effect))
        };
        events.into_iter().flat_map(append).collect()
    }
}

/// An event with its key, its new value and its old one.
fn event(kind: i32, parts: [Option<&Data>; 3]) -> Data {
    let mut writer = ObjectWriter::identified(FACTORY, CLASS);
    writer.int(kind);
    for part in parts {
        match part {
            Some(data) => writer.counted(data.as_bytes()),
            None => writer.int(-1),
        };
    }
    let follows_lost_events = false;
    writer.bytes(&[follows_lost_events.into()]).finish()
}

impl Sequences {
    pub(in crate::structures) fn plan_journal_read(
        &self,
        map: &Name,
        op: &EventJournalOp,
        context: Context,
    ) -> Plan<Effect> {
        let Some(retention) = retention(map, context) else {
            return Plan::fail(Error::unsupported(format!("map `{map}` has no `event-journal.capacity`")));
        };
        let id = journal_of(map);
        let plan = self.with(id.kind, &id.name, |ring| match *op {
            EventJournalOp::Span { .. } => Plan::read(Reply::Span(ring.head(retention), ring.next() - 1)),
            EventJournalOp::Read { from, least, most, predicate: None, projection: None, .. } => ring.plan_ring(
                &RingOp::ReadMany { from, least, most, filter: None },
                retention,
                context.settings.fetch_bytes,
            ),
            EventJournalOp::Read { .. } => {
                Plan::fail(Error::missing_feature("predicates and projections on an event journal"))
            }
        });
        plan.map(|effect| Effect::Sequence(id.clone(), effect))
    }

    pub(in crate::structures) fn journal_destruction(&self, map: &Name) -> impl Iterator<Item = Effect> {
        let id = journal_of(map);
        let effects = if self.all.contains_key(&id) { self.destroy(&id) } else { Vec::new() };
        effects.into_iter().map(move |effect| Effect::Sequence(id.clone(), effect))
    }
}
