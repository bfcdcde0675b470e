//! What every copy of a partition knows of the transactions that span partitions.
//!
//! Each partition of such a transaction but one *prepares* its parts: it keeps their mutations, and holds their keys. The
//! last one, the *decider*, applies its own parts and keeps the *decision* in the same write. The others then finish. A
//! partition that hears nothing more asks the decider, so a transaction never depends on its coordinator's survival.
//!
//! Both are kept for each structure, so that they persist when it does. `parts.rs` checks and applies parts, and
//! `holds.rs` says which requests must wait.

mod holds;
mod parts;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{Attempt, Data, Decision, Kind, Moment, Mutation, Name, Part, PartitionId, Plain};
pub(crate) use holds::{Keys, Reach};
use serde::{Deserialize, Serialize};

use super::{Amount, Effects, Events, Footprint, Stored, Structure, StructureId, Structures, map, structure::copied};
use crate::settings::persistence::{Mode, Policy};

#[derive(Default)]
pub(super) struct Transactions {
    /// No structure's map is empty.
    prepared: BTreeMap<StructureId, BTreeMap<Attempt, Prepared>>,
    /// By the attempt, and then by the structure.
    decisions: BTreeMap<Attempt, Decided>,
    /// Names the attempt that was last finished or decided here. Its structure is kept only because an effect needs one.
    stamp: Option<(StructureId, u64)>,
    bytes: usize,
}

struct Prepared {
    since: Moment,
    read: BTreeSet<Data>,
    written: BTreeSet<Data>,
    mutations: Vec<Mutation>,
}

struct Decided {
    since: Moment,
    participants: Vec<PartitionId>,
    structures: BTreeSet<StructureId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Prepare {
        attempt: Attempt,
        read: Vec<Data>,
        mutations: Vec<Mutation>,
    },
    /// Drops what was prepared. If it commits, its mutations are other effects of the same write.
    Finish(Attempt),
    Decide {
        attempt: Attempt,
        participants: Vec<PartitionId>,
    },
    Forget(Attempt),
    /// Changes nothing. It makes the write that commits wait for the disks, as the other steps do.
    Commit,
    /// Carries the stamp in a snapshot, so that a backup can go on after a move.
    Stamp(u64),
}

/// What a coordinator has left unfinished in a partition.
#[derive(Debug, PartialEq)]
pub enum Unfinished {
    Prepared(Attempt),
    /// With the partitions that must finish it.
    Decided(Attempt, Vec<PartitionId>),
}

impl Structures {
    /// What has been prepared or decided here for at least this long.
    pub fn unfinished_transactions(&self, age: Duration, now: Moment) -> Vec<Unfinished> {
        let Transactions { prepared, decisions, .. } = &self.transactions;
        let prepared = prepared.values().flatten().filter(|(_, it)| now - it.since >= age).map(|(&attempt, _)| attempt);
        let decided = decisions.iter().filter(|(_, it)| now - it.since >= age);
        let decided = decided.map(|(&attempt, it)| Unfinished::Decided(attempt, it.participants.clone()));
        BTreeSet::from_iter(prepared).into_iter().map(Unfinished::Prepared).chain(decided).collect()
    }

    pub(crate) fn has_decided(&self, attempt: &Attempt) -> bool {
        self.transactions.decisions.contains_key(attempt)
    }

    pub(crate) fn preparation(attempt: Attempt, parts: &[Part]) -> impl Iterator<Item = super::Effect> {
        parts.iter().map(move |Part { structure, reads, mutations }| {
            let read = reads.iter().map(|(key, _)| key.clone()).collect();
            effect_on(structure, Effect::Prepare { attempt, read, mutations: mutations.clone() })
        })
    }

    /// The effects of parts that are committed with no preparation.
    pub(crate) fn commitment(&self, parts: &[Part], context: super::Context) -> Vec<super::Effect> {
        let effects = |Part { structure, mutations, .. }: &Part| {
            self.effects_of(structure, mutations, context).into_iter().chain([effect_on(structure, Effect::Commit)])
        };
        parts.iter().filter(|part| !part.mutations.is_empty()).flat_map(effects).collect()
    }

    /// How much a map will grow here if all that is prepared commits.
    pub(crate) fn prepared_growth(&self, name: &Name) -> Amount {
        let attempts = self.has_prepared().then(|| self.transactions.prepared.get(&StructureId::new(Kind::Map, name)));
        let growth = |mutation: &Mutation| match mutation {
            Mutation::Put { key, value, .. } => {
                self.growth_by(&[super::Effect::Map(name.clone(), map::put(key, value, None))])
            }
            _ => Amount::NONE,
        };
        attempts.flatten().into_iter().flat_map(BTreeMap::values).flat_map(|it| &it.mutations).map(growth).sum()
    }

    /// It changes whenever a transaction of several partitions takes effect here.
    pub(crate) fn stamp(&self) -> Data {
        Plain::I64(self.transactions.stamp.as_ref().map_or(0, |(_, stamp)| stamp.cast_signed())).into()
    }

    pub(crate) fn decision(decision: &Decision) -> impl Iterator<Item = super::Effect> {
        let decide = || Effect::Decide { attempt: decision.attempt, participants: decision.participants.clone() };
        decision.structures.iter().map(move |structure| effect_on(structure, decide()))
    }

