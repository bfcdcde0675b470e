//! This member's copies of the partitions, and the tasks around them.
//!
//! Each copy is a [`Replica`], a plain state machine. [`Partitions`] is the thin driver that holds each replica's
//! lock, gives it the table, messages, requests and the time, and carries its [`Output`]s out, in place and in order.

mod chores;
mod compaction;
mod copying;
mod downtime;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod leaving;
mod pacing;
mod pressure;
mod saving;

use std::{
    collections::BTreeSet,
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use crossbeam_utils::atomic::AtomicCell;
use downtime::SharedTimeline;
use filbert_core::{
    cluster::{DiskState, Holding},
    memory::Memory,
    replica::{
        Conditions, Executed, Inspected, Mark, Output, Replica, Responder,
        contents::Contents,
        message::{Envelope, Message},
    },
    structures::{Depth, Lookup, Region, Search, Structures},
};
use filbert_io::Host;
use filbert_protocol::{Error, Load, MemberId, Moment, PartitionId, Request, Structure};
use parking_lot::Mutex;
pub(crate) use saving::Saving;
use smallvec::SmallVec;
use tokio::sync::Notify;
use uuid::Uuid;

use super::{events::Events, throttle::Throttles};
use crate::{
    control::Cluster,
    link::{Call, Inbound, Lane, Links},
};

/// New writes are refused while the unacknowledged ones of all partitions hold this much.
const MAX_UNACKNOWLEDGED_BYTES: usize = 128 << 20;

/// How many requests or writes to [`prefetch`](Partitions::prefetch) for at once.
pub(crate) const BATCH: usize = 32;

impl Call for Envelope {
    const LANE: Lane = Lane::Replication;
    type Answer = ();
}

pub(crate) struct Partitions {
    host: Host,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    events: Arc<Events>,
    throttles: Arc<Throttles>,
    replicas: Vec<Mutex<Replica>>,
    /// The member id under which the replicas have their roles.
    owner: Mutex<MemberId>,
    saving: Option<Saving>,
    pub(crate) memory: Memory,
    unacknowledged_bytes: AtomicUsize,
    /// The wall clock less the monotonic one, in milliseconds, so that a step reads only one clock.
    wall_offset: AtomicU64,
    timeline: SharedTimeline,
    /// When the writes to a partition last outran its throttled copy.
    outrun: AtomicCell<Option<Moment>>,
    chunks_sent: AtomicU64,
    copy_wanted: Notify,
    alignment_wanted: Notify,
    amendment_wanted: Notify,
}

impl Partitions {
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        events: Arc<Events>,
        saving: Option<Saving>,
        throttles: Arc<Throttles>,
    ) -> Arc<Self> {
        let mut found = saving.iter().filter_map(Saving::take_found).flatten();
        // Persistence may have been turned on since its last run, and the cluster then waits for its word.
        let returns_without_journal = links.own_info().cluster.is_some() && saving.as_ref().is_some_and(|it| it.is_new);
        let empty = if returns_without_journal { Contents::never_stored } else { Contents::default };
        let replica = |partition| Mutex::new(Replica::new(partition, found.next().unwrap_or_else(empty)));
        let replicas = Vec::from_iter(PartitionId::all().map(replica));
        let partitions = Arc::new(Self {
            owner: Mutex::new(cluster.me()),
            memory: Memory::new(
                replicas.iter().map(|replica| replica.lock().footprint()).sum(),
                filbert_io::memory_available(),
            ),
            timeline: SharedTimeline::new(&host),
            host,
            cluster,
            links,
            events,
            throttles,
            outrun: AtomicCell::default(),
            replicas,
            saving,
            unacknowledged_bytes: AtomicUsize::new(0),
            wall_offset: AtomicU64::new(0),
            chunks_sent: AtomicU64::new(0),
            copy_wanted: Notify::new(),
            alignment_wanted: Notify::new(),
            amendment_wanted: Notify::new(),
        });
        partitions.start_chores();
        partitions
    }

    /// Runs a request on this thread, if this member is the partition's primary. If it is
    /// blocked, it waits for up to the time given. `responder` is called only if the reply must wait.
    pub(crate) fn execute(
        &self,
        partition: PartitionId,
        asked: (&Request, Duration),
        responder: impl FnOnce() -> Box<dyn Responder>,
    ) -> Executed {
        self.drive(partition, |replica, conditions, out| replica.execute(asked, responder, conditions, out))
    }

    /// Reads a partition that this member leads. `read` may change only what is not replicated.
    pub(crate) fn inspect<T>(&self, partition: PartitionId, read: impl FnOnce(&mut Structures) -> T) -> Inspected<T> {
        self.drive(partition, |replica, conditions, out| replica.inspect(read, conditions, out))
    }

    /// The copies that this member can offer with a new session.
    pub(crate) fn holdings(&self, me: MemberId) -> Vec<(PartitionId, Holding)> {
        if std::mem::replace(&mut *self.owner.lock(), me) != me {
            PartitionId::all().for_each(|partition| self.drive(partition, |replica, _, out| replica.unseat(out)));
        }
        let holdings = PartitionId::all().zip(self.replicas.iter().map(|replica| replica.lock().contents.holding()));
        holdings.filter(|&(_, holding)| holding != Holding::NONE).collect()
    }

    /// The clients that hold key locks, in each partition that this member leads.
    pub(crate) fn key_holders(&self) -> Vec<(PartitionId, BTreeSet<Uuid>)> {
        let holders = |(partition, replica): (_, &Mutex<Replica>)| {
            let replica = replica.lock();
            replica.is_primary().then(|| (partition, replica.structures().key_holders().collect()))
        };
        PartitionId::all().zip(&self.replicas).filter_map(holders).collect()
    }

    /// What each partition that this member leads has done since the last reading.
    pub(crate) fn read_meters(&self) -> Vec<(PartitionId, Load)> {
        PartitionId::all().filter_map(|at| Some((at, self.replicas[at.index()].lock().read_meter()?))).collect()
    }

    /// How far each source's events have been published, in a partition that this member leads.
    pub(crate) fn marks(&self, partition: PartitionId, sources: &[Structure]) -> Option<Vec<Mark>> {
        self.replicas[partition.index()].lock().marks(sources)
    }

    /// Loads what these lookups will read into the processor's cache. In a large map each of them
    /// would wait for three misses, one after another; this way they all wait together.
    pub(crate) fn prefetch<'a>(&self, lookups: impl Iterator<Item = (PartitionId, Lookup<'a>)>) {
        let mut lookups = SmallVec::<[_; BATCH]>::from_iter(lookups);
        if lookups.len() < 3 {
            return;
        }
        lookups.iter().for_each(|&(partition, _)| self.prefetch_replica(partition));
        for depth in [Depth::Leaf, Depth::Slots, Depth::Record] {
            let mut regions = SmallVec::<[Region; BATCH]>::new();
            lookups.retain(|&mut (partition, lookup)| {
                let replica = self.replicas[partition.index()].try_lock();
                let region = replica.and_then(|replica| lookup.locate(replica.structures(), depth));
                region.map(|region| regions.push(region)).is_some()
            });
            // Only now, since taking a lock would wait for the loads before it.
            regions.into_iter().for_each(Region::prefetch);
        }
    }

    /// The same for a search by an index, which otherwise waits for a miss in each partition.
    pub(crate) fn prefetch_search(&self, partitions: &[PartitionId], search: &Search<'_>) {
        partitions.iter().for_each(|&partition| self.prefetch_replica(partition));
        let locate = |at: &PartitionId| self.replicas[at.index()].try_lock()?.structures().locate_search(search);
        SmallVec::<[Region; BATCH]>::from_iter(partitions.iter().filter_map(locate))
            .into_iter()
            .for_each(Region::prefetch);
    }

    fn prefetch_replica(&self, partition: PartitionId) {
        Region::of(&self.replicas[partition.index()..][..1]).prefetch();
    }

    pub(crate) async fn serve_replication(&self, link: Inbound) -> io::Result<()> {
        let from = link.from;
        link.listen(BATCH, |batch: &mut Vec<Envelope>| {
            batch.iter().for_each(|envelope| self.prefetch_replica(envelope.partition));
            self.prefetch(batch.iter().filter_map(|Envelope { partition, message }| match message {
                Message::Write(write) => Some((*partition, Lookup::of_effect(write.effects.first()?)?)),
                _ => None,
            }));
            for Envelope { partition, message } in batch.drain(..) {
                self.drive(partition, |replica, conditions, out| replica.receive(from, message, conditions, out));
            }
        })
        .await
    }

    /// Fails whatever still waits for a reply, and closes the journal, because the member has stopped.
    pub(crate) fn abandon(&self) {
        self.saving.iter().for_each(|saving| saving.journal.close());
        for partition in PartitionId::all() {
            self.drive(partition, |replica, _, out| {
                replica.abandon(&Error::unavailable("the member has stopped"), out)
            });
        }
    }

    /// Steps one replica. Its outputs leave under its lock, which is what keeps them in order.
    fn drive<T>(
        &self,
        partition: PartitionId,
        step: impl FnOnce(&mut Replica, Conditions, &mut Vec<Output>) -> T,
    ) -> T {
        let mut replica = self.replicas[partition.index()].lock();
        // The clock is read under the lock, so what the step reads was the state at `now`, however
        // long this thread is paused in between. That is the check of the lease after the read.
        let now = self.host.now();
        let conditions = Conditions {
            now,
            wall: now.0.saturating_add(Duration::from_millis(self.wall_offset.load(Relaxed))),
            timeline: self.timeline.get(),
            leased: replica.session().is_some_and(|session| self.cluster.lease().covers(session, now)),
            congested: self.unacknowledged_bytes.load(Relaxed) > MAX_UNACKNOWLEDGED_BYTES,
            heard: self.events.are_heard(),
            disk: self.saving.as_ref().map_or(DiskState::Sound, |saving| saving.state.load()),
            disk_lags: self.disk_lags(),
            memory: self.memory.pressure(),
        };
        let (before, footprint, mut out) = (replica.unacknowledged_bytes(), replica.footprint(), Vec::new());
        let result = step(&mut replica, conditions, &mut out);
        self.memory.change(footprint, replica.footprint());
        if replica.unacknowledged_bytes() != before {
            self.unacknowledged_bytes.fetch_add(replica.unacknowledged_bytes().wrapping_sub(before), Relaxed);
        }
        for output in out {
            match output {
                Output::Send(to, message) => self.links.tell(to, &Envelope { partition, message }),
                Output::Respond(responder, result) => responder.respond(result),
                Output::Publish(origin, events) => {
                    if let Some(session) = replica.session() {
                        self.events.publish(partition, session.member, origin, events);
                    }
                }
                Output::Chore => {
                    self.copy_wanted.notify_one();
                    self.amendment_wanted.notify_one();
                }
                Output::Alignment => self.alignment_wanted.notify_one(),
                Output::Record(record) => self.saving.iter().for_each(|it| it.journal.append(partition, &record)),
                Output::Flush => self.saving.iter().for_each(|saving| saving.flush_wanted.notify_one()),
                Output::BaseWanted => self.saving.iter().for_each(|saving| saving.base_wanted.notify_one()),
                Output::Evicted(entries) => self.memory.count_evictions(entries),
            }
        }
        result
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Envelope>("replication");
    crate::golden::check::<filbert_core::replica::record::Record>("journal-record");
}
