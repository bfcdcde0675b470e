//! One subscription of one client.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use bytes::BytesMut;
use filbert_io::{Charge, Unencoded};
use filbert_protocol::{Change, Error, Event, Kind, Purpose, Structure, Subscription, wire::ReplyTo};
use uuid::Uuid;

use super::{Gateway, login::LoggedIn, security::Principal};
use crate::{
    data::events::{Completion, Delivery, KeptEvent, Sink},
    services::buffers::Reader,
};

/// A subscriber this far behind is cut off, however much memory there is.
const TOO_SLOW: usize = 128 << 20;
/// An event that would leave more than this unwritten is not copied for each subscriber.
const BEHIND: usize = 32 << 10;
/// What one subscriber's place in line for such an event takes.
const PLACE_BYTES: usize = 128;

#[derive(Clone)]
pub(super) struct Subscriber {
    reader: Arc<Reader>,
    to: ReplyTo,
    client: Uuid,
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
        reader: Arc<Reader>,
        to: ReplyTo,
        client: &LoggedIn,
        wanted: &mut Subscription,
    ) -> Self {
        let catalog = Structure::catalog_behind(&wanted.source.name).filter(|_| wanted.source.kind == Kind::Map);
        let only_as_primary = catalog.is_some() && wanted.local_only && wanted.purpose != Purpose::NearCache;
        if let Some(name) = catalog {
            wanted.source = Structure { kind: Kind::Catalog, name: name.into() };
        }
        let Subscription { values, purpose, .. } = *wanted;
        let principal = (wanted.source.name == Structure::DIRECTORY).then(|| client.principal.clone());
        Self { reader, to, client: client.credentials.client, gateway, principal, values, purpose, only_as_primary }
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

    fn push(&self, write: impl FnOnce(&mut BytesMut)) {
        let (unread, calls) = (self.reader.outbox.backlog(), &self.gateway.buffers.calls);
        if unread > TOO_SLOW || unread > calls.limit() / 4 && calls.used() > calls.limit() * 2 {
            return self.gateway.buffers.cut_off(&self.reader);
        }
        self.reader.outbox.push(write);
    }

    fn defer(&self, event: &Delivery<'_>, values: bool) {
        let (buffers, reader) = (&self.gateway.buffers, self.reader.clone());
        if reader.events.load(Relaxed) > TOO_SLOW {
            return buffers.cut_off(&reader);
        }
        // One that has all earlier events is no reason to cut off another, however large this one is.
        if reader.events.load(Relaxed) > 0 {
            buffers.make_room_for_events();
        }
        let (kept, _place) = (event.keep(&buffers.events), buffers.events.charge(PLACE_BYTES));
        reader.events.fetch_add(kept.charge.amount(), Relaxed);
        self.reader.outbox.defer(Box::new(DeferredEvent { kept, to: self.to, values, reader, _place }));
    }
}

/// An event that one subscriber is still to be sent.
struct DeferredEvent {
    kept: Arc<KeptEvent>,
    to: ReplyTo,
    values: bool,
    reader: Arc<Reader>,
    _place: Charge,
}

impl Unencoded for DeferredEvent {
    fn size(&self) -> usize {
        self.kept.charge.amount()
    }

    fn encode(&mut self, out: &mut BytesMut, _: usize) -> bool {
        self.to.push_event(out, &self.kept.event, self.values);
        true
    }
}

impl Drop for DeferredEvent {
    fn drop(&mut self) {
        self.reader.events.fetch_sub(self.size(), Relaxed);
    }
}

impl Sink for Subscriber {
    fn event(&self, event: &Delivery<'_>) {
        if self.wants(event) && self.principal.as_ref().is_none_or(|principal| principal.sees_listed(&event.change)) {
            // Spring Session tells a renamed session from a removed one by this.
            let is_withheld = self.purpose == Purpose::Listener && matches!(event.change, Change::Deleted { .. });
            let values = self.values && !is_withheld;
            // One without its values is smaller encoded than kept.
            if values && self.reader.outbox.backlog() + event.size() > BEHIND {
                self.defer(event, values);
            } else {
                self.push(|out| self.to.push_event(out, event, values));
            }
        }
    }

    fn gap(&self) {
        match self.purpose {
            Purpose::Stream => self.push(|out| self.to.push_gap(out)),
            Purpose::NearCache => self.push(|out| self.to.push_flush(out, self.gateway.cluster.me())),
            Purpose::Listener => {}
        }
    }

    fn completion(&self, Completion { client, id, partitions, .. }: &Completion) {
        if *client == self.client && self.to.is_cache_listener() {
            self.push(|out| partitions.iter().for_each(|&partition| self.to.push_completion(out, partition, *id)));
        }
    }

    /// A stock client cannot hear of a gap, so this is counted in `status`.
    fn untested(&self) {
        let what = "a listener's predicate on values that it cannot be tested on, whose events are withheld";
        self.gateway.clients.count_refusal(&Error::missing_feature(what));
        self.gap();
    }
}
