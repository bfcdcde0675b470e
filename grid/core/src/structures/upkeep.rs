//! A partition's part in work that spans structures: listing and destroying them, and listing and freeing their locks.
//!
//! Only members send these requests, on behalf of a client's request to the directory or of their own accord.

use filbert_protocol::{FencingToken, HeldLock, Kind, Name, Reply, UpkeepOp};

use super::{Effect, Plan, Structure, StructureId, Structures, key_locks, lock, tenancy};

// One partition's part in a listing of locks ends at either of these.
const LOCKS_LISTED: usize = 1000;
const LISTED_BYTES: usize = 64 << 10;

impl Structures {
    pub(super) fn plan_upkeep(&self, op: &UpkeepOp) -> Plan<Effect> {
        match op {
            UpkeepOp::List => Plan::read(Reply::Structures(self.list())),
            UpkeepOp::Destroy { structure } => Plan::write(Reply::Done, self.destruction(structure)),
            &UpkeepOp::Announce { ref structure, count, evicted } => {
                Plan::write(Reply::Done, [Effect::AllCleared { structure: structure.clone(), count, evicted }])
            }
            UpkeepOp::RemoveEntries { map, entries } => {
                let plan = self.maps.plan_removal(map, entries, self.key_locks.of(Kind::Map, map));
                plan.map(|effect| Effect::Map(map.clone(), effect))
            }
            UpkeepOp::Locks { name } => Plan::read(Reply::Locks(self.list_locks(name.as_deref()))),
            UpkeepOp::FreeLock { structure, token } => {
                let is_held = self.named_locks().any(|(held, by)| held == *structure && Some(by) == *token);
                let name = structure.name.clone();
                let effect = if structure.kind == Kind::Lock {
                    Effect::Lock(name, lock::Effect::Free)
                } else {
                    tenancy::Effect::Lock(name, None).into()
                };
                Plan::write(Reply::Flag(is_held), is_held.then_some(effect))
            }
            UpkeepOp::FreeKeys { clients } => {
                let held = self.key_locks.all().filter(|(_, _, lock)| clients.contains(&lock.client()));
                let freed = held.map(|(id, key, _)| Effect::KeyLock(id.clone(), key_locks::Effect::Free(key.clone())));
                Plan::write(Reply::Done, freed)
            }
        }
    }

    /// The locks and fenced locks that are held, without the locks on keys.
    fn named_locks(&self) -> impl Iterator<Item = (StructureId, FencingToken)> {
        let of = |kind| move |(name, token)| (StructureId::new(kind, name), token);
        self.locks.tokens().map(of(Kind::Lock)).chain(self.tenancies.tokens().map(of(Kind::FencedLock)))
    }

    fn list_locks(&self, name: Option<&str>) -> Vec<HeldLock> {
        let named = self.named_locks().map(|(structure, token)| (structure, None, Some(token)));
        let of_keys = self.key_locks.all().map(|(structure, key, _)| (structure.clone(), Some(key), None));
        let is_named =
            |it: &StructureId| name.is_none_or(|name| name == it.name || name == StructureId::given_name(&it.name));
        let mut listed = Vec::new();
        let mut bytes = 0;
        for (structure, key, token) in named.chain(of_keys).filter(|(it, ..)| is_named(it)).take(LOCKS_LISTED) {
            bytes += structure.name.len() + key.map_or(0, |key| key.size());
            listed.push(HeldLock { structure, key: key.map(|key| key.as_bytes().to_vec()), token });
            if bytes > LISTED_BYTES {
                break;
            }
        }
        listed
    }

    /// The structures that have data here, and those that clients have created. Like Hazelcast, this leaves out the
    /// structures in groups.
    fn list(&self) -> Vec<StructureId> {
        let is_internal = |name: &Name| {
            *name == StructureId::DIRECTORY
                || StructureId::is_event_journal(name)
                || StructureId::map_of_backlog(name).is_some()
                || StructureId::map_of_intents(name).is_some()
        };
        let stored = self.stored().filter(|it| !it.kind.is_grouped() && !is_internal(it.name));
        let created = self.sets.items(&StructureId::DIRECTORY).filter_map(|item| StructureId::of_item(&item));
        stored.map(|it| StructureId::new(it.kind, it.name)).chain(created).collect()
    }

    fn destruction(&self, id: &StructureId) -> Vec<Effect> {
        let mut effects = self.destroy_by_kind(id);
        effects.extend(self.key_locks.destroy(id).into_iter().map(|effect| Effect::KeyLock(id.clone(), effect)));
        if id.kind == Kind::Map {
            effects.extend(self.sequences.journal_destruction(&id.name));
        }
        effects.extend(id.kind.is_grouped().then(|| Effect::Tombstone(id.clone())));
        effects
    }
}
