//! Six ways into every decoder that we wrote, each with sound inputs to begin from.
//!
//! No input may make one panic, hang or take much memory. `tests/fuzz` has this module as its library, and searches
//! for such an input; `tests/tests/api/decoders.rs` tries a few thousand. Where a target has several decoders,
//! the first byte chooses.

mod client;
mod files;
mod peer;
mod queries;

use std::{fs, path::Path};

use filbert::fuzzing::{Named, SEPARATOR};

/// Some decoders that are fuzzed together.
pub struct Target {
    decoders: &'static [&'static [Named]],
    /// For the decoder of this name.
    seeds: fn(&str) -> Vec<Vec<u8>>,
}

/// What clients and members say to each other.
pub const CLIENT: Target = Target { decoders: &[&client::DECODERS], seeds: client::seeds };
/// What peers say.
pub const PEER: Target = Target { decoders: &[&filbert::fuzzing::PEER], seeds: peer::seeds };
/// Predicates, aggregators, projections and paging.
pub const PREDICATES: Target = Target { decoders: &[&queries::PREDICATES], seeds: queries::predicate_seeds };
/// Compact schemas and values, and every other value that a query reads.
pub const COMPACT: Target = Target { decoders: &[&queries::VALUES], seeds: queries::value_seeds };
/// A data directory, a backup, and the files of settings and of users.
pub const FILES: Target =
    Target { decoders: &[&filbert::fuzzing::FILES, &filbert_node::fuzzing::FILES], seeds: files::seeds };
/// Files of records, and Hazelcast's configuration.
pub const IMPORT: Target = Target { decoders: &[&filbert_node::fuzzing::IMPORT], seeds: files::seeds };

impl Target {
    /// The entry point.
    pub fn run(&self, bytes: &[u8]) {
        let Some((&choice, input)) = bytes.split_first() else { return };
        self.decoders().cycle().skip(choice.into()).take(1).for_each(|(_, decode)| decode(input));
    }

    /// Gives an input to the decoder of this name.
    pub fn run_one(&self, name: &str, input: &[u8]) {
        self.decoders().find(|decoder| decoder.0 == name).expect("there is such a decoder").1(input);
    }

    /// For each decoder, some inputs to [`run`](Self::run).
    pub fn seeds(&self) -> Vec<Vec<Vec<u8>>> {
        let of = |((name, _), choice): (&Named, u8)| {
            let seeds = Vec::from_iter((self.seeds)(name).iter().map(|seed| [&[choice], &seed[..]].concat()));
            assert!(!seeds.is_empty(), "`{name}` has no seeds");
            seeds
        };
        self.decoders().zip(0..).map(of).collect()
    }

    /// Writes the seeds to the directory that `FUZZ_SEEDS` names, if it is set.
    pub fn sow(&self) {
        let Some(directory) = std::env::var_os("FUZZ_SEEDS") else { return };
        for (number, seed) in self.seeds().into_iter().flatten().enumerate() {
            fs::write(Path::new(&directory).join(format!("seed-{number}")), seed).expect("the directory is there");
        }
    }

    fn decoders(&self) -> impl Iterator<Item = &Named> + Clone {
        self.decoders.iter().copied().flatten()
    }
}

/// Each sample alone, and then with its neighbours.
fn alone_and_in_runs(samples: &[Vec<u8>], separator: &[u8]) -> Vec<Vec<u8>> {
    samples.chunks(1).chain(samples.chunks(6)).map(|run| run.join(separator)).collect()
}

fn in_pieces(samples: &[Vec<u8>]) -> Vec<Vec<u8>> {
    alone_and_in_runs(samples, SEPARATOR)
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|text| text.as_bytes().into()).collect()
}
