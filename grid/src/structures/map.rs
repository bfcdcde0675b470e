use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, MapOp, Name, Reply, Ttl};
use serde::{Deserialize, Serialize};

use super::{Plan, keyed::Keyed};
use crate::env::Moment;

#[derive(Default)]
pub(super) struct Maps {
    /// No map here is empty.
    maps: BTreeMap<Name, Keyed<Entry>>,
    /// Exactly the entries that have a deadline.
    deadlines: BTreeSet<(Moment, Name, Data)>,
}

struct Entry {
    value: Data,
    deadline: Option<Moment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Effect {
    Put { key: Data, value: Data, ttl: Ttl },
    Remove { key: Data },
    Expire { key: Data },
    Clear,
}

impl Effect {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Put { key, value, .. } => key.size() + value.size(),
            Self::Remove { key } | Self::Expire { key } => key.size(),
            Self::Clear => 0,
        }
    }
}

impl Maps {
    pub(super) fn plan(&self, name: &Name, op: &MapOp) -> Plan<Effect> {
        static EMPTY: Keyed<Entry> = Keyed::new();
        let map = self.maps.get(name).unwrap_or(&EMPTY);
        let get = |key: &Data| map.get(key).map(|entry| entry.value.clone());
        let put = |key: &Data, value: &Data, ttl: Ttl| Effect::Put { key: key.clone(), value: value.clone(), ttl };
        let remove = |key: &Data| Effect::Remove { key: key.clone() };
        let pair = |(key, entry): (&Data, &Entry)| (key.clone(), entry.value.clone());
        // Most conditional writes answer either what was there, or whether they wrote.
        let answer_old = |old: Option<Data>, effect: Option<Effect>| Plan::write(Reply::Value(old), effect);
        let answer_whether = |effect: Option<Effect>| Plan::write(Reply::Flag(effect.is_some()), effect);
        match op {
            MapOp::Get { key } => Plan::read(Reply::Value(get(key))),
            MapOp::ContainsKey { key } => Plan::read(Reply::Flag(map.get(key).is_some())),
            MapOp::Set { key, value, ttl } => Plan::write(Reply::Done, [put(key, value, *ttl)]),
            MapOp::Put { key, value, ttl } => answer_old(get(key), Some(put(key, value, *ttl))),
            MapOp::PutIfAbsent { key, value, ttl } => match get(key) {
                None => answer_old(None, Some(put(key, value, *ttl))),
                old => answer_old(old, None),
            },
            MapOp::Replace { key, value } => answer_old(get(key), map.get(key).map(|_| put(key, value, None))),
            MapOp::Remove { key } => answer_old(get(key), map.get(key).map(|_| remove(key))),
            MapOp::Delete { key } => answer_whether(map.get(key).map(|_| remove(key))),
            MapOp::SetTtl { key, ttl } => answer_whether(get(key).map(|value| put(key, &value, *ttl))),
            MapOp::CompareAndSet { key, expected, value } => {
                answer_whether(get(key).filter(|old| old == expected).map(|_| put(key, value, None)))
            }
            MapOp::CompareAndRemove { key, expected } => {
                answer_whether(get(key).filter(|old| old == expected).map(|_| remove(key)))
            }
            MapOp::GetAll { keys } => {
                Plan::read(Reply::Entries(keys.iter().filter_map(|key| Some((key.clone(), get(key)?))).collect()))
            }
            MapOp::PutAll { entries } => Plan::write(Reply::Done, entries.iter().map(|(k, v)| put(k, v, None))),
            MapOp::Scan { cursor, limit, .. } => {
                let (next, page) = map.page(*cursor, *limit, |entry| entry.value.size());
                Plan::read(Reply::EntryPage(next, page.into_iter().map(pair).collect()))
            }
            MapOp::ContainsValue { value } => {
                Plan::read(Reply::Flag(map.iter().any(|(_, entry)| entry.value == *value)))
            }
            MapOp::Keys => Plan::read(Reply::Values(map.iter().map(|(key, _)| key.clone()).collect())),
            MapOp::Values => Plan::read(Reply::Values(map.iter().map(|(_, entry)| entry.value.clone()).collect())),
            MapOp::Entries => Plan::read(Reply::Entries(map.iter().map(pair).collect())),
            MapOp::Size => Plan::read(Reply::Count(map.len() as u64)),
            MapOp::IsEmpty => Plan::read(Reply::Flag(map.is_empty())),
            MapOp::Clear => Plan::write(Reply::Done, (!map.is_empty()).then_some(Effect::Clear)),
        }
    }

