//! Removes the entries and locks whose time has run out, and the entries for which there is no room.

use super::{Deferred, MAX_DEFERRED, MAX_LOG_BYTES, Primary};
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
        let followers_keep_up = self.log.bytes() < MAX_SWEEP_BYTES || self.committed == contents.position.sequence;
        let limit = if followers_keep_up && self.log.bytes() < MAX_LOG_BYTES / 2 { EXPIRY_BATCH } else { 0 };
        let effects = contents.structures.expired(conditions.now, limit);
        self.expire(contents, effects, conditions, out) || limit > 0 && self.evict(contents, conditions, out)
    }

    fn evict(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        // What a follower said of its memory is out of date while it has writes to apply, which may make room.
        let is_up_to_date = self.committed == contents.position.sequence;
        let pressure = if is_up_to_date { self.pressure(conditions) } else { conditions.memory };
        let effects = contents.structures.overflow(pressure, self.context(contents, conditions));
        let entries = effects.len();
        let disks_have_room = self.check_disks(contents.recorder.mode_of(&effects), conditions).is_ok();
        let has_evicted = disks_have_room && self.expire(contents, effects, conditions, out);
        out.extend(has_evicted.then_some(Output::Evicted(entries)));
        has_evicted
    }

    /// Expiry is a write like any other, so that no copy ever disagrees about it. Says whether it wrote.
    pub(super) fn expire(
        &mut self,
        contents: &mut Contents,
        effects: Vec<Effect>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        if effects.is_empty() || !conditions.leased || self.is_stopped || self.deferred.len() >= MAX_DEFERRED {
            return false;
        }
        let may_unblock = effects.iter().any(|effect| !matches!(effect, Effect::Map(..)));
        let events = self.write(contents, effects.into(), None, conditions, out);
        self.defer(Deferred { after: contents.position.sequence, reply: None, wrote: true, events });
        self.commit(contents, out);
        if may_unblock {
            self.serve_waiters(contents, None, conditions, out);
        }
        true
    }
}
