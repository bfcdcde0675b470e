//! Which effects of a write go to the journal, and how soon.
//!
//! Most effects follow the mode of their structure's name. Locks and permits are the exception, in two ways. A lock
//! whose grant was forgotten would get a second holder, so a grant that persists at all is always synced. And a holder
//! must not lose its lock to a slow disk, so renewals never wait for one, and a tenancy is on disk only while it holds
//! something that persists. Each structure states its exceptions in [`Structure::mode_in`](super::Structure::mode_in).

use std::sync::Arc;

use filbert_protocol::{Moment, Name};

use super::{Effect, Structures, tenancy};
use crate::settings::persistence::{Mode, Policy};

/// The part of a write that persists.
pub struct Durable {
    pub effects: Arc<[Effect]>,
    pub mode: Mode,
    /// The write only puts deadlines off, so it is left out of the journal while the disk is full.
    pub(crate) is_renewal: bool,
}

impl Structures {
    /// `None` if nothing of the write persists. Call this before the write is applied.
    pub(crate) fn durable_part(&self, write: &Arc<[Effect]>, policy: &Policy) -> Option<Durable> {
        let mode_of = |effect: &Effect| self.mode_in(write, effect, policy);
        let mut mode = Mode::None;
        let mut is_whole = true;
        for own in write.iter().map(mode_of) {
            mode = mode.max(own);
            is_whole &= own != Mode::None;
        }
        let revocation = write.iter().find_map(|effect| self.revocation_for(effect, policy));
        if revocation.is_some() {
            mode = Mode::Sync;
            is_whole = false;
        }
        if mode == Mode::None {
            return None;
        }
        let kept = write.iter().filter(|effect| mode_of(effect) != Mode::None).cloned();
        let effects = if is_whole { write.clone() } else { kept.chain(revocation).collect() };
        let is_renewal = mode == Mode::Async && effects.iter().all(|effect| self.is_renewal(effect));
        Some(Durable { effects, mode, is_renewal })
    }

    /// A tenancy that holds both what persists and what does not would come back with only a part. Its client
    /// must not go on as if it had all, so the journal has it as revoked.
    fn revocation_for(&self, effect: &Effect, policy: &Policy) -> Option<Effect> {
        let Effect::Tenancy((), effect) = effect else { return None };
        let persists = |name: &Name| policy.mode_of(name) != Mode::None;
        let id = effect.holder()?;
        let new_persists = persists(effect.name()?);
        let is_mixed = self.tenancies.held_by(id).any(|name| persists(name) != new_persists);
        is_mixed.then_some(tenancy::Effect::Revoke(id).into())
    }

    /// Renews or ends the tenancies of a copy that goes on after its partition was lost. `may_be_stale` says that
    /// they may have taken locks or permits of which this copy does not know.
    pub(crate) fn resume_tenancies(&mut self, may_be_stale: bool, now: Moment) {
        for effect in self.tenancies.resumption(may_be_stale) {
            self.apply(&effect.into(), now, None);
        }
    }
}

impl Effect {
    /// What the journal gets in place of this effect of a whole copy.
    pub fn stored(self, policy: &Policy) -> Option<Self> {
        if self.mode(policy) != Mode::None {
            return Some(self);
        }
        let Self::Tenancy((), effect) = &self else { return None };
        if effect.name().is_none() { Some(self) } else { effect.holder().map(|id| tenancy::Effect::Revoke(id).into()) }
    }
}

impl Policy {
    /// The mode for the grant of a lock or permit that concerns these structures.
    pub(super) fn sync_if_any_persists<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Mode {
        if names.into_iter().any(|name| self.mode_of(name) != Mode::None) { Mode::Sync } else { Mode::None }
    }
}
