//! A writer on each member's copy of one catalog, all on the same few ids.

use std::time::{Duration, UNIX_EPOCH};

use filbert::{Catalog, Client, ErrorKind};
use filbert_tests::{
    check::{CatalogCopy, CatalogHistory, CatalogWrite, History, check_catalog},
    process::{Cluster, wait_until},
};
use tokio::{runtime::Runtime, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::load::Caller;

const NAME: &str = "scribbled";
/// Few enough to collide, and enough that some written during a fault are not written again.
const IDS: u32 = 100;
const PAUSE: Duration = Duration::from_millis(150);

pub(crate) struct Scribes<'a> {
    runtime: &'a Runtime,
    copies: Vec<Catalog<u64>>,
    callers: Vec<Caller<Vec<CatalogWrite>>>,
}

impl<'a> Scribes<'a> {
    /// Each client must be pinned to a member that has a data directory.
    pub(crate) fn start(runtime: &'a Runtime, history: &History, keepers: &[Client]) -> Self {
        let copies = Vec::from_iter(keepers.iter().map(|client| client.catalog(NAME)));
        let scribe = |copy: &Catalog<u64>| Caller::spawn(runtime, |stop| write(copy.clone(), history.clone(), stop));
        Self { runtime, callers: copies.iter().map(scribe).collect(), copies }
    }

    /// Stops, waits for the copies to agree, and checks what they hold.
    #[track_caller]
    pub(crate) fn finish(self, cluster: &Cluster) {
        let writes = Vec::from_iter(self.callers.into_iter().flat_map(|caller| caller.stop(self.runtime)));
        assert!(writes.iter().any(|write| write.must_last), "no catalog write was acknowledged");
        cluster.wait_converged(NAME);
        let read = |copy: &Catalog<u64>| self.runtime.block_on(CatalogCopy::read(copy)).unwrap();
        let read_all = || Vec::from_iter(self.copies.iter().map(read));
        let stores = wait_until("the copies to agree", read_all, |all| all.iter().all(|store| *store == all[0]));
        check_catalog(&CatalogHistory { writes, ..CatalogHistory::default() }, &stores).unwrap();
    }
}

async fn write(copy: Catalog<u64>, history: History, stop: CancellationToken) -> Vec<CatalogWrite> {
    let wall = || UNIX_EPOCH.elapsed().unwrap();
    let mut writes = Vec::new();
    while !stop.is_cancelled() {
        let (id, value) = (fastrand::u32(..IDS).to_string(), (fastrand::u32(..5) > 0).then(|| history.fresh_value()));
        let (called, began) = (history.now(), wall());
        let result = match value {
            Some(value) => copy.put(&id, &value).await,
            None => copy.remove(&id).await,
        };
        if result.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            let must_last = result.is_ok();
            // A stopped member may stamp an unanswered write whenever it wakes.
            let ended = if must_last { wall() } else { wall() + Duration::from_secs(3600) };
            let during = (called, must_last.then(|| history.now()));
            writes.push(CatalogWrite {
                id,
                value,
                version: None,
                replaced: None,
                may_have_replaced: None,
                during,
                wall: began..=ended,
                must_last,
            });
        }
        sleep(PAUSE).await;
    }
    writes
}
