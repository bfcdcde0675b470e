//! Runs with metering between runs without, each so short that the machine's drift cancels out.

use std::time::Duration;

use anyhow::Result;
use filbert::Options;
use filbert_node::bench::{Load, Workload};
use filbert_tests::process::{Cluster, Lab};
use tokio::time::sleep;

use super::Row;
use crate::runs::median;

const RUN: Duration = Duration::from_millis(200);

pub(super) async fn run(lab: &Lab, pairs: u32) -> Result<Option<Row>> {
    let cluster = Cluster::start_with(lab, 3, &["balance.enabled=false", "persistence=none"]);
    let load = Load::connect(&Options::new(), &cluster.addresses(), "entries").await?;
    let (settings, mut rates) = (filbert::connect(cluster.addresses()).await?.settings(), Vec::new());
    load.fill(&Workload::DEFAULT).await?;
    for run in 0..=pairs * 2 {
        settings.set("load.metering", if run % 2 == 1 { "on" } else { "off" }).await?;
        sleep(Duration::from_millis(20)).await;
        rates.push(load.run(&Workload::DEFAULT, RUN).await?.per_second);
    }
    let mut costs = Vec::from_iter(rates.windows(3).step_by(2).map(|it| 100.0 - 200.0 * it[1] / (it[0] + it[2])));
    costs.sort_by(f64::total_cmp);
    // The median's 95% confidence interval, by its order statistics.
    let margin = (costs.len() as f64).sqrt() as usize;
    let (low, high) =
        (costs[(costs.len() / 2).saturating_sub(margin)], costs[(costs.len() / 2 + margin).min(costs.len() - 1)]);
    Ok(Some(Row {
        name: format!("what metering costs of {:.0}k operations a second", median(&rates) / 1e3),
        figure: format!("{:.1}% (95% within {low:.1} to {high:.1})", median(&costs)),
        is_wrong: false,
    }))
}
