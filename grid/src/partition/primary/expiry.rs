//! Removes the entries and locks whose time has run out.

use super::{Held, MAX_HELD, Primary};
use crate::{
    partition::{
        Output,
        replica::{Conditions, Contents},
    },
    structures::{EXPIRY_BATCH, Effect},
};

/// A wave of expiries waits for the followers once this much is unacknowledged.
const MAX_SWEEP_BYTES: usize = 256 << 10;

impl Primary {
    /// Expires one more batch of a wave, if the followers keep up. Says whether it did.
    pub(in crate::partition) fn sweep(
        &mut self,
        contents: &mut Contents,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        let limit = if self.log.bytes() < MAX_SWEEP_BYTES { EXPIRY_BATCH } else { 0 };
        let effects = contents.structures.expired(conditions.now, limit);
        self.expire(contents, effects, conditions, out)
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
        let events = self.write(contents, effects.into(), conditions, out);
        self.held.push_back(Held { after: contents.position.sequence, reply: None, wrote: true, events });
        self.commit(contents, conditions, out);
        self.serve_waiters(contents, conditions, out);
        true
    }
}
