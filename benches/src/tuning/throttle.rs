//! A second member joins one with 300 MB, and the rate is changed twice on the way.

use std::time::{Duration, Instant};

use anyhow::Result;
use filbert::Options;
use filbert_node::bench::{Load, Workload};
use filbert_tests::process::{Lab, Member};
use tokio::time::sleep;

use super::Row;
use crate::runs::loopback_bytes;

/// In megabytes a second.
const RATES: [u32; 3] = [5, 25, 2];

pub(super) async fn run(lab: &Lab) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for side in ["leader", "follower"] {
        let (first, mut second) = (Member::alone(lab), Member::new(lab));
        let load = Load::connect(&Options::new(), &first.address(), "entries").await?;
        load.fill(&Workload { keys: 300_000, value_bytes: 1000, ..Workload::DEFAULT }).await?;
        let (settings, switch) =
            (filbert::connect(first.address()).await?.settings(), format!("replication.{side}.throttled"));
        settings.set(&switch, "true").await?;
        second.flags = vec!["--join".into(), first.address()];
        second.start();
        let mut measured = Vec::new();
        for rate in RATES {
            settings.set(&format!("{switch}.rate"), &format!("{rate}MB")).await?;
            sleep(Duration::from_secs(1)).await;
            let (began, before) = (Instant::now(), loopback_bytes()?);
            sleep(Duration::from_secs(5)).await;
            measured.push((loopback_bytes()? - before) / began.elapsed().as_secs_f64() / 1e6);
        }
        rows.push(Row {
            name: format!("a copy under the {side}'s throttle, at 5, then 25, then 2 MB/s"),
            figure: Vec::from_iter(measured.iter().map(|rate| format!("{rate:.2}"))).join(", ") + " MB/s",
            is_wrong: measured.iter().zip(RATES).any(|(found, rate)| (found / f64::from(rate) - 1.0).abs() > 0.15),
        });
    }
    Ok(rows)
}
