//! Which requests a prepared transaction holds up.
//!
//! Its decider may have committed already. So a key that it writes can be neither read nor written until it is finished,
//! and a key that it has read cannot be written. A queue or list is held as a whole.

use filbert_protocol::{Data, KeyLockOp, Kind, Name, ParkOp, Part, ParticipantOp, Payload, Request, Route, UpkeepOp};

use super::{Prepared, StructureId, Structures};

/// What a request may read or change.
#[derive(Clone, Copy)]
pub(crate) struct Reach<'a> {
    pub kind: Kind,
    pub name: &'a Name,
    pub keys: Keys<'a>,
    pub writes: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Keys<'a> {
    One(&'a Data),
    Batch(Payload<'a>),
    All,
}

impl<'a> Reach<'a> {
    /// `None` if no transaction is ever in the request's way.
    pub(crate) fn of(request: &'a Request) -> Option<Self> {
        let whole = |kind, name| Some(Self { kind, name, keys: Keys::All, writes: true });
        match request {
            Request::Map(..) | Request::MultiMap(..) | Request::Set(..) | Request::Queue(..) | Request::List(..) => {}
            Request::KeyLock(_, KeyLockOp::Lock { .. }) | Request::Park(_, ParkOp::Park { .. }) => {}
            Request::Participant(_, op) if matches!(**op, ParticipantOp::Read { .. }) => {}
            Request::Upkeep(_, UpkeepOp::Destroy { structure }) => return whole(structure.kind, &structure.name),
            Request::Upkeep(_, UpkeepOp::RemoveEntries { map, .. }) => return whole(Kind::Map, map),
            _ => return None,
        }
        let description = request.describe();
        let keys = match (description.route, description.payload) {
            (Route::Key(key), _) | (_, Payload::Key(key)) => Keys::One(key),
            (_, batch @ (Payload::Keys(_) | Payload::Entries(_) | Payload::MultiEntries(_))) => Keys::Batch(batch),
            _ => Keys::All,
        };
        description.structure.map(|(kind, name)| Self { kind, name, keys, writes: !request.is_read() })
    }
}

impl Keys<'_> {
    /// Whether any of the keys that are named passes the test.
    pub(crate) fn any(self, test: impl Fn(&Data) -> bool) -> bool {
        match self {
            Self::One(key) => test(key),
            Self::Batch(Payload::Keys(keys)) => keys.iter().any(test),
            Self::Batch(Payload::Entries(entries)) => entries.iter().any(|(key, _)| test(key)),
            Self::Batch(Payload::MultiEntries(entries)) => entries.iter().any(|(key, _)| test(key)),
            Self::Batch(_) | Self::All => false,
        }
    }
}

impl Structures {
    #[inline]
    pub(crate) fn has_prepared(&self) -> bool {
        !self.transactions.prepared.is_empty()
    }

    pub(crate) fn is_held(&self, Reach { kind, name, keys, writes }: Reach<'_>) -> bool {
        let is_whole = matches!(keys, Keys::All) || matches!(kind, Kind::Queue | Kind::List);
        let holds = |Prepared { read, written, .. }: &Prepared| match is_whole {
            true => writes || !written.is_empty(),
            false => keys.any(|key| written.contains(key) || writes && read.contains(key)),
        };
        self.transactions.prepared.get(&StructureId::new(kind, name)).is_some_and(|it| it.values().any(holds))
    }

    /// Whether another transaction must finish before this part can be checked.
    pub(crate) fn holds_up(&self, Part { structure: StructureId { kind, name }, reads, mutations }: &Part) -> bool {
        let is_held = |key, writes| self.is_held(Reach { kind: *kind, name, keys: Keys::One(key), writes });
        self.has_prepared()
            && (reads.iter().any(|(key, _)| is_held(key, false)) || mutations.iter().any(|it| is_held(it.key(), true)))
    }

    /// Whether an entry must neither expire nor be evicted, because its key is locked or held.
    pub(in crate::structures) fn is_pinned(&self, map: &Name, key: &Data) -> bool {
        self.key_locks.of(Kind::Map, map).has(key)
            || self.has_prepared()
                && self.is_held(Reach { kind: Kind::Map, name: map, keys: Keys::One(key), writes: true })
    }
}
