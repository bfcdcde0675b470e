//! What a kind of structure must provide.
//!
//! A method has a default only where that default can lose no data. Everything else is required, so that a new
//! structure does not compile until it can be moved, stored, backed up, listed, counted and destroyed.

use std::{iter, time::Duration};

use filbert_protocol::{Kind, Moment, Name};

use super::{Amount, Context, Effect, Events, Footprint, KeyLocks, Plan, StructureId, footprint};
use crate::settings::persistence::{Mode, Policy};

/// The state of all of a partition's structures of one kind, or of several kinds that store the same thing.
pub(super) trait Structure: Default {
    /// Says which of the structures an effect is for.
    type Key: Key;
    /// A change to one structure. Journals and backups store it, so its layout is frozen, and its enums grow only at
    /// their ends.
    type Effect;

    /// Whether the effects go to the journal when their structure's name persists.
    const PERSISTS: bool = true;
    /// Whether what has run out may wait behind the leases of other structures. A lease may not, since callers are
    /// waiting for its end.
    const EXPIRES_LAZILY: bool = false;

    /// Carries out an effect. It may come from a damaged file, so it must never cause a panic.
    fn apply(&mut self, key: &Self::Key, effect: &Self::Effect, now: Moment, events: Events<'_>);

    /// The effects that rebuild the present state from nothing, less whatever travels as [`Items`](super::Items).
    /// They are read later, outside the partition's lock.
    fn snapshot(&self, now: Moment) -> Effects<Self>;

    /// The snapshot for a backup, which is restored when all of today's clients are gone.
    fn backup(&self, now: Moment) -> Effects<Self> {
        self.snapshot(now)
    }

    /// How many items an effect of a backup stands for, and of which kind of structure. `None` if users see no item.
    fn items_in(key: &Self::Key, effect: &Self::Effect) -> Option<(Kind, u64)>;

    /// The effects that destroy one structure.
    fn destroy(&self, id: &StructureId) -> Vec<Self::Effect>;

    /// The structures in which users have stored data. The directory lists them, and a member does not leave with
    /// their only copy.
    fn stored(&self) -> impl Iterator<Item = Stored<'_>>;

    /// The memory in use. It is read after every effect, so it must be kept up to date and not added up.
    fn footprint(&self) -> Footprint;

    /// About how many bytes an effect holds on the heap.
    fn effect_size(effect: &Self::Effect) -> usize;

    /// Whether the effect would add to [`Footprint::structures`].
    fn creates(&self, key: &Self::Key, effect: &Self::Effect) -> bool;

    /// How much the effect would add. A member that is full refuses a write unless this is nothing.
    fn growth(&self, key: &Self::Key, effect: &Self::Effect) -> Amount {
        Amount::bytes(Self::effect_size(effect) + usize::from(self.creates(key, effect)) * footprint::STRUCTURE)
    }

    /// The name of the structure that an effect changes, which decides whether the effect persists.
    fn name_of<'a>(key: &'a Self::Key, _effect: &'a Self::Effect) -> Option<&'a Name> {
        key.name()
    }

    /// When an effect of this write must reach the disk, if not as its name says. See [`durability`](super::durability).
    fn mode_in(&self, _write: &[Effect], _key: &Self::Key, _effect: &Self::Effect, _policy: &Policy) -> Option<Mode> {
        None
    }

    /// Whether the effect only puts off a deadline.
    fn is_renewal(&self, _key: &Self::Key, _effect: &Self::Effect) -> bool {
        false
    }

    /// Whether the effect only takes data away. A full disk takes such a write, since that is how it is emptied.
    fn is_removal(_effect: &Self::Effect) -> bool {
        false
    }

    /// The earliest deadline. A structure that has deadlines implements this and the next two methods.
    fn next_deadline(&self) -> Option<Moment> {
        None
    }

    /// The effects that remove what has run out, the earliest first.
    fn expired(&self, _now: Moment) -> impl Iterator<Item = (Self::Key, Self::Effect)> {
        iter::empty()
    }

    /// Takes `age` off the time that an effect of a snapshot has left.
    fn age(_effect: &mut Self::Effect, _age: Duration) {}
}

/// A [`Structure`] that serves one type of operation.
pub(super) trait Planner<Op>: Structure {
    /// Decides what the operation answers and changes.
    fn plan(&self, name: &Name, op: &Op, context: Context, locks: &KeyLocks) -> Plan<Self::Effect>;
}

/// Effects with their keys, which do not borrow the state that they came from.
pub(super) type Effects<S> = Box<dyn Iterator<Item = (<S as Structure>::Key, <S as Structure>::Effect)> + Send>;

/// Makes [`Effects`] of a small state, by copying all of it at once.
pub(super) fn copied<T: Send + 'static>(effects: impl IntoIterator<Item = T>) -> Box<dyn Iterator<Item = T> + Send> {
    Box::new(Vec::from_iter(effects).into_iter())
}

/// A structure in which a user has stored data.
pub(super) struct Stored<'a> {
    pub kind: Kind,
    pub name: &'a Name,
    /// About how large the data is in a snapshot.
    pub bytes: usize,
}

/// The part of a structure's identity that its effects carry.
pub(super) trait Key {
    fn of(kind: Kind, name: &Name) -> Self;

    fn name(&self) -> Option<&Name>;
}

/// For the state of one kind.
impl Key for Name {
    fn of(_: Kind, name: &Name) -> Self {
        name.clone()
    }

    fn name(&self) -> Option<&Name> {
        Some(self)
    }
}

/// For the state of several kinds.
impl Key for StructureId {
    fn of(kind: Kind, name: &Name) -> Self {
        Self::new(kind, name)
    }

    fn name(&self) -> Option<&Name> {
        Some(&self.name)
    }
}

/// For effects that name their structures themselves.
impl Key for () {
    fn of(_: Kind, _: &Name) -> Self {}

    fn name(&self) -> Option<&Name> {
        None
    }
}
