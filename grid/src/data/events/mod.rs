//! From a committed write to its subscribers, with every missed event noticed.
//!
//! Each structure numbers its events in each partition, and the count is replicated with the data.
//! A member with subscribers asks every other to send it those structures' events, and asks again
//! twice a second. Each answer says how far the events have got. So a number that skips, or an
//! answer that is ahead of what came, is a gap, whatever caused it: a broken link, a failover, or
//! a lost partition. A restore is a gap for every subscriber, and is announced as one.

mod filtered;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod gaps;

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use filbert_core::{
    cluster::Epoch,
    replica::Watermark,
    structures::{NumberedEvent, page::RESTORE},
};
use filbert_io::Host;
use filbert_protocol::{Error, Event, Kind, MemberId, PartitionId, Result, Structure, Subscription, codec};
pub(crate) use filtered::filtered;
use gaps::GapDetector;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::{
    control::Cluster,
    link::{Call, Inbound, Lane, Links, OnPush, Pusher},
};

const ASK_EVERY: Duration = Duration::from_millis(500);
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
/// How many structures the subscribers of one member may follow.
const MAX_SOURCES: usize = 4096;

/// Where one subscription's events go. It is called under locks, so it must not wait.
pub(crate) trait Sink: Send + Sync {
    fn event(&self, event: &Event);
    fn gap(&self);

    /// The subscription's predicate cannot be tested on this event's entry, so the subscriber may or may not want it.
    fn untested(&self, _event: &Event) {
        self.gap();
    }
}

/// How far this member's primaries have published events.
pub(crate) trait Watermarks: Send + Sync + 'static {
    /// For each partition that this member leads, a watermark for each source.
    fn watermarks(&self, sources: &[Structure]) -> Vec<(PartitionId, Vec<Watermark>)>;
}

/// Asks for these structures' events on this link, in place of any asked for before.
#[derive(Default, Serialize, Deserialize)]
struct Follow {
    sources: Vec<Structure>,
    /// How many subscribers each source has.
    subscribers: Vec<u32>,
}

impl Call for Follow {
    const LANE: Lane = Lane::Events;
    /// The member's [`Watermarks`].
    type Answer = Vec<(PartitionId, Vec<Watermark>)>;
}

/// An event on its way to another member.
#[derive(Serialize, Deserialize)]
struct Notice {
    source: Structure,
    mark: Watermark,
    event: Event,
}

#[derive(Default)]
pub(crate) struct Events {
    /// The other members that want this member's events.
    peers: RwLock<BTreeMap<Structure, Vec<Peer>>>,
    /// This member's own subscribers.
    audiences: RwLock<BTreeMap<Structure, Mutex<Audience>>>,
    /// Counts subscriptions, which names them and wakes the tasks that ask for their events.
    subscriptions: watch::Sender<u64>,
    /// Wakes the new subscriptions that wait for a starting point in every partition.
    watermarks_came: Notify,
    /// Whether `peers` and `audiences` have anyone in them. Each is set under its own lock.
    has_peers: AtomicBool,
    has_audiences: AtomicBool,
}

/// Another member that has subscribers to a structure.
struct Peer {
    pusher: Pusher,
    subscribers: u32,
}

struct Subscriber {
    wants: Subscription,
    sink: Box<dyn Sink>,
}

/// This member's subscribers to one structure.
#[derive(Default)]
struct Audience {
    subscribers: BTreeMap<u64, Subscriber>,
    gaps: GapDetector,
}

impl Audience {
    /// The subscribers that want the events of other members' partitions too.
    fn cluster_wide(&self) -> impl Iterator<Item = &dyn Sink> {
        self.subscribers.values().filter(|Subscriber { wants, .. }| !wants.local_only).map(|it| &*it.sink)
    }
}

/// Ends a subscription when dropped.
pub(crate) struct Registration {
    events: Weak<Events>,
    source: Structure,
    id: u64,
}

impl Events {
    /// Whether an event could reach anyone. If not, it is only counted.
    pub(crate) fn have_subscribers(&self) -> bool {
        self.has_peers.load(SeqCst) || self.has_audiences.load(SeqCst)
    }

    /// How many subscribers, here and elsewhere, follow the structures that live whole in each partition.
    pub(crate) fn subscribers(&self) -> BTreeMap<PartitionId, u64> {
        let mut counts = BTreeMap::new();
        let mut add = |source: &Structure, subscribers: u64| {
            if !source.kind.is_spread() && source.kind != Kind::Catalog {
                *counts.entry(PartitionId::of_name(&source.name)).or_default() += subscribers;
            }
        };
        self.audiences.read().iter().for_each(|(source, own)| add(source, own.lock().subscribers.len() as u64));
        for (source, peers) in self.peers.read().iter() {
            add(source, peers.iter().map(|peer| u64::from(peer.subscribers)).sum());
        }
        counts
    }

    /// Called by a primary, under its partition's lock.
    pub(crate) fn publish(&self, partition: PartitionId, member: MemberId, origin: Epoch, events: Vec<NumberedEvent>) {
        for NumberedEvent { source, number, change } in events {
            let notice = Notice {
                source,
                mark: Watermark { origin, count: number },
                event: Event { partition, member, change },
            };
            self.push(&notice);
            self.deliver(&notice, true);
        }
    }

