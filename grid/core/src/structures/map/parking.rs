//! What the steps of a job read and change.
//!
//! Which keys are parked is only the primary's business. But a job that writes to a store first leaves an *intent* on
//! every copy. That keeps the key for the job through a failover. If the job never commits, its store may or may not have
//! the write, so the next job evicts the entry and the store is asked.

use std::time::Duration;

use filbert_protocol::{
    Data, DelayedWrite, Edit, FOREVER, Kind, Lifetime, Locking, Name, ParkOp, Parked, Plain, Reply, Structure,
};

use super::{
    Cause, Effect, Maps,
    plan::{put, timers},
};
use crate::structures::{self, Context, KeyLocks, Plan, Structures, keyed::Entry};

/// A job's word that it is writing a key to its store. It is kept in the form of a write that is due when it lapses.
struct Intent {
    job: u64,
    /// A time since 1970.
    until: Duration,
}

impl Intent {
    fn to_data(&self) -> Data {
        DelayedWrite { due: self.until, value: Some(Plain::I64(self.job.cast_signed()).into()) }.to_data()
    }

    fn from_data(data: &Data) -> Option<Self> {
        let DelayedWrite { due, value } = DelayedWrite::from_data(data)?;
        let Plain::I64(job) = value.as_ref()?.plain()? else { return None };
        Some(Self { job: job.cast_unsigned(), until: due })
    }

    /// One that ends too far ahead was made under a wrong clock.
    fn is_live(&self, wall: Duration, lease: Duration) -> bool {
        (wall..wall + lease * 2).contains(&self.until)
    }
}

impl Maps {
    pub(in crate::structures) fn plan_parking(
        &self,
        map: &Name,
        op: &ParkOp,
        context: Context,
        locks: &KeyLocks,
    ) -> Plan<structures::Effect> {
        let key = op.key();
        let entry = self.get(map).and_then(|entries| entries.get(key));
        let intent = self.intent(map, key);
        let end_intent = || {
            let end = Effect::Remove { key: key.clone(), cause: Cause::Evicted };
            structures::Effect::Map(Structure::intents_of(map), end)
        };
        match op {
            &ParkOp::Park { job, lease, ref locking, .. } => {
                let locks = locks.of(Kind::Map, map);
                let parked = |value| {
                    let delayed = context.settings.has_stores().then(|| self.delayed_write(map, key)).flatten();
                    Reply::Parked(Box::new(Parked { value, delayed, is_locked: locks.has(key) }))
                };
                match (locking, intent.filter(|intent| intent.job != job)) {
                    (Locking::Wait(by), _) if locks.excludes(key, by) => Plan::blocked(Reply::KeyIsLocked),
                    (Locking::Try(by, _), _) if locks.excludes(key, by) => Plan::blocked(Reply::Flag(false)),
                    (_, Some(other)) if other.is_live(context.wall, lease) => Plan::blocked(Reply::KeyIsLocked),
                    (_, Some(_lapsed)) => {
                        let evict = effect_of(&Edit::Evict, map, key, entry, context);
                        let evict = evict.map(|it| structures::Effect::Map(map.clone(), it));
                        Plan::write(parked(None), evict.into_iter().chain([end_intent()]))
                    }
                    (_, None) => Plan::read(parked(entry.map(Entry::value))),
                }
            }
            &ParkOp::Intend { job, lease, .. } => {
                let intent = Intent { job, until: context.wall + lease }.to_data();
                let note = structures::Effect::Map(Structure::intents_of(map), put(key, &intent, None));
                Plan::write(Reply::Flag(true), [note])
            }
            // A batch, a clear, an expiry and an eviction do not wait for a parked key.
            ParkOp::Commit { expected, is_stored: false, .. }
                if entry.map(|it| it.row().value) != expected.as_ref().map(Data::packed) =>
            {
                Plan::write(Reply::Flag(false), intent.map(|_| end_intent()))
            }
            ParkOp::Commit { edit, delay, .. } => {
                let change =
                    effect_of(edit, map, key, entry, context).map(|it| structures::Effect::Map(map.clone(), it));
                let delayed = delay.zip(edit.for_store()).map(|(delay, value)| {
                    // A key that is written all the time must still reach its store.
                    let earlier = self.delayed_write(map, key).as_ref().and_then(DelayedWrite::from_data);
                    let due = earlier.map_or(context.wall + delay, |earlier| earlier.due);
                    let write = DelayedWrite { due, value: value.cloned() }.to_data();
                    structures::Effect::Map(Structure::backlog_of(map), put(key, &write, None))
                });
                Plan::write(Reply::Flag(true), change.into_iter().chain(delayed).chain(intent.map(|_| end_intent())))
            }
        }
    }

    fn intent(&self, map: &Name, key: &Data) -> Option<Intent> {
        Intent::from_data(&self.get(&Structure::intents_of(map))?.get(key)?.value())
    }

    fn delayed_write(&self, map: &Name, key: &Data) -> Option<Data> {
        self.get(&Structure::backlog_of(map))?.get(key).map(Entry::value)
    }
}

fn effect_of(edit: &Edit, map: &Name, key: &Data, entry: Option<Entry<'_>>, context: Context) -> Option<Effect> {
    let remove = |cause| entry.map(|_| Effect::Remove { key: key.clone(), cause });
    match edit {
        Edit::None => None,
        Edit::Put(value, lifetime) | Edit::Load(value, lifetime) => {
            let timers = match (*lifetime, entry) {
                (Lifetime::New { ttl, max_idle }, _) => timers(map, ttl, max_idle, context),
                (Lifetime::Unchanged, Some(entry)) => entry.timers().map(|timers| Box::new(timers.left(context.now))),
                (Lifetime::Unchanged, None) => timers(map, None, None, context),
            };
            Some(put(key, value, timers))
        }
        Edit::Retime(ttl) => {
            entry.map(|_| Effect::Retime { key: key.clone(), timers: timers(map, *ttl, Some(FOREVER), context) })
        }
        Edit::Remove => remove(Cause::Removed),
        Edit::Delete => remove(Cause::Deleted),
        Edit::Evict => remove(Cause::Evicted),
    }
}

impl Structures {
    /// Whether this job has an intent on the key.
    pub(crate) fn has_intent(&self, map: &Name, key: &Data, job: u64) -> bool {
        self.maps.intent(map, key).is_some_and(|intent| intent.job == job)
    }

    /// Each backlog with some of the keys whose writes are due, and each map of intents with some that have lapsed.
    /// `wall` is the time since 1970.
    pub fn due(&self, wall: Duration, most: usize) -> Vec<(Name, Vec<Data>)> {
        let is_due = |entry: &Entry<'_>| DelayedWrite::from_data(&entry.value()).is_some_and(|write| write.due <= wall);
        let has_dues = |name: &str| Structure::map_of_backlog(name).or(Structure::map_of_intents(name)).is_some();
        // It begins anywhere, so that writes which keep failing cannot hide the others.
        let keys_in = |writes: &super::Keyed| {
            let entries = writes.around(wall.as_nanos() as u64).map(|(_, entry)| entry);
            entries.filter(is_due).take(most).map(Entry::key).collect()
        };
        self.maps.entries().filter(|(name, _)| has_dues(name)).map(|(name, it)| (name.clone(), keys_in(it))).collect()
    }
}
