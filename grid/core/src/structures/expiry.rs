//! The removal of leases and entries that have run out.
//!
//! Only the primary reads its clock for this. It removes them with an ordinary write, and until then every copy keeps
//! them, so the copies agree however their clocks are set.

use filbert_protocol::{Data, Kind, Moment, ParticipantOp, Request};

use super::{Effect, StructureId, Structures, map};

/// How many entries one step may expire, so that a wave of them cannot stall the partition.
pub const EXPIRY_BATCH: usize = 256;
/// How many entries a request expires besides its own, so that expiry keeps up with any rate of writes.
const EXPIRY_SHARE: usize = 2;

impl Structures {
    /// The effects that remove up to `limit` of what has run out, leases first.
    pub fn expired(&self, now: Moment, limit: usize) -> Vec<Effect> {
        let mut effects = Vec::new();
        for lazy in [false, true] {
            self.collect_expired(now, lazy, limit, &mut effects);
        }
        effects
    }

    /// The effects that end a batch of the leases that have run out.
    pub(crate) fn lapsed(&self, now: Moment) -> Vec<Effect> {
        let mut effects = Vec::new();
        self.collect_expired(now, false, EXPIRY_BATCH, &mut effects);
        effects
    }

    /// What to expire before this request, so that it sees none of its own keys past their time.
    pub fn expired_before(&self, request: &Request, now: Moment) -> Vec<Effect> {
        let (name, own) = match request {
            Request::Map(name, op) => (name, self.maps.expired_among(name, op, now)),
            Request::Park(name, op) => (name, Some(Vec::from_iter(self.maps.expiry_of(name, op.key(), now)))),
            Request::Participant(_, op) => {
                let own = keys_read_by(op).into_iter().filter(|(structure, _)| structure.kind == Kind::Map);
                let own = own.filter_map(|(StructureId { name, .. }, key)| {
                    Some(Effect::Map(name.clone(), self.maps.expiry_of(name, key, now)?))
                });
                return own.filter(|effect| self.may_expire(effect)).chain(self.lapsed(now)).collect();
            }
            // Otherwise the new lock would keep an entry whose time has already run out.
            Request::KeyLock(StructureId { kind: Kind::Map, name }, op) => {
                let own = self.maps.expiry_of(name, op.key(), now).map(|effect| Effect::Map(name.clone(), effect));
                return own.filter(|effect| self.may_expire(effect)).into_iter().chain(self.lapsed(now)).collect();
            }
            _ => return self.lapsed(now),
        };
        let Some(own) = own else { return self.expired(now, EXPIRY_BATCH) };
        let own = own.into_iter().map(|effect| Effect::Map(name.clone(), effect));
        own.filter(|effect| self.may_expire(effect)).chain(self.expired(now, EXPIRY_SHARE)).collect()
    }

    /// An entry stays for as long as its key is locked or held, so that it cannot vanish under the holder.
    pub(super) fn may_expire(&self, removal: &Effect) -> bool {
        !matches!(removal, Effect::Map(name, map::Effect::Remove { key, .. }) if self.is_pinned(name, key))
    }
}

fn keys_read_by(op: &ParticipantOp) -> Vec<(&StructureId, &Data)> {
    match op {
        ParticipantOp::Read { structure, key } | ParticipantOp::Claim { structure, key, .. } => vec![(structure, key)],
        ParticipantOp::Prepare { parts, .. } | ParticipantOp::Commit { parts, .. } => {
            parts.iter().flat_map(|part| part.reads.iter().map(|(key, _)| (&part.structure, key))).collect()
        }
        _ => Vec::new(),
    }
}
