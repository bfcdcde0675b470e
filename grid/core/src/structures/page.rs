//! The pages of a backup, and their restoring.
//!
//! A page is some effects of one partition's snapshot. The client that takes a backup only stores the pages and hands
//! them back, and a restore is an ordinary write of their effects.

use std::time::Duration;

use filbert_protocol::{Data, Kind, Moment, Name, Reply, Result, codec};

use super::{Effect, Plan, Structure, StructureId, Structures, atomics::Content};

/// Each restored page ends with an event of this source, which every subscriber is given as a gap. Locks have
/// no events, so it cannot be mistaken for a user's structure.
pub const RESTORE: StructureId = StructureId { kind: Kind::Lock, name: Name::new_inline("\0restore") };

pub fn encode(effects: Vec<Effect>) -> Data {
    codec::seal(&effects)
}

/// The structures that have data in a page, with how many items. A structure may come several times.
///
/// # Errors
/// The data is not a page of a partition, or is of a newer format.
pub fn items_in_page(page: &Data) -> Result<Vec<(StructureId, u64)>> {
    let items = |effect: &Effect| {
        let (kind, count) = effect.items()?;
        Some((StructureId::new(kind, effect.name()?), count))
    };
    Ok(codec::unseal::<Vec<Effect>>(page)?.iter().filter_map(items).collect())
}

impl Structures {
    /// The first page of a partition replaces what is there, so a restore that failed can be run again.
    pub(super) fn plan_restore(&self, page: Option<&Data>, is_first: bool, age: Duration) -> Plan<Effect> {
        let restored = match page.map(codec::unseal::<Vec<Effect>>).transpose() {
            Ok(effects) => effects.unwrap_or_default(),
            Err(error) => return Plan::fail(error),
        };
        let mut effects = Vec::new();
        if is_first {
            // An id generator never goes back, so that no id comes twice.
            let generators = self.atomics.snapshot(Moment::default()).filter(|(of, _)| of.kind == Kind::IdGenerator);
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
