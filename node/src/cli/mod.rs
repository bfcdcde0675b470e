//! From the command line to a running command.
//!
//! [`args`] parses the arguments and [`variables`] checks the environment. This module then starts a runtime that suits
//! the command, runs it, and turns its result into an exit code.

mod args;
mod variables;

use std::process::ExitCode;

use anyhow::{Context, Result};
use args::{Args, Command};
use tokio::runtime;

use crate::{
    commands::{backup, bench, catalog, cluster, config, copy, demo, dev, remote, serve, sql, structures, user},
    job,
    ui::{
        failure::{self, Code},
        logging,
        output::{self, Output},
    },
};

pub(crate) fn main() -> ExitCode {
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
        Command::Dev(_) => {
            // At least two threads, so that one long task does not hold up the heartbeats.
            builder.worker_threads(std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)));
        }
        Command::Serve(_) | Command::Bench(_) | Command::Demo(_) => builder = runtime::Builder::new_current_thread(),
        // A worker thread keeps the connection alive while the command blocks on a terminal or a pipe.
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
        Command::Dev(_) => logging::start(logging::ERRORS_ONLY, logging::Format::Text),
        _ => logging::start(logging::SILENT, logging::Format::Text),
    }
    match command {
        Command::Serve(flags) => serve::run(*flags, target).await,
        Command::Dev(flags) => dev::run(flags, target, output).await,
        Command::Demo(flags) => demo::run(flags, output).await,
        Command::Catalog(command) => catalog::run(command, &target.connect().await?, output).await,
        Command::Remote(command) => remote::run(command, &target.connect().await?, output).await,
        Command::Structure(command) => structures::run(command, target, output).await,
        Command::Sql(flags) => sql::run(flags, &target.connect().await?, output).await,
        Command::Status => cluster::status(&target.connect().await?, output).await,
        Command::Member(command) => cluster::member(command, target, output).await,
        Command::Partition(command) => cluster::partitions::run(command, &target.connect().await?, output).await,
        Command::Top(flags) => cluster::load::top(flags, &target.connect().await?, output).await,
        Command::Rebalance(flags) => cluster::load::rebalance(flags, &target.connect().await?, output).await,
        Command::Cluster(command) => cluster::repair(command, &target.connect().await?, output).await,
        Command::Config(flags) => config::run(flags, target, output).await,
        Command::User(flags) => user::run(flags, target.password_file.as_deref(), output),
        Command::Backup(flags) => backup::create::run(flags, &target.connect_to_owners().await?, output).await,
        Command::Restore(flags) => backup::restore::run(flags, &target.connect_to_owners().await?, output).await,
        Command::Copy(flags) => copy::run(flags, target, output).await,
        Command::Bench(flags) => bench::run(flags, target, output).await,
        Command::Completions { shell } => output::line(args::completions(shell)),
    }
}
