use std::time::Duration;

use filbert_protocol::{Error, FencingToken, Reply, Result};
use smallvec::SmallVec;

use crate::{env::Moment, settings::Settings};

/// What a plan may know besides the state.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) now: Moment,
    pub(crate) wall: Duration,
    /// Above every token that this partition has given out.
    pub(crate) token: FencingToken,
    pub(crate) settings: &'a Settings,
}

/// What an operation answers, and what it changes.
pub(crate) struct Plan<E> {
    pub(crate) reply: Result<Reply>,
    pub(crate) effects: SmallVec<[E; 1]>,
    /// The reply is a refusal that another caller's write could turn into a grant.
    pub(crate) blocked: bool,
}

impl<E> Plan<E> {
    #[inline]
    pub(crate) fn read(reply: Reply) -> Self {
        Self { reply: Ok(reply), effects: SmallVec::new(), blocked: false }
    }

    #[inline]
    pub(super) fn write(reply: Reply, effects: impl IntoIterator<Item = E>) -> Self {
        Self { reply: Ok(reply), effects: effects.into_iter().collect(), blocked: false }
    }

    pub(super) fn blocked(refusal: Reply) -> Self {
        Self { blocked: true, ..Self::read(refusal) }
    }

    /// An error that follows from the state. Like a reply, it waits for that state to be committed.
    pub(super) fn fail(error: Error) -> Self {
        Self { reply: Err(error), effects: SmallVec::new(), blocked: false }
    }

    #[inline]
    pub(super) fn map<F>(self, wrap: impl Fn(E) -> F) -> Plan<F> {
        let effects =
            if self.effects.is_empty() { SmallVec::new() } else { self.effects.into_iter().map(wrap).collect() };
        Plan { reply: self.reply, effects, blocked: self.blocked }
    }
}
