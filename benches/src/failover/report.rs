use std::{collections::BTreeMap, fmt};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::Report;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Fault {
    Crash,
    Silence,
}

/// The victim's part in Raft.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Follower,
    Leader,
}

#[derive(Serialize)]
pub(super) struct Sample {
    pub(super) fault: Fault,
    pub(super) role: Role,
    pub(super) seconds: f64,
}

#[derive(Serialize)]
pub(crate) struct Outages {
    summary: Vec<Row>,
    samples: Vec<Sample>,
    losses_accepted: u64,
}

#[derive(Serialize)]
struct Row {
    fault: Fault,
    role: Role,
    count: usize,
    min_seconds: f64,
    median_seconds: f64,
    max_seconds: f64,
}

impl Outages {
    pub(super) fn new(samples: Vec<Sample>, losses_accepted: u64) -> Self {
        let mut groups = BTreeMap::<_, Vec<f64>>::new();
        samples.iter().for_each(|sample| groups.entry((sample.fault, sample.role)).or_default().push(sample.seconds));
        let row = |((fault, role), mut seconds): (_, Vec<f64>)| {
            seconds.sort_by(f64::total_cmp);
            let count = seconds.len();
            let median_seconds = seconds[(count - 1) / 2].midpoint(seconds[count / 2]);
            Row { fault, role, count, min_seconds: seconds[0], median_seconds, max_seconds: seconds[count - 1] }
        };
        Self { summary: groups.into_iter().map(row).collect(), samples, losses_accepted }
    }
}

impl Report for Outages {
    fn verdict(&self) -> Result<()> {
        // To come back empty is quick, and is not a failover.
        ensure!(self.losses_accepted == 0, "{} partitions were lost", self.losses_accepted);
        for Row { fault, role, max_seconds, .. } in &self.summary {
            let promised = match (fault, role) {
                (Fault::Crash, Role::Follower) => 1.0,
                (Fault::Crash, Role::Leader) => 1.5,
                (Fault::Silence, _) => 2.5,
            };
            ensure!(
                *max_seconds <= promised,
                "{fault} of a {role} took {max_seconds:.2} s, which is over {promised} s"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Outages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:18} {:9} {:>5} {:>8} {:>8} {:>8}", "fault", "of a", "runs", "min", "median", "max")?;
        self.summary.iter().try_for_each(|Row { fault, role, count, min_seconds, median_seconds, max_seconds }| {
            write!(f, "\n{fault:18} {role:9} {count:5} {min_seconds:6.2} s {median_seconds:6.2} s {max_seconds:6.2} s")
        })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Crash => "crash (SIGKILL)",
            Self::Silence => "silence (SIGSTOP)",
        })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Follower => "follower",
            Self::Leader => "leader",
        })
    }
}
