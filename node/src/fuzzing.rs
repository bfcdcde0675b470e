//! The command's own decoders, as in [`filbert::fuzzing`].

use filbert::fuzzing::Named;

use crate::{backup, hazelcast, records, serve};

/// The files that Filbert wrote, or that were written for it.
pub const FILES: [Named; 3] =
    [("backup", backup::fuzzing::file), ("backup-frames", backup::fuzzing::frames), ("config", serve::fuzz)];

/// Those that come from elsewhere.
pub const IMPORT: [Named; 2] = [("records", records::fuzzing::file), ("hazelcast", hazelcast::fuzz)];
