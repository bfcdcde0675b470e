//! The demo's members, and the conditions that the demo waits for.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use filbert::{Catalog, CatalogStatus, Config, Grid, Status, env::Seams};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::network::Switch;
use crate::datum::Json;

pub(super) const CATALOG: &str = "records";

/// Far longer than any step takes, even unoptimised on a busy machine.
const DEADLINE: Duration = Duration::from_secs(120);
/// No event reports that a cluster is safe or has converged, so the statuses are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Five of so many members vote. Three of those are stopped, which leaves three members and no quorum.
const FOUNDERS: usize = 6;
const SITES: usize = 3;

/// Dropping the cluster stops its members at once, since they have nobody to hand over to.
pub(super) struct Cluster {
    /// The last member is the one that gets cut off.
    pub(super) members: Vec<Grid>,
    pub(super) switch: Arc<Switch>,
}

impl Cluster {
    pub(super) async fn start(directory: &Path) -> Result<Self> {
        let mut cluster = Self { members: Vec::new(), switch: Arc::default() };
        for number in 1..=FOUNDERS {
            let config = Config::new()
                .listen("127.0.0.1:0")
                .cluster_name("demo")
                .join(cluster.members.iter().map(Grid::address))
                .data_dir(directory.join(format!("member-{number}")))
                .set("persistence", "none")?
                .seams(Seams { network: Some(cluster.switch.port(number == FOUNDERS)), ..Seams::default() });
            cluster.members.push(Grid::start(config).await?);
        }
        Ok(cluster)
    }

    /// Stops most of the voters as if by a power cut, and waits until the members that are left have noticed.
    pub(super) async fn lose_quorum(&mut self) -> Result<()> {
        let is_formed = async || {
            let statuses = self.statuses().await?;
            Ok(statuses.iter().all(|status| status.safe && status.members.len() == FOUNDERS))
        };
        wait_for("the cluster to form", is_formed).await?;
        let members = self.members[0].status().await?.members;
        let last = self.members[FOUNDERS - 1].id();
        let voters = members.iter().filter(|member| member.voter && member.id != last);
        let doomed = Vec::from_iter(voters.map(|member| member.id).take(FOUNDERS - SITES));
        self.members.retain(|member| !doomed.contains(&member.id()));
        wait_for("the leases to lapse", async || Ok(!self.has_quorum().await?)).await
    }

    pub(super) async fn has_quorum(&self) -> Result<bool> {
        Ok(self.statuses().await?.iter().any(|status| status.connected))
    }

    async fn statuses(&self) -> Result<Vec<Status>> {
        Ok(try_join_all(self.members.iter().map(|member| member.status())).await?)
    }

    pub(super) fn catalogs(&self) -> [Catalog<Json>; SITES] {
        std::array::from_fn(|member| self.members[member].catalog(CATALOG))
    }

    pub(super) async fn catalog_statuses(&self) -> Result<Vec<CatalogStatus>> {
        Ok(try_join_all(self.catalogs().iter().map(Catalog::status)).await?)
    }

    /// Whether the first `count` members have merged, and no other has.
    pub(super) async fn are_merged(&self, count: usize) -> Result<bool> {
        Ok(self
            .catalog_statuses()
            .await?
            .iter()
            .enumerate()
            .all(|(index, catalog)| catalog.converged == (index < count)))
    }
}

pub(super) async fn wait_for(what: &str, mut done: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !done().await? {
        ensure!(began.elapsed() < DEADLINE, "gave up waiting for {what} after {} s", DEADLINE.as_secs());
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