    pub(super) fn apply(&mut self, name: &Name, effect: &Effect, now: Moment, emit: impl FnOnce(Change)) {
        let change = match effect {
            Effect::Put { key, value, ttl } => {
                Some(self.put(name, key.clone(), value.clone(), ttl.map(|ttl| now + ttl)))
            }
            Effect::Remove { key } => self.remove(name, key).map(|old| Change::Removed { key: key.clone(), old }),
            Effect::Expire { key } => self.remove(name, key).map(|old| Change::Expired { key: key.clone(), old }),
            Effect::Clear => self.maps.remove(name).map(|map| {
                self.deadlines.retain(|(_, of, _)| of != name);
                Change::Cleared { count: u32::try_from(map.len()).unwrap_or(u32::MAX) }
            }),
        };
        change.map(emit);
    }

    fn put(&mut self, name: &Name, key: Data, value: Data, deadline: Option<Moment>) -> Change {
        let old = self.maps.entry(name.clone()).or_default().insert(&key, Entry { value: value.clone(), deadline });
        let old = old.map(|old| self.forget(name, &key, old));
        self.deadlines.extend(deadline.map(|deadline| (deadline, name.clone(), key.clone())));
        match old {
            Some(old) => Change::Updated { key, old, value },
            None => Change::Added { key, value },
        }
    }

    fn remove(&mut self, name: &Name, key: &Data) -> Option<Data> {
        let map = self.maps.get_mut(name)?;
        let old = map.remove(key)?;
        if map.is_empty() {
            self.maps.remove(name);
        }
        Some(self.forget(name, key, old))
    }

    fn forget(&mut self, name: &Name, key: &Data, old: Entry) -> Data {
        if let Some(deadline) = old.deadline {
            self.deadlines.remove(&(deadline, name.clone(), key.clone()));
        }
        old.value
    }

    pub(super) fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, ..)| *deadline <= now);
        due.map(|(_, name, key)| (name.clone(), Effect::Expire { key: key.clone() }))
    }

    pub(super) fn snapshot(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        self.maps.iter().flat_map(move |(name, map)| {
            map.iter().map(move |(key, Entry { value, deadline })| {
                let ttl = deadline.map(|deadline| deadline - now);
                (name.clone(), Effect::Put { key: key.clone(), value: value.clone(), ttl })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_an_entrys_latest_deadline_counts() {
        let (mut maps, name, at) = (Maps::default(), Name::from("m"), |s| Moment(Duration::from_secs(s)));
        let mut put = |key: &str, ttl: Option<u64>| {
            let effect = Effect::Put { key: key.into(), value: "v".into(), ttl: ttl.map(Duration::from_secs) };
            maps.apply(&name, &effect, at(0), drop);
        };
        put("lengthened", Some(1));
        put("lengthened", Some(9));
        put("made lasting", Some(1));
        put("made lasting", None);
        put("due", Some(2));
        let expired: Vec<_> = maps.expired(at(5)).map(|(_, effect)| effect).collect();
        assert_eq!(expired, [Effect::Expire { key: "due".into() }]);
        maps.apply(&name, &Effect::Clear, at(5), drop);
        assert_eq!(maps.expired(at(99)).count(), 0);
    }
}
