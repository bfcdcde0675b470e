//! Which runs a tree has, and which of them are to be merged. It is a plain state machine, and its layout is frozen.

use serde::{Deserialize, Serialize};

use super::run::Extent;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The newest first, so their tiers never fall.
    pub(super) layers: Vec<Layer>,
    last_run: u64,
    pub(super) bytes: u64,
    /// About how many of those belong to entries that a newer run has replaced.
    pub(super) garbage: u64,
}

/// A run, or a merge that is making one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Layer {
    /// How many merges its entries have been through.
    tier: u8,
    pub(super) output: Extent,
    pub(super) compaction: Option<Compaction>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Compaction {
    /// The newest first.
    pub(super) inputs: Vec<Extent>,
    /// The keys below this are in the output, and the rest are still in the inputs.
    pub(super) reached: Vec<u8>,
}

impl Manifest {
    /// Adds the newest run, which is yet to be written.
    pub(super) fn add_run(&mut self) -> &mut Extent {
        let output = self.new_extent();
        &mut self.layers.insert_mut(0, Layer { tier: 0, output, compaction: None }).output
    }

    /// Begins to merge any `fanout` runs of one tier, or all the runs if a quarter of their bytes are garbage.
    pub(super) fn plan(&mut self, fanout: usize) {
        let are_finished = |layers: &[Layer]| layers.iter().all(|layer| layer.compaction.is_none());
        if let [_, .., oldest] = &self.layers[..]
            && self.garbage > self.bytes / 4
            && are_finished(&self.layers)
        {
            self.compact(0..self.layers.len(), oldest.tier);
            self.garbage = 0;
        }
        let is_due = |layers: &[Layer]| layers[0].tier == layers[fanout - 1].tier && are_finished(layers);
        while let Some(first) = self.layers.windows(fanout).rposition(is_due) {
            // Any older runs of the tier go along, so that the tiers stay in order.
            let tier = self.layers[first].tier;
            let end = self.layers.partition_point(|layer| layer.tier <= tier);
            if !are_finished(&self.layers[first..end]) {
                return;
            }
            self.compact(first..end, tier.saturating_add(1));
        }
    }

    pub(super) fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.layers.iter().flat_map(|it| it.compaction.iter().flat_map(|it| &it.inputs).chain([&it.output]))
    }

    fn compact(&mut self, layers: std::ops::Range<usize>, tier: u8) {
        let place = layers.start;
        let inputs = self.layers.drain(layers).map(|layer| layer.output).collect();
        let output = self.new_extent();
        self.layers.insert(place, Layer { tier, output, compaction: Some(Compaction { inputs, reached: Vec::new() }) });
    }

    fn new_extent(&mut self) -> Extent {
        self.last_run += 1;
        Extent { run: self.last_run, segments: 0..0 }
    }
}
