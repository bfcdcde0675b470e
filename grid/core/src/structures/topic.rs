//! A topic keeps nothing. A message is still a write, so that it gets its number on every copy
//! and a subscriber can tell that it missed one.

use std::time::Duration;

use filbert_protocol::{Change, Data, Reply, TopicOp};
use serde::{Deserialize, Serialize};

use super::Plan;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    message: Data,
    time: u64,
}

impl Effect {
    pub fn size(&self) -> usize {
        self.message.size()
    }

    pub fn change(&self) -> Change {
        Change::Published { message: self.message.clone(), time: self.time }
    }
}

pub(super) fn plan(op: &TopicOp, wall: Duration) -> Plan<Effect> {
    let messages = match op {
        TopicOp::Publish { message } => std::slice::from_ref(message),
        TopicOp::PublishAll { messages } => messages,
    };
    let time = wall.as_millis() as u64;
    Plan::write(Reply::Done, messages.iter().map(|message| Effect { message: message.clone(), time }))
}
