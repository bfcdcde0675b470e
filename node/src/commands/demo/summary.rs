//! What the heal cost, beside what a rebroadcast would.

use std::fmt;

use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;

use crate::ui::output::table;

#[derive(Debug, Serialize)]
pub(super) struct Summary {
    /// How many records the catalog has at the end.
    pub(super) records: u64,
    /// The distinct ids that some member lacked or held stale, by the demo's own count.
    pub(super) missing_ids: u64,
    /// The writes that lost, and were kept.
    pub(super) conflicts: u64,
    /// This and the next two figures count from the reconnection.
    pub(super) heal_puts: u64,
    /// Everything between the members: comparisons, Raft and heartbeats too.
    pub(super) heal_bytes: u64,
    pub(super) heal_seconds: f64,
    pub(super) rebroadcast_puts: u64,
    /// The size of each record once, with no overhead.
    pub(super) rebroadcast_bytes: u64,
    pub(super) identical: bool,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |count| HumanCount(count).to_string();
        let rows = [
            [String::new(), "this heal".into(), "full rebroadcast".into()],
            ["ids missing or stale".into(), count(self.missing_ids), String::new()],
            ["conflicts kept".into(), count(self.conflicts), String::new()],
            ["puts".into(), count(self.heal_puts), count(self.rebroadcast_puts)],
            [
                "bytes".into(),
                format!("{} (all traffic)", size(self.heal_bytes)),
                format!("{} (records alone)", size(self.rebroadcast_bytes)),
            ],
            ["time".into(), format!("{:.2} s", self.heal_seconds), String::new()],
        ];
        write!(f, "\n{}", table(rows))?;
        if self.heal_puts < self.missing_ids {
            write!(
                f,
                "\n\nThere are fewer puts than ids because a delete needs none, nor does a write that an owner still caches."
            )?;
        }
        Ok(())
    }
}

pub(super) fn size(bytes: u64) -> impl fmt::Display {
    ByteSize(bytes).display().si()
}
