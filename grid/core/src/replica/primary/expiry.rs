//! Removes the entries and locks whose time has run out, and the entries for which there is no room.

use super::{Held, MAX_HELD, MAX_LOG_BYTES, Primary};
use crate::{
    replica::{Conditions, Output, contents::Contents},
    structures::{EXPIRY_BATCH, Effect},
};

/// A wave of expiries waits for the followers once this much is unacknowledged.
const MAX_SWEEP_BYTES: usize = 256 << 10;

impl Primary {
    /// Expires one more batch of a wave, if the followers keep up. Says whether it did.
    pub(crate) fn sweep(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        // The log may be long only because it is kept for a copy.
        let keep_up = self.log.bytes() < MAX_SWEEP_BYTES || self.committed == contents.position.sequence;
        let limit = if keep_up && self.log.bytes() < MAX_LOG_BYTES / 2 { EXPIRY_BATCH } else { 0 };
        let effects = contents.structures.expired(conditions.now, limit);
        self.expire(contents, effects, conditions, out) || limit > 0 && self.evict(contents, conditions, out)
    }

    fn evict(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        // A follower's word holds only until the next write, which may have made room.
        let is_up_to_date = self.committed == contents.position.sequence;
        let pressure = if is_up_to_date { self.pressure(conditions) } else { conditions.memory };
        let effects = contents.structures.overflow(pressure, self.context(contents, conditions));
        let (entries, may_go) = (effects.len(), self.check_disks(contents.trail.mode_of(&effects), conditions).is_ok());
        let has_evicted = may_go && self.expire(contents, effects, conditions, out);
        out.extend(has_evicted.then_some(Output::Evicted(entries)));
        has_evicted
    }

    /// Expiry is a write like any other, so that no copy ever disagrees about it.
    pub(super) fn expire(
        &mut self,
        contents: &mut Contents,
        effects: Vec<Effect>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        if effects.is_empty() || !conditions.leased || self.stopped || self.held.len() >= MAX_HELD {
            return false;
        }
        let frees = effects.iter().any(|effect| !matches!(effect, Effect::Map(..)));
        let events = self.write(contents, effects.into(), conditions, out);
        self.held.push_back(Held { after: contents.position.sequence, reply: None, wrote: true, events });
        self.commit(contents, out);
        if frees {
            self.serve_waiters(contents, None, conditions, out);
        }
        true
    }
}
