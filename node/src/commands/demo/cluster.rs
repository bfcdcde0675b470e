//! The demo's three members, and the conditions that the demo waits for.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use filbert::{Catalog, CatalogStatus, Config, Grid, env::Seams};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::network::Switch;
use crate::datum::Json;

pub(super) const CATALOG: &str = "records";

/// Far longer than any step takes, even unoptimised on a busy machine.
const DEADLINE: Duration = Duration::from_secs(120);
/// No event reports that a cluster is safe or has converged, so the statuses are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping the cluster stops its members at once, since they have nobody to hand over to.
pub(super) struct Cluster {
    /// The last member is the one that gets cut off.
    pub(super) members: Vec<Grid>,
    pub(super) switch: Arc<Switch>,
}

impl Cluster {
    pub(super) async fn start(directory: &Path) -> Result<Self> {
        let mut cluster = Self { members: Vec::new(), switch: Arc::default() };
        for number in 1..=3 {
            let config = Config::new()
                .listen("127.0.0.1:0")
                .cluster_name("demo")
                .join(cluster.members.iter().map(Grid::address))
                .data_dir(directory.join(format!("member-{number}")))
                .seams(Seams { network: Some(cluster.switch.port(number == 3)), ..Seams::default() });
            cluster.members.push(Grid::start(config).await?);
        }
        Ok(cluster)
    }

    pub(super) fn catalogs(&self) -> [Catalog<Json>; 3] {
        std::array::from_fn(|member| self.members[member].catalog(CATALOG))
    }

    pub(super) async fn catalog_statuses(&self) -> Result<Vec<CatalogStatus>> {
        Ok(try_join_all(self.catalogs().iter().map(Catalog::status)).await?)
    }

    /// Whether the first `count` members make up the whole cluster, and their catalogs have merged.
    pub(super) async fn are_merged(&self, count: usize) -> Result<bool> {
        for (index, member) in self.members.iter().enumerate() {
            let status = member.status().await?;
            if status.connected != (index < count) || status.connected && status.members.len() != count {
                return Ok(false);
            }
        }
        Ok(self.catalog_statuses().await?[..count].iter().all(|catalog| catalog.converged))
    }

    /// Like [`are_merged`](Self::are_merged), and also no partition is moving and each of those members votes.
    pub(super) async fn are_settled(&self, count: usize) -> Result<bool> {
        for member in &self.members[..count] {
            let status = member.status().await?;
            if !status.safe || status.members.iter().filter(|member| member.voter).count() != count {
                return Ok(false);
            }
        }
        self.are_merged(count).await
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
