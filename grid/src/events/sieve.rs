use std::sync::Arc;

use filbert_protocol::{ErrorKind, Event, Result, Subscription};
use filbert_query::{Filter, Row};

use super::Sink;
use crate::cluster::Cluster;

/// Passes on the events whose entries a predicate admits: by the new value, or else by the old one.
struct Sieve {
    filter: Filter,
    cluster: Arc<Cluster>,
    sink: Box<dyn Sink>,
}

/// The sink, behind the subscription's predicate if it has one.
pub(crate) fn sieved(
    sink: impl Sink + 'static,
    wanted: &Subscription,
    cluster: &Arc<Cluster>,
) -> Result<Box<dyn Sink>> {
    Ok(match &wanted.filter {
        Some(filter) => {
            Box::new(Sieve { filter: Filter::compile(filter)?, cluster: cluster.clone(), sink: Box::new(sink) })
        }
        None => Box::new(sink),
    })
}

impl Sink for Sieve {
    fn event(&self, event: &Event) {
        let [_, value, old] = event.change.parts();
        let is_admitted = event.change.key().zip(value.or(old)).is_none_or(|(key, value)| {
            let matches = self.filter.matches(Row::new(&key, value), &self.cluster.state().schemas);
            // If the schema has yet to reach this member, better one event too many than one too few.
            matches.unwrap_or_else(|error| error.kind() == ErrorKind::Unavailable)
        });
        if is_admitted {
            self.sink.event(event);
        }
    }

    fn gap(&self) {
        self.sink.gap();
    }
}
