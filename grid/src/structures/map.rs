use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Change, Data, MapOp, Name, Reply, Ttl};
use serde::{Deserialize, Serialize};

use super::{
    Herald, Plan,
    keyed::{Entry, Keyed, Run, Scrap},
};
use crate::env::Moment;

#[derive(Default)]
pub(super) struct Maps {
    /// No map here is empty.
    maps: BTreeMap<Name, Keyed>,
    /// Exactly the entries that have a deadline.
    deadlines: BTreeSet<(Moment, Name, Data)>,
    pub(super) scrap: Scrap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Effect {
    Put {
        key: Data,
        value: Data,
        ttl: Ttl,
    },
    Remove {
        key: Data,
    },
    Expire {
        key: Data,
    },
    Clear,
    /// Many puts, of a whole copy.
    Load(Run),
}

impl Effect {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Put { key, value, .. } => key.size() + value.size(),
            Self::Remove { key } | Self::Expire { key } => key.size(),
            Self::Clear => 0,
            Self::Load(run) => run.size(),
        }
    }

    pub(super) fn puts(run: &Run) -> impl Iterator<Item = Self> {
        run.entries().map(|entry| Self::Put { key: entry.key(), value: entry.value(), ttl: None })
    }
}

impl Maps {
    pub(super) fn plan(&self, name: &Name, op: &MapOp) -> Plan<Effect> {
        static EMPTY: Keyed = Keyed::new();
        let map = self.maps.get(name).unwrap_or(&EMPTY);
        let get = |key: &Data| map.get(key).map(Entry::value);
        let holding = |key: &Data, value: &Data| map.get(key).filter(|entry| entry.has_value(value));
        let put = |key: &Data, value: &Data, ttl: Ttl| Effect::Put { key: key.clone(), value: value.clone(), ttl };
        let remove = |key: &Data| Effect::Remove { key: key.clone() };
        let pair = |entry: Entry<'_>| (entry.key(), entry.value());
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
                answer_whether(holding(key, expected).map(|_| put(key, value, None)))
            }
            MapOp::CompareAndRemove { key, expected } => answer_whether(holding(key, expected).map(|_| remove(key))),
            MapOp::GetAll { keys } => {
                Plan::read(Reply::Entries(keys.iter().filter_map(|key| Some((key.clone(), get(key)?))).collect()))
            }
            MapOp::PutAll { entries } => Plan::write(Reply::Done, entries.iter().map(|(k, v)| put(k, v, None))),
            MapOp::Scan { cursor, limit, .. } => {
                let (next, page) = map.page(*cursor, *limit);
                Plan::read(Reply::EntryPage(next, page.into_iter().map(pair).collect()))
            }
            MapOp::ContainsValue { value } => Plan::read(Reply::Flag(map.iter().any(|entry| entry.has_value(value)))),
            MapOp::Keys => Plan::read(Reply::Values(map.iter().map(Entry::key).collect())),
            MapOp::Values => Plan::read(Reply::Values(map.iter().map(Entry::value).collect())),
            MapOp::Entries => Plan::read(Reply::Entries(map.iter().map(pair).collect())),
            MapOp::Size => Plan::read(Reply::Count(map.len() as u64)),
            MapOp::IsEmpty => Plan::read(Reply::Flag(map.is_empty())),
            MapOp::Clear => Plan::write(Reply::Done, (!map.is_empty()).then_some(Effect::Clear)),
        }
    }

    pub(super) fn apply(&mut self, name: &Name, effect: &Effect, now: Moment, herald: &mut Herald<'_>) {
        // The old value is copied only for an event.
        let is_heard = herald.is_heard();
        let look = |old: Entry<'_>| (old.deadline(), is_heard.then(|| old.value()));
        match effect {
            Effect::Put { key, value, ttl } => {
                let deadline = ttl.map(|ttl| now + ttl);
                let map = match self.maps.get_mut(name) {
                    Some(map) => map,
                    None => self.maps.entry(name.clone()).or_default(),
                };
                let (old_deadline, old) = map.insert((key, value), deadline, look).unwrap_or_default();
                self.move_deadline(name, key, old_deadline, deadline);
                herald.tell(|| match old {
                    Some(old) => Change::Updated { key: key.clone(), old, value: value.clone() },
                    None => Change::Added { key: key.clone(), value: value.clone() },
                });
            }
            Effect::Remove { key } | Effect::Expire { key } => {
                let Some(map) = self.maps.get_mut(name) else { return };
                let Some((deadline, old)) = map.remove(key, |old| (old.deadline(), old.value())) else { return };
                if map.is_empty() {
                    self.maps.remove(name);
                }
                self.move_deadline(name, key, deadline, None);
                herald.tell(|| match effect {
                    Effect::Expire { .. } => Change::Expired { key: key.clone(), old },
                    _ => Change::Removed { key: key.clone(), old },
                });
            }
            Effect::Clear => {
                let Some(map) = self.maps.remove(name) else { return };
                self.deadlines.retain(|(_, of, _)| of != name);
                herald.tell(|| Change::Cleared { count: u32::try_from(map.len()).unwrap_or(u32::MAX) });
                self.scrap.add(map);
            }
            Effect::Load(run) => {
                if !self.maps.entry(name.clone()).or_default().append(run) {
                    Effect::puts(run).for_each(|put| self.apply(name, &put, now, herald));
                }
            }
        }
    }

    pub(super) fn get(&self, name: &Name) -> Option<&Keyed> {
        self.maps.get(name)
    }

    fn move_deadline(&mut self, name: &Name, key: &Data, from: Option<Moment>, to: Option<Moment>) {
        if let Some(deadline) = from {
            self.deadlines.remove(&(deadline, name.clone(), key.clone()));
        }
        if let Some(deadline) = to {
            self.deadlines.insert((deadline, name.clone(), key.clone()));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, ..)| deadline)
    }

    pub(super) fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, ..)| *deadline <= now);
        due.map(|(_, name, key)| (name.clone(), Effect::Expire { key: key.clone() }))
    }

    /// Those of the operation's own keys that have run out. `None` if it concerns the whole map.
    pub(super) fn expired_among(&self, name: &Name, op: &MapOp, now: Moment) -> Option<Vec<Effect>> {
        let deadline = |key: &Data| self.maps.get(name)?.get(key)?.deadline();
        let expire = |key: &Data| (deadline(key)? <= now).then(|| Effect::Expire { key: key.clone() });
        Some(match op {
            MapOp::GetAll { keys } => keys.iter().filter_map(expire).collect(),
            MapOp::PutAll { entries } => entries.iter().filter_map(|(key, _)| expire(key)).collect(),
            op => Vec::from_iter(expire(op.key()?)),
        })
    }

    pub(super) fn snapshot(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> + use<> {
        self.maps.clone().into_iter().flat_map(move |(name, map)| {
            let put = move |entry: Entry<'_>| {
                let ttl = entry.deadline().map(|deadline| deadline - now);
                Effect::Put { key: entry.key(), value: entry.value(), ttl }
            };
            map.snapshot_in_runs(put, Effect::Load).map(move |effect| (name.clone(), effect))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::structures::Structures;

    #[test]
    fn only_an_entrys_latest_deadline_counts() {
        let (mut structures, at) = (Structures::default(), |s| Moment(Duration::from_secs(s)));
        let named = |effect| crate::structures::Effect::Map("m".into(), effect);
        let mut put = |key: &str, ttl: Option<u64>| {
            let effect = Effect::Put { key: key.into(), value: "v".into(), ttl: ttl.map(Duration::from_secs) };
            structures.apply(&named(effect), at(0), None);
        };
        put("lengthened", Some(1));
        put("lengthened", Some(9));
        put("made lasting", Some(1));
        put("made lasting", None);
        put("due", Some(2));
        assert_eq!(structures.expired(at(5), 9), [named(Effect::Expire { key: "due".into() })]);
        structures.apply(&named(Effect::Clear), at(5), None);
        assert_eq!(structures.expired(at(99), 9), []);
    }
}
