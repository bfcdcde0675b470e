//! What of a write goes to the journal, and how soon.
//!
//! Most effects follow the mode of their structure's name. Locks and permits differ. To forget that one was taken
//! would give it two holders, so if it persists at all, it is synced. To keep one must not depend on a disk, so
//! renewals wait for none, and a tenancy is on disk only while it holds something that persists.

use std::sync::Arc;

use filbert_protocol::{Moment, Name};

use super::{Effect, Structures, key_locks, lock, map, tenancy};
use crate::settings::persistence::{Mode, Policy};

/// The part of a write that persists.
pub struct Durable {
    pub effects: Arc<[Effect]>,
    pub mode: Mode,
    /// It only puts deadlines off, and is left out while the disk is full.
    pub(crate) is_renewal: bool,
}

impl Structures {
    /// It must be asked before the write is applied.
    pub(crate) fn durable_part(&self, write: &Arc<[Effect]>, policy: &Policy) -> Option<Durable> {
        let mode_of = |effect: &Effect| self.mode_in(write, effect, policy);
        let (mut mode, mut is_whole) = (Mode::None, true);
        for own in write.iter().map(mode_of) {
            mode = mode.max(own);
            is_whole &= own != Mode::None;
        }
        let revocation = write.iter().find_map(|effect| self.revocation_for(effect, policy));
        if revocation.is_some() {
            (mode, is_whole) = (Mode::Sync, false);
        }
        if mode == Mode::None {
            return None;
        }
        let kept = write.iter().filter(|effect| mode_of(effect) != Mode::None).cloned();
        let effects = if is_whole { write.clone() } else { kept.chain(revocation).collect() };
        let is_renewal = mode == Mode::Async && effects.iter().all(|effect| self.is_renewal(effect));
        Some(Durable { effects, mode, is_renewal })
    }

    fn mode_in(&self, write: &[Effect], effect: &Effect, policy: &Policy) -> Mode {
        let persists = |name: &Name| policy.mode_of(name) != Mode::None;
        let is_synced = match effect {
            Effect::Lock(..) if self.is_renewal(effect) => return effect.mode(policy).min(Mode::Async),
            Effect::Lock(name, lock::Effect::Hold { .. }) => persists(name),
            Effect::KeyLock(structure, key_locks::Effect::Hold(..)) => persists(&structure.name),
            Effect::Tenancy(tenancy::Effect::End(id)) => self.tenancies.held_by(*id).any(persists),
            Effect::Tenancy(tenancy::Effect::Lease(..) | tenancy::Effect::Receipt(..)) => {
                write.iter().filter_map(Effect::name).any(persists)
            }
            Effect::Tenancy(_) => effect.name().is_some_and(persists),
            _ => return effect.mode(policy),
        };
        if is_synced { Mode::Sync } else { Mode::None }
    }

    fn is_renewal(&self, effect: &Effect) -> bool {
        match effect {
            Effect::Lock(name, lock::Effect::Hold { token, .. }) => self.locks.token_of(name) == Some(*token),
            Effect::Map(_, map::Effect::Touch { .. }) => true,
            _ => false,
        }
    }

    /// A tenancy that holds both what persists and what does not would come back with only a part. Its client
    /// must not go on as if it had all, so the journal has it as revoked.
    fn revocation_for(&self, effect: &Effect, policy: &Policy) -> Option<Effect> {
        let Effect::Tenancy(effect) = effect else { return None };
        let persists = |name: &Name| policy.mode_of(name) != Mode::None;
        let (id, taken) = (effect.holder()?, persists(effect.name()?));
        let is_mixed = self.tenancies.held_by(id).any(|name| persists(name) != taken);
        is_mixed.then_some(Effect::Tenancy(tenancy::Effect::Revoke(id)))
    }

    /// Decides on the tenancies of a copy that goes on after its partition was lost. `may_be_stale` says that they
    /// may have taken more than it knows of.
    pub(crate) fn resume_tenancies(&mut self, may_be_stale: bool, now: Moment) {
        for effect in self.tenancies.resumption(may_be_stale) {
            self.apply(&Effect::Tenancy(effect), now, None);
        }
    }
}

impl Effect {
    /// What the journal gets in place of this effect of a whole copy.
    pub fn stored(self, policy: &Policy) -> Option<Self> {
        match &self {
            _ if self.mode(policy) != Mode::None => Some(self),
            Self::Tenancy(effect) if effect.name().is_none() => Some(self),
            Self::Tenancy(effect) => effect.holder().map(|id| Self::Tenancy(tenancy::Effect::Revoke(id))),
            _ => None,
        }
    }
}