    /// The effects that finish an attempt. There are none if it is finished already.
    pub(crate) fn finishing(&self, attempt: Attempt, commits: bool, context: super::Context) -> Vec<super::Effect> {
        let mut effects = Vec::new();
        for (structure, attempts) in &self.transactions.prepared {
            let Some(Prepared { mutations, .. }) = attempts.get(&attempt) else { continue };
            if commits {
                effects.extend(self.effects_of(structure, mutations, context));
            }
            effects.push(effect_on(structure, Effect::Finish(attempt)));
        }
        effects
    }

    pub(crate) fn forgetting(&self, attempt: Attempt) -> impl Iterator<Item = super::Effect> {
        let structures = self.transactions.decisions.get(&attempt).into_iter().flat_map(|it| &it.structures);
        structures.map(move |structure| effect_on(structure, Effect::Forget(attempt)))
    }
}

fn effect_on(structure: &StructureId, effect: Effect) -> super::Effect {
    super::Effect::Transaction(structure.clone(), Box::new(effect))
}

impl Structure for Transactions {
    type Key = StructureId;
    type Effect = Box<Effect>;

    fn apply(&mut self, id: &StructureId, effect: &Box<Effect>, now: Moment, _: Events<'_>) {
        match &**effect {
            Effect::Prepare { attempt, read, mutations } => {
                let prepared = Prepared {
                    since: now,
                    read: read.iter().cloned().collect(),
                    written: mutations.iter().map(Mutation::key).cloned().collect(),
                    mutations: mutations.clone(),
                };
                self.bytes += size_of_part(&prepared.read, mutations);
                let replaced = self.prepared.entry(id.clone()).or_default().insert(*attempt, prepared);
                self.bytes -= replaced.map_or(0, |it| size_of_part(&it.read, &it.mutations));
            }
            Effect::Finish(attempt) => {
                self.stamp = Some((id.clone(), stamp_of(attempt)));
                let Some(attempts) = self.prepared.get_mut(id) else { return };
                self.bytes -= attempts.remove(attempt).map_or(0, |it| size_of_part(&it.read, &it.mutations));
                if attempts.is_empty() {
                    self.prepared.remove(id);
                }
            }
            Effect::Decide { attempt, participants } => {
                self.stamp = Some((id.clone(), stamp_of(attempt)));
                let new = || Decided { since: now, participants: participants.clone(), structures: BTreeSet::new() };
                self.decisions.entry(*attempt).or_insert_with(new).structures.insert(id.clone());
            }
            Effect::Forget(attempt) => _ = self.decisions.remove(attempt),
            Effect::Commit => {}
            Effect::Stamp(stamp) => self.stamp = Some((id.clone(), *stamp)),
        }
    }

    fn snapshot(&self, _: Moment) -> Effects<Self> {
        let prepared = self.prepared.iter().flat_map(|(id, attempts)| {
            attempts.iter().map(move |(&attempt, Prepared { read, mutations, .. })| {
                (id, Effect::Prepare { attempt, read: read.iter().cloned().collect(), mutations: mutations.clone() })
            })
        });
        let decided = self.decisions.iter().flat_map(|(&attempt, Decided { participants, structures, .. })| {
            structures.iter().map(move |id| (id, Effect::Decide { attempt, participants: participants.clone() }))
        });
        let stamp = self.stamp.iter().map(|(id, stamp)| (id, Effect::Stamp(*stamp)));
        copied(prepared.chain(decided).chain(stamp).map(|(id, effect)| (id.clone(), Box::new(effect))))
    }

    /// Whatever is prepared when a backup reads the partition comes after that backup's cut.
    fn backup(&self, _: Moment) -> Effects<Self> {
        copied([])
    }

    fn items_in(_: &StructureId, _: &Box<Effect>) -> Option<(Kind, u64)> {
        None
    }

    /// A structure is not destroyed while any of its keys is held.
    fn destroy(&self, _: &StructureId) -> Vec<Box<Effect>> {
        Vec::new()
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        self.prepared.keys().map(|id| Stored { kind: id.kind, name: &id.name, bytes: 0 })
    }

    #[inline]
    fn footprint(&self) -> Footprint {
        Footprint { structures: self.prepared.len() + self.decisions.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Box<Effect>) -> usize {
        if let Effect::Prepare { read, mutations, .. } = &**effect { size_of_part(read, mutations) } else { 0 }
    }

    fn creates(&self, _: &StructureId, _: &Box<Effect>) -> bool {
        false
    }

    /// Room is found for the mutations themselves, so a full member still takes a transaction that only removes.
    fn growth(&self, _: &StructureId, _: &Box<Effect>) -> Amount {
        Amount::NONE
    }

    fn is_removal(effect: &Box<Effect>) -> bool {
        let adds = |mutation: &Mutation| matches!(mutation, Mutation::Put { .. } | Mutation::Add { .. });
        !matches!(&**effect, Effect::Prepare { mutations, .. } if mutations.iter().any(adds))
    }

    /// If one partition forgot its step in a power cut and another did not, the transaction would be half applied.
    fn mode_in(&self, _: &[super::Effect], id: &StructureId, effect: &Box<Effect>, policy: &Policy) -> Option<Mode> {
        (!matches!(**effect, Effect::Forget(_))).then(|| policy.sync_if_any_persists([&id.name]))
    }
}

/// The transaction's number is random, and the rest tells its attempts apart.
fn stamp_of(attempt: &Attempt) -> u64 {
    attempt.transaction.number ^ attempt.serial ^ u64::from(attempt.epoch) << 32
}

fn size_of_part<'a>(read: impl IntoIterator<Item = &'a Data>, mutations: &[Mutation]) -> usize {
    read.into_iter().map(Data::size_in_list).chain(mutations.iter().map(Mutation::size)).sum()
}
