use std::io::Cursor;

use filbert::fuzzing::{Partition, catalog_page, definition_page, pieces};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::commands::backup::file::{FORMAT, Label, MAGIC, Reader};

/// Reads the file, and gives each page to what a member would.
pub(super) fn file(bytes: &[u8]) {
    let (Ok(mut reader), mut partition) = (Reader::new(Cursor::new(bytes)), Partition::default()) else { return };
    while let Ok((label, page)) = reader.next() {
        match label {
            Label::Origin(_) => {}
            Label::Partition { .. } => {
                _ = filbert::items_in_page(&page);
                partition.restore(page);
            }
            Label::Catalog { .. } => catalog_page(&page),
            Label::Definition => definition_page(&page),
            Label::End => break,
        }
    }
    partition.go_on();
}

/// Each piece is a label and a page, in a file whose checksums are right.
pub(super) fn frames(bytes: &[u8]) {
    let mut sound = [&MAGIC[..], &FORMAT.to_le_bytes()].concat();
    for body in pieces(bytes) {
        let checksum = xxh3_64_with_seed(body, sound.len() as u64);
        sound.extend([&(body.len() as u32).to_le_bytes()[..], &checksum.to_le_bytes(), body].concat());
    }
    file(&sound);
}
