//! A partition's part in work that concerns structures of any kind.

use filbert_protocol::{FencingToken, HeldLock, Kind, MultiMapOp, Name, Reply, SetOp, Structure, UpkeepOp};

use super::{Effect, Plan, Structures, key_locks::Held, latch, lock, sequence::Sequence, tenancy};

/// Bounds of one partition's part in a listing of locks.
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
                let is_held = self.whole_locks().any(|(held, by)| held == *structure && Some(by) == *token);
                let effect = match structure.kind {
                    Kind::Lock => Effect::Lock(structure.name.clone(), lock::Effect::Free),
                    _ => Effect::Tenancy(tenancy::Effect::Lock(structure.name.clone(), None)),
                };
                Plan::write(Reply::Flag(is_held), is_held.then_some(effect))
            }
            UpkeepOp::FreeKeys { clients } => {
                let freed = self.key_locks.free(|_, client| clients.contains(&client));
                Plan::write(Reply::Done, freed.map(|(structure, effect)| Effect::KeyLock(structure, effect)))
            }
        }
    }

    fn whole_locks(&self) -> impl Iterator<Item = (Structure, FencingToken)> {
        let of = |kind| move |(name, token)| (Structure::new(kind, name), token);
        self.locks.tokens().map(of(Kind::Lock)).chain(self.tenancies.tokens().map(of(Kind::FencedLock)))
    }

    fn list_locks(&self, name: Option<&str>) -> Vec<HeldLock> {
        let whole = self.whole_locks().map(|(structure, token)| (structure, None, Some(token)));
        let of_keys = self.key_locks.all().map(|(structure, key, _)| (structure.clone(), Some(key), None));
        let is_named =
            |it: &Structure| name.is_none_or(|name| name == it.name || name == Structure::given_name(&it.name));
        let (mut listed, mut bytes) = (Vec::new(), 0);
        for (structure, key, token) in whole.chain(of_keys).filter(|(it, ..)| is_named(it)).take(LOCKS_LISTED) {
            bytes += structure.name.len() + key.map_or(0, |key| key.size());
            listed.push(HeldLock { structure, key: key.map(|key| key.as_bytes().to_vec()), token });
            if bytes > LISTED_BYTES {
                break;
            }
        }
        listed
    }

    /// Hazelcast does not list the structures in groups.
    fn list(&self) -> Vec<Structure> {
        let is_listed = |it: &&Structure| !it.kind.is_grouped() && it.kind != Kind::IdGenerator;
        let of = |kind| move |name: &Name| Structure::new(kind, name);
        let maps = self.maps.names().map(of(Kind::Map)).chain(self.multimaps.names().map(of(Kind::MultiMap)));
        let sets = self.sets.names().filter(|name| **name != Structure::DIRECTORY).map(of(Kind::Set));
        let whole = self.sequences.structures().chain(self.atomics.structures()).filter(is_listed);
        let created = self.sets.items(&Structure::DIRECTORY).filter_map(|item| Structure::of_item(&item));
        maps.chain(sets).chain(whole.cloned()).chain(created).collect()
    }

    fn destruction(&self, structure: &Structure) -> Vec<Effect> {
        let (Structure { kind, name }, unlocked) = (structure.clone(), Held::default());
        let plan = match kind {
            Kind::Map => self.maps.plan_clear(&name, unlocked).map(|it| Effect::Map(name.clone(), it)),
            Kind::MultiMap => {
                self.multimaps.plan(&name, &MultiMapOp::Clear, unlocked).map(|it| Effect::MultiMap(name.clone(), it))
            }
            Kind::Set => self.sets.plan(&name, &SetOp::Clear, 0).map(|it| Effect::Set(name.clone(), it)),
            Kind::Queue | Kind::List | Kind::Ringbuffer => self.plan_sequence(kind, &name, Sequence::destroy),
            Kind::Counter | Kind::Long | Kind::Reference => {
                Plan::write(Reply::Done, [Effect::Atomic(structure.clone(), None)])
            }
            Kind::FencedLock => Plan::write(Reply::Done, [Effect::Tenancy(tenancy::Effect::Lock(name, None))]),
            Kind::Semaphore => Plan::write(Reply::Done, [Effect::Tenancy(tenancy::Effect::Semaphore(name, None))]),
            Kind::Latch => Plan::write(Reply::Done, [Effect::Latch(name, latch::Effect::Drop)]),
            // An id generator keeps its place, so that no id comes twice. The others have no data here.
            Kind::IdGenerator | Kind::Topic | Kind::ReliableTopic | Kind::Lock | Kind::Catalog => {
                Plan::read(Reply::Done)
            }
        };
        let freed = self.key_locks.free(|of, _| of == structure).map(|(of, effect)| Effect::KeyLock(of, effect));
        let tombstone = kind.is_grouped().then(|| Effect::Tombstone(structure.clone()));
        plan.effects.into_iter().chain(freed).chain(tombstone).collect()
    }
}
