//! This member's copies of the partitions, and the tasks around them.
//!
//! The rules of replication are in [`Replica`](filbert_core::replica::Replica), a plain state machine. This module gives
//! it its inputs and carries out its outputs. [`Partitions`] is what the rest of the member sees, and is made of:
//!
//! - [`Replicas`], which holds each replica's lock, and through which every step goes;
//! - [`roles`], which follows the partition table, and [`maintenance`], which supplies the time;
//! - [`CopySender`] and [`copy_receiver`], for a follower that needs a whole copy;
//! - [`Persistence`] and [`compaction`], which keep the journal;
//! - [`SetAside`], which saves a copy whose writes the cluster has gone on without;
//! - [`clocks`], by which timers run on through a reboot, and [`pressure`], which watches the memory;
//! - [`quotas`], which holds maps to their own limits.

mod clocks;
mod compaction;
mod copy_call;
mod copy_receiver;
mod copy_sender;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod maintenance;
mod persistence;
mod pressure;
mod quotas;
mod replicas;
mod roles;
mod set_aside;

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use copy_sender::CopySender;
use filbert_core::structures::Unfinished;
use filbert_core::{
    cluster::Holding,
    memory::Memory,
    replica::{Executed, Inspected, Responder, Visit, Watermark, message::Envelope},
    settings::persistence::{Mode, Policy},
    structures::{Depth, Region, Search, Structures},
};
use filbert_io::{Host, corked};
use filbert_protocol::{
    Data, Error, JournalStatus, Load, MemberId, Moment, Name, PartitionId, Request, Structure, Ticket,
};
use parking_lot::Mutex;
pub(crate) use persistence::Persistence;
pub(crate) use pressure::OtherMemory;
use replicas::Replicas;
use set_aside::SetAside;
use smallvec::SmallVec;
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    events::{Events, Watermarks},
    throttle::Throttles,
};
use crate::{
    control::{Cluster, Copies},
    link::{Inbound, Links},
};

/// How many requests or writes to [`prefetch`](Partitions::prefetch) for at once.
pub(crate) const BATCH: usize = 32;
const SETTINGS_WITHIN: Duration = Duration::from_secs(1);

pub(crate) struct Partitions {
    replicas: Arc<Replicas>,
    sender: Arc<CopySender>,
    set_aside: Arc<SetAside>,
    throttles: Arc<Throttles>,
    /// The member id under which the replicas have their roles.
    member: Mutex<MemberId>,
}

