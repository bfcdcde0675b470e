//! A page of a backup: some effects, which only members can read.

use std::time::Duration;

use filbert_protocol::{Data, Kind, Name, Reply, Result, Structure, codec};

use super::{Effect, Plan, Structures, atomics::Content, map, sequence, tenancy};

/// Each restored page ends with an event of this source, which every subscriber is given as a gap. No lock has
/// events of its own.
pub const RESTORE: Structure = Structure { kind: Kind::Lock, name: Name::new_inline("\0restore") };

pub fn encode(effects: Vec<Effect>) -> Data {
    codec::seal(&effects)
}

/// The structures that have data in a page, with how many items. One may come several times.
///
/// # Errors
/// It is no page of a partition, or is of a newer format.
pub fn items_in_page(page: &Data) -> Result<Vec<(Structure, u64)>> {
    let items = |effect| match effect {
        Effect::Map(name, map::Effect::Load(run)) => Some((Kind::Map, name, run.entries().count() as u64)),
        Effect::Map(name, _) => Some((Kind::Map, name, 1)),
        Effect::MultiMap(name, _) => Some((Kind::MultiMap, name, 1)),
        Effect::Set(name, _) if name != Structure::DIRECTORY => Some((Kind::Set, name, 1)),
        Effect::Sequence(_, sequence::Effect::Reframe(_)) => None,
        Effect::Sequence(of, _) | Effect::Atomic(of, _) if of.kind != Kind::IdGenerator => Some((of.kind, of.name, 1)),
        Effect::Latch(name, _) => Some((Kind::Latch, name, 1)),
        Effect::Tenancy(tenancy::Effect::Semaphore(name, _)) => Some((Kind::Semaphore, name, 1)),
        _ => None,
    };
    let effects = codec::unseal::<Vec<Effect>>(page)?.into_iter();
    Ok(effects.filter_map(items).map(|(kind, name, count)| (Structure { kind, name }, count)).collect())
}

impl Structures {
    /// The first page of a partition replaces what is there, so a restore can begin it again.
    pub(super) fn plan_restore(&self, page: Option<&Data>, is_first: bool, age: Duration) -> Plan<Effect> {
        let restored = match page.map(codec::unseal::<Vec<Effect>>).transpose() {
            Ok(effects) => effects.unwrap_or_default(),
            Err(error) => return Plan::fail(error),
        };
        let mut effects = Vec::new();
        if is_first {
            // An id generator never goes back, so that no id comes twice.
            let generators = self.atomics.snapshot().filter(|(of, _)| of.kind == Kind::IdGenerator);
            effects.push(Effect::Wipe);
            effects.extend(generators.map(|(of, next)| Effect::Atomic(of, next)));
        }
        effects.extend(restored.into_iter().filter(|it| !self.repeats_ids(it)).map(|effect| effect.aged(age)));
        effects.push(Effect::AllCleared { structure: RESTORE, count: 0, evicted: false });
        Plan::write(Reply::Done, effects)
    }

    fn repeats_ids(&self, effect: &Effect) -> bool {
        let Effect::Atomic(of, Some(Content::Number(next))) = effect else { return false };
        of.kind == Kind::IdGenerator && *next < self.atomics.number(of.kind, &of.name)
    }
}
