//! One subscription of one client.

use std::sync::Arc;

use filbert_io::Outbox;
use filbert_protocol::{Change, Error, Event, Kind, Purpose, Structure, Subscription, wire::ReplyTo};

use super::{Gateway, security::Principal};
use crate::data::events::Sink;

/// Events cannot wait, so a subscriber this far behind is cut off.
pub(super) const TOO_SLOW: usize = 128 << 20;

#[derive(Clone)]
pub(super) struct Subscriber {
    outbox: Arc<Outbox>,
    to: ReplyTo,
    gateway: Arc<Gateway>,
    /// Set only for the directory, whose events name structures that the user may not know of.
    principal: Option<Principal>,
    values: bool,
    purpose: Purpose,
    /// Every keeper hears of each change to a catalog, so a client that asks them all must get it from one.
    only_as_primary: bool,
}

impl Subscriber {
    /// A subscription to a map that stands for a catalog becomes one to the catalog.
    pub(super) fn new(
        gateway: Arc<Gateway>,
        outbox: Arc<Outbox>,
        to: ReplyTo,
        principal: &Principal,
        wanted: &mut Subscription,
    ) -> Self {
        let catalog = Structure::catalog_behind(&wanted.source.name).filter(|_| wanted.source.kind == Kind::Map);
        let only_as_primary = catalog.is_some() && wanted.local_only && wanted.purpose != Purpose::NearCache;
        if let Some(name) = catalog {
            wanted.source = Structure { kind: Kind::Catalog, name: name.into() };
        }
        let Subscription { values, purpose, .. } = *wanted;
        let principal = (wanted.source.name == Structure::DIRECTORY).then(|| principal.clone());
        Self { outbox, to, gateway, principal, values, purpose, only_as_primary }
    }

    /// Empties a near cache now, and again whenever a partition gets a new primary. The old one may
    /// have died between a write and its event.
    pub(super) async fn flush_at_failovers(self) {
        let mut views = self.gateway.view.clone();
        let mut flushed_at = None;
        loop {
            let epochs = Some(views.borrow_and_update().epochs);
            if std::mem::replace(&mut flushed_at, epochs) != epochs {
                self.gap();
            }
            if views.changed().await.is_err() {
                return;
            }
        }
    }

    fn wants(&self, Event { partition, member, .. }: &Event) -> bool {
        !self.only_as_primary
            || self.gateway.cluster.state().assignment(*partition).primary.is_none_or(|it| it.session.member == *member)
    }

    fn push(&self, write: impl FnOnce(&mut bytes::BytesMut)) {
        if self.outbox.backlog() > TOO_SLOW {
            tracing::warn!("cutting off a subscriber that does not keep up");
            self.gateway.clients.count_slow_subscriber();
            return self.outbox.close();
        }
        self.outbox.push(write);
    }
}

impl Sink for Subscriber {
    fn event(&self, event: &Event) {
        if self.wants(event) && self.principal.as_ref().is_none_or(|principal| principal.sees_listed(&event.change)) {
            // Spring Session tells a renamed session from a removed one by this.
            let is_withheld = self.purpose == Purpose::Listener && matches!(event.change, Change::Deleted { .. });
            self.push(|out| self.to.push_event(out, event, self.values && !is_withheld));
        }
    }

    fn gap(&self) {
        match self.purpose {
            Purpose::Stream => self.push(|out| self.to.push_gap(out)),
            Purpose::NearCache => self.push(|out| self.to.push_flush(out, self.gateway.cluster.me())),
            Purpose::Listener => {}
        }
    }

    /// A stock client cannot hear of a gap, so it gets the event.
    fn untested(&self, event: &Event) {
        let what = "a listener's predicate on values that it cannot be tested on";
        self.gateway.clients.count_refusal(&Error::missing_feature(what));
        if self.purpose == Purpose::Listener { self.event(event) } else { self.gap() }
    }
}
