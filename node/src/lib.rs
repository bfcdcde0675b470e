//! The `filbert` command: a member of the data grid, and the client that operates one.
//!
//! This is a library only so that the project's tests and benchmarks can share its code. It has no API.
//!
//! Each module uses only those in the rows below its own.
//!
//! | module | job |
//! | --- | --- |
//! | `cli` | Parses the command line, and runs the command. |
//! | `commands` | A file or folder for each command, with its flags. |
//! | `hazelcast`, `http` | The translator of Hazelcast's configuration; the console, health checks and metrics. |
//! | `bench`, `inventory`, `job`, `records`, `views` | The load generator; listings; a child process; import and export; a catalog's revisions and conflicts as JSON. |
//! | `representation` | Any stored value as JSON, with nothing lost. |
//! | `datum`, `target`, `ui` | Keys and values as text; connecting to a cluster; output, prompts and exit codes. |

#[cfg(feature = "mimalloc")]
mod allocator;
#[doc(hidden)]
pub mod bench;
mod cli;
mod commands;
mod datum;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod hazelcast;
mod http;
mod inventory;
mod job;
mod records;
mod representation;
mod sql;
mod target;
mod ui;
mod views;

#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    #[cfg(feature = "mimalloc")]
    allocator::release_promptly();
    cli::main()
}
