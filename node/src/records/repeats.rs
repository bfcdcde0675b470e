//! Finds the ids that an input has more than once. They go to disk by their hash, so that only a
//! hundredth of them is ever in memory.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
};

use anyhow::{Context, Result};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

/// Within the 256 open files that macOS gives a shell.
const FILES: u64 = 100;
const LISTED: usize = 20;

#[derive(Default)]
pub(super) struct Seen(BTreeMap<u64, BufWriter<File>>);

#[derive(Debug, Default)]
pub(super) struct Repeats {
    pub(super) count: u64,
    /// The first few.
    pub(super) listed: Vec<Repeat>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Repeat {
    pub(super) line: u64,
    pub(super) first_line: u64,
    pub(super) id: String,
}

impl Seen {
    /// An id has no NUL.
    pub(super) fn note(&mut self, id: &str, line: u64) -> io::Result<()> {
        let file = match self.0.entry(xxh3_64(id.as_bytes()) % FILES) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        write!(file, "{line} {id}\0")
    }

    pub(super) fn repeats(self) -> Result<Repeats> {
        let mut repeats = Repeats::default();
        for file in self.0.into_values() {
            let (mut file, mut first_lines) = (file.into_inner()?, HashMap::new());
            file.rewind()?;
            for note in BufReader::new(file).split(0) {
                let note = String::from_utf8(note?)?;
                let (line, id) = note.split_once(' ').context("a temporary file has changed")?;
                let line: u64 = line.parse()?;
                let Some(&first_line) = first_lines.get(id) else {
                    first_lines.insert(id.to_owned(), line);
                    continue;
                };
                let repeat = Repeat { line, first_line, id: id.into() };
                repeats.count += 1;
                repeats.listed.insert(repeats.listed.partition_point(|other| *other < repeat), repeat);
                repeats.listed.truncate(LISTED);
            }
        }
        Ok(repeats)
    }
}
