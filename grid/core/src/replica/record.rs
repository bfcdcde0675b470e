//! What the journal holds of a partition, and how a copy is made of that at a start.
//!
//! The journal is told what a follower is told: whole copies, which here are *bases*, and the writes
//! that come after them. Only the effects on persistent structures are kept.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Moment, PartitionId, codec, codec::Malformed};
use serde::{Deserialize, Serialize};

use super::{
    contents::Contents,
    message::Write,
    timeline::{EarlierBoot, Timeline},
};
use crate::{
    cluster::{Fidelity, Position},
    settings::persistence::PolicyId,
    structures::{Effect, Structures},
};

/// Times are readings of the copy's [`Timeline`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    Write(Write, Duration),
    /// A base begins, and one that has not ended never will. Writes may come between its parts.
    Begin(Box<Base>),
    Part(Arc<[Effect]>, Duration),
    End,
    /// The copy has changed in a way that was not recorded. Later writes belong to the next base.
    Lapse,
    /// The timeline of the records that follow, or a correction of its origin.
    Timeline(Timeline),
    /// The copy was revived after a reboot, when its own timeline stood at `then` and this one at `now`.
    Resume {
        then: Duration,
        now: Duration,
        timeline: Timeline,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Base {
    pub position: Position,
    pub fidelity: Fidelity,
    /// By which it and the writes after it are chosen. `None` if no writes follow it.
    pub policy: Option<PolicyId>,
    /// If there are any, it starts from the items of the copy before, less these.
    pub removals: Option<Arc<[Effect]>>,
}

/// Every partition's copy, as far as the journal has been read.
pub struct Recovery {
    copies: Vec<Recovering>,
    now: Moment,
    boot: u64,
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
    /// That of its entries' deadlines, and the last reading of it.
    timeline: Timeline,
    last: Moment,
}

impl Recovery {
    pub fn new(now: Moment, boot: u64) -> Self {
        Self { copies: PartitionId::all().map(|_| Recovering::default()).collect(), now, boot }
    }

    /// The copy stays as it is until the next base. It is then old, but it is not wrong.
    fn stop(&mut self, partition: PartitionId, fidelity: Fidelity) {
        let Recovering { whole, next } = &mut self.copies[partition.index()];
        (whole.fidelity, whole.policy, *next) = (whole.fidelity.min(fidelity), None, None);
    }

    pub fn into_contents(self) -> impl Iterator<Item = Contents> {
        let Self { copies, now, boot } = self;
        copies.into_iter().map(move |Recovering { whole, .. }| {
            let Stored { structures, position, fidelity, policy, timeline, last } = whole;
            let is_earlier = structures.has_timers() && (timeline.boot != boot || last > now);
            let mut contents = Contents::stored(structures, (position, fidelity), policy);
            contents.earlier_boot = is_earlier.then_some(EarlierBoot { timeline, last });
            contents
        })
    }
}

impl Recovery {
    /// Takes the next record of a partition.
    pub fn record(&mut self, partition: PartitionId, bytes: &[u8]) -> Result<(), Malformed> {
        let Recovering { whole, next } = &mut self.copies[partition.index()];
        match codec::decode(bytes)? {
            Record::Write(write, at) => {
                whole.follow(&write, at, self.now);
                next.iter_mut().for_each(|(_, since)| since.push((write.clone(), at)));
            }
            Record::Begin(base) => *next = Some((whole.successor(*base), Vec::new())),
            Record::Part(effects, at) => next.iter_mut().for_each(|(base, _)| base.apply(&effects, at, self.now)),
            Record::End => {
                let Some((base, since)) = next.take() else { return Ok(()) };
                *whole = base;
                since.iter().for_each(|(write, at)| whole.follow(write, *at, self.now));
            }
            Record::Lapse => self.stop(partition, Fidelity::Partial),
            Record::Timeline(timeline) => {
                whole.adopt(timeline);
                next.iter_mut().for_each(|(base, _)| base.adopt(timeline));
            }
            Record::Resume { then, now, timeline } => {
                *next = None;
                // After damage, the copy at hand may be an older one than was revived.
                if whole.policy.is_some() {
                    whole.structures.move_timers(Moment(then), Moment(now));
                    (whole.timeline, whole.last) = (timeline, Moment(now));
                }
            }
        }
        Ok(())
    }

    /// Notes that records of a partition may be missing here.
    pub fn gap(&mut self, partition: PartitionId) {
        self.stop(partition, Fidelity::Damaged);
    }
}

impl Default for Stored {
    fn default() -> Self {
        let (structures, position, policy, timeline, last) = Default::default();
        Self { structures, position, fidelity: Fidelity::Partial, policy: Some(policy), timeline, last }
    }
}

impl Stored {
    fn successor(&self, Base { position, fidelity, policy, removals }: Base) -> Self {
        let Some(removals) = removals else { return Self { position, fidelity, policy, ..Self::default() } };
        let structures = self.structures.items_less(&removals);
        match self.policy {
            Some(_) => Self { structures, position, fidelity, policy, ..*self },
            // What it builds on has been damaged since. It mixes two states, and claims only the older.
            None => Self { structures, fidelity: Fidelity::Damaged, ..*self },
        }
    }

    /// Deadlines of another boot stay on its timeline, until the copy is resumed or replaced.
    fn adopt(&mut self, timeline: Timeline) {
        if timeline.boot == self.timeline.boot {
            self.timeline = timeline;
        } else if !self.structures.has_timers() {
            (self.timeline, self.last) = (timeline, Moment::default());
        }
    }

    fn follow(&mut self, write: &Write, at: Duration, now: Moment) {
        if self.policy.is_some_and(|policy| policy != PolicyId::default()) && write.position > self.position {
            self.apply(&write.effects, at, now);
            self.position = write.position;
        }
    }

    /// Entries keep their deadlines. Leases begin again, since their holders could not renew them meanwhile.
    fn apply(&mut self, effects: &[Effect], at: Duration, now: Moment) {
        let then = Moment(at);
        self.last = self.last.max(then);
        for effect in effects {
            self.structures.apply(effect, if matches!(effect, Effect::Map(..)) { then } else { now }, None);
        }
        while self.structures.free_some() {}
    }
}
