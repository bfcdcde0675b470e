//! The removal of leases and entries that have run out.
//!
//! Only the primary reads its clock for this. It removes them with an ordinary write, and until then every copy keeps
//! them, so the copies agree however their clocks are set.

use filbert_protocol::{Moment, Request};

use super::{Effect, Structures};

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
        let Request::Map(name, op) = request else { return self.lapsed(now) };
        let Some(own) = self.maps.expired_among(name, op, now) else { return self.expired(now, EXPIRY_BATCH) };
        let own = own.into_iter().map(|effect| Effect::Map(name.clone(), effect));
        own.chain(self.expired(now, EXPIRY_SHARE)).collect()
    }
}
