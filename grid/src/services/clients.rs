//! The clients that are connected to this member, and counts of what it has refused them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_client::internal::Sequencer;
use filbert_protocol::{CallerId, ClientCounts, Error, ErrorKind, PartitionId};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

/// There are only so many missing features, but a client can send any number of unknown message types.
const MAX_FEATURES_COUNTED: usize = 64;
const MAX_FEATURE_NAME: usize = 100;
/// A client may put a write on its connection to one member this much after a later write to another.
const SEND_SKEW: Duration = Duration::from_millis(25);
const WARN_OF_HAZELCAST_FOR: Duration = Duration::from_secs(3600);
const HAZELCAST_MEMBER: &str = "a Hazelcast member has tried to join, and now runs alone with data of its own; make it a \
    client, or add the jar `filbert-java` and start it with `Filbert.newHazelcastInstance`";

#[derive(Clone, Default)]
pub(crate) struct Clients(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// A client has several here only until its broken ones are noticed.
    connections: BTreeMap<Uuid, Vec<Arc<Writes>>>,
    counts: ClientCounts,
    /// How often each missing feature was asked for.
    unsupported_calls: BTreeMap<String, u64>,
    /// When one of Hazelcast's own members last tried to join.
    hazelcast_member: Option<Instant>,
}

/// Counts as one of a client's connections until it is dropped.
pub(crate) struct ConnectionGuard {
    clients: Clients,
    client: Uuid,
    pub(crate) writes: Arc<Writes>,
}

/// The writes of one connection that this member numbers.
pub(crate) struct Writes {
    pub(crate) sequencer: Arc<Sequencer>,
    /// The client has sent several requests at once, and so may have more on their way.
    pub(crate) are_pipelined: AtomicBool,
}

impl Clients {
    /// Counts a new connection, unless the member has `limit` of them already.
    pub(crate) fn connect(&self, client: Uuid, caller: CallerId, limit: usize) -> Option<ConnectionGuard> {
        let Registry { connections, counts, .. } = &mut *self.0.lock();
        (counts.connected < limit as u64).then(|| {
            counts.connected += 1;
            let writes = Arc::new(Writes { sequencer: Sequencer::new(caller).into(), are_pipelined: false.into() });
            connections.entry(client).or_default().push(writes.clone());
            ConnectionGuard { clients: self.clone(), client, writes }
        })
    }

    /// Waits until the writes to a partition that a client has sent to this member have been answered.
    pub(super) async fn drain(&self, client: Uuid, partition: PartitionId) {
        let connections = self.0.lock().connections.get(&client).cloned();
        for writes in connections.into_iter().flatten() {
            // This lets the connection read what has come.
            sleep(Duration::from_millis(1)).await;
            if writes.are_pipelined.load(Relaxed) {
                sleep(SEND_SKEW).await;
            }
            writes.sequencer.drain(partition).await;
        }
    }

    pub(crate) fn count_failed_login(&self) {
        self.0.lock().counts.failed_logins += 1;
    }

    pub(crate) fn note_hazelcast_member(&self) {
        if self.hazelcast_member_warning().is_none() {
            tracing::warn!("{HAZELCAST_MEMBER}");
        }
        self.0.lock().hazelcast_member = Some(Instant::now());
    }

    pub(super) fn hazelcast_member_warning(&self) -> Option<String> {
        self.0
            .lock()
            .hazelcast_member
            .filter(|at| at.elapsed() < WARN_OF_HAZELCAST_FOR)
            .map(|_| HAZELCAST_MEMBER.into())
    }

    pub(crate) fn count_cut_off(&self) {
        tracing::warn!("cutting off a client that does not read what it is sent");
        self.0.lock().counts.cut_off += 1;
    }

    /// Counts an error if it is for a missing role or a missing feature.
    pub(crate) fn count_refusal(&self, error: &Error) {
        if error.kind() == ErrorKind::Forbidden {
            self.0.lock().counts.forbidden += 1;
        } else if let Some(feature) = error.feature() {
            let calls = &mut self.0.lock().unsupported_calls;
            let has_room = calls.len() < MAX_FEATURES_COUNTED || calls.contains_key(feature);
            let name = if has_room { feature } else { "others" };
            *calls.entry(name.chars().take(MAX_FEATURE_NAME).collect()).or_default() += 1;
        }
    }

    pub(super) fn counts(&self) -> ClientCounts {
        self.0.lock().counts.clone()
    }

    pub(super) fn unsupported_calls(&self) -> BTreeMap<String, u64> {
        self.0.lock().unsupported_calls.clone()
    }

    pub(super) fn connected_among(&self, mut clients: Vec<Uuid>) -> Vec<Uuid> {
        let connections = &self.0.lock().connections;
        clients.retain(|client| connections.contains_key(client));
        clients
    }
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        let Registry { connections, counts, .. } = &mut *self.clients.0.lock();
        counts.connected -= 1;
        let own = connections.entry(self.client).or_default();
        own.retain(|writes| !Arc::ptr_eq(writes, &self.writes));
        if own.is_empty() {
            connections.remove(&self.client);
        }
    }
}
