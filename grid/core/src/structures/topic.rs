//! Topics, which keep nothing.
//!
//! A message is still a write, so that it gets its number on every copy and a subscriber can tell that it missed one.

use std::iter;

use filbert_protocol::{Change, Data, Kind, Moment, Name, Reply, TopicOp};
use serde::{Deserialize, Serialize};

use super::{Amount, Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId};

#[derive(Default)]
pub(super) struct Topics;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    message: Data,
    /// When it was published, in milliseconds since 1970.
    time: u64,
}

impl Planner<TopicOp> for Topics {
    fn plan(&self, _: &Name, op: &TopicOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        let messages = match op {
            TopicOp::Publish { message } => std::slice::from_ref(message),
            TopicOp::PublishAll { messages } => messages,
        };
        let time = context.wall.as_millis() as u64;
        Plan::write(Reply::Done, messages.iter().map(|message| Effect { message: message.clone(), time }))
    }
}

impl Structure for Topics {
    type Key = Name;
    type Effect = Effect;

    const PERSISTS: bool = false;

    fn apply(&mut self, name: &Name, effect: &Effect, _: Moment, events: Events<'_>) {
        events.of(Kind::Topic, name).emit(|| Change::Published { message: effect.message.clone(), time: effect.time });
    }

    fn snapshot(&self, _: Moment) -> Effects<Self> {
        Box::new(iter::empty())
    }

    fn items_in(_: &Name, _: &Effect) -> Option<(Kind, u64)> {
        None
    }

    fn destroy(&self, _: &StructureId) -> Vec<Effect> {
        Vec::new()
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        iter::empty()
    }

    fn footprint(&self) -> Footprint {
        Footprint::default()
    }

    fn effect_size(effect: &Effect) -> usize {
        effect.message.size()
    }

    fn creates(&self, _: &Name, _: &Effect) -> bool {
        false
    }

    fn growth(&self, _: &Name, _: &Effect) -> Amount {
        Amount::NONE
    }
}
