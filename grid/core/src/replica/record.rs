//! What the journal holds of a partition, and how a member rebuilds its copy from that when it starts.
//!
//! The journal is told what a follower is told: whole copies, which here are *bases*, and the writes that come after
//! them. Only the effects on persistent structures are kept. A base counts only once it has ended, so a crash in the
//! middle of one leaves the copy before it, with all its writes.
//!
//! These types are stored, so their layout is frozen, and [`Record`] grows only at its end.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Moment, PartitionId, codec, codec::Malformed};
use serde::{Deserialize, Serialize};

use super::{
    contents::Contents,
    timeline::{EarlierBoot, Timeline},
};
use crate::{
    cluster::{Fidelity, Holding, Position},
    settings::persistence::PolicyId,
    structures::{Effect, Structures},
};

/// What persists of one write.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub position: Position,
    pub effects: Arc<[Effect]>,
}

/// Times are readings of the copy's [`Timeline`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    Write(Write, Duration),
    /// A base begins. An earlier one that has not ended is given up. Writes may come between its parts.
    Begin(Box<Base>),
    Part(Arc<[Effect]>, Duration),
    End,
    /// The copy has changed in a way that was not recorded. Later writes belong to the next base.
    Lapse,
    /// The timeline of the records that replay, or a correction of its origin.
    Timeline(Timeline),
    /// The copy was revived after a reboot, when its own timeline stood at `then` and this one at `now`.
    Resume {
        then: Duration,
        now: Duration,
        timeline: Timeline,
    },
    /// The disk was full, so reads of max-idle entries went unrecorded. This holds until a base replaces the items.
    TouchesSkipped,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Base {
    pub position: Position,
    pub fidelity: Fidelity,
    /// The policy that chose its effects, and those of the writes after it. `None` if no writes replay it.
    pub policy: Option<PolicyId>,
    /// With `Some`, the base starts from the items of the copy before it, less these.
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
    next: Option<NextBase>,
}

/// A base that has not ended yet.
struct NextBase {
    copy: Stored,
    /// The writes since it began, each with its time.
    writes: Vec<(Write, Duration)>,
}

struct Stored {
    structures: Structures,
    position: Position,
    fidelity: Fidelity,
    /// `None` if later writes do not apply to this copy.
    policy: Option<PolicyId>,
    /// The timeline of its entries' deadlines.
    timeline: Timeline,
    /// The last reading of that timeline.
    last: Moment,
    /// Some of its max-idle entries may have been read later than it knows.
    lacks_touches: bool,
}

impl Recovery {
    pub fn new(now: Moment, boot: u64) -> Self {
        Self { copies: PartitionId::all().map(|_| Recovering::default()).collect(), now, boot }
    }

    /// Applies no more writes to the partition's copy until the next base. The copy is then old, but not wrong.
    fn stop(&mut self, partition: PartitionId, fidelity: Fidelity) {
        let Recovering { whole, next } = &mut self.copies[partition.index()];
        whole.fidelity = whole.fidelity.min(fidelity);
        whole.policy = None;
        *next = None;
    }

    pub fn into_contents(self) -> impl Iterator<Item = Contents> {
        let Self { copies, now, boot } = self;
        copies.into_iter().map(move |Recovering { whole, .. }| {
            let Stored { structures, position, fidelity, policy, timeline, last, lacks_touches } = whole;
            let is_earlier = structures.has_timers() && (timeline.boot != boot || last > now);
            let mut contents = Contents::stored(structures, Holding { position, fidelity }, policy);
            contents.earlier_boot = is_earlier.then_some(EarlierBoot { timeline, last });
            contents.lacks_touches = lacks_touches;
            contents
        })
    }

    /// Takes the next record of a partition.
    pub fn record(&mut self, partition: PartitionId, bytes: &[u8]) -> Result<(), Malformed> {
        let Recovering { whole, next } = &mut self.copies[partition.index()];
        match codec::decode(bytes)? {
            Record::Write(write, at) => {
                whole.replay(&write, at, self.now);
                next.iter_mut().for_each(|next| next.writes.push((write.clone(), at)));
            }
            Record::Begin(base) => *next = Some(NextBase { copy: whole.successor(*base), writes: Vec::new() }),
            Record::Part(effects, at) => next.iter_mut().for_each(|next| next.copy.apply(&effects, at, self.now)),
            Record::End => {
                let Some(NextBase { copy, writes }) = next.take() else { return Ok(()) };
                *whole = copy;
                writes.iter().for_each(|(write, at)| whole.replay(write, *at, self.now));
            }
            Record::Lapse => self.stop(partition, Fidelity::Partial),
            Record::Timeline(timeline) => {
                whole.adopt_timeline(timeline);
                next.iter_mut().for_each(|next| next.copy.adopt_timeline(timeline));
            }
            Record::TouchesSkipped => {
                whole.lacks_touches = true;
                next.iter_mut().for_each(|next| next.copy.lacks_touches = true);
            }
            Record::Resume { then, now, timeline } => {
                *next = None;
                // After damage, the copy at hand may be an older one than was revived.
                if whole.policy.is_some() {
                    whole.structures.move_timers(Moment(then), Moment(now));
                    whole.timeline = timeline;
                    whole.last = Moment(now);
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
        Self {
            structures: Structures::default(),
            position: Position::default(),
            fidelity: Fidelity::Partial,
            policy: Some(PolicyId::default()),
            timeline: Timeline::default(),
            last: Moment::default(),
            lacks_touches: false,
        }
    }
}

impl Stored {
    /// The state in which a base begins.
    fn successor(&self, Base { position, fidelity, policy, removals }: Base) -> Self {
        let Some(removals) = removals else { return Self { position, fidelity, policy, ..Self::default() } };
        let structures = self.structures.items_less(&removals);
        match self.policy {
            Some(_) => Self { structures, position, fidelity, policy, ..*self },
            // The copy that the base builds on has been damaged since. The result mixes two states, so it claims
            // only the older position.
            None => Self { structures, fidelity: Fidelity::Damaged, ..*self },
        }
    }

    /// Deadlines of another boot stay on its timeline, until the copy is resumed or replaced.
    fn adopt_timeline(&mut self, timeline: Timeline) {
        if timeline.boot == self.timeline.boot {
            self.timeline = timeline;
        } else if !self.structures.has_timers() {
            self.timeline = timeline;
            self.last = Moment::default();
        }
    }

    fn replay(&mut self, write: &Write, at: Duration, now: Moment) {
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
