//! From a committed write to its subscribers, with every missed event noticed.
//!
//! Each structure numbers its events in each partition, and the count is replicated with the data.
//! A member with subscribers asks every other to send it those structures' events, and asks again
//! twice a second. Each answer says how far the events have got. So a number that skips, or an
//! answer that is ahead of what came, is a gap, whatever caused it: a broken link, a failover, a lost
//! partition or a recovery. A restore is a gap for every subscriber, and is announced as one.
//!
//! A stock client adds each listener at every member, for that member's own events. Where it has not, as at a member
//! that is new or that it cannot reach, another member [stands in](followers).

mod completion;
mod delivery;
mod followers;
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

pub(crate) use completion::Completion;
pub(crate) use delivery::{Delivery, KeptEvent};
use filbert_core::{
    replica::{EventOrigin, Watermark},
    structures::{NumberedEvent, page::RESTORE},
};
use filbert_io::Host;
use filbert_protocol::{Error, Event, Kind, MemberId, PartitionId, Purpose, Result, Structure, Subscription, codec};
use followers::Followers;
pub(crate) use followers::ListenerId;
use gaps::GapDetector;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::{
    control::Cluster,
    link::{Call, Inbound, Lane, Links, OnPush},
};

const ASK_EVERY: Duration = Duration::from_millis(500);
const ASK_TIMEOUT: Duration = Duration::from_secs(3);
/// How many structures the subscribers of one member may follow.
const MAX_SOURCES: usize = 4096;

/// Where one subscription's events go. It is called under locks, so it must not wait.
pub(crate) trait Sink: Send + Sync {
    fn event(&self, event: &Delivery<'_>);
    fn gap(&self);

    /// The subscription's predicate could not be tested on an event's entry, so that event is withheld.
    fn untested(&self) {
        self.gap();
    }

    /// Only a JCache listener has a use for this.
    fn completion(&self, _: &Completion) {}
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
    /// The caller's listeners that hear only of its own events, unless the callee lacks them.
    listeners: Vec<(Structure, Vec<ListenerId>)>,
}

impl Call for Follow {
    const LANE: Lane = Lane::Events;
    /// The member's [`Watermarks`].
    type Answer = Vec<(PartitionId, Vec<Watermark>)>;
}

/// What is on its way to another member's subscribers.
#[derive(Serialize, Deserialize)]
struct Notice {
    source: Structure,
    news: News,
    /// The listeners for which the receiver is to stand in.
    listeners: Vec<ListenerId>,
}

#[derive(Serialize, Deserialize)]
enum News {
    Event(Watermark, Event),
    Completion(Completion),
}

#[derive(Default)]
pub(crate) struct Events {
    /// This member's own subscribers. Where both locks are needed, this one is taken first.
    audiences: RwLock<Audiences>,
    followers: RwLock<Followers>,
    /// For each live member, the count of subscriptions when it last answered, or failed to.
    followed: Mutex<BTreeMap<MemberId, u64>>,
    /// Counts subscriptions, which names them and wakes the tasks that ask for their events.
    subscriptions: watch::Sender<u64>,
    /// Wakes the new subscriptions that wait for a starting point in every partition.
    watermarks_came: Notify,
    /// Whether `followers` and `audiences` have anyone in them. Each is set under its own lock.
    has_followers: AtomicBool,
    has_audiences: AtomicBool,
}

type Audiences = BTreeMap<Structure, Mutex<Audience>>;

struct Subscriber {
    wants: Subscription,
    listener: Option<ListenerId>,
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

    fn listeners(&self) -> impl Iterator<Item = ListenerId> {
        self.subscribers.values().filter_map(|it| it.listener)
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
        self.has_followers.load(SeqCst) || self.has_audiences.load(SeqCst)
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
        self.followers.read().subscribers().for_each(|(source, subscribers)| add(source, subscribers));
        counts
    }

    /// The structures in this partition for which any member looks for gaps. Called under the partition's lock.
    pub(crate) fn followed_in(&self, partition: PartitionId) -> Vec<Structure> {
        let mut sources = Vec::from_iter(self.audiences.read().keys().cloned());
        sources.extend(self.followers.read().sources());
        sources.retain(|source| gaps::spans(source, partition));
        sources
    }

    /// Called by a primary, under its partition's lock.
    pub(crate) fn publish(
        &self,
        partition: PartitionId,
        member: MemberId,
        origin: EventOrigin,
        events: Vec<NumberedEvent>,
    ) {
        // Both are held throughout, so that each listener is served either here or by one stand-in.
        let audiences = self.audiences.read();
        let followers = self.followers.read();
        for NumberedEvent { source, number, change } in events {
            let news = News::Event(Watermark { origin, count: number }, Event { partition, member, change });
            let mut notice = Notice { source, news, listeners: Vec::new() };
            followers.push(&mut notice);
            deliver(&audiences, &notice, true);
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
            let delivery = Delivery::of(&event);
            interested.for_each(|it| it.sink.event(&delivery));
        }
    }

