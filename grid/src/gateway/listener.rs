//! One subscription of one client.

use std::sync::Arc;

use filbert_io::Outbox;
use filbert_protocol::{Change, Error, Event, Kind, Purpose, Structure, Subscription, wire::ReplyTo};

use super::Server;
use crate::{
    data::{events::Sink, route::Router},
    link::security::Permit,
};

/// Events cannot wait, so a subscriber this far behind is cut off.
pub(super) const TOO_SLOW: usize = 128 << 20;

#[derive(Clone)]
pub(super) struct Listener {
    outbox: Arc<Outbox>,
    to: ReplyTo,
    router: Arc<Router>,
    /// Only for the directory, whose events are of every structure.
    permit: Option<Permit>,
    values: bool,
    purpose: Purpose,
    /// Every keeper hears of each change to a catalog, so a client that asks them all must get it from one.
    only_as_primary: bool,
}

impl Listener {
    /// A subscription to a map that stands for a catalog becomes one to the catalog.
    pub(super) fn new(
        server: &Server,
        (outbox, to): (Arc<Outbox>, ReplyTo),
        permit: &Permit,
        wanted: &mut Subscription,
    ) -> Self {
        let catalog = Structure::catalog_behind(&wanted.source.name).filter(|_| wanted.source.kind == Kind::Map);
        let only_as_primary = catalog.is_some() && wanted.local_only && wanted.purpose != Purpose::NearCache;
        if let Some(name) = catalog {
            wanted.source = Structure { kind: Kind::Catalog, name: name.into() };
        }
        let Subscription { values, purpose, .. } = *wanted;
        let permit = (wanted.source.name == Structure::DIRECTORY).then(|| permit.clone());
        Self { outbox, to, router: server.router.clone(), permit, values, purpose, only_as_primary }
    }

    /// Empties a near cache now, and again whenever a partition gets a new primary. The old one may
    /// have died between a write and its event.
    pub(super) async fn flush_at_failovers(self, server: Arc<Server>) {
        let (mut views, mut flushed_at) = (server.view.subscribe(), None);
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
            || self.router.cluster.state().assignment(*partition).primary.is_none_or(|it| it.session.member == *member)
    }

    fn push(&self, write: impl FnOnce(&mut bytes::BytesMut)) {
        if self.outbox.backlog() > TOO_SLOW {
            tracing::warn!("cutting off a subscriber that does not keep up");
            self.router.clients.count(|counts| &mut counts.cut_off);
            return self.outbox.close();
        }
        self.outbox.push(write);
    }
}

impl Sink for Listener {
    fn event(&self, event: &Event) {
        if self.wants(event) && self.permit.as_ref().is_none_or(|permit| permit.sees_listed(&event.change)) {
            // Spring Session tells a renamed session from a removed one by this.
            let is_withheld = self.purpose == Purpose::Listener && matches!(event.change, Change::Deleted { .. });
            self.push(|out| self.to.push_event(out, event, self.values && !is_withheld));
        }
    }

    fn gap(&self) {
        match self.purpose {
            Purpose::Stream => self.push(|out| self.to.push_gap(out)),
            Purpose::NearCache => self.push(|out| self.to.push_flush(out, self.router.cluster.me())),
            Purpose::Listener => {}
        }
    }

    /// A stock client cannot hear of a gap, so it gets the event.
    fn untested(&self, event: &Event) {
        let what = "a listener's predicate on values that it cannot be tested on";
        self.router.count_refusal(&Error::missing_feature(what));
        if self.purpose == Purpose::Listener { self.event(event) } else { self.gap() }
    }
}
