//! One simulated host that runs a member, with a service that uses it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use filbert::{CatalogStatus, Config, Grid, MemberId, Status};
use filbert_io::{Scheduler, Seams};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    Role, clients::Load, disk::Disk, indexer, inventory, keeper, machine::Machine, net::Interface, stores::Store,
};
use crate::check::CatalogCopy;

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// What outlasts the member's process.
pub(super) struct Host {
    /// Its place in the blueprint.
    pub(super) number: usize,
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) interface: Interface,
    pub(super) disk: Disk,
    pub(super) machine: Machine,
    pub(super) state: Mutex<HostState>,
}

pub(super) struct HostState {
    /// Whom it joins.
    pub(super) config: Config,
    /// For its next start.
    pub(super) settings: Vec<(String, String)>,
    pub(super) address: SocketAddr,
    pub(super) rng: fastrand::Rng,
    /// The id that it last had, and the one that it had when its directory was last replaced.
    pub(super) id: Option<MemberId>,
    pub(super) replaced_id: Option<MemberId>,
    pub(super) asked_to_leave: bool,
    pub(super) index: indexer::Index,
    /// What the running member last said. All `None` while there is none.
    pub(super) status: Option<Status>,
    pub(super) catalog: Option<CatalogStatus>,
    pub(super) copy: Option<CatalogCopy>,
    pub(super) ready: bool,
}

impl Host {
    /// The process's whole life.
    pub(super) async fn run(self: Arc<Self>, load: Load) -> turmoil::Result {
        load.stores.lock().of(self.number).began.get_or_insert(load.history.now());
        let grid = loop {
            match Grid::start(self.configure()).await {
                Ok(grid) => break grid,
                // A supervisor restarts a member whose disk is failing.
                Err(filbert::StartError::DataDir(_, error)) => tracing::warn!(%error, "cannot start"),
                Err(error) => return Err(error.into()),
            }
            sleep(Duration::from_secs(1)).await;
        };
        let mut rng = self.state.lock().rng.fork();
        let inventory = inventory::run(Some(self.number), grid.client(), load.clone(), rng.u64(..));
        let follow = indexer::follow(self.clone(), grid.client(), load.clone(), rng.clone());
        let (work, write) = (
            load.clone().work(grid.client(), rng.u64(..)),
            keeper::write(self.clone(), grid.client(), load.clone(), rng),
        );
        // As the member's own tasks, so that they stop while it is paused.
        let service = tokio_util::sync::CancellationToken::new();
        for task in [
            Box::pin(work) as futures_util::future::BoxFuture<'static, ()>,
            Box::pin(write),
            Box::pin(inventory),
            Box::pin(follow),
            Box::pin(self.clone().observe(grid.client(), load.clone())),
        ] {
            let task = service.clone().run_until_cancelled_owned(task);
            self.machine.spawn(Box::pin(async move { task.await.unwrap_or_default() }));
        }
        let join = async {
            grid.ready().await;
            self.state.lock().ready = true;
            load.stores.lock().of(self.number).is_whole = true;
            std::future::pending().await
        };
        let leave = async {
            while !self.state.lock().asked_to_leave {
                sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! { biased; () = leave => {}, () = join => {} }
        service.cancel();
        self.state.lock().ready = false;
        grid.shutdown().await;
        self.forget_process(&load);
        Ok(())
    }

    pub(super) fn forget_process(&self, load: &Load) {
        let mut state = self.state.lock();
        (state.status, state.catalog, state.copy, state.ready, state.asked_to_leave) = (None, None, None, false, false);
        if !self.role.durable {
            load.stores.lock().replace(self.number, Store::default(), load.history.now());
        }
    }

    fn configure(&self) -> Config {
        let mut state = self.state.lock();
        let seams = Seams {
            network: Some(Arc::new(self.interface.clone())),
            disk: self.role.durable.then(|| Arc::new(self.disk.clone()) as _),
            clock: Some(Arc::new(self.machine.clone())),
            scheduler: Some(Arc::new(self.machine.clone())),
            control_scheduler: None,
            seed: Some(state.rng.u64(..)),
        };
        let address = state.address;
        let set = |config: Config, (key, value): &(String, String)| config.set(key, value);
        let config = state.settings.iter().try_fold(state.config.clone(), set).expect("the story's settings are valid");
        config
            .listen(format!("0.0.0.0:{}", address.port()))
            .advertise(address.to_string())
            .insecure()
            .on_current_runtime()
            .seams(seams)
    }

    async fn observe(self: Arc<Self>, client: filbert::Client, load: Load) {
        loop {
            let status = client.status().await.ok();
            if let Some(status) = &status {
                load.notice_losses(status);
                self.state.lock().id = Some(status.member);
            }
            self.state.lock().status = status;
            if let Some(examination) = load.examination() {
                let catalog = client.catalog::<u64>(examination.catalog);
                let merged = catalog.status().await.ok();
                let converged = merged.as_ref().is_some_and(|status| status.converged);
                let copy = if converged { CatalogCopy::read(&catalog).await.ok() } else { None };
                if load.examination() == Some(examination) {
                    let mut state = self.state.lock();
                    (state.catalog, state.copy) = (merged, copy);
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
