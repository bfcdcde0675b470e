//! The `filbert` command: a member of the data grid, and the client that operates one.
//!
//! This is a library only so that the project's tests and benchmarks can share its code. It has no API.
//!
//! Results go to standard output. A failure is one line on standard error, with one of the codes in `failure.rs`.

#[cfg(feature = "mimalloc")]
mod allocator;
mod args;
mod backup;
#[doc(hidden)]
pub mod bench;
mod catalog;
mod cluster;
mod config;
mod consent;
mod copy;
mod datum;
mod demo;
mod dev;
mod failure;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod hazelcast;
mod http;
mod job;
mod logging;
mod output;
mod records;
mod serve;
mod signals;
mod structures;
mod user;
mod variables;

use std::process::ExitCode;

use anyhow::{Context, Result};
use args::{Args, Command};
use failure::Code;
use output::Output;
use tokio::runtime;

#[doc(hidden)]
pub fn main() -> ExitCode {
    #[cfg(feature = "mimalloc")]
    allocator::release_promptly();
    if let Some(ended) = job::run_if_asked() {
        return ended.map_or_else(|error| failure::report(&error), |()| ExitCode::SUCCESS);
    }
    let ended = match Args::read(std::env::args_os()) {
        Ok(args) => run(args),
        Err(error) if error.use_stderr() => Err(Code::Usage.because(args::explain(&error))),
        Err(help) => {
            let _ = help.print();
            Ok(())
        }
    };
    ended.map_or_else(|error| failure::report(&error), |()| ExitCode::SUCCESS)
}

fn run(args: Args) -> Result<()> {
    variables::check(matches!(args.command, Command::Serve(_)))?;
    let mut builder = runtime::Builder::new_multi_thread();
    match args.command {
        Command::Serve(_) | Command::Dev(_) => {
            // At least two, so that one long task does not hold up the heartbeats.
            builder.worker_threads(std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)));
        }
        Command::Bench(_) | Command::Demo(_) => builder = runtime::Builder::new_current_thread(),
        // The connection stays alive while the command waits for a terminal or a pipe.
        _ => _ = builder.worker_threads(1),
    }
    let runtime = builder.thread_name("filbert").enable_all().build().context("cannot start")?;
    let result = runtime.block_on(Box::pin(dispatch(args)));
    // A plain drop would wait for a thread that may be reading a pipe.
    runtime.shutdown_background();
    result
}

async fn dispatch(Args { target, json, command }: Args) -> Result<()> {
    let output = Output { json };
    match command {
        Command::Serve(_) => {}
        Command::Dev(_) => logging::start(logging::TROUBLE, logging::Format::Text),
        _ => logging::start(logging::SILENT, logging::Format::Text),
    }
    match command {
        Command::Serve(flags) => serve::run(*flags, target).await,
        Command::Dev(flags) => dev::run(flags, target, output).await,
        Command::Demo(flags) => demo::run(flags, output).await,
        Command::Catalog(command) => catalog::run(command, &target.connect().await?, output).await,
        Command::Structure(command) => structures::run(command, target, output).await,
        Command::Status => cluster::status(&target.connect().await?, output).await,
        Command::Member(command) => cluster::member(command, target, output).await,
        Command::Partition(command) => cluster::partitions::run(command, &target.connect().await?, output).await,
        Command::Top(flags) => cluster::load::top(flags, &target.connect().await?, output).await,
        Command::Rebalance(flags) => cluster::load::rebalance(flags, &target.connect().await?, output).await,
        Command::Cluster(command) => cluster::repair(command, &target.connect().await?, output).await,
        Command::Config(flags) => config::run(flags, target, output).await,
        Command::User(flags) => user::run(flags, target.password_file.as_deref(), output),
        Command::Backup(flags) => backup::run(flags, &target.connect_to_owners().await?, output).await,
        Command::Restore(flags) => backup::restore(flags, &target.connect_to_owners().await?, output).await,
        Command::Copy(flags) => copy::run(flags, target, output).await,
        Command::Bench(flags) => bench::run(flags, target, output).await,
        Command::Completions { shell } => output::line(args::completions(shell)),
    }
}
