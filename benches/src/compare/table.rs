//! The results. Every ratio is turned so that more is better for Filbert.

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::Report;

#[derive(Default, Serialize)]
pub(crate) struct Table(Vec<Row>);

#[derive(Serialize)]
struct Row {
    name: String,
    /// The median of the runs' ratios, with the least and the most. A run is compared with the peer's of the same time.
    ratio: f64,
    least: f64,
    most: f64,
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
    /// In the order in which they were measured.
    runs: Vec<f64>,
    /// The servers' processor time for each operation, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<Box<Self>>,
}

impl Side {
    pub(super) fn of(name: &'static str, runs: impl IntoIterator<Item = f64>) -> Self {
        let runs = Vec::from_iter(runs);
        let mut sorted = runs.clone();
        sorted.sort_by(f64::total_cmp);
        let median = sorted[(runs.len() - 1) / 2].midpoint(sorted[runs.len() / 2]);
        Self { name, median, least: sorted[0], most: sorted[runs.len() - 1], runs, cpu: None }
    }

    pub(super) fn with_cpu(self, runs: impl IntoIterator<Item = f64>) -> Self {
        Self { cpu: Some(Self::of(self.name, runs).into()), ..self }
    }

    fn show(&self, unit: Unit) -> String {
        let (scale, symbol) = unit.scale(self.median);
        with_range([self.median, self.least, self.most].map(|figure| figure / scale), symbol)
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

fn with_range(figures: [f64; 3], symbol: &str) -> String {
    let [median, least, most] = figures.map(short);
    if least == most { format!("{median}{symbol}") } else { format!("{median}{symbol} ({least}–{most})") }
}

/// To three figures.
fn short(figure: f64) -> String {
    let decimals = usize::from(figure < 99.95) + usize::from(figure < 9.995);
    format!("{figure:.decimals$}")
}

impl Table {
    pub(super) fn add(&mut self, name: impl Into<String>, unit: Unit, [filbert, peer]: [Side; 2]) {
        let ratio = |(ours, theirs): (&f64, &f64)| if unit == Unit::PerSecond { ours / theirs } else { theirs / ours };
        let Side { median, least, most, .. } = Side::of("ratio", filbert.runs.iter().zip(&peer.runs).map(ratio));
        let row = Row { name: name.into(), ratio: median, least, most, unit, filbert, peer };
        eprintln!("{row}");
        self.0.push(row);
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, ratio, least, most, unit, filbert, peer } = self;
        let micros = |cpu: &Side| short(cpu.median * 1e6);
        let cpu = filbert.cpu.as_deref().zip(peer.cpu.as_deref());
        let cpu = cpu.map(|(ours, theirs)| format!("{} / {}", micros(ours), micros(theirs))).unwrap_or_default();
        let (ours, theirs, ratio) = (filbert.show(*unit), peer.show(*unit), with_range([*ratio, *least, *most], ""));
        write!(f, "| {name} | {ours} | {} {theirs} | {cpu} | {ratio} |", peer.name)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| | Filbert | beside | servers' CPU, µs each | ratio |")?;
        write!(f, "| --- | --- | --- | --- | --- |")?;
        self.0.iter().try_for_each(|row| write!(f, "\n{row}"))
    }
}

impl Report for Table {
    /// A poor ratio is a figure to publish. An error or a wrong value has already ended the run.
    fn verdict(&self) -> Result<()> {
        ensure!(self.0.iter().all(|row| row.ratio.is_finite() && row.ratio > 0.0), "some row measured nothing");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_is_taken_run_by_run_and_favours_more_operations_and_less_time() {
        let mut table = Table::default();
        let sides = || [Side::of("Filbert", [9e3, 2e3, 1e3]), Side::of("Peer", [3e3, 1e3, 1e3])];
        table.add("rate", Unit::PerSecond, sides());
        table.add("time", Unit::Seconds, sides());
        assert_eq!(Vec::from_iter(table.0.iter().map(|row| row.ratio)), [2.0, 0.5]);
        let row = "| rate | 2.00k/s (1.00–9.00) | Peer 1.00k/s (1.00–3.00) |  | 2.00 (1.00–3.00) |";
        assert_eq!(table.0[0].to_string(), row);
    }
}