    /// Sends an event to the members that want it. A restore goes once to each member that wants any.
    fn push(&self, notice: &Notice) {
        let peers = self.peers.read();
        if notice.source != RESTORE {
            return peers.get(&notice.source).into_iter().flatten().for_each(|peer| peer.pusher.push(notice));
        }
        let mut told = Vec::<&Pusher>::new();
        for Peer { pusher, .. } in peers.values().flatten() {
            if !told.iter().any(|other| other.is_same_link(pusher)) {
                pusher.push(notice);
                told.push(pusher);
            }
        }
    }

    /// Gives a gap to every subscriber that hears of this partition, which has been restored from a backup.
    fn deliver_restore(&self, partition: PartitionId, local: bool) {
        let audiences = self.audiences.read();
        let is_touched = |source: &Structure| source.kind != Kind::Catalog && gaps::spans(source, partition);
        for (_, audience) in audiences.iter().filter(|(source, _)| is_touched(source)) {
            let audience = audience.lock();
            let hearing = audience.subscribers.values().filter(|Subscriber { wants, .. }| local || !wants.local_only);
            hearing.for_each(|it| it.sink.gap());
        }
    }

    /// For a catalog, whose events are those of this member's copy, and go to no other member.
    /// `None` is a gap.
    pub(crate) fn tell_here(&self, source: &Structure, events: Option<impl Iterator<Item = Event>>) {
        let audiences = self.audiences.read();
        let Some(audience) = audiences.get(source).map(Mutex::lock) else { return };
        let Some(events) = events else { return audience.subscribers.values().for_each(|it| it.sink.gap()) };
        for event in events {
            let interested =
                audience.subscribers.values().filter(|Subscriber { wants, .. }| wants.admits(&event.change));
            interested.for_each(|it| it.sink.event(&event));
        }
    }

    /// The handler for the events that other members send.
    pub(crate) fn receiver(self: &Arc<Self>) -> OnPush {
        let events = self.clone();
        Box::new(move |bytes| codec::decode(bytes).map(|notice| events.deliver(&notice, false)))
    }

    /// Gives an event to this member's subscribers. It is `local` if this member's own primary made it.
    fn deliver(&self, Notice { source, mark, event }: &Notice, local: bool) {
        if *source == RESTORE {
            return self.deliver_restore(event.partition, local);
        }
        let audiences = self.audiences.read();
        let Some(mut audience) = audiences.get(source).map(Mutex::lock) else { return };
        let arrival = audience.gaps.on_event(event.partition, *mark);
        if arrival.after_gap {
            audience.cluster_wide().for_each(Sink::gap);
        }
        for Subscriber { wants, sink } in audience.subscribers.values() {
            if (if wants.local_only { local } else { arrival.is_new }) && wants.admits(&event.change) {
                sink.event(event);
            }
        }
    }

