//! Which members' catalog stores have been destroyed, and so which acknowledged writes must last.

use filbert::Receipt;

use super::Blueprint;
use crate::check::Time;

/// One life of a member's store: a directory until it is replaced, or a process without one.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Store {
    /// When a member first started on it.
    pub(super) began: Option<Time>,
    /// Its member has said that it is ready, so it has been filled.
    pub(super) is_whole: bool,
}

/// A keeper's word that it has a write.
#[derive(Clone, Copy, Debug)]
pub(super) struct Acknowledgement {
    /// `None` if a client cannot tell which it was.
    pub(super) keeper: Option<usize>,
    pub(super) called: Time,
    pub(super) receipt: Receipt,
}

#[derive(Clone, Default)]
pub(super) struct Stores {
    members: Vec<Member>,
    backups: u32,
    /// Whether the keepers that a receipt of `shared` counts are of one kind throughout.
    receipts_are_comparable: bool,
    destroyed_since_safe: u32,
    /// The last time that more stores had been destroyed than a shared write is promised to outlast.
    overrun: Option<Time>,
    /// The first time that no whole copy may have been left.
    pub(super) all_destroyed: Option<Time>,
}

#[derive(Clone, Default)]
struct Member {
    is_durable: bool,
    store: Store,
    last_destroyed: Option<Time>,
}

impl Stores {
    pub(super) fn new(blueprint: &Blueprint) -> Self {
        let Blueprint { roles, founders, .. } = blueprint;
        Self {
            members: roles.iter().map(|role| Member { is_durable: role.durable, ..Member::default() }).collect(),
            backups: blueprint.setting("backups").unwrap_or(1),
            // Keepers in memory count only until the first with a directory joins.
            receipts_are_comparable: roles.iter().position(|role| role.durable).is_none_or(|first| first < *founders),
            ..Self::default()
        }
    }

    pub(super) fn of(&mut self, member: usize) -> &mut Store {
        &mut self.members[member].store
    }

    /// The members whose stores have been used, and exist.
    pub(super) fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..self.members.len()).filter(|&member| self.members[member].store.began.is_some())
    }

    /// Destroys a member's store, and puts another in its place.
    pub(super) fn replace(&mut self, member: usize, store: Store, now: Time) {
        let counts = self.members[member].is_durable || self.members.iter().all(|member| !member.is_durable);
        let old = std::mem::replace(&mut self.members[member].store, store);
        self.members[member].last_destroyed = Some(now);
        self.destroyed_since_safe += u32::from(counts && old.began.is_some());
        let is_overrun = self.destroyed_since_safe > self.backups;
        if is_overrun {
            self.overrun = Some(now);
        }
        // Nobody waits for a keeper in memory that is cut off, so its copy is none to rely on.
        let is_left = |member: &Member| member.store.is_whole && (member.is_durable || !is_overrun);
        if !self.members.iter().any(is_left) {
            self.all_destroyed.get_or_insert(now);
        }
    }

    /// Every store is in a safe cluster, so each shared write has all its copies again.
    pub(super) fn note_safe(&mut self) {
        self.destroyed_since_safe = 0;
    }

    pub(super) fn lasts(&self, word: Acknowledgement) -> bool {
        let is_intact = |member: &Member| member.last_destroyed < Some(word.called);
        self.lasts_as_shared(word)
            || word.keeper.map_or_else(|| self.members.iter().all(is_intact), |keeper| is_intact(&self.members[keeper]))
    }

    pub(super) fn lasts_as_shared(&self, word: Acknowledgement) -> bool {
        word.receipt == Receipt::Shared && self.receipts_are_comparable && self.overrun < Some(word.called)
    }
}
