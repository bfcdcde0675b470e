//! The asking side of a reconciliation. It fetches ever more of the other side's cells, subtracts them from its own,
//! and tries to decode the difference from what is left.

use serde::{Deserialize, Serialize};

use super::{
    EntryHash, Sketch, Symbol,
    sketch::{Cell, places},
};

/// The shortest prefix worth a round trip.
const FIRST_CELLS: usize = 8;

/// One side's search for how another's set differs. The other side remembers nothing, and both
/// sets may change between steps.
pub struct Comparison {
    /// The first cells of the other side's sketch, all of one state of its set.
    theirs: Vec<Cell>,
}

/// Asks for the cells up to `to`. The asker has those before `from`, of a set with this digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) digest: EntryHash,
}

/// The answer to a [`Request`]: the cells from `from` on, of a sketch that has `size` cells in all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prefix {
    pub(super) from: u32,
    pub(super) cells: Vec<Cell>,
    pub(super) size: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Ask(Request),
    Found(Difference),
    /// Only a report can find the difference. The larger of the two sets has this many entries.
    TooLarge(usize),
}

/// The entries that only one side has.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub ours: Vec<Symbol>,
    pub theirs: Vec<Symbol>,
}

impl Request {
    pub fn is_first(self) -> bool {
        self.to == 1
    }
}

impl Comparison {
    /// Begins by supposing that the sets are equal. If they are, no cell travels.
    pub fn begin(ours: &Sketch) -> (Self, Request) {
        let comparison = Self { theirs: vec![ours.cell(0)] };
        let request = comparison.request(1);
        (comparison, request)
    }

    /// Takes in the other side's answer to the last request.
    pub fn advance(&mut self, ours: &Sketch, prefix: Prefix) -> Step {
        let had = self.theirs.len();
        let size = ours.size().min(prefix.size as usize);
        self.theirs.truncate(prefix.from as usize);
        self.theirs.extend(prefix.cells);
        self.theirs.truncate(size);
        let Some(digest) = self.theirs.first() else { return Step::TooLarge(ours.len()) };
        let too_large = Step::TooLarge(ours.len().max(digest.entries_held()));
        let cells = Vec::from_iter(self.theirs.iter().enumerate().map(|(index, &cell)| ours.cell(index).minus(cell)));
        let length = cells.len();
        let differing = estimate(&cells);
        if let Some(difference) = peel(cells) {
            return Step::Found(difference);
        }
        let has_stalled = length <= had && had > 1;
        if length >= size || has_stalled || 1.2 * differing > size as f64 {
            return too_large;
        }
        let wanted = match length {
            1 => FIRST_CELLS.max((1.6 * differing) as usize),
            _ => (2 * length).max((1.8 * differing) as usize + FIRST_CELLS),
        };
        Step::Ask(self.request(wanted.min(size)))
    }

    fn request(&self, to: usize) -> Request {
        Request { from: self.theirs.len() as u32, to: to as u32, digest: self.theirs[0].digest() }
    }
}

/// Reads off each cell that has one entry left, and takes that entry out of its other cells.
fn peel(mut cells: Vec<Cell>) -> Option<Difference> {
    let mut difference = Difference::default();
    let mut candidates = Vec::from_iter(0..cells.len());
    while let Some(index) = candidates.pop() {
        let lone = cells[index];
        let Some(symbol) = lone.lone_symbol() else { continue };
        // Each entry empties a cell for good. Without this bound, cells that no real set gives could loop for ever.
        if difference.ours.len() + difference.theirs.len() == cells.len() {
            return None;
        }
        if lone.count > 0 { &mut difference.ours } else { &mut difference.theirs }.push(symbol);
        for place in places(symbol, cells.len()) {
            cells[place] = cells[place].minus(lone);
            candidates.push(place);
        }
    }
    cells.iter().all(|&cell| cell == Cell::default()).then_some(difference)
}

/// About how many entries differ. The more there are, the further the counts stray from their means.
fn estimate(cells: &[Cell]) -> f64 {
    let net = f64::from(cells[0].count);
    let variances = cells.iter().enumerate().skip(1).map(|(index, cell)| {
        let share = 2.0 / (index as f64 + 2.0);
        (f64::from(cell.count) - share * net).powi(2) / (share * (1.0 - share))
    });
    (variances.sum::<f64>() / (cells.len() - 1).max(1) as f64).max(net.abs())
}
