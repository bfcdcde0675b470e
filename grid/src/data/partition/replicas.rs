//! The driver of the replicas: it holds each one's lock, tells it the member's conditions, and carries out its outputs.
//!
//! A step runs on the caller's thread and never waits. Whatever takes longer, such as a copy or a sync, is left to a
//! task, which the step wakes.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use filbert_core::{
    cluster::{DiskState, lease::Cover},
    memory::Memory,
    quota::Quotas,
    replica::{Conditions, Output, Replica, contents::Contents, message::Envelope},
    settings::Settings,
    structures::Region,
};
use filbert_io::Host;
use filbert_protocol::PartitionId;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use super::{clocks::Clocks, persistence::Persistence};
use crate::{
    control::Cluster,
    data::events::Events,
    link::{Call, Lane, Links},
};

/// New writes are refused while the unacknowledged ones of all partitions hold an eighth of `memory.max`, within these bounds.
const UNACKNOWLEDGED_BYTES: RangeInclusive<usize> = 16 << 20..=128 << 20;
/// Large replies are no longer kept for repeats while those of all partitions hold a sixteenth, likewise.
const REPLY_BYTES: RangeInclusive<usize> = 4 << 20..=32 << 20;

impl Call for Envelope {
    const LANE: Lane = Lane::Replication;
    type Answer = ();
}

pub(super) struct Replicas {
    pub(super) host: Host,
    pub(super) cluster: Arc<Cluster>,
    pub(super) links: Arc<Links>,
    pub(super) events: Arc<Events>,
    /// By partition.
    replicas: Vec<Mutex<Replica>>,
    /// `None` if the member has no data directory.
    pub(super) persistence: Option<Arc<Persistence>>,
    pub(super) memory: Memory,
    pub(super) quotas: Arc<Quotas>,
    pub(super) clocks: Clocks,
    unacknowledged_bytes: AtomicUsize,
    reply_bytes: AtomicUsize,
    /// Of the state that the replicas are being given, or have been.
    pub(super) revision: AtomicU64,
    pub(super) copy_wanted: Notify,
    pub(super) in_sync_copy_wanted: Notify,
    pub(super) amendment_wanted: Notify,
    pub(super) loans_wanted: Notify,
    pub(super) trimming_wanted: Notify,
    /// Those that every replica has been given.
    pub(super) settings: watch::Sender<Option<Arc<Settings>>>,
}

impl Replicas {
    pub(super) fn new(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        events: Arc<Events>,
        mut persistence: Option<Persistence>,
    ) -> Self {
        let mut recovered = persistence.as_mut().map(Persistence::take_recovered).unwrap_or_default().into_iter();
        // Persistence may have been turned on since the member's last run. The cluster then waits to hear that the
        // member has nothing on disk.
        let returns_without_journal =
            links.own_info().cluster.is_some() && persistence.as_ref().is_some_and(|it| it.is_new);
        let empty = if returns_without_journal { Contents::never_stored } else { Contents::default };
        let replica = |partition| Mutex::new(Replica::new(partition, recovered.next().unwrap_or_else(empty)));
        let replicas = Vec::from_iter(PartitionId::all().map(replica));
        let footprint = replicas.iter().map(|replica| replica.lock().footprint()).sum();
        Self {
            clocks: Clocks::new(host.clone()),
            host,
            cluster,
            links,
            events,
            replicas,
            persistence: persistence.map(Arc::new),
            memory: Memory::new(footprint, filbert_io::memory_available()),
            quotas: Arc::default(),
            unacknowledged_bytes: AtomicUsize::new(0),
            reply_bytes: AtomicUsize::new(0),
            revision: AtomicU64::new(0),
            copy_wanted: Notify::new(),
            in_sync_copy_wanted: Notify::new(),
            settings: watch::Sender::default(),
            amendment_wanted: Notify::new(),
            loans_wanted: Notify::new(),
            trimming_wanted: Notify::new(),
        }
    }

