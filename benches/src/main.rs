//! Measurements of real members, on loopback.
//!
//! Each starts its own cluster, prints a report, and exits non-zero if the report breaks a promise.

mod archive;
mod compare;
mod failover;
mod fleet;
mod keepers;
mod merge;
mod restart;
mod runs;
mod saturate;
mod scale;
mod sites;
mod sizes;
mod storm;
mod tuning;

use std::{env, fmt::Display, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use filbert_tests::process::{Cluster, Lab};
use serde::Serialize;

/// Measures real members on loopback. Use a release build.
#[derive(Parser)]
struct Args {
    /// Print the report as one line of JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Tables of PostgreSQL that are adopted and healed, a revert, and queries and changes at two sizes
    Archive(archive::Flags),
    /// Speed and memory beside Hazelcast, Valkey and Olric; run it as `benches/compare`
    Compare(compare::Flags),
    /// How long service is away, at the client, when a member crashes or goes silent
    Failover(failover::Flags),
    #[command(hide = true)]
    Echo(compare::echo::Flags),
    /// Control traffic, the time to `safe` and the balance of a large cluster, on a simulated network and clock
    Fleet(fleet::Flags),
    /// What a merge costs, beside a rebroadcast and a walk of the whole id list
    Merge(merge::Flags),
    /// The rate, and a quiet client's latency, at ten and a hundred times the load that saturates a cluster
    Overload(saturate::overload::Flags),
    /// What persistence saves a member that restarts
    Restart(restart::Flags),
    /// Throughput and latency at full load, which must cause no failover
    Saturate(saturate::Flags),
    /// How fast a large catalog is loaded and filled, and what it takes on disk and in memory
    Scale(scale::Flags),
    /// Catching up over thin, long links that break, and a heal between two clusters
    Sites(sites::Flags),
    /// How time and memory grow with ten times the size, up to each limit
    Sizes,
    /// Kills, pauses and splits, none of which may reach a caller
    Storm(storm::Flags),
    /// Throttles, reports of load, balancing, and what metering costs
    Tuning(tuning::Flags),
}

trait Report: Display + Serialize {
    /// Fails if a promise was broken.
    fn verdict(&self) -> Result<()>;
}

fn main() -> ExitCode {
    // This program is also the `filbert` that the harness runs, so that one build is enough.
    if env::args_os().nth(1).is_some_and(|first| first == "serve" || first == "--connect") {
        return filbert_node::main();
    }
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Args { json, command }: Args) -> Result<()> {
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build, so its figures mean little");
    }
    // It runs beside the comparison that has the lab.
    if let Command::Echo(flags) = command {
        return compare::echo::run(flags);
    }
    let lab = Lab::exclusive(env::current_exe()?);
    match command {
        Command::Archive(flags) => conclude(&archive::run(&lab, &flags)?, json),
        Command::Compare(flags) => conclude(&compare::run(flags)?, json),
        Command::Failover(flags) => conclude(&failover::run(Cluster::start(&lab, 3), &flags)?, json),
        Command::Echo(_) => unreachable!("it has been run"),
        Command::Fleet(flags) => conclude(&fleet::run(&flags)?, json),
        Command::Merge(flags) => conclude(&merge::run(&lab, &flags)?, json),
        Command::Overload(flags) => conclude(&saturate::overload::run(&Cluster::start(&lab, 3), &flags)?, json),
        Command::Restart(flags) => conclude(&restart::run(&lab, &flags)?, json),
        Command::Saturate(flags) => conclude(&saturate::run(Cluster::start(&lab, 3), &flags)?, json),
        Command::Scale(flags) => conclude(&scale::run(&lab, &flags)?, json),
        Command::Sites(flags) => conclude(&sites::run(&lab, &flags)?, json),
        Command::Sizes => conclude(&sizes::run(&lab)?, json),
        Command::Storm(flags) => conclude(&storm::run(&lab, &flags)?, json),
        Command::Tuning(flags) => conclude(&tuning::run(&lab, &flags)?, json),
    }
}

fn conclude(report: &impl Report, json: bool) -> Result<()> {
    println!("{}", if json { serde_json::to_string(report)? } else { report.to_string() });
    report.verdict()
}
