//! One event on its way to all of this member's subscribers.

use std::{cell::OnceCell, ops::Deref, sync::Arc};

use filbert_io::{Budget, Charge};
use filbert_protocol::{Data, Event};

/// What keeping an event costs besides its key and values, with room for its place in a few outboxes.
const EVENT_BYTES: usize = 512;

pub(crate) struct Delivery<'a> {
    event: &'a Event,
    kept: OnceCell<Arc<KeptEvent>>,
}

/// The one copy of an event for all subscribers that cannot be sent it yet.
pub(crate) struct KeptEvent {
    pub(crate) event: Event,
    pub(crate) charge: Charge,
}

impl<'a> Delivery<'a> {
    pub(crate) fn of(event: &'a Event) -> Self {
        Self { event, kept: OnceCell::new() }
    }

    pub(crate) fn size(&self) -> usize {
        EVENT_BYTES + self.event.change.parts().into_iter().flatten().map(Data::size).sum::<usize>()
    }

    /// Only the first call charges the budget.
    pub(crate) fn keep(&self, budget: &Arc<Budget>) -> Arc<KeptEvent> {
        let keep = || Arc::new(KeptEvent { event: self.event.clone(), charge: budget.charge(self.size()) });
        self.kept.get_or_init(keep).clone()
    }
}

impl Deref for Delivery<'_> {
    type Target = Event;

    fn deref(&self) -> &Event {
        self.event
    }
}
