//! The fuzzers' entry points into the binary's decoders. [`filbert::fuzzing`] has those of the library.
//!
//! Each takes any bytes, and panics only if it has found a bug.

mod backup;
mod records;

use filbert::{Config, fuzzing::Named};

use crate::{
    commands::serve,
    hazelcast::{leaves, rules},
};

/// The files that Filbert wrote, or that were written for it.
pub const FILES: [Named; 3] = [("backup", backup::file), ("backup-frames", backup::frames), ("config", config)];

/// The files that other programs wrote.
pub const IMPORT: [Named; 2] = [("records", records::file), ("hazelcast", hazelcast)];

fn config(bytes: &[u8]) {
    _ = str::from_utf8(bytes).map(|text| serve::file::parse(text)?.apply(Config::new()));
}

/// What is printed must be TOML that has the translated settings, and nothing else.
fn hazelcast(bytes: &[u8]) {
    let Ok(Ok(leaves)) = str::from_utf8(bytes).map(leaves::of) else { return };
    let Ok(translation) = rules::translate(&leaves) else { return };
    assert_eq!(toml::from_str(&translation.to_string()), Ok(translation.config));
}
