//! Who is connected to this member.

use std::{collections::BTreeMap, sync::Arc};

use filbert_protocol::ClientCounts;
use parking_lot::Mutex;
use uuid::Uuid;

#[derive(Clone, Default)]
pub(crate) struct Clients(Arc<Mutex<Register>>);

#[derive(Default)]
struct Register {
    /// How many connections each client has.
    connections: BTreeMap<Uuid, usize>,
    counts: ClientCounts,
}

/// Counts as a connection until it is dropped.
pub(crate) struct Visit(Clients, Uuid);

impl Clients {
    /// `None` if there are `most` connections already.
    pub(crate) fn welcome(&self, client: Uuid, most: usize) -> Option<Visit> {
        let Register { connections, counts } = &mut *self.0.lock();
        (counts.connected < most as u64).then(|| {
            counts.connected += 1;
            *connections.entry(client).or_default() += 1;
            Visit(self.clone(), client)
        })
    }

    pub(crate) fn count(&self, which: fn(&mut ClientCounts) -> &mut u64) {
        *which(&mut self.0.lock().counts) += 1;
    }

    pub(crate) fn counts(&self) -> ClientCounts {
        self.0.lock().counts.clone()
    }

    pub(super) fn present(&self, mut among: Vec<Uuid>) -> Vec<Uuid> {
        let connections = &self.0.lock().connections;
        among.retain(|client| connections.contains_key(client));
        among
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let Self(Clients(register), client) = self;
        let Register { connections, counts } = &mut *register.lock();
        counts.connected -= 1;
        if *connections.entry(*client).and_modify(|count| *count -= 1).or_default() == 0 {
            connections.remove(client);
        }
    }
}
