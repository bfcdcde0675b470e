//! The clients that are connected to this member, and counts of what it has refused them.

use std::{collections::BTreeMap, sync::Arc};

use filbert_protocol::{ClientCounts, Error, ErrorKind};
use parking_lot::Mutex;
use uuid::Uuid;

/// There are only so many missing features, but a client can send any number of unknown message types.
const MAX_FEATURES_COUNTED: usize = 64;
const MAX_FEATURE_NAME: usize = 100;

#[derive(Clone, Default)]
pub(crate) struct Clients(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// How many connections each client has.
    connections: BTreeMap<Uuid, usize>,
    counts: ClientCounts,
    /// How often each missing feature was asked for.
    unsupported_calls: BTreeMap<String, u64>,
}

/// Counts as one of a client's connections until it is dropped.
pub(crate) struct ConnectionGuard {
    clients: Clients,
    client: Uuid,
}

impl Clients {
    /// Counts a new connection, unless the member has `limit` of them already.
    pub(crate) fn connect(&self, client: Uuid, limit: usize) -> Option<ConnectionGuard> {
        let Registry { connections, counts, .. } = &mut *self.0.lock();
        (counts.connected < limit as u64).then(|| {
            counts.connected += 1;
            *connections.entry(client).or_default() += 1;
            ConnectionGuard { clients: self.clone(), client }
        })
    }

    pub(crate) fn count_failed_login(&self) {
        self.0.lock().counts.failed_logins += 1;
    }

    pub(crate) fn count_slow_subscriber(&self) {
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
        if *connections.entry(self.client).and_modify(|count| *count -= 1).or_default() == 0 {
            connections.remove(&self.client);
        }
    }
}
