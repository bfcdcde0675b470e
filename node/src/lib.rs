//! The `filbert` command: a member of the data grid, and the client that operates one.
//!
//! This is a library only so that the project's tests and benchmarks can share its code. It has no API.
//!
//! Results go to standard output. A failure is one line on standard error, and the exit code 2 for
//! a malformed command line or 1 for anything else.

#[cfg(feature = "mimalloc")]
mod allocator;
mod args;
mod backup;
#[doc(hidden)]
pub mod bench;
mod capacity;
mod catalog;
mod cluster;
mod config;
mod copy;
mod demo;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod hazelcast;
mod http;
mod load;
mod logging;
mod map;
mod output;
mod serve;
mod signals;
mod user;

use std::process::ExitCode;

use anyhow::{Context, Result};
use args::{Args, Command};
use clap::Parser;
use output::Output;
use tokio::runtime;

#[doc(hidden)]
pub fn main() -> ExitCode {
    #[cfg(feature = "mimalloc")]
    allocator::release_promptly();
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) if error.use_stderr() => return output::fail(&args::explain(&error), 2),
        Err(help) => {
            let _ = help.print();
            return ExitCode::SUCCESS;
        }
    };
    run(args).map_or_else(|error| output::fail(&format!("{error:#}"), 1), |()| ExitCode::SUCCESS)
}

fn run(args: Args) -> Result<()> {
    let mut builder = runtime::Builder::new_current_thread();
    if let Command::Serve(_) = args.command {
        // At least two, so that one long task does not hold up the heartbeats.
        let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
        builder = runtime::Builder::new_multi_thread();
        builder.worker_threads(threads).thread_name("filbert");
    }
    let runtime = builder.enable_all().build().context("cannot start")?;
    let result = runtime.block_on(dispatch(args));
    // A plain drop would wait for a thread that may be reading a pipe.
    runtime.shutdown_background();
    result
}

async fn dispatch(Args { target, json, command }: Args) -> Result<()> {
    let output = Output { json };
    logging::start(if matches!(command, Command::Serve(_)) { logging::MEMBER } else { logging::SILENT });
    match command {
        Command::Serve(flags) => serve::run(*flags, target).await,
        Command::User(flags) => user::run(flags, target.password_file.as_deref(), output),
        Command::Top(flags) => load::top(flags, &target.connect().await?, output).await,
        Command::Rebalance(flags) => load::rebalance(flags, &target.connect().await?, output).await,
        Command::Demo(flags) => demo::run(flags, output).await,
        Command::Bench(flags) => bench::run(flags, target, output).await,
        Command::Backup(flags) => backup::run(flags, &target.connect_to_owners().await?, output).await,
        Command::Restore(flags) => backup::restore(flags, &target.connect_to_owners().await?, output).await,
        Command::Copy(flags) => copy::run(flags, target, output).await,
        Command::Config(flags) => config::run(flags, target, output).await,
        Command::Status => cluster::status(&target.connect().await?, output).await,
        Command::Member(command) => cluster::member(command, &target.connect().await?, output).await,
        Command::Cluster(command) => cluster::repair(command, &target.connect().await?, output).await,
        Command::Map(command) => map::run(command, &target.connect().await?, output).await,
        Command::Queue(command) => capacity::queue(command, &target.connect().await?, output).await,
        Command::Ringbuffer(command) => capacity::ringbuffer(command, &target.connect().await?, output).await,
        Command::Catalog(command) => catalog::run(command, &target.connect().await?, output).await,
    }
}
