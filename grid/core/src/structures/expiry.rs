//! What has run out. Until a write removes it, it is still there.

use filbert_protocol::{Moment, Request};

use super::{Effect, Structures};

/// How many entries one step may expire, so that a wave of them cannot stall the partition.
pub const EXPIRY_BATCH: usize = 256;
/// How many a request expires besides its own, so that expiry keeps up with any rate of writes.
const EXPIRY_SHARE: usize = 2;

impl Structures {
    #[inline]
    pub fn has_expired(&self, now: Moment) -> bool {
        let leases = [self.locks.next_deadline(), self.key_locks.next_deadline(), self.tenancies.next_deadline()];
        leases.into_iter().chain([self.maps.next_deadline()]).flatten().any(|deadline| deadline <= now)
    }

    /// The effects that remove up to `limit` of what has run out, leases first.
    pub fn expired(&self, now: Moment, limit: usize) -> Vec<Effect> {
        let entries = self.maps.expired(now).map(|(name, effect)| Effect::Map(name, effect));
        self.leases_over(now).chain(entries).take(limit).collect()
    }

    /// The effects that end a batch of the leases that have run out.
    pub(crate) fn lapsed(&self, now: Moment) -> Vec<Effect> {
        self.leases_over(now).take(EXPIRY_BATCH).collect()
    }

    /// What to expire before this request, so that it sees none of its own keys past their time.
    pub fn expired_before(&self, request: &Request, now: Moment) -> Vec<Effect> {
        match request {
            Request::Map(name, op) if let Some(own) = self.maps.expired_among(name, op, now) => {
                let own = own.into_iter().map(|effect| Effect::Map(name.clone(), effect));
                own.chain(self.expired(now, EXPIRY_SHARE)).collect()
            }
            Request::Map(..) => self.expired(now, EXPIRY_BATCH),
            _ => self.lapsed(now),
        }
    }

    fn leases_over(&self, now: Moment) -> impl Iterator<Item = Effect> {
        let locks = self.locks.expired(now).map(|(name, effect)| Effect::Lock(name, effect));
        let keys = self.key_locks.expired(now).map(|(structure, effect)| Effect::KeyLock(structure, effect));
        locks.chain(keys).chain(self.tenancies.expired(now).map(Effect::Tenancy))
    }
}
