//! Finds the ids that an input has more than once.
//!
//! The ids are spread over a hundred temporary files by their hash, and the files are checked one at a time. So only a
//! hundredth of the ids is ever in memory.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    fs::File,
    io::{self, BufReader, BufWriter, Seek},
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
    /// Notes an id. Two keys of a map with the same text differ if their types do.
    pub(super) fn note(&mut self, id: &str, type_id: Option<i32>, line: u64) -> io::Result<()> {
        let file = match self.0.entry(xxh3_64(id.as_bytes()) % FILES) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        Ok(serde_json::to_writer(file, &(line, type_id, id))?)
    }

    pub(super) fn duplicates(self) -> Result<Duplicates> {
        let mut duplicates = Duplicates::default();
        for file in self.0.into_values() {
            let mut file = file.into_inner()?;
            let mut first_lines = HashMap::new();
            file.rewind()?;
            for note in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
                let (line, type_id, id): (u64, Option<i32>, String) = note.context("a temporary file has changed")?;
                let key = (type_id, id);
                let Some(&first_line) = first_lines.get(&key) else {
                    first_lines.insert(key, line);
                    continue;
                };
                let duplicate = Duplicate { line, first_line, id: key.1 };
                duplicates.count += 1;
                duplicates.listed.insert(duplicates.listed.partition_point(|other| *other < duplicate), duplicate);
                duplicates.listed.truncate(LISTED);
            }
        }
        Ok(duplicates)
    }
}