    /// The handler for the events that other members send.
    pub(crate) fn receiver(self: &Arc<Self>) -> OnPush {
        let events = self.clone();
        Box::new(move |bytes| codec::decode(bytes).map(|notice| deliver(&events.audiences.read(), &notice, false)))
    }

    /// Returns once no later write can go unreported, and fails if that takes longer than `limit`.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        subscription: Subscription,
        sink: Box<dyn Sink>,
        limit: Duration,
    ) -> Result<Registration> {
        let registration = self.register(subscription, None, sink)?;
        let name = &registration.source.name;
        let late = |_| Error::unavailable(format!("not every partition of `{name}` can be reached"));
        timeout(limit, self.until_begun(&registration)).await.map_err(late)?;
        Ok(registration)
    }

    /// For a stock client, which cannot be told of gaps. So after `limit` this returns all the same.
    pub(crate) async fn listen(
        self: &Arc<Self>,
        subscription: Subscription,
        listener: Option<ListenerId>,
        sink: Box<dyn Sink>,
        limit: Duration,
    ) -> Result<Registration> {
        let registration = self.register(subscription, listener, sink)?;
        let _ = timeout(limit, self.until_begun(&registration)).await;
        Ok(registration)
    }

    fn register(
        self: &Arc<Self>,
        mut wants: Subscription,
        listener: Option<ListenerId>,
        sink: Box<dyn Sink>,
    ) -> Result<Registration> {
        filbert_protocol::check_name(&wants.source.name)?;
        let source = wants.source.clone();
        wants.local_only |= source.kind == Kind::Catalog;
        let listener = listener.filter(|_| source.kind != Kind::Catalog);
        let mut audiences = self.audiences.write();
        if audiences.len() >= MAX_SOURCES && !audiences.contains_key(&source) {
            return Err(Error::invalid(format!("a member's subscribers may follow at most {MAX_SOURCES} structures")));
        }
        let id = *self.subscriptions.borrow();
        self.subscriptions.send_replace(id + 1);
        let audience = audiences.entry(source.clone()).or_default().get_mut();
        audience.subscribers.insert(id, Subscriber { wants, listener, sink });
        self.has_audiences.store(true, SeqCst);
        self.followers.write().choose_stand_ins(&source, audience.listeners());
        Ok(Registration { events: Arc::downgrade(self), source, id })
    }

    async fn until_begun(&self, Registration { source, id, .. }: &Registration) {
        let has_begun = || {
            let audiences = self.audiences.read();
            let Some(audience) = audiences.get(source).map(Mutex::lock) else { return true };
            match audience.subscribers.get(id) {
                Some(Subscriber { listener: Some(_), .. }) => self.followed.lock().values().all(|count| count > id),
                Some(Subscriber { wants, .. }) => wants.local_only || audience.gaps.has_begun(source),
                None => true,
            }
        };
        loop {
            let watermarks_came = self.watermarks_came.notified();
            if has_begun() {
                return;
            }
            watermarks_came.await;
        }
    }

    /// Answers another member's requests for events.
    pub(crate) async fn serve(&self, link: Inbound, primaries: &impl Watermarks) -> io::Result<()> {
        let member = link.from;
        let result = link.serve(|follow: Follow, caller| {
            self.change_followers(|followers| followers.replace(member, caller.pusher(), &follow));
            // The watermarks are read only now, so that every event after them is sent.
            caller.answer(&primaries.watermarks(&follow.sources));
        });
        let result = result.await;
        self.change_followers(Followers::forget_closed);
        result
    }

