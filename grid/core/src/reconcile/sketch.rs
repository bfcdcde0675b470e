//! The sketch of a set. Each entry is added into a few cells that its hash picks, so the sketch is kept current
//! at little cost. Catalogs store their sketches, so the layouts here are frozen.

use serde::{Deserialize, Serialize};

use super::{EntryHash, IdHash, Prefix, Request, Symbol, fixed_width};

const MIN_CELLS: usize = 64;
/// A sketch is in memory, so it stops growing here. A catalog's sketches then find a difference of some 400,000 ids.
const MAX_CELLS: usize = 2048;
/// With this, a sketch can find a difference of about a tenth of its set. Above that a report is cheaper.
const ENTRIES_PER_CELL: usize = 8;

/// A set in brief. Cell `j` sums about `2 / (j + 2)` of its entries, so cell 0 is its digest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sketch {
    /// Empty until the first entry is added. Until then it reads as `MIN_CELLS` empty cells.
    cells: Vec<Cell>,
}

/// The sum of some entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cell {
    #[serde(with = "fixed_width")]
    ids: u64,
    #[serde(with = "fixed_width")]
    entries: u64,
    checks: [u8; 4],
    pub(super) count: i32,
}

impl Sketch {
    pub fn of(symbols: &[Symbol]) -> Self {
        let cells = if symbols.is_empty() { 0 } else { cells_for(symbols.len()) };
        let mut sketch = Self { cells: vec![Cell::default(); cells] };
        symbols.iter().for_each(|&symbol| sketch.insert(symbol));
        sketch
    }

    /// Makes room for so many entries, if it has never had any. Later on, a sketch can only be made anew.
    pub fn reserve(&mut self, entries: usize) {
        if self.cells.is_empty() {
            self.cells = vec![Cell::default(); cells_for(entries)];
        }
    }

    pub fn insert(&mut self, symbol: Symbol) {
        self.add(symbol, 1);
    }

    pub fn remove(&mut self, symbol: Symbol) {
        self.add(symbol, -1);
    }

    /// How many entries it has.
    #[expect(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(&self) -> usize {
        self.cell(0).entries_held()
    }

    /// Whether the set has outgrown the sketch, which should then be made anew.
    pub fn is_crowded(&self) -> bool {
        cells_for(self.len()) > self.size()
    }

    /// Whether the two are of the same set, whatever their sizes.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (0..self.size().min(other.size())).all(|index| self.cell(index) == other.cell(index))
    }

    /// Sends only new cells while the set is as the asker last saw it, and otherwise all again:
    /// cells of two different sets cannot be read together.
    pub fn answer(&self, request: Request) -> Prefix {
        let to = self.size().min(request.to as usize);
        let from = if request.digest == self.cell(0).digest() { to.min(request.from as usize) } else { 0 };
        Prefix {
            from: from as u32,
            cells: (from..to).map(|index| self.cell(index)).collect(),
            size: self.size() as u32,
        }
    }

    pub(super) fn size(&self) -> usize {
        self.cells.len().max(MIN_CELLS)
    }

    pub(super) fn cell(&self, index: usize) -> Cell {
        self.cells.get(index).copied().unwrap_or_default()
    }

    fn add(&mut self, symbol: Symbol, count: i32) {
        let size = self.size();
        let cell = Cell::of(symbol, count);
        self.cells.resize(size, Cell::default());
        places(symbol, size).for_each(|index| self.cells[index].add(cell));
    }
}

fn cells_for(entries: usize) -> usize {
    entries.div_ceil(ENTRIES_PER_CELL).next_power_of_two().clamp(MIN_CELLS, MAX_CELLS)
}

impl Cell {
    fn of(Symbol { id, entry }: Symbol, count: i32) -> Self {
        Self { ids: id.0, entries: entry.0, checks: (mix(id.0 ^ mix(entry.0)) as u32).to_le_bytes(), count }
    }

    fn add(&mut self, other: Self) {
        self.ids ^= other.ids;
        self.entries ^= other.entries;
        self.checks = (u32::from_le_bytes(self.checks) ^ u32::from_le_bytes(other.checks)).to_le_bytes();
        self.count = self.count.wrapping_add(other.count);
    }

    pub(super) fn minus(mut self, other: Self) -> Self {
        self.add(Self { count: other.count.wrapping_neg(), ..other });
        self
    }

    /// The cell's entry, if it has exactly one.
    pub(super) fn lone_symbol(self) -> Option<Symbol> {
        let symbol = Symbol { id: IdHash(self.ids), entry: EntryHash(self.entries) };
        (matches!(self.count, 1 | -1) && self == Self::of(symbol, self.count)).then_some(symbol)
    }

    pub(super) fn digest(self) -> EntryHash {
        EntryHash(self.entries)
    }

    pub(super) fn entries_held(self) -> usize {
        usize::try_from(self.count).unwrap_or(0)
    }
}

/// The cells below `size` in which an entry falls. From cell `i` it jumps to the first `j` with
/// `(j + 1)(j + 2) >= (i + 1)(i + 2) / u`, for a `u` in (0, 1] that is drawn from its hash.
pub(super) fn places(symbol: Symbol, size: usize) -> impl Iterator<Item = usize> {
    let mut state = symbol.entry.0;
    let jump = move |&from: &usize| {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        // Only operations that IEEE 754 rounds exactly, so that every machine agrees.
        let i = from as i64 as f64;
        let u = ((mix(state) >> 32) + 1) as f64 / (1_u64 << 32) as f64;
        let to = ((i + 1.0) * (i + 2.0) / u + 0.25).sqrt() - 1.5;
        // On most processors `ceil` is a call, and costs as much as all the rest.
        let floor = to as i64;
        Some((floor as usize + usize::from((floor as f64) < to)).max(from + 1))
    };
    std::iter::successors(Some(0), jump).take_while(move |&index| index < size)
}

/// The output function of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
