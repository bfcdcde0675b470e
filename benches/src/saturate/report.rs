use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{caller::VALUE_BYTES, lookout::Sightings};
use crate::Report;

#[derive(Serialize)]
pub(crate) struct Saturation {
    pub(super) seconds: f64,
    pub(super) callers: u32,
    pub(super) operations: u64,
    pub(super) operations_per_second: f64,
    pub(super) p50_ms: f64,
    pub(super) p99_ms: f64,
    pub(super) max_ms: f64,
    pub(super) cores: usize,
    /// Of all the cores, by the members and the load together. It includes the members' start.
    pub(super) cpu_percent: Option<f64>,
    pub(super) errors: u64,
    pub(super) an_error: Option<String>,
    pub(super) wrong_values: u64,
    #[serde(flatten)]
    pub(super) sightings: Sightings,
    pub(super) expiries_logged: Vec<String>,
}

impl Report for Saturation {
    fn verdict(&self) -> Result<()> {
        let Sightings { polls_failed, leader_changes, sessions_ended, .. } = self.sightings;
        ensure!(self.wrong_values == 0, "{} answers had the wrong value", self.wrong_values);
        ensure!(leader_changes + sessions_ended == 0 && self.expiries_logged.is_empty(), "the load caused a failover");
        ensure!(
            self.errors == 0,
            "{} operations failed: {}",
            self.errors,
            self.an_error.as_deref().unwrap_or_default()
        );
        ensure!(polls_failed == 0, "{polls_failed} requests for a member's status failed");
        Ok(())
    }
}

impl fmt::Display for Saturation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seconds, callers, operations, operations_per_second, p50_ms, p99_ms, max_ms, cores, .. } = self;
        let Sightings { polls, polls_failed, polls_without_lease, leader_changes, sessions_ended } = self.sightings;
        writeln!(
            f,
            "load        {callers} callers for {seconds:.0} s; half puts, half gets; {VALUE_BYTES}-byte values"
        )?;
        writeln!(f, "throughput  {operations_per_second:.0} operations/s, {operations} in all")?;
        writeln!(f, "latency     p50 {p50_ms:.2} ms, p99 {p99_ms:.2} ms, max {max_ms:.2} ms")?;
        match self.cpu_percent {
            Some(percent) => writeln!(f, "cpu         {percent:.0}% of {cores} cores, members and load together")?,
            None => writeln!(f, "cpu         not measured on this system")?,
        }
        writeln!(f, "errors      {}, and {} wrong values", self.errors, self.wrong_values)?;
        writeln!(f, "status      {polls} polls, {polls_failed} failed, {polls_without_lease} found no lease")?;
        let logged = self.expiries_logged.len();
        write!(
            f,
            "failovers   {leader_changes} leader changes, {sessions_ended} sessions ended, {logged} expiries logged"
        )?;
        self.expiries_logged.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}
