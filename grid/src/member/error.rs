//! The errors of a start.

use std::{io, path::PathBuf};

/// Why a member could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is wrong.
    #[error("{0}")]
    Config(String),
    /// The address could not be bound.
    #[error("cannot listen on {0}: {1}")]
    Listen(String, io::Error),
    /// Another member has the data directory.
    #[error("the data directory {} is in use by another member", .0.display())]
    DataDirInUse(PathBuf),
    /// The data directory cannot be read or written, or holds something else.
    #[error("cannot use the data directory {}: {}", .0.display(), .1)]
    DataDir(PathBuf, io::Error),
    /// The system would not give threads or randomness.
    #[error("cannot start: {0}")]
    System(io::Error),
}
