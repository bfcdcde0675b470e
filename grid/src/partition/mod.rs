//! The data plane: this member's copies of the partitions.
//!
//! A [`Replica`] is a plain state machine. The table, a message, a request or the time goes in, and
//! [`Output`]s come out. As [`primary`] it orders writes and replies once every in-sync backup has
//! them; as [`follower`] it applies what the primary sends. [`Partitions`] is the thin driver that
//! holds each replica's lock and carries its outputs out, in place and in order.

mod chores;
mod copying;
mod follower;
mod log;
mod message;
mod primary;
mod replica;
#[cfg(test)]
mod tests;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use filbert_protocol::{Error, MemberId, PartitionId, Reply, Request, Result, Source};
use message::{Envelope, Message};
use parking_lot::Mutex;
use replica::{Conditions, Replica};
use tokio::sync::{Notify, oneshot};

use crate::{
    cluster::Cluster,
    env::Host,
    events::{Events, Mark},
    link::{Inbound, Links},
    structures::Numbered,
};

/// New writes are refused while the unacknowledged ones of all partitions hold this much.
const MAX_UNACKNOWLEDGED_BYTES: usize = 128 << 20;

/// Whoever waits for a reply that is not ready at once.
pub(crate) trait Responder: Send {
    fn respond(self: Box<Self>, result: Result<Reply>);

    /// Whether the reply can no longer reach anyone.
    fn is_gone(&self) -> bool;
}

impl Responder for oneshot::Sender<Result<Reply>> {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        let _ = self.send(result);
    }

    fn is_gone(&self) -> bool {
        self.is_closed()
    }
}

/// What became of a request.
#[derive(Debug, PartialEq)]
pub(crate) enum Executed {
    /// It is done, or refused.
    Now(Result<Reply>),
    /// The responder will be told.
    Later,
    /// Nothing was done, because this other member is the primary.
    Elsewhere(MemberId),
}

/// What a replica asks its driver to do.
enum Output {
    Send(MemberId, Message),
    Respond(Box<dyn Responder>, Result<Reply>),
    /// A committed event, numbered since this origin.
    Publish(crate::cluster::Epoch, Numbered),
    /// There is a copy to make or an amendment to propose.
    Chore,
}

pub(crate) struct Partitions {
    host: Host,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    events: Arc<Events>,
    min_copies: usize,
    replicas: Vec<Mutex<Replica>>,
    unacknowledged_bytes: AtomicUsize,
    copy_wanted: Notify,
    amendment_wanted: Notify,
}

impl Partitions {
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        events: Arc<Events>,
        min_copies: usize,
    ) -> Arc<Self> {
        let partitions = Arc::new(Self {
            host,
            cluster,
            links,
            events,
            min_copies,
            replicas: PartitionId::all().map(|partition| Mutex::new(Replica::new(partition))).collect(),
            unacknowledged_bytes: AtomicUsize::new(0),
            copy_wanted: Notify::new(),
            amendment_wanted: Notify::new(),
        });
        partitions.start_chores();
        partitions
    }

    /// Runs a request on this thread, if this member is the partition's primary. `responder` is
    /// called only if the reply must wait.
    pub(crate) fn execute(
        &self,
        partition: PartitionId,
        request: &Request,
        responder: impl FnOnce() -> Box<dyn Responder>,
    ) -> Executed {
        self.drive(partition, |replica, conditions, out| replica.execute(request, responder, conditions, out))
    }

    /// How far each source's events have been published, in a partition that this member leads.
    pub(crate) fn marks(&self, partition: PartitionId, sources: &[Source]) -> Option<Vec<Mark>> {
        self.replicas[partition.index()].lock().marks(sources)
    }

    pub(crate) async fn serve_replication(&self, link: Inbound) -> io::Result<()> {
        let from = link.from;
        link.serve(|Envelope { partition, message }, _| {
            self.drive(partition, |replica, conditions, out| replica.receive(from, message, conditions, out));
        })
        .await
    }

    /// Fails whatever still waits for a reply, because the member has stopped.
    pub(crate) fn abandon(&self) {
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
            wall: self.host.wall(),
            leased: replica.session().is_some_and(|session| self.cluster.lease().covers(session, now)),
            congested: self.unacknowledged_bytes.load(Relaxed) > MAX_UNACKNOWLEDGED_BYTES,
            min_copies: self.min_copies,
        };
        let (before, mut out) = (replica.unacknowledged_bytes(), Vec::new());
        let result = step(&mut replica, conditions, &mut out);
        if replica.unacknowledged_bytes() != before {
            self.unacknowledged_bytes.fetch_add(replica.unacknowledged_bytes().wrapping_sub(before), Relaxed);
        }
        for output in out {
            match output {
                Output::Send(to, message) => self.links.tell(to, &Envelope { partition, message }),
                Output::Respond(responder, result) => responder.respond(result),
                Output::Publish(origin, event) => {
                    if let Some(session) = replica.session() {
                        self.events.publish(partition, session.member, origin, event);
                    }
                }
                Output::Chore => {
                    self.copy_wanted.notify_one();
                    self.amendment_wanted.notify_one();
                }
            }
        }
        result
    }
}