    /// Returns once no later write can go unreported, and fails if that takes longer than `limit`.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        mut subscription: Subscription,
        sink: Box<dyn Sink>,
        limit: Duration,
    ) -> Result<Registration> {
        filbert_protocol::check_name(&subscription.source.name)?;
        subscription.local_only |= subscription.source.kind == Kind::Catalog;
        let source = subscription.source.clone();
        let local_only = subscription.local_only;
        let id = {
            let mut audiences = self.audiences.write();
            if audiences.len() >= MAX_SOURCES && !audiences.contains_key(&source) {
                return Err(Error::invalid(format!(
                    "a member's subscribers may follow at most {MAX_SOURCES} structures"
                )));
            }
            let id = *self.subscriptions.borrow();
            self.subscriptions.send_replace(id + 1);
            audiences
                .entry(source.clone())
                .or_default()
                .get_mut()
                .subscribers
                .insert(id, Subscriber { wants: subscription, sink });
            self.has_audiences.store(true, SeqCst);
            id
        };
        let registration = Registration { events: Arc::downgrade(self), source: source.clone(), id };
        let begun =
            || self.audiences.read().get(&source).is_some_and(|audience| audience.lock().gaps.has_begun(&source));
        let begin = async {
            loop {
                let watermarks_came = self.watermarks_came.notified();
                if local_only || begun() {
                    return;
                }
                watermarks_came.await;
            }
        };
        let late = |_| Error::unavailable(format!("not every partition of `{}` can be reached", source.name));
        timeout(limit, begin).await.map(|()| registration).map_err(late)
    }

    /// Answers another member's requests for events.
    pub(crate) async fn serve(&self, link: Inbound, primaries: &impl Watermarks) -> io::Result<()> {
        let result = link.serve(|Follow { sources, subscribers }, caller| {
            self.set_followed(Some(caller.pusher()), sources.iter().zip(subscribers));
            // The watermarks are read only now, so that every event after them is sent.
            caller.answer(&primaries.watermarks(&sources));
        });
        let result = result.await;
        self.set_followed(None, std::iter::empty());
        result
    }

    /// Replaces what the member on `link` wants, and forgets the links that have closed.
    fn set_followed<'a>(&self, link: Option<&Pusher>, sources: impl Iterator<Item = (&'a Structure, u32)>) {
        let mut peers = self.peers.write();
        for pushers in peers.values_mut() {
            pushers.retain(|Peer { pusher, .. }| {
                !pusher.is_closed() && link.is_none_or(|link| !link.is_same_link(pusher))
            });
        }
        for (source, subscribers) in sources {
            peers
                .entry(source.clone())
                .or_default()
                .extend(link.map(|link| Peer { pusher: link.clone(), subscribers }));
        }
        peers.retain(|_, pushers| !pushers.is_empty());
        self.has_peers.store(!peers.is_empty(), SeqCst);
    }

    /// Keeps one task following each member.
    pub(crate) async fn follow_members(
        self: Arc<Self>,
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        primaries: Arc<impl Watermarks>,
    ) {
        let mut states = cluster.watch();
        let mut tasks = BTreeMap::new();
        loop {
            let state = states.borrow_and_update().clone();
            tasks.retain(|session, _| state.is_live(*session));
            for (session, _) in state.sessions() {
                tasks.entry(session.id).or_insert_with(|| {
                    let (scope, stops) = host.scope();
                    scope.spawn(self.clone().follow(session.id.member, links.clone(), primaries.clone()));
                    stops
                });
            }
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    /// Tells one member which events are wanted here, and checks what has come against its watermarks.
    async fn follow(self: Arc<Self>, member: MemberId, links: Arc<Links>, primaries: Arc<impl Watermarks>) {
        let mut subscriptions = self.subscriptions.subscribe();
        let mut following = false;
        loop {
            let mut follow = Follow::default();
            let mut begun = true;
            for (source, audience) in self.audiences.read().iter() {
                let audience = audience.lock();
                if let subscribers @ 1.. = audience.cluster_wide().count() {
                    follow.sources.push(source.clone());
                    follow.subscribers.push(subscribers as u32);
                    begun &= audience.gaps.has_begun(source);
                }
            }
            // After the last subscription has ended, one more call tells the member to stop sending.
            if std::mem::replace(&mut following, !follow.sources.is_empty()) || following {
                let answer = match member == links.me() {
                    true => Ok(primaries.watermarks(&follow.sources)),
                    false => links.call(member, &follow, ASK_TIMEOUT).await,
                };
                begun &= answer.is_ok();
                self.on_watermarks(&follow.sources, &answer.unwrap_or_default());
            }
            let _ = timeout(if begun { ASK_EVERY } else { ASK_EVERY / 10 }, subscriptions.changed()).await;
        }
    }

    fn on_watermarks(&self, sources: &[Structure], marks: &[(PartitionId, Vec<Watermark>)]) {
        let audiences = self.audiences.read();
        for (index, source) in sources.iter().enumerate() {
            let Some(mut audience) = audiences.get(source).map(Mutex::lock) else { continue };
            let marks = marks.iter().filter_map(|(partition, marks)| Some((*partition, *marks.get(index)?)));
            if marks.fold(false, |gap, (partition, mark)| audience.gaps.on_watermark(source, partition, mark) | gap) {
                audience.cluster_wide().for_each(Sink::gap);
            }
        }
        self.watermarks_came.notify_waiters();
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let Some(events) = self.events.upgrade() else { return };
        let mut audiences = events.audiences.write();
        let Some(audience) = audiences.get_mut(&self.source).map(Mutex::get_mut) else { return };
        audience.subscribers.remove(&self.id);
        if audience.cluster_wide().next().is_none() {
            audience.gaps = GapDetector::default();
        }
        if audience.subscribers.is_empty() {
            audiences.remove(&self.source);
            events.has_audiences.store(!audiences.is_empty(), SeqCst);
        }
    }
}

#[cfg(test)]
#[tokio::test]
async fn a_restore_empties_a_near_cache_that_listens_to_one_members_partitions() {
    use filbert_protocol::{Change, Purpose};

    struct NearCache(Arc<AtomicBool>);
    impl Sink for NearCache {
        fn event(&self, event: &Event) {
            panic!("{event:?}");
        }

        fn gap(&self) {
            self.0.store(true, SeqCst);
        }
    }

    let (events, is_emptied) = (Arc::<Events>::default(), Arc::<AtomicBool>::default());
    let map = Subscription::to(Structure::new(Kind::Map, &"carts".into()));
    let wanted = Subscription { local_only: true, purpose: Purpose::NearCache, ..map };
    let _registration = events.subscribe(wanted, Box::new(NearCache(is_emptied.clone())), ASK_TIMEOUT).await.unwrap();
    let restore = NumberedEvent { source: RESTORE, number: 1, change: Change::AllCleared { count: 0, evicted: false } };
    events.publish(PartitionId::of_text(""), MemberId(1), Epoch(1), vec![restore]);
    assert!(is_emptied.load(SeqCst));
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Follow>("events");
    crate::golden::check::<Notice>("events-notice");
}
