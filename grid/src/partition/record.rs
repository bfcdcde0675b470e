//! What the journal holds of a partition, and how a copy is made of that at a start.
//!
//! The journal is told what a follower is told: whole copies, which here are *bases*, and the writes
//! that come after them. Only the effects on persistent structures are kept.

use std::{sync::Arc, time::Duration};

use filbert_protocol::PartitionId;
use serde::{Deserialize, Serialize};

use super::{contents::Contents, message::Write};
use crate::{
    cluster::{Fidelity, Position},
    codec::{self, Malformed},
    env::Moment,
    journal,
    persistence::PolicyId,
    structures::{Effect, Structures},
};

/// Times are the wall clock's, since a monotonic one means nothing after a restart.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Record {
    Write(Write, Duration),
    /// A base begins, and one that has not ended never will. Writes may come between its parts.
    Begin(Box<Base>),
    Part(Arc<[Effect]>, Duration),
    End,
    /// The copy has changed in a way that was not recorded. Later writes belong to the next base.
    Lapse,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Base {
    pub(super) position: Position,
    pub(super) fidelity: Fidelity,
    /// By which it and the writes after it are chosen. `None` if no writes follow it.
    pub(super) policy: Option<PolicyId>,
    /// If there are any, it starts from the items of the copy before, less these.
    pub(super) removals: Option<Arc<[Effect]>>,
}

/// Every partition's copy, as far as the journal has been read.
pub(crate) struct Recovery {
    copies: Vec<Recovering>,
    clock: Clock,
}

#[derive(Clone, Copy)]
struct Clock {
    now: Moment,
    wall: Duration,
}

#[derive(Default)]
struct Recovering {
    whole: Stored,
    /// A base that has not ended, and the writes since it began.
    next: Option<(Stored, Vec<(Write, Duration)>)>,
}

struct Stored {
    structures: Structures,
    position: Position,
    fidelity: Fidelity,
    policy: Option<PolicyId>,
}

impl Recovery {
    pub(crate) fn new(now: Moment, wall: Duration) -> Self {
        Self { copies: PartitionId::all().map(|_| Recovering::default()).collect(), clock: Clock { now, wall } }
    }

    /// The copy stays as it is until the next base. It is then old, but it is not wrong.
    fn stop(&mut self, partition: PartitionId, fidelity: Fidelity) {
        let Recovering { whole, next } = &mut self.copies[partition.index()];
        (whole.fidelity, whole.policy, *next) = (whole.fidelity.min(fidelity), None, None);
    }

    pub(super) fn into_contents(self) -> impl Iterator<Item = Contents> {
        self.copies.into_iter().map(
            |Recovering { whole: Stored { structures, position, fidelity, policy }, .. }| {
                Contents::stored(structures, (position, fidelity), policy)
            },
        )
    }
}

impl journal::Replay for Recovery {
    fn record(&mut self, partition: PartitionId, bytes: &[u8]) -> Result<(), Malformed> {
        let Recovering { whole, next } = &mut self.copies[partition.index()];
        match codec::decode(bytes)? {
            Record::Write(write, at) => {
                whole.follow(&write, at, self.clock);
                next.iter_mut().for_each(|(_, since)| since.push((write.clone(), at)));
            }
            Record::Begin(base) => *next = Some((whole.successor(*base), Vec::new())),
            Record::Part(effects, at) => next.iter_mut().for_each(|(base, _)| base.apply(&effects, at, self.clock)),
            Record::End => {
                let Some((base, since)) = next.take() else { return Ok(()) };
                *whole = base;
                since.iter().for_each(|(write, at)| whole.follow(write, *at, self.clock));
            }
            Record::Lapse => self.stop(partition, Fidelity::Partial),
        }
        Ok(())
    }

    fn gap(&mut self, partition: PartitionId) {
        self.stop(partition, Fidelity::Damaged);
    }
}

impl Default for Stored {
    fn default() -> Self {
        let (structures, position, policy) = Default::default();
        Self { structures, position, fidelity: Fidelity::Partial, policy: Some(policy) }
    }
}

impl Stored {
    fn successor(&self, Base { position, fidelity, policy, removals }: Base) -> Self {
        match removals {
            None => Self { structures: Structures::default(), position, fidelity, policy },
            Some(removals) => {
                let structures = self.structures.items_less(&removals);
                match self.policy {
                    Some(_) => Self { structures, position, fidelity, policy },
                    // What it builds on has been damaged since. It mixes two states, and claims only the older.
                    None => Self { structures, position: self.position, fidelity: Fidelity::Damaged, policy: None },
                }
            }
        }
    }

    fn follow(&mut self, write: &Write, at: Duration, clock: Clock) {
        if self.policy.is_some_and(|policy| policy != PolicyId::default()) && write.position > self.position {
            self.apply(&write.effects, at, clock);
            self.position = write.position;
        }
    }

    /// Entries' timers have run on. Leases begin again, since none may end early because of a wall clock.
    fn apply(&mut self, effects: &[Effect], at: Duration, Clock { now, wall }: Clock) {
        let then = Moment(now.0.saturating_sub(wall.saturating_sub(at)));
        for effect in effects {
            self.structures.apply(effect, if matches!(effect, Effect::Map(..)) { then } else { now }, None);
        }
        while self.structures.free_some() {}
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check::<Record>("journal-record");
}