    /// For reading. Whatever has outputs, or changes a footprint, must go through [`drive`](Self::drive).
    #[inline]
    pub(super) fn lock(&self, partition: PartitionId) -> MutexGuard<'_, Replica> {
        self.replicas[partition.index()].lock()
    }

    #[inline]
    pub(super) fn try_lock(&self, partition: PartitionId) -> Option<MutexGuard<'_, Replica>> {
        self.replicas[partition.index()].try_lock()
    }

    /// Locks each replica in turn.
    pub(super) fn each(&self) -> impl Iterator<Item = (PartitionId, MutexGuard<'_, Replica>)> {
        PartitionId::all().map(|partition| (partition, self.lock(partition)))
    }

    /// Loads a replica's lock and fields into the processor's cache.
    #[inline]
    pub(super) fn prefetch(&self, partition: PartitionId) {
        Region::whole(&self.replicas[partition.index()]).prefetch();
    }

    /// Steps one replica. Its outputs leave under its lock, which is what keeps them in order.
    pub(super) fn drive<T>(
        &self,
        partition: PartitionId,
        step: impl FnOnce(&mut Replica, Conditions, &mut Vec<Output>) -> T,
    ) -> T {
        let mut replica = self.lock(partition);
        // The clock is read under the lock, so the step sees the state as it was at `now`, however long this thread is
        // paused in between. The lease therefore needs no second check after a read.
        let now = self.host.now();
        let persistence = self.persistence.as_deref();
        let cover = replica.session().map_or(Cover::None, |session| self.cluster.lease().cover(session, now));
        let conditions = Conditions {
            now,
            wall: self.clocks.wall_at(now),
            timeline: self.clocks.timeline(),
            leased: cover != Cover::None,
            has_read_lease: cover == Cover::Reads,
            replies_crowd: self.reply_bytes.load(Relaxed) > self.memory.share(16, REPLY_BYTES),
            congested: self.unacknowledged_bytes.load(Relaxed) > self.memory.share(8, UNACKNOWLEDGED_BYTES),
            has_subscribers: self.events.have_subscribers(),
            disk: persistence.map_or(DiskState::Sound, Persistence::disk_state),
            disk_lags: persistence.is_some_and(Persistence::lags),
            memory: self.memory.pressure(),
            room_for_copies: self.memory.room_for_copies(),
        };
        let unacknowledged = replica.unacknowledged_bytes();
        let reply_bytes = replica.contents.replies.bytes();
        let footprint = replica.footprint();
        let mut out = Vec::new();
        let result = step(&mut replica, conditions, &mut out);
        self.memory.change(footprint, replica.footprint());
        adjust(&self.unacknowledged_bytes, unacknowledged, replica.unacknowledged_bytes());
        adjust(&self.reply_bytes, reply_bytes, replica.contents.replies.bytes());
        for output in out {
            match output {
                Output::Send(to, message) => self.links.tell(to, &Envelope { partition, message }),
                Output::Respond(responder, result) => responder.respond(result),
                Output::Publish(origin, events) => {
                    if let Some(session) = replica.session() {
                        self.events.publish(partition, session.member, origin, events);
                    }
                }
                Output::AmendmentWanted => self.amendment_wanted.notify_one(),
                Output::CopyWanted { is_in_sync } => {
                    self.copy_wanted.notify_one();
                    if is_in_sync {
                        self.in_sync_copy_wanted.notify_one();
                    }
                }
                Output::Record(record) => persistence.iter().for_each(|it| it.append(partition, &record)),
                Output::FlushWanted => persistence.iter().for_each(|it| it.flush_wanted.notify_one()),
                Output::BaseWanted => persistence.iter().for_each(|it| it.base_wanted.notify_one()),
                Output::RoomWanted => {
                    [&self.loans_wanted, &self.trimming_wanted].into_iter().for_each(Notify::notify_one)
                }
                Output::Evicted(entries) => self.memory.count_evictions(entries),
            }
        }
        result
    }
}

/// Keeps a sum of bytes over all replicas in step with one of them. Each counts in whole steps, so that a small write
/// seldom touches what all threads share. The sum is too low by less than 0.6 MB.
#[inline]
fn adjust(sum: &AtomicUsize, before: usize, after: usize) {
    const STEP: usize = 2 << 10;
    let [before, after] = [before, after].map(|bytes| bytes - bytes % STEP);
    if after != before {
        sum.fetch_add(after.wrapping_sub(before), Relaxed);
    }
}
