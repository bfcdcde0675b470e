//! Finds the ids that an input has more than once.
//!
//! The ids are spread over a hundred temporary files by their hash, and the files are checked one at a time. So only a
//! hundredth of the ids is ever in memory.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
};

use anyhow::{Context, Result};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

/// Fewer than the 256 open files that macOS allows a shell.
const FILES: u64 = 100;
const LISTED: usize = 20;

#[derive(Default)]
pub(super) struct DuplicateFinder(BTreeMap<u64, BufWriter<File>>);

#[derive(Debug, Default)]
pub(super) struct Duplicates {
    pub(super) count: u64,
    /// The first few duplicates, in the order of their lines.
    pub(super) listed: Vec<Duplicate>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Duplicate {
    pub(super) line: u64,
    pub(super) first_line: u64,
    pub(super) id: String,
}

impl DuplicateFinder {
    /// Notes an id. Ids never contain NUL, so that byte ends each note.
    pub(super) fn note(&mut self, id: &str, line: u64) -> io::Result<()> {
        let file = match self.0.entry(xxh3_64(id.as_bytes()) % FILES) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        write!(file, "{line} {id}\0")
    }

    pub(super) fn duplicates(self) -> Result<Duplicates> {
        let mut duplicates = Duplicates::default();
        for file in self.0.into_values() {
            let mut file = file.into_inner()?;
            let mut first_lines = HashMap::new();
            file.rewind()?;
            for note in BufReader::new(file).split(0) {
                let note = String::from_utf8(note?)?;
                let (line, id) = note.split_once(' ').context("a temporary file has changed")?;
                let line: u64 = line.parse()?;
                let Some(&first_line) = first_lines.get(id) else {
                    first_lines.insert(id.to_owned(), line);
                    continue;
                };
                let duplicate = Duplicate { line, first_line, id: id.into() };
                duplicates.count += 1;
                duplicates.listed.insert(duplicates.listed.partition_point(|other| *other < duplicate), duplicate);
                duplicates.listed.truncate(LISTED);
            }
        }
        Ok(duplicates)
    }
}
