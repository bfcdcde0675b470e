//! What all the keepers of one member have in common.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use filbert_core::settings::Settings;
use filbert_io::{Budget, Host};
use filbert_protocol::{MemberId, Name};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};

use crate::{clock::StampClock, leases::Leases, signal::Signal, stores::Stores, version::Site};

pub struct Context {
    pub(crate) host: Host,
    pub(crate) clock: Arc<StampClock>,
    pub(crate) stores: Mutex<Stores>,
    /// Notified after any change of a keeper's store or round, or of how far a merge has got.
    pub changed: Arc<Signal>,
    /// Notified when a keeper may have something to tell the other members: see [`Keeper::metadata`](crate::Keeper::metadata).
    pub has_news: Arc<Notify>,
    settings: watch::Receiver<Arc<Settings>>,
    leases: Mutex<Leases>,
    has_joined: AtomicBool,
    site_names: Mutex<BTreeMap<Site, String>>,
}

/// How much of a catalog's log is kept.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub(crate) age: std::time::Duration,
    pub(crate) bytes: u64,
}

impl Context {
    pub fn new(host: Host, stores: Stores, settings: watch::Receiver<Arc<Settings>>) -> Self {
        Self {
            clock: Arc::new(StampClock::new(host.clone())),
            has_joined: AtomicBool::new(stores.has_joined),
            stores: Mutex::new(stores),
            changed: Arc::default(),
            has_news: Arc::default(),
            site_names: Mutex::default(),
            settings,
            leases: Mutex::new(Leases::new(None, host.random())),
            host,
        }
    }

    /// Whether the member has ever been in a cluster, and has a store for each catalog that it heard of there.
    pub fn has_joined(&self) -> bool {
        self.has_joined.load(SeqCst)
    }

    /// From now on, a catalog that the member has no store for is one that it has never heard of.
    pub async fn note_join(&self) {
        self.has_joined.store(true, SeqCst);
        self.changed.notify();
        let note = self.stores.lock().note_join();
        // After a failure the next start tries again. Until then the member only refuses more reads than it need.
        let _ = note.await;
    }

    /// Stops going by the wall clocks of those that are no longer members.
    pub fn retain_clocks(&self, is_member: impl Fn(&MemberId) -> bool) {
        self.clock.retain(is_member);
    }

    /// Notes the name of a member or of another cluster's site, so that conflicts can show it.
    pub fn learn_site(&self, name: &str) {
        self.site_names.lock().entry(Site::named(name)).or_insert_with(|| name.into());
    }

    pub fn name_of(&self, site: Site) -> Option<String> {
        self.site_names.lock().get(&site).cloned()
    }

    /// Closes the member's own file. Close each [`Keeper`](crate::Keeper) first.
    pub fn close(&self) {
        self.stores.lock().close();
    }

    pub(crate) fn watch_settings(&self) -> watch::Receiver<Arc<Settings>> {
        self.settings.clone()
    }

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// Says at any time how much of a catalog's log is to be kept. A store that takes from `memory` gets an eighth of
    /// that at most, and nothing while the member is full, so that a delete makes room.
    pub(crate) fn retention(
        &self,
        catalog: &Name,
        memory: Option<Arc<Budget>>,
    ) -> Box<dyn Fn() -> Retention + Send + Sync> {
        let settings = self.settings.clone();
        let catalog = catalog.clone();
        Box::new(move || {
            let share = |memory: &Budget| if memory.used() < memory.limit() { memory.limit() as u64 / 8 } else { 0 };
            let settings = settings.borrow();
            let bytes = settings.history_bytes.of(&catalog).min(memory.as_deref().map_or(u64::MAX, share));
            Retention { age: settings.history_age.of(&catalog), bytes }
        })
    }

    /// The leases for reports to this member, under the limit that is set now.
    pub(crate) fn leases(&self) -> MutexGuard<'_, Leases> {
        let limit = self.settings().max_reports();
        let mut leases = self.leases.lock();
        leases.limit = limit;
        leases
    }
}