impl Partitions {
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        events: Arc<Events>,
        persistence: Option<Persistence>,
        throttles: Arc<Throttles>,
        other_memory: OtherMemory,
    ) -> Arc<Self> {
        let member = Mutex::new(cluster.me());
        let replicas = Arc::new(Replicas::new(host.clone(), cluster.clone(), links, events, persistence));
        if let Some(persistence) = &replicas.persistence {
            let saved = replicas.clone();
            host.spawn(corked(persistence.clone().keep_flushing(cluster.clone(), move |partition, records| {
                saved.drive(partition, |replica, conditions, out| replica.on_saved(records, conditions, out));
            })));
            host.spawn(persistence.clone().keep_reporting(cluster));
            host.spawn(compaction::keep_compacting(replicas.clone(), persistence.clone()));
            host.spawn(maintenance::keep_timeline(replicas.clone()));
        }
        let set_aside = Arc::<SetAside>::default();
        host.spawn(set_aside.clone().keep_saving(replicas.clone()));
        host.spawn(roles::follow_table(replicas.clone(), set_aside.clone()));
        host.spawn(maintenance::keep_ticking(replicas.clone()));
        host.spawn(maintenance::keep_sweeping(replicas.clone()));
        host.spawn(maintenance::keep_amending(replicas.clone()));
        host.spawn(quotas::keep_borrowing(replicas.clone()));
        host.spawn(quotas::keep_trimming(replicas.clone()));
        host.spawn(pressure::keep_sampling(replicas.clone(), other_memory));
        host.spawn(pressure::keep_warning(replicas.clone()));
        let sender = CopySender::start(replicas.clone(), throttles.clone());
        Arc::new(Self { replicas, sender, set_aside, throttles, member })
    }

    /// Runs a request on this thread, if this member is the partition's primary. A request that is blocked waits for
    /// up to `wait`. `responder` is called only if the reply is not ready at once.
    pub(crate) fn execute(
        &self,
        partition: PartitionId,
        request: &Request,
        ticket: Option<&Ticket>,
        wait: Duration,
        responder: impl FnOnce() -> Box<dyn Responder>,
    ) -> Executed {
        self.replicas.drive(partition, |replica, conditions, out| {
            replica.execute(request, ticket, wait, responder, conditions, out)
        })
    }

    /// The latest revision of the cluster's state that this member is known to have applied.
    pub(crate) fn revision(&self) -> u64 {
        self.replicas.revision.load(Relaxed)
    }

    /// Reads a partition that this member leads. `read` may change only what is not replicated.
    pub(crate) fn inspect<T>(&self, partition: PartitionId, read: impl FnOnce(&mut Structures) -> T) -> Inspected<T> {
        self.replicas.drive(partition, |replica, conditions, out| replica.inspect(read, conditions, out))
    }

    /// The copies that this member can offer with a new session. If `me` is a new id, the old one's roles end first.
    pub(crate) fn holdings(&self, me: MemberId) -> Vec<(PartitionId, Holding)> {
        if std::mem::replace(&mut *self.member.lock(), me) != me {
            roles::unseat_all(&self.replicas);
        }
        let holdings = self.replicas.each().map(|(partition, replica)| (partition, replica.contents.holding()));
        holdings.filter(|&(_, holding)| holding != Holding::NONE).collect()
    }

    /// The clients that hold key locks, in each partition that this member leads.
    pub(crate) fn key_holders(&self) -> Vec<(PartitionId, BTreeSet<Uuid>)> {
        let led = self.replicas.each().filter(|(_, replica)| replica.is_primary());
        led.map(|(partition, replica)| (partition, replica.structures().key_holders().collect())).collect()
    }

    /// From each partition that this member leads, some keys of each map whose writes are due at its store.
    pub(crate) fn due(&self, wall: Duration, most: usize) -> Vec<(Name, Vec<Data>)> {
        let led = self.replicas.each().filter(|(_, replica)| replica.is_primary());
        led.flat_map(|(_, replica)| replica.structures().due(wall, most)).collect()
    }

    /// The transactions that have been unfinished for this long in the partitions that this member leads.
    pub(crate) fn unfinished_transactions(&self, age: Duration, now: Moment) -> Vec<(PartitionId, Unfinished)> {
        let led = self.replicas.each().filter(|(_, replica)| replica.is_primary());
        let of_each =
            led.map(|(partition, replica)| (partition, replica.structures().unfinished_transactions(age, now)));
        of_each.flat_map(|(partition, all)| all.into_iter().map(move |it| (partition, it))).collect()
    }

    /// What each partition that this member leads has done since the last reading.
    pub(crate) fn read_meters(&self) -> Vec<(PartitionId, Load)> {
        self.replicas.each().filter_map(|(partition, mut replica)| Some((partition, replica.read_meter()?))).collect()
    }

    /// Whether this member's copy has data that does not persist.
    pub(crate) fn has_data_outside(&self, partition: PartitionId, policy: &Policy) -> bool {
        self.replicas.lock(partition).structures().has_data(|name| policy.mode_of(name) == Mode::None)
    }

    /// Loads what these steps will touch into the processor's cache. Each of them would wait for several misses, one
    /// after another; this way they all wait together.
    pub(crate) fn prefetch<'a>(&self, visits: impl Iterator<Item = (PartitionId, Visit<'a>)>) {
        let mut visits = SmallVec::<[_; BATCH]>::from_iter(visits);
        if visits.len() < 3 {
            return;
        }
        visits.iter().for_each(|&(partition, _)| self.replicas.prefetch(partition));
        let mut regions = SmallVec::<[Region; BATCH * 5]>::new();
        for depth in [Depth::Leaf, Depth::Slots, Depth::Record] {
            visits.retain(|(partition, visit)| {
                self.replicas.try_lock(*partition).is_some_and(|replica| visit.locate(&replica, depth, &mut regions))
            });
            // The loads begin only now, since taking a lock would wait for any load before it.
            regions.drain(..).for_each(Region::prefetch);
        }
    }

    /// Prefetches for a search by an index, which otherwise waits for a miss in each partition.
    pub(crate) fn prefetch_search(&self, partitions: &[PartitionId], search: &Search<'_>) {
        partitions.iter().for_each(|&partition| self.replicas.prefetch(partition));
        let locate = |&partition: &PartitionId| self.replicas.try_lock(partition)?.structures().locate_search(search);
        SmallVec::<[Region; BATCH]>::from_iter(partitions.iter().filter_map(locate))
            .into_iter()
            .for_each(Region::prefetch);
    }

    /// Takes another member's writes, probes and acknowledgements, until its link ends.
    pub(crate) async fn serve_replication(&self, link: Inbound) -> io::Result<()> {
        let from = link.from;
        link.listen(BATCH, |batch: &mut Vec<Envelope>| {
            self.prefetch(batch.iter().map(|envelope| (envelope.partition, Visit::of_message(&envelope.message))));
            for Envelope { partition, message } in batch.drain(..) {
                self.replicas
                    .drive(partition, |replica, conditions, out| replica.receive(from, message, conditions, out));
            }
        })
        .await
    }

    /// Takes the whole copies that another member sends, until its link ends.
    pub(crate) async fn serve_copies(&self, link: Inbound) -> io::Result<()> {
        copy_receiver::serve(&self.replicas, &self.throttles, link).await
    }

    /// Waits until every change of the settings that was made before the call holds for every replica.
    pub(crate) async fn take_up_settings(&self) -> filbert_protocol::Result<()> {
        let latest = self.replicas.cluster.latest_settings().await?;
        let mut given = self.replicas.settings.subscribe();
        // A later change may overtake these, and then they never come.
        let _ = timeout(SETTINGS_WITHIN, given.wait_for(|given| given.as_deref() == Some(&latest))).await;
        Ok(())
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.replicas.memory
    }

    /// What the member's status should warn of.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.sender.warning().into_iter().chain(pressure::warnings(&self.replicas)).chain(self.set_aside.warnings())
    }

    /// `None` if the member has no journal, or has never needed it.
    pub(crate) fn journal_status(&self) -> Option<JournalStatus> {
        let mut status = self.replicas.persistence.as_ref()?.status()?;
        status.behind = self.replicas.each().filter(|(_, replica)| replica.contents.wants_base()).count() as u32;
        Some(status)
    }

    /// Writes what is left for the journal and seals it, once the member's tasks have ended.
    pub(crate) async fn finish_journal(&self) -> io::Result<()> {
        let Some(persistence) = &self.replicas.persistence else { return Ok(()) };
        persistence.finish(&self.replicas.cluster).await
    }

    /// Fails whatever still waits for a reply, and closes the journal, because the member has stopped.
    pub(crate) fn abandon(&self) {
        self.replicas.persistence.iter().for_each(|persistence| persistence.journal.close());
        let why = Error::unavailable("the member has stopped");
        for partition in PartitionId::all() {
            self.replicas.drive(partition, |replica, _, out| replica.fail_pending(&why, out));
        }
    }
}

impl Watermarks for Partitions {
    fn watermarks(&self, sources: &[Structure]) -> Vec<(PartitionId, Vec<Watermark>)> {
        self.replicas
            .each()
            .filter_map(|(partition, replica)| Some((partition, replica.watermarks(sources)?)))
            .collect()
    }
}

impl Copies for Partitions {
    fn chunks_sent(&self) -> u64 {
        self.sender.chunks_sent()
    }

    fn has_data(&self, partition: PartitionId) -> bool {
        self.replicas.lock(partition).structures().has_data(|_| true)
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Envelope>("replication");
    crate::golden::check_call::<copy_call::Call>("copy");
    crate::golden::check::<filbert_core::replica::record::Record>("journal-record");
}
