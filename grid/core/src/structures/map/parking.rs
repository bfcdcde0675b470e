//! What the two steps of a job read and change. Which keys are parked is only the primary's business.

use std::time::Duration;

use filbert_protocol::{
    Data, DelayedWrite, Edit, FOREVER, Kind, Lifetime, Locking, Name, ParkOp, Parked, Reply, Structure,
};

use super::{
    Cause, Effect, Maps,
    plan::{put, timers},
};
use crate::structures::{self, Context, KeyLocks, Plan, Structures, keyed::Entry};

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
        match op {
            ParkOp::Park { locking, .. } => {
                let locks = locks.of(Kind::Map, map);
                match locking {
                    Locking::Wait(by) if locks.excludes(key, by) => Plan::blocked(Reply::KeyIsLocked),
                    Locking::Try(by, _) if locks.excludes(key, by) => Plan::blocked(Reply::Flag(false)),
                    _ => Plan::read(Reply::Parked(Box::new(Parked {
                        value: entry.map(Entry::value),
                        delayed: context.settings.has_stores().then(|| self.delayed_write(map, key)).flatten(),
                        is_locked: locks.has(key),
                    }))),
                }
            }
            // A batch, a clear, an expiry and an eviction do not wait for a parked key.
            ParkOp::Commit { expected, is_stored: false, .. }
                if entry.map(|it| it.row().value) != expected.as_ref().map(Data::packed) =>
            {
                Plan::read(Reply::Flag(false))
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
                Plan::write(Reply::Flag(true), change.into_iter().chain(delayed))
            }
        }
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
    /// Each map with some of the keys whose writes are due at its store. `wall` is the time since 1970.
    pub fn due_writes(&self, wall: Duration, most: usize) -> Vec<(Name, Vec<Data>)> {
        let is_due = |entry: &Entry<'_>| DelayedWrite::from_data(&entry.value()).is_some_and(|write| write.due <= wall);
        let backlogs =
            self.maps.entries().filter_map(|(name, writes)| Some((Structure::map_of_backlog(name)?, writes)));
        // It begins anywhere, so that writes which keep failing cannot hide the others.
        let keys_in = |writes: &super::Keyed| {
            let entries = writes.around(wall.as_nanos() as u64).map(|(_, entry)| entry);
            entries.filter(is_due).take(most).map(Entry::key).collect()
        };
        backlogs.map(|(map, writes)| (map.into(), keys_in(writes))).collect()
    }
}
