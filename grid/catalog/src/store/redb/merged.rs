//! Reads several sorted sources as one. Of those that have a key, the first wins.

use std::cmp::Ordering;

use filbert_io::database::DiskError;

use super::block::Entry;

/// A place among sorted entries.
pub(super) trait Cursor {
    /// `None` at the end.
    fn entry(&self) -> Option<Entry<'_>>;

    fn advance(&mut self) -> Result<(), DiskError>;
}

pub(super) struct Merged<'a> {
    sources: Vec<Box<dyn Cursor + 'a>>,
    /// The sources that are at the lowest key.
    lowest: Vec<usize>,
}

impl<'a> Merged<'a> {
    pub(super) fn new(sources: Vec<Box<dyn Cursor + 'a>>) -> Self {
        let mut merged = Self { sources, lowest: Vec::new() };
        merged.find_lowest();
        merged
    }

    /// There are few sources, so a heap would not pay.
    fn find_lowest(&mut self) {
        let mut lowest_key: Option<&[u8]> = None;
        self.lowest.clear();
        for (place, source) in self.sources.iter().enumerate() {
            let Some((key, _)) = source.entry() else { continue };
            match lowest_key.map_or(Ordering::Less, |lowest| key.cmp(lowest)) {
                Ordering::Greater => continue,
                Ordering::Less => self.lowest.clear(),
                Ordering::Equal => {}
            }
            lowest_key = Some(key);
            self.lowest.push(place);
        }
    }
}

impl Cursor for Merged<'_> {
    fn entry(&self) -> Option<Entry<'_>> {
        self.sources[*self.lowest.first()?].entry()
    }

    fn advance(&mut self) -> Result<(), DiskError> {
        self.lowest.iter().try_for_each(|&place| self.sources[place].advance())?;
        self.find_lowest();
        Ok(())
    }
}
