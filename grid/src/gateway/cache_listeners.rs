//! Tells a client's JCache listeners when they have had all the events of one of its own calls.
//!
//! With a synchronous listener, the call does not return before that. The client handles each partition's events in
//! order, so the word goes out under the partition's number, behind them.

use std::collections::BTreeMap;

use filbert_io::Outbox;
use filbert_protocol::{Name, PartitionId, Request, wire::ReplyTo};
use parking_lot::Mutex;
use uuid::Uuid;

/// One connection's listeners, each with its cache.
#[derive(Default)]
pub(super) struct CacheListeners(Mutex<BTreeMap<Uuid, (Name, ReplyTo)>>);

/// What is to be sent when a call ends.
pub(super) struct Completion {
    listeners: Vec<ReplyTo>,
    id: i32,
    /// `None` for all of them.
    partition: Option<PartitionId>,
}

impl CacheListeners {
    pub(super) fn add(&self, id: Uuid, cache: &Name, to: ReplyTo) {
        if to.is_cache_listener() {
            self.0.lock().insert(id, (cache.clone(), to));
        }
    }

    pub(super) fn remove(&self, id: Uuid) {
        self.0.lock().remove(&id);
    }

    pub(super) fn completion_of(&self, request: &Request) -> Option<Completion> {
        let Request::Cache(cache, op) = request else { return None };
        let listeners = Vec::from_iter(self.0.lock().values().filter(|(of, _)| of == cache).map(|&(_, to)| to));
        let (id, partition) = Some(op).filter(|_| !listeners.is_empty())?.completion().filter(|&(id, _)| id >= 0)?;
        Some(Completion { listeners, id, partition })
    }
}

impl Completion {
    pub(super) fn send(self, outbox: &Outbox) {
        outbox.push(|out| {
            for partition in PartitionId::all().filter(|&it| self.partition.is_none_or(|only| only == it)) {
                self.listeners.iter().for_each(|to| to.push_completion(out, partition, self.id));
            }
        });
    }
}
