//! What each operation on a map answers and changes.

use std::time::Duration;

use filbert_protocol::{Data, EntryView, FencingToken, Kind, MapOp, Name, Reply, Structure, Ttl};

use super::{Cause, Effect, Maps};
use crate::{
    settings::ByName,
    structures::{
        Context, KeyLocks, Plan, Planner,
        key_locks::LockedKeys,
        keyed::{Entry, Keyed, Timers},
    },
};

static EMPTY: Keyed = Keyed::new();

impl Planner<MapOp> for Maps {
    fn plan(&self, name: &Name, op: &MapOp, context: Context, locks: &KeyLocks) -> Plan<Effect> {
        let locks = locks.of(Kind::Map, name);
        if let Some((key, by)) = op.guarded()
            && locks.excludes(key, by)
        {
            return match op {
                MapOp::Evict { .. } => Plan::read(Reply::Flag(false)),
                MapOp::TryPut { .. } | MapOp::TryRemove { .. } => Plan::blocked(Reply::Flag(false)),
                _ => Plan::blocked(Reply::KeyIsLocked),
            };
        }
        let map = self.get(name).unwrap_or(&EMPTY);
        let get = |key: &Data| map.get(key).map(Entry::value);
        let holding = |key: &Data, value: &Data| map.get(key).filter(|entry| entry.has_value(value));
        let remove = |key: &Data, cause| map.get(key).map(|_| Effect::Remove { key: key.clone(), cause });
        let pair = |entry: Entry<'_>| (entry.key(), entry.value());
        let Context { token, settings, .. } = context;
        let timers = |ttl: Ttl, max_idle: Ttl| timers(name, ttl, max_idle, context);
        let plain = |key: &Data, value: &Data| put(key, value, timers(None, None));
        // Most conditional writes answer either what was there, or whether they wrote.
        let answer_old = |old: Option<Data>, effect: Option<Effect>| Plan::write(Reply::Value(old), effect);
        let answer_whether = |effect: Option<Effect>| Plan::write(Reply::Flag(effect.is_some()), effect);
        match op {
            MapOp::Get { key } => reading(map.get(key), token, |entry| Reply::Value(entry.map(Entry::value))),
            MapOp::ContainsKey { key } => reading(map.get(key), token, |entry| Reply::Flag(entry.is_some())),
            MapOp::View { key } => Plan::read(Reply::View(map.get(key).map(|entry| view(entry, context)))),
            MapOp::Set { key, value, ttl, max_idle, .. } | MapOp::SetTransient { key, value, ttl, max_idle, .. } => {
                Plan::write(Reply::Done, [put(key, value, timers(*ttl, *max_idle))])
            }
            MapOp::Put { key, value, ttl, max_idle, .. } => {
                answer_old(get(key), Some(put(key, value, timers(*ttl, *max_idle))))
            }
            MapOp::PutIfAbsent { key, value, ttl, max_idle, .. } => match map.get(key) {
                None => answer_old(None, Some(put(key, value, timers(*ttl, *max_idle)))),
                old => reading(old, token, |old| Reply::Value(old.map(Entry::value))),
            },
            MapOp::TryPut { key, value, .. } => answer_whether(Some(plain(key, value))),
            MapOp::Replace { key, value, .. } => answer_old(get(key), map.get(key).map(|_| plain(key, value))),
            MapOp::SetTtl { key, ttl } => {
                let timers = timers(*ttl, None);
                answer_whether(map.get(key).map(|_| Effect::Retime { key: key.clone(), timers }))
            }
            MapOp::CompareAndSet { key, expected, value, .. } => match holding(key, expected) {
                Some(_) => answer_whether(Some(plain(key, value))),
                None => reading(map.get(key), token, |_| Reply::Flag(false)),
            },
            MapOp::Remove { key, .. } => answer_old(get(key), remove(key, Cause::Removed)),
            MapOp::Delete { key, .. } => answer_whether(remove(key, Cause::Deleted)),
            MapOp::TryRemove { key, .. } => answer_whether(remove(key, Cause::Removed)),
            MapOp::Evict { key, .. } => answer_whether(remove(key, Cause::Evicted)),
            MapOp::CompareAndRemove { key, expected, .. } => {
                answer_whether(holding(key, expected).and_then(|_| remove(key, Cause::Removed)))
            }
            MapOp::GetAll { keys } => {
                let found = Vec::from_iter(keys.iter().filter_map(|key| map.get(key)));
                Plan::write(
                    Reply::Entries(found.iter().copied().map(pair).collect()),
                    found.into_iter().filter_map(|entry| touch(entry, token)),
                )
            }
            MapOp::PutAll { entries } => Plan::write(Reply::Done, entries.iter().map(|(key, value)| plain(key, value))),
            MapOp::Scan { cursor, limit, .. } => {
                let (next, page) = map.page(*cursor, *limit, settings.fetch_bytes);
                Plan::read(Reply::EntryPage(next, page.into_iter().map(pair).collect()))
            }
            MapOp::ScanKeys { cursor, limit, .. } => {
                let (next, page) = map.page(*cursor, *limit, settings.fetch_bytes);
                Plan::read(Reply::ItemPage(next, page.into_iter().map(Entry::key).collect()))
            }
            MapOp::ContainsValue { value } => Plan::read(Reply::Flag(map.iter().any(|entry| entry.has_value(value)))),
            MapOp::Size => Plan::read(Reply::Count(map.len() as u64)),
            MapOp::IsEmpty => Plan::read(Reply::Flag(map.is_empty())),
            MapOp::Clear | MapOp::EvictAll => {
                let kept = Vec::from_iter(locks.keys().filter(|key| map.get(key).is_some()).cloned());
                let count = map.len() - kept.len();
                Plan::write(Reply::Count(count as u64), (count > 0).then_some(Effect::Clear { kept }))
            }
        }
    }
}

