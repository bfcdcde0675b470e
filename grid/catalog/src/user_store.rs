//! Holds a store that is the service's own at arm's length. Any call to it may block or hang, and so may its drop.

use std::{
    fmt,
    sync::{Arc, mpsc},
    time::Duration,
};

use crate::{
    in_flight::InFlight,
    store::{Batch, Captured, LocalStore, Result, Row},
};

/// How long a member that stops waits for a store to be dropped.
const DROP_WITHIN: Duration = Duration::from_secs(5);

/// A store that is dropped on a thread of its own, whoever lets go of it last. A blocking client of a database may run a
/// runtime as it closes, which panics on a thread that is in one.
#[derive(Clone)]
pub struct UserStore(Arc<DroppedApart>);

struct DroppedApart(Option<Box<dyn LocalStore>>);

/// A user store that tells which calls are under way.
pub(crate) struct Watched {
    pub(crate) store: UserStore,
    pub(crate) calls: Arc<InFlight>,
}

impl UserStore {
    pub fn new(store: impl LocalStore) -> Self {
        Self(Arc::new(DroppedApart(Some(Box::new(store)))))
    }

    fn get(&self) -> &dyn LocalStore {
        self.0.0.as_deref().expect("it is taken only at the drop")
    }
}

impl Drop for DroppedApart {
    fn drop(&mut self) {
        let store = self.0.take();
        let (done, dropped) = mpsc::sync_channel::<()>(0);
        if std::thread::Builder::new().spawn(move || drop((store, done))).is_ok() {
            let _ = dropped.recv_timeout(DROP_WITHIN);
        }
    }
}

impl Watched {
    fn call<T>(&self, call: impl FnOnce(&dyn LocalStore) -> T) -> T {
        let _under_way = self.calls.begin();
        call(self.store.get())
    }
}

impl LocalStore for Watched {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        self.call(|store| store.record(id))
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        self.call(|store| store.records(from, visit))
    }

    fn records_by_id(&self, ids: &[&str], visit: &mut dyn FnMut(Option<Row>) -> bool) -> Result<()> {
        self.call(|store| store.records_by_id(ids, visit))
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.call(|store| store.note(key))
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.call(|store| store.notes(from, visit))
    }

    fn notes_by_key(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        self.call(|store| store.notes_by_key(keys))
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        self.call(|store| store.commit(batch))
    }

    fn is_capturing(&self) -> bool {
        self.store.get().is_capturing()
    }

    fn captured(&self, limit: usize) -> Result<Vec<Captured>> {
        self.call(|store| store.captured(limit))
    }
}

impl fmt::Debug for UserStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("UserStore")
    }
}
