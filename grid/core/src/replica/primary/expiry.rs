//! Removes the entries and locks whose time has run out, the entries for which there is no room, and needless counts of events.

use filbert_protocol::{Name, Structure};

use super::{Deferred, MAX_DEFERRED, MAX_LOG_BYTES, Primary};
use crate::{
    amount::Amount,
    replica::{Conditions, Output, contents::Contents},
    structures::{EXPIRY_BATCH, Effect},
};

/// A wave of expiries waits for the followers once this much is unacknowledged.
const MAX_SWEEP_BYTES: usize = 256 << 10;

/// So many more counts of events than structures are not worth a write.
const SPARE_EVENT_COUNTS: usize = 2;

impl Primary {
    /// Expires one more batch of a wave, if the followers keep up. Says whether it did.
    pub(crate) fn sweep(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        let limit = if self.has_room_to_sweep(contents) { EXPIRY_BATCH } else { 0 };
        let effects = contents.structures.expired(conditions.now, limit);
        if self.expire(contents, effects, conditions, out) {
            return true;
        }
        // What a follower said of its memory is out of date while it has writes to apply, which may make room.
        let is_up_to_date = self.committed == contents.position.sequence;
        let pressure = if is_up_to_date { self.pressure(conditions) } else { conditions.memory };
        let effects = contents.structures.overflow(pressure, self.context(contents, conditions));
        self.evict(contents, effects, conditions, out)
    }

    /// Evicts up to about so much of a map, and returns how much that was.
    pub(crate) fn trim(
        &mut self,
        contents: &mut Contents,
        map: &Name,
        amount: Amount,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Amount {
        let before = contents.structures.part_of(map).amount;
        let effects = contents.structures.trimming(map, amount, self.context(contents, conditions));
        self.evict(contents, effects, conditions, out);
        before.less(contents.structures.part_of(map).amount)
    }

    /// Once there are many counts of events, forgets all but those of the structures that are `followed`.
    pub(crate) fn forget_event_counts(
        &mut self,
        contents: &mut Contents,
        followed: impl FnOnce() -> Vec<Structure>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        if contents.structures.spare_event_counts() > self.event_counts_kept + SPARE_EVENT_COUNTS {
            let unpublished = self.deferred.iter().flat_map(|deferred| deferred.events.iter().flatten());
            let kept = followed().into_iter().chain(unpublished.map(|event| event.source.clone()));
            let effects = contents.structures.forgetting_event_counts(kept);
            self.event_counts_kept = effects.len() - 1;
            self.expire(contents, effects, conditions, out);
        }
    }

    fn has_room_to_sweep(&self, contents: &Contents) -> bool {
        self.unacknowledged_bytes() < MAX_SWEEP_BYTES
            && self.log.bytes() < MAX_LOG_BYTES / 2 + contents.structures.footprint() / 4
    }

    /// Says whether it did.
    fn evict(
        &mut self,
        contents: &mut Contents,
        effects: Vec<Effect>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        let entries = effects.len();
        let has_evicted = self.has_room_to_sweep(contents)
            && self.check_disks(contents.recorder.mode_of(&effects), true, conditions).is_ok()
            && self.expire(contents, effects, conditions, out);
        out.extend(has_evicted.then_some(Output::Evicted(entries)));
        has_evicted
    }

    /// Expiry is a write like any other, so that no copy ever disagrees about it. Says whether it wrote.
    pub(super) fn expire(
        &mut self,
        contents: &mut Contents,
        mut effects: Vec<Effect>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        if effects.is_empty() || !conditions.leased || self.is_stopped || self.deferred.len() >= MAX_DEFERRED {
            return false;
        }
        if self.has_event_journals() {
            effects.extend(contents.structures.journal_entries(&effects, self.context(contents, conditions)));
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
