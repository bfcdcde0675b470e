//! One simulated host that runs a member, with a service that uses it.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use filbert::{
    CatalogStatus, Config, Grid, Status,
    env::{Scheduler, Seams},
};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    clients::Load,
    disk::Disk,
    keeper::{self, CATALOG},
    machine::Machine,
    net::Interface,
};

use crate::check::CatalogCopy;

const LOOK_EVERY: Duration = Duration::from_millis(200);

/// What kind of member a host runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    /// It has a data directory.
    pub durable: bool,
    /// It holds no partitions.
    pub lite: bool,
    /// Its zone, if any.
    pub zone: Option<u8>,
}

/// What outlasts the member's process.
pub(super) struct Host {
    pub(super) name: String,
    pub(super) role: Role,
    pub(super) interface: Interface,
    pub(super) disk: Disk,
    pub(super) machine: Machine,
    pub(super) state: Mutex<HostState>,
}

pub(super) struct HostState {
    pub(super) config: Config,
    pub(super) address: SocketAddr,
    pub(super) rng: fastrand::Rng,
    /// Counts the times that the member's catalogs were destroyed.
    pub(super) store: u32,
    pub(super) asked_to_leave: bool,
    /// What the running member last said. All `None` while there is none.
    pub(super) status: Option<Status>,
    pub(super) catalog: Option<CatalogStatus>,
    pub(super) copy: Option<CatalogCopy>,
    pub(super) ready: bool,
}

impl Host {
    /// The process's whole life.
    pub(super) async fn run(self: Arc<Self>, load: Load) -> turmoil::Result {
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
        let (work, write) = (
            load.clone().work(grid.client(), rng.u64(..)),
            keeper::write(self.clone(), grid.client(), load.clone(), rng),
        );
        // As the member's own tasks, so that they stop while it is paused.
        let service = tokio_util::sync::CancellationToken::new();
        for task in [
            Box::pin(work) as futures_util::future::BoxFuture<'static, ()>,
            Box::pin(write),
            Box::pin(self.clone().observe(grid.client(), load)),
        ] {
            let task = service.clone().run_until_cancelled_owned(task);
            self.machine.spawn(Box::pin(async move { task.await.unwrap_or_default() }));
        }
        let join = async {
            grid.ready().await;
            self.state.lock().ready = true;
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
        self.forget_process();
        Ok(())
    }

    pub(super) fn forget_process(&self) {
        let mut state = self.state.lock();
        (state.status, state.catalog, state.copy, state.ready, state.asked_to_leave) = (None, None, None, false, false);
        state.store += u32::from(!self.role.durable);
    }

    fn configure(&self) -> Config {
        let mut state = self.state.lock();
        let seams = Seams {
            network: Some(Arc::new(self.interface.clone())),
            disk: self.role.durable.then(|| Arc::new(self.disk.clone()) as _),
            clock: Some(Arc::new(self.machine.clone())),
            scheduler: Some(Arc::new(self.machine.clone())),
            seed: Some(state.rng.u64(..)),
        };
        let address = state.address;
        state
            .config
            .clone()
            .listen(format!("0.0.0.0:{}", address.port()))
            .advertise(address.to_string())
            .insecure()
            .on_current_runtime()
            .seams(seams)
    }

    async fn observe(self: Arc<Self>, client: filbert::Client, load: Load) {
        let catalog = client.catalog::<u64>(CATALOG);
        loop {
            let status = client.status().await.ok();
            status.iter().for_each(|status| load.notice_losses(status));
            self.state.lock().status = status;
            let merged = if load.is_examining() { catalog.status().await.ok() } else { None };
            let converged = merged.as_ref().is_some_and(|status| status.converged);
            let copy = if converged { CatalogCopy::read(&catalog).await.ok() } else { None };
            {
                let mut state = self.state.lock();
                (state.catalog, state.copy) = (merged, copy);
            }
            sleep(LOOK_EVERY).await;
        }
    }
}
