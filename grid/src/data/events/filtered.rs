//! Applies a subscription's predicate to its events, on the subscriber's own member.

use std::sync::Arc;

use filbert_protocol::{ErrorKind, Result, Subscription};
use filbert_query::{Filter, Row};

use super::{Delivery, Sink};
use crate::control::Cluster;

/// Passes on the events whose entries a predicate admits: by the new value, or else by the old one.
struct Filtered {
    filter: Filter,
    cluster: Arc<Cluster>,
    sink: Box<dyn Sink>,
}

/// The sink, behind the subscription's predicate if it has one.
pub(crate) fn filtered(
    sink: impl Sink + 'static,
    wanted: &Subscription,
    cluster: &Arc<Cluster>,
) -> Result<Box<dyn Sink>> {
    Ok(match &wanted.filter {
        Some(filter) => {
            Box::new(Filtered { filter: Filter::compile(filter)?, cluster: cluster.clone(), sink: Box::new(sink) })
        }
        None => Box::new(sink),
    })
}

impl Sink for Filtered {
    fn event(&self, event: &Delivery<'_>) {
        let [_, value, old] = event.change.parts();
        let Some((key, value)) = event.change.key().zip(value.or(old)) else { return self.sink.event(event) };
        match self.filter.matches(Row::new(&key, value), &self.cluster.state().schemas) {
            Ok(true) => self.sink.event(event),
            Ok(false) => {}
            // If the schema has yet to reach this member, better one event too many than one too few.
            Err(error) if error.kind() == ErrorKind::Unavailable => self.sink.event(event),
            Err(_) => self.sink.untested(event),
        }
    }

    fn gap(&self) {
        self.sink.gap();
    }
}
