use std::{fmt, time::Duration};

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use filbert::CatalogStatus;
use serde::Serialize;

use super::crowd;
use crate::Report;
use crate::keepers::records::RECORD_BYTES;

/// Caches and buffers may take this much in a load, however small the catalog is.
const FIXED_MEMORY: u64 = 200_000_000;

#[derive(Default, Serialize)]
pub(crate) struct Costs {
    pub(super) sizes: Vec<Size>,
    /// These three are at the first size.
    pub(super) fill: Cost,
    pub(super) five_keepers: Rejoin,
    pub(super) crowds: [Crowd; 2],
}

#[derive(Default, Serialize)]
pub(super) struct Size {
    pub(super) records: u64,
    pub(super) rejoins: Vec<Rejoin>,
    pub(super) walk: Cost,
    pub(super) rebroadcast: Cost,
    /// Of all three, after `kill -9`, with equal stores. Its time is from their start.
    pub(super) restart: Cost,
    pub(super) memory: Memory,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Cost {
    pub(super) puts: u64,
    /// Of the keeper that took the most.
    pub(super) finding_bytes: u64,
    /// Of all keepers.
    pub(super) traffic_bytes: u64,
    pub(super) ids_walked: u64,
    pub(super) seconds: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Rejoin {
    pub(super) ids: u64,
    pub(super) mix: Mix,
    pub(super) cost: Cost,
    /// The shortest and the longest time, if it was run several times.
    pub(super) range: Option<(f64, f64)>,
    /// Of the keeper that returned.
    pub(super) peak_memory: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mix {
    /// A third are only on the keeper that returns, a third only on the others, and a third stale.
    #[default]
    Thirds,
    Stale,
}

#[derive(Default, Serialize)]
pub(super) struct Memory {
    pub(super) on_disk: u64,
    pub(super) peak_in_load: u64,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Crowd {
    pub(super) leases: bool,
    pub(super) peak_reports: u64,
    pub(super) owners_peak_memory: u64,
    pub(super) puts: u64,
    pub(super) seconds: f64,
}

impl Cost {
    /// A keeper that is not in `before` has started since.
    pub(super) fn between(before: &[CatalogStatus], after: &[CatalogStatus], time: Duration) -> Self {
        let each = |count: fn(&CatalogStatus) -> u64| {
            after.iter().enumerate().map(move |(keeper, after)| count(after) - before.get(keeper).map_or(0, count))
        };
        Self {
            puts: each(|status| status.heal_puts).sum(),
            finding_bytes: each(|status| status.compare_bytes).max().unwrap_or(0),
            traffic_bytes: each(|status| status.traffic_bytes).sum(),
            ids_walked: each(|status| status.ids_walked).sum(),
            seconds: time.as_secs_f64(),
        }
    }
}

impl Rejoin {
    /// The median time, and the worst of each count.
    pub(super) fn median(mut runs: Vec<Self>) -> Self {
        runs.sort_by(|one, other| one.cost.seconds.total_cmp(&other.cost.seconds));
        let worst = |count: fn(&Cost) -> u64| runs.iter().map(|run| count(&run.cost)).max().unwrap_or(0);
        let (middle, last) = (runs[runs.len() / 2], runs.len() - 1);
        let cost = Cost {
            puts: worst(|cost| cost.puts),
            finding_bytes: worst(|cost| cost.finding_bytes),
            traffic_bytes: worst(|cost| cost.traffic_bytes),
            ids_walked: worst(|cost| cost.ids_walked),
            seconds: middle.cost.seconds,
        };
        Self { cost, range: (last > 0).then(|| (runs[0].cost.seconds, runs[last].cost.seconds)), ..middle }
    }

    fn check(&self) -> Result<()> {
        let mut status = CatalogStatus::default();
        let Cost { puts, finding_bytes, traffic_bytes, .. } = self.cost;
        (status.heal_puts, status.compare_bytes, status.traffic_bytes) = (puts, finding_bytes, traffic_bytes);
        filbert_tests::check::check_merge_cost(&[status], self.ids, self.ids * RECORD_BYTES)
    }
}

impl Report for Costs {
    fn verdict(&self) -> Result<()> {
        self.sizes.iter().flat_map(|size| &size.rejoins).chain([&self.five_keepers]).try_for_each(Rejoin::check)?;
        ensure!(self.crowds[0].peak_reports <= crowd::LIMIT, "more reports were in flight than the limit");
        for Size { records, restart, memory, .. } in &self.sizes {
            ensure!(
                restart.puts == 0 && restart.traffic_bytes < 1_000_000,
                "a restart with {records} records cost {restart:?}"
            );
            ensure!(
                memory.peak_in_load < FIXED_MEMORY.max(memory.on_disk / 2),
                "{records} records took half as much memory as disk"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Costs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (size, is_first) in self.sizes.iter().zip([true].into_iter().chain(std::iter::repeat(false))) {
            let heading = format!("n = {}", size.records);
            writeln!(
                f,
                "{heading:30} {:>8} {:>10} {:>10} {:>8} {:>9}",
                "puts", "finding", "traffic", "walked", "seconds"
            )?;
            size.rejoins.iter().try_for_each(|rejoin| writeln!(f, "{rejoin}"))?;
            writeln!(f, "{:30} {}\n{:30} {}", "walk of the id list", size.walk, "rebroadcast", size.rebroadcast)?;
            writeln!(f, "{:30} {}", "restart with equal stores", size.restart)?;
            if is_first {
                writeln!(
                    f,
                    "{:30} {}\nwith five keepers, of which four hold them:\n{}",
                    "an empty keeper", self.fill, self.five_keepers
                )?;
            }
            let Memory { on_disk, peak_in_load } = size.memory;
            writeln!(
                f,
                "a keeper has {} on disk, and peaked at {} in the load\n",
                bytes(on_disk),
                bytes(peak_in_load)
            )?;
        }
        self.crowds.iter().try_for_each(|Crowd { leases, peak_reports, owners_peak_memory, puts, seconds }| {
            let (leases, peak) = (if *leases { format!("{} leases", crowd::LIMIT) } else { "leases off".into() }, bytes(*owners_peak_memory));
            writeln!(f, "twelve keepers, {leases}: {peak_reports} reports at once, owner's peak {peak}, {puts} puts, {seconds:.1} s")
        })
    }
}

impl fmt::Display for Rejoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = format!("d = {}{}", self.ids, if self.mix == Mix::Stale { ", all stale" } else { "" });
        write!(f, "{label:30} {}  peak {}", self.cost, bytes(self.peak_memory))?;
        self.range.map_or(Ok(()), |(shortest, longest)| write!(f, "  ({shortest:.3} to {longest:.3} s)"))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { puts, finding_bytes, traffic_bytes, ids_walked, seconds } = *self;
        write!(f, "{puts:8} {:>10} {:>10} {ids_walked:8} {seconds:9.3}", bytes(finding_bytes), bytes(traffic_bytes))
    }
}

fn bytes(count: u64) -> String {
    ByteSize(count).display().si().to_string()
}
