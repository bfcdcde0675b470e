//! Twelve keepers found a cluster, and only the first has any records. So the other eleven all have
//! a full report for it at the same moment.

use std::time::Instant;

use anyhow::Result;
use filbert_tests::process::Lab;
use tokio::runtime::Runtime;

use super::report::Crowd;
use crate::keepers::Keepers;

const KEEPERS: usize = 12;
pub(super) const LIMIT: u64 = 2;

pub(super) fn merge(lab: &Lab, runtime: &Runtime, records: u64, leases: bool) -> Result<Crowd> {
    let settings = [format!("merge.report-leases={leases}"), format!("merge.max-report-leases={LIMIT}")];
    // Twelve busy processes on a small machine would starve each other of their sessions.
    let flags = ["--set", &settings[0], "--set", &settings[1], "--set", "session.lease=20s"];
    let mut keepers = Keepers::new(lab, runtime, KEEPERS, &flags);
    keepers.launch([0])?;
    keepers.write(0, 0..records, 0)?;
    keepers.stop([0]);
    keepers.records = records;
    keepers.launch(0..KEEPERS)?;
    let began = Instant::now();
    let statuses = keepers.converge()?;
    let crowd = Crowd {
        leases,
        peak_reports: statuses.iter().map(|status| status.peak_reports).max().unwrap_or(0),
        owners_peak_memory: keepers.peak_memory(0)?,
        puts: statuses.iter().map(|status| status.heal_puts).sum(),
        seconds: began.elapsed().as_secs_f64(),
    };
    eprintln!("{crowd:?}");
    Ok(crowd)
}
