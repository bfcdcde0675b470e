//! Fuzzes the reader of backup files, and the decoders of the pages in them.

use std::io::Cursor;

use filbert::fuzzing::{Partition, catalog_page, definition_page, pieces};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::commands::backup::file::{FORMAT, Frame, Label, MAGIC, Reader};

/// Reads the file, and decodes each page as a member would.
pub(super) fn file(bytes: &[u8]) {
    let Ok(mut reader) = Reader::new(Cursor::new(bytes)) else { return };
    let mut partition = Partition::default();
    while let Ok(Frame { label, page }) = reader.next() {
        match label {
            Label::Origin(_) | Label::Partial | Label::CatalogsOnly => {}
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

/// Cuts the bytes into frames and gives those valid checksums, so that the fuzzer gets past the checksums.
pub(super) fn frames(bytes: &[u8]) {
    let mut sound = [&MAGIC[..], &FORMAT.to_le_bytes()].concat();
    for body in pieces(bytes) {
        let checksum = xxh3_64_with_seed(body, sound.len() as u64);
        sound.extend([&(body.len() as u32).to_le_bytes()[..], &checksum.to_le_bytes(), body].concat());
    }
    file(&sound);
}
