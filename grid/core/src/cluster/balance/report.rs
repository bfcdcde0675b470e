//! What a member tells the leader of its load: the total, and its few hottest partitions.

use std::cmp::Reverse;

use filbert_protocol::{Load, PartitionId};
use serde::{Deserialize, Serialize};

use crate::settings::Settings;

/// One window of a member's load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The sum of the table's epochs when the window began. If that has changed, so has some primary.
    pub epochs: u64,
    pub total: Load,
    pub connections: u64,
    pub is_full: bool,
    /// The hottest partitions, hottest first.
    pub hot: Vec<(PartitionId, Load)>,
}

impl Report {
    pub fn of(mut loads: Vec<(PartitionId, Load)>, settings: &Settings) -> Self {
        let mut total = Load::default();
        for (_, load) in &loads {
            total.bytes_in += load.bytes_in;
            total.bytes_out += load.bytes_out;
            total.operations += load.operations;
            total.subscribers += load.subscribers;
        }
        loads.retain(|(_, load)| {
            load.operations >= settings.min_rate.into() || load.bytes_in + load.bytes_out >= settings.min_throughput
        });
        loads.sort_by_key(|&(partition, load)| (Reverse(rank(load)), partition));
        loads.truncate(settings.top_k as usize);
        Self { total, hot: loads, ..Self::default() }
    }
}

/// Each figure is rounded to its step first. To call any two within a step equal would not be an order: a could
/// equal b, and b c, while a is below c.
fn rank(load: Load) -> [u64; 5] {
    let Load { bytes_in, bytes_out, operations, subscribers, memory, .. } = load;
    [(bytes_in, 100_000), (bytes_out, 100_000), (operations, 100), (subscribers, 10), (memory, 100_000)]
        .map(|(figure, step)| (figure + step / 2) / step)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each partition's bytes in, bytes out and operations.
    fn hot(top_k: u32, figures: &[[u64; 3]]) -> Vec<usize> {
        let load = |figures: &[u64; 3]| {
            let mut load = Load::default();
            [load.bytes_in, load.bytes_out, load.operations] = *figures;
            load
        };
        let loads = PartitionId::all().zip(figures.iter().map(load)).collect();
        let report = Report::of(loads, &Settings { top_k, ..Settings::default() });
        assert_eq!(report.total.operations, figures.iter().map(|[.., operations]| operations).sum::<u64>());
        report.hot.iter().map(|(partition, _)| partition.index()).collect()
    }

    #[test]
    fn only_the_top_of_those_above_either_threshold_are_named() {
        let figures = [[0, 0, 499], [0, 0, 500], [400_000, 600_000, 1], [0, 999_999, 1]];
        assert_eq!((hot(10, &figures), hot(1, &figures)), (vec![2, 1], vec![2]));
    }

    #[test]
    fn a_later_figure_decides_only_within_a_step_of_the_earlier_ones() {
        assert_eq!(hot(10, &[[0, 0, 9000], [60_000, 0, 600], [120_000, 0, 500], [149_000, 0, 520]]), [1, 2, 3, 0]);
    }
}