    fn change_followers(&self, change: impl FnOnce(&mut Followers)) {
        let audiences = self.audiences.read();
        let mut followers = self.followers.write();
        change(&mut followers);
        for source in followers.sources() {
            let own = audiences.get(&source).map(Mutex::lock);
            followers.choose_stand_ins(&source, own.iter().flat_map(|own| own.listeners()));
        }
        self.has_followers.store(!followers.is_empty(), SeqCst);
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
            self.followed.lock().retain(|&member, _| state.session_of(member).is_some());
            self.watermarks_came.notify_waiters();
            for (session, _) in state.sessions() {
                tasks.entry(session.id).or_insert_with(|| {
                    self.followed.lock().insert(session.id.member, 0);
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
        let mut was_answered = true;
        loop {
            let count = *subscriptions.borrow_and_update();
            let mut follow = Follow::default();
            let mut begun = true;
            for (source, audience) in self.audiences.read().iter() {
                let audience = audience.lock();
                if let subscribers @ 1.. = audience.cluster_wide().count() {
                    follow.sources.push(source.clone());
                    follow.subscribers.push(subscribers as u32);
                    begun &= audience.gaps.has_begun(source);
                }
                let listeners = Some(Vec::from_iter(audience.listeners())).filter(|it| !it.is_empty());
                follow.listeners.extend(listeners.map(|listeners| (source.clone(), listeners)));
            }
            let wants_any = !(follow.sources.is_empty() && follow.listeners.is_empty());
            // After the last subscription has ended, one more call tells the member to stop sending.
            if std::mem::replace(&mut following, wants_any) || following {
                let answer = match member == links.me() {
                    true => Ok(primaries.watermarks(&follow.sources)),
                    false => links.call(member, &follow, ASK_TIMEOUT).await,
                };
                begun &= answer.is_ok();
                if !std::mem::replace(&mut was_answered, answer.is_ok()) && was_answered {
                    self.tell_listeners_of_gap();
                }
                if answer.is_err() {
                    self.empty_near_caches();
                }
                self.followed.lock().entry(member).and_modify(|followed| *followed = count);
                self.on_watermarks(&follow.sources, &answer.unwrap_or_default());
            }
            let _ = timeout(if begun { ASK_EVERY } else { ASK_EVERY / 10 }, subscriptions.changed()).await;
        }
    }

    /// A link has been down, and this member may have been standing in for a near cache.
    fn tell_listeners_of_gap(&self) {
        for audience in self.audiences.read().values().map(Mutex::lock) {
            audience.subscribers.values().filter(|it| it.listener.is_some()).for_each(|it| it.sink.gap());
        }
    }

    /// A member does not answer. A stream hears of a gap once there is known to be one, but a near cache cannot wait for that.
    fn empty_near_caches(&self) {
        let relies_on_it = |it: &&Subscriber| it.wants.purpose == Purpose::NearCache && !it.wants.local_only;
        for audience in self.audiences.read().values().map(Mutex::lock) {
            audience.subscribers.values().filter(relies_on_it).for_each(|it| it.sink.gap());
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

/// Gives news to this member's subscribers. It is `local` if this member's own primary made it.
fn deliver(audiences: &Audiences, Notice { source, news, listeners }: &Notice, local: bool) {
    if let (true, News::Event(_, event)) = (*source == RESTORE, news) {
        return deliver_restore(audiences, event.partition, local);
    }
    let Some(mut audience) = audiences.get(source).map(Mutex::lock) else { return };
    let is_served_here = |it: &Subscriber| local || it.listener.is_some_and(|id| listeners.binary_search(&id).is_ok());
    let (mark, event) = match news {
        News::Event(mark, event) => (*mark, event),
        News::Completion(completion) => {
            let due = audience.subscribers.values().filter(|it| !it.wants.local_only || is_served_here(it));
            return due.for_each(|it| it.sink.completion(completion));
        }
    };
    let is_followed = audience.cluster_wide().next().is_some();
    let arrival = if is_followed { audience.gaps.on_event(event.partition, mark) } else { Default::default() };
    if arrival.after_gap {
        audience.cluster_wide().for_each(Sink::gap);
    }
    let delivery = Delivery::of(event);
    for subscriber @ Subscriber { wants, sink, .. } in audience.subscribers.values() {
        let is_due = if wants.local_only { is_served_here(subscriber) } else { arrival.is_new };
        if is_due && wants.admits(&event.change) {
            sink.event(&delivery);
        }
    }
}

/// Gives a gap to every subscriber that may hear of this partition, which has been restored from a backup.
fn deliver_restore(audiences: &Audiences, partition: PartitionId, local: bool) {
    let is_touched = |source: &Structure| source.kind != Kind::Catalog && gaps::spans(source, partition);
    for (_, audience) in audiences.iter().filter(|(source, _)| is_touched(source)) {
        let audience = audience.lock();
        let hearing = audience.subscribers.values().filter(|it| local || !it.wants.local_only || it.listener.is_some());
        hearing.for_each(|it| it.sink.gap());
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let Some(events) = self.events.upgrade() else { return };
        let mut audiences = events.audiences.write();
        let Some(audience) = audiences.get_mut(&self.source).map(Mutex::get_mut) else { return };
        audience.subscribers.remove(&self.id);
        events.followers.write().choose_stand_ins(&self.source, audience.listeners());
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
        fn event(&self, event: &Delivery<'_>) {
            panic!("{:?}", event.change);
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
    events.publish(PartitionId::of_text(""), MemberId(1), EventOrigin::default(), vec![restore]);
    assert!(is_emptied.load(SeqCst));
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Follow>("events");
    crate::golden::check::<Notice>("events-notice");
}
