//! A primary's part in holding maps to their own limits: it keeps the member's [`Quotas`] told of what it has.

use std::{collections::BTreeMap, sync::Arc};

use filbert_protocol::{Data, Error, ErrorKind, Kind, Moment, Name, Request, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    amount::Amount,
    quota::{Growth, Quotas, Ruling},
    replica::Output,
    settings::Settings,
    structures::{Effect, Structures},
};

pub(super) struct MapLimits {
    quotas: Arc<Quotas>,
    /// What the quotas count for this partition, of each map that has a limit. That includes what transactions have prepared.
    counted: BTreeMap<Name, Amount>,
}

impl MapLimits {
    pub(super) fn new(quotas: Arc<Quotas>) -> Self {
        Self { quotas, counted: BTreeMap::new() }
    }

    /// How much of its own map a write must evict. Unless the write is then applied, the caller must [recount](Self::recount).
    pub(super) fn admit(
        &mut self,
        (request, write): (&Request, &[Effect]),
        structures: &Structures,
        settings: &Settings,
        now: Moment,
        out: &mut Vec<Output>,
    ) -> Result<Amount> {
        let (map, first_key, write) = match (request, write) {
            (Request::Map(map, op), _) => (map, op.first_key(), write),
            // What follows is for the map's backlog, which has no limit.
            (Request::Park(map, op), [first, ..]) if first.name() == Some(map) => (map, Some(op.key()), &write[..1]),
            (Request::Participant(..), [Effect::Map(map, _), ..]) => (map, None, write),
            _ => return Ok(Amount::NONE),
        };
        let amount = if settings.limits(map) { structures.growth_by(write) } else { Amount::NONE };
        if amount == Amount::NONE {
            return Ok(Amount::NONE);
        }
        let full = |limit| Error::new(ErrorKind::Full, format!("map `{map}` is at its `{limit}`"));
        // Its growth alone may fit, and would then have all else evicted in vain.
        if Structures::largest_entry(write) > settings.limit_of(map).bytes {
            return Err(full("max-bytes"));
        }
        let part = structures.part_of(map).amount;
        let mark = xxh3_64(first_key.map_or(&[], Data::as_bytes));
        let ruling = self.quotas.rule_on(map, Growth { amount, part, mark }, now);
        out.extend(matches!(ruling, Ruling::Overdrawn | Ruling::Deferred).then_some(Output::RoomWanted));
        let evicted = match ruling {
            Ruling::Admitted(evicted) => evicted,
            Ruling::Overdrawn => Amount::NONE,
            Ruling::Deferred => return Err(Error::unavailable(format!("room is being sought in map `{map}`"))),
            Ruling::Refused(Amount { entries: 0, .. }) => return Err(full("max-bytes")),
            Ruling::Refused(_) => return Err(full("max-entries")),
        };
        self.counted.insert(map.clone(), (part + structures.prepared_growth(map) + amount).less(evicted));
        Ok(evicted)
    }

    pub(super) fn note_restore(&self, now: Moment) {
        self.quotas.note_restore(now);
    }

    /// Counts the maps that a write concerns as they now are.
    pub(super) fn recount(&mut self, write: &[Effect], structures: &Structures, settings: &Settings) {
        for run in write.chunk_by(|one, other| matches!((one, other), (Effect::Map(a, _), Effect::Map(b, _)) if a == b))
        {
            match &run[0] {
                Effect::Map(map, _) => self.count(map, structures, settings),
                Effect::Transaction(id, _) if id.kind == Kind::Map => self.count(&id.name, structures, settings),
                Effect::Wipe => self.recount_all(structures, settings),
                _ => {}
            }
        }
    }

    pub(super) fn recount_all(&mut self, structures: &Structures, settings: &Settings) {
        let present = structures.map_names().take_while(|_| settings.limits_maps());
        let maps = Vec::from_iter(self.counted.keys().chain(present).cloned());
        maps.iter().for_each(|map| self.count(map, structures, settings));
    }

    fn count(&mut self, map: &Name, structures: &Structures, settings: &Settings) {
        let now = if settings.limits(map) {
            structures.part_of(map).amount + structures.prepared_growth(map)
        } else {
            Amount::NONE
        };
        let before = if now == Amount::NONE { self.counted.remove(map) } else { self.counted.insert(map.clone(), now) };
        if before.unwrap_or_default() != now {
            self.quotas.change(map, before.unwrap_or_default(), now);
        }
    }
}

impl Drop for MapLimits {
    fn drop(&mut self) {
        self.counted.iter().for_each(|(map, &amount)| self.quotas.change(map, amount, Amount::NONE));
    }
}
