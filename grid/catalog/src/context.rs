//! What all the keepers of one member have in common.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use filbert_core::settings::Settings;
use filbert_io::Host;
use filbert_protocol::MemberId;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::{clock::StampClock, leases::Leases, signal::Signal, stores::Stores, version::Site};

pub struct Context {
    pub(crate) host: Host,
    pub(crate) clock: Arc<StampClock>,
    pub(crate) stores: Mutex<Stores>,
    /// Notified after any change of a keeper's store or round, or of how far a merge has got.
    pub changed: Arc<Signal>,
    settings: watch::Receiver<Arc<Settings>>,
    leases: Mutex<Leases>,
    has_joined: AtomicBool,
    site_names: Mutex<BTreeMap<Site, String>>,
}

impl Context {
    pub fn new(host: Host, stores: Stores, settings: watch::Receiver<Arc<Settings>>) -> Self {
        Self {
            clock: Arc::new(StampClock::new(host.clone())),
            has_joined: AtomicBool::new(stores.has_joined),
            stores: Mutex::new(stores),
            changed: Arc::default(),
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

    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// The leases for reports to this member, under the limit that is set now.
    pub(crate) fn leases(&self) -> MutexGuard<'_, Leases> {
        let limit = self.settings().max_reports();
        let mut leases = self.leases.lock();
        leases.limit = limit;
        leases
    }
}
