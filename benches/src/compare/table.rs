//! The results. Every ratio is turned so that more is better for Filbert.

use std::{fmt, time::Duration};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::Report;

#[derive(Default, Serialize)]
pub(crate) struct Table(Vec<Row>);

#[derive(Serialize)]
struct Row {
    name: String,
    ratio: f64,
    target: f64,
    met: bool,
    unit: Unit,
    filbert: Side,
    peer: Side,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Unit {
    #[serde(rename = "/s")]
    PerSecond,
    #[serde(rename = "s")]
    Seconds,
    #[serde(rename = "B")]
    Bytes,
}

/// One system's runs.
#[derive(Serialize)]
pub(super) struct Side {
    name: &'static str,
    pub(super) median: f64,
    least: f64,
    most: f64,
    /// The servers' processor time for each operation: the median, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<f64>,
}

impl Side {
    pub(super) fn of(name: &'static str, runs: impl IntoIterator<Item = f64>) -> Self {
        let mut runs = Vec::from_iter(runs);
        runs.sort_by(f64::total_cmp);
        let median = runs[(runs.len() - 1) / 2].midpoint(runs[runs.len() / 2]);
        Self { name, median, least: runs[0], most: runs[runs.len() - 1], cpu: None }
    }

    pub(super) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub(super) fn with_cpu(self, runs: impl IntoIterator<Item = f64>) -> Self {
        Self { cpu: Some(Self::of(self.name, runs).median), ..self }
    }

    fn show(&self, unit: Unit) -> String {
        let (scale, symbol) = unit.scale(self.median);
        let [median, least, most] = [self.median, self.least, self.most].map(|figure| short(figure / scale));
        if least == most { format!("{median}{symbol}") } else { format!("{median}{symbol} ({least}–{most})") }
    }
}

impl Unit {
    fn scale(self, figure: f64) -> (f64, &'static str) {
        let scales = match self {
            Self::PerSecond => [(1e6, "M/s"), (1e3, "k/s"), (1.0, "/s")].as_slice(),
            Self::Seconds => &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
            Self::Bytes => &[(1e9, " GB"), (1e6, " MB"), (1.0, " B")],
        };
        scales.iter().copied().find(|&(scale, _)| figure >= scale).unwrap_or(scales[scales.len() - 1])
    }
}

/// To three figures.
fn short(figure: f64) -> String {
    let decimals = usize::from(figure < 99.95) + usize::from(figure < 9.995);
    format!("{figure:.decimals$}")
}

impl Table {
    pub(super) fn add(&mut self, name: impl Into<String>, unit: Unit, target: f64, [filbert, peer]: [Side; 2]) {
        let ratio = if unit == Unit::PerSecond { filbert.median / peer.median } else { peer.median / filbert.median };
        self.push(name.into(), unit, (ratio, target), [filbert, peer]);
    }

    /// For a time that no run may exceed.
    pub(super) fn add_limit(&mut self, name: String, filbert: Side, limit: Duration) {
        let limit = Side::of("limit", [limit.as_secs_f64()]);
        self.push(name, Unit::Seconds, (limit.most / filbert.most, 1.0), [filbert, limit]);
    }

    fn push(&mut self, name: String, unit: Unit, (ratio, target): (f64, f64), [filbert, peer]: [Side; 2]) {
        let row = Row { name, ratio, target, met: ratio >= target, unit, filbert, peer };
        eprintln!("{row}");
        self.0.push(row);
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, ratio, target, met, unit, filbert, peer } = self;
        let cpu =
            filbert.cpu.zip(peer.cpu).map(|(ours, theirs)| format!("{} / {}", short(ours * 1e6), short(theirs * 1e6)));
        let (ours, theirs, met) = (filbert.show(*unit), peer.show(*unit), if *met { "yes" } else { "**no**" });
        let (cpu, ratio) = (cpu.unwrap_or_default(), short(*ratio));
        write!(f, "| {name} | {ours} | {} {theirs} | {cpu} | {ratio} | {target:.2} | {met} |", peer.name)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| | Filbert | beside | servers' CPU, µs each | ratio | target | met |")?;
        write!(f, "| --- | --- | --- | --- | --- | --- | --- |")?;
        self.0.iter().try_for_each(|row| write!(f, "\n{row}"))
    }
}

impl Report for Table {
    /// A missed target is a figure to publish. An error or a wrong value has already ended the run.
    fn verdict(&self) -> Result<()> {
        ensure!(self.0.iter().all(|row| row.ratio.is_finite() && row.ratio > 0.0), "some row measured nothing");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_favours_more_operations_and_less_time() {
        let mut table = Table::default();
        let sides = || [Side::of("Filbert", [9e3, 2e3, 1e3]), Side::of("Peer", [1e3])];
        table.add("rate", Unit::PerSecond, 2.0, sides());
        table.add("time", Unit::Seconds, 1.0, sides());
        assert_eq!(Vec::from_iter(table.0.iter().map(|row| (row.ratio, row.met))), [(2.0, true), (0.5, false)]);
        assert_eq!(table.0[0].to_string(), "| rate | 2.00k/s (1.00–9.00) | Peer 1.00k/s |  | 2.00 | 2.00 | yes |");
    }
}