impl Maps {
    /// Removes those of these entries that are unlocked and still have these values.
    pub(in crate::structures) fn plan_removal(
        &self,
        name: &Name,
        entries: &[(Data, Data)],
        locks: LockedKeys<'_>,
    ) -> Plan<Effect> {
        let map = self.get(name).unwrap_or(&EMPTY);
        let is_removable =
            |(key, value): &&(Data, Data)| !locks.has(key) && map.get(key).is_some_and(|it| it.has_value(value));
        let remove = |(key, _): &(Data, Data)| Effect::Remove { key: key.clone(), cause: Cause::Removed };
        Plan::write(Reply::Done, entries.iter().filter(is_removable).map(remove))
    }
}

/// The timers of a write. The map's settings fill in what the write leaves open.
#[inline]
pub(in crate::structures) fn timers(map: &Name, ttl: Ttl, max_idle: Ttl, context: Context) -> Option<Box<Timers>> {
    let Context { settings, token, .. } = context;
    let or_default = |given: Ttl, default: &ByName<Duration>| {
        given.or_else(|| Some(default.of(map)).filter(|it| !it.is_zero() && !Structure::is_exempt(map)))
    };
    Timers::new(or_default(ttl, &settings.ttl), or_default(max_idle, &settings.max_idle), token).map(Box::new)
}

pub(in crate::structures) fn put(key: &Data, value: &Data, timers: Option<Box<Timers>>) -> Effect {
    Effect::Put { key: key.clone(), value: value.clone(), version: None, timers }
}

/// Plans a read. For an entry with a max-idle this is a write, so that a backup that takes over knows of the read.
#[inline]
fn reading<'a>(
    entry: Option<Entry<'a>>,
    token: FencingToken,
    reply: impl FnOnce(Option<Entry<'a>>) -> Reply,
) -> Plan<Effect> {
    match entry.and_then(|entry| touch(entry, token)) {
        None => Plan::read(reply(entry)),
        touch => Plan::write(reply(entry), touch),
    }
}

#[inline]
fn touch(entry: Entry<'_>, token: FencingToken) -> Option<Effect> {
    entry.timers()?.max_idle().map(|_| Effect::Touch { key: entry.key(), token })
}

fn view(entry: Entry<'_>, context: Context) -> Box<EntryView> {
    Box::new(EntryView {
        key: entry.key(),
        value: entry.value(),
        version: entry.version(),
        ttl: entry.timers().and_then(Timers::ttl),
        max_idle: entry.timers().and_then(Timers::max_idle),
        expires: entry.deadline().map(|deadline| context.wall.saturating_add(deadline - context.now)),
    })
}
