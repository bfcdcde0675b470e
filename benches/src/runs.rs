//! What several benchmarks measure or sum up alike.

use std::fs;

use anyhow::{Context, Result};

/// All that anyone has sent, with headers, so it is more than any one member has received.
pub(crate) fn loopback_bytes() -> Result<f64> {
    let devices = fs::read_to_string("/proc/net/dev")?;
    let counts = devices.lines().find_map(|line| line.trim().strip_prefix("lo:")).context("there is no loopback")?;
    Ok(counts.split_whitespace().next().unwrap_or_default().parse()?)
}

pub(crate) fn median(runs: &[f64]) -> f64 {
    let mut runs = runs.to_vec();
    runs.sort_by(f64::total_cmp);
    runs[runs.len() / 2]
}

pub(crate) fn spread(runs: &[f64], scale: f64, decimals: usize) -> String {
    let [least, most] = [f64::min, f64::max].map(|pick| runs.iter().copied().reduce(pick).unwrap_or_default() * scale);
    format!("{:.decimals$} ({least:.decimals$}–{most:.decimals$})", median(runs) * scale)
}
