//! What planning an operation takes and gives. A plan changes nothing, so the primary can still refuse it.

use std::time::Duration;

use filbert_protocol::{Error, FencingToken, Moment, Reply, Result};
use smallvec::SmallVec;

use crate::settings::Settings;

/// What a plan may know besides the state.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Moment,
    /// The wall clock, as the time since 1970.
    pub wall: Duration,
    /// A token above every one that this partition has given out.
    pub token: FencingToken,
    pub settings: &'a Settings,
}

/// What an operation answers, and what it changes.
pub struct Plan<E> {
    pub reply: Result<Reply>,
    pub effects: SmallVec<[E; 1]>,
    /// The reply is a refusal that another caller's write could turn into a grant.
    pub(crate) blocked: bool,
}

impl<E> Plan<E> {
    #[inline]
    pub fn read(reply: Reply) -> Self {
        Self { reply: Ok(reply), effects: SmallVec::new(), blocked: false }
    }

    #[inline]
    pub fn write(reply: Reply, effects: impl IntoIterator<Item = E>) -> Self {
        Self { reply: Ok(reply), effects: effects.into_iter().collect(), blocked: false }
    }

    pub(crate) fn blocked(refusal: Reply) -> Self {
        Self { blocked: true, ..Self::read(refusal) }
    }

    /// An error that follows from the state. Like a reply, it is not sent until that state is committed.
    pub(crate) fn fail(error: Error) -> Self {
        Self { reply: Err(error), effects: SmallVec::new(), blocked: false }
    }

    #[inline]
    pub fn map<F>(self, wrap: impl Fn(E) -> F) -> Plan<F> {
        let effects =
            if self.effects.is_empty() { SmallVec::new() } else { self.effects.into_iter().map(wrap).collect() };
        Plan { reply: self.reply, effects, blocked: self.blocked }
    }
}
