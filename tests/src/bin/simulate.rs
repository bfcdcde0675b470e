//! Runs the simulator over a range of seeds, or replays one.

use std::{
    panic::catch_unwind,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Instant,
};

use anyhow::{Context, Result};
use clap::Parser;
use filbert_tests::sim::{self, Report, Story};
use parking_lot::Mutex;
use tracing_subscriber::{EnvFilter, fmt::format::Writer};

/// Simulates clusters under faults. With one seed, RUST_LOG=filbert=debug shows the members' logs.
#[derive(Parser)]
struct Arguments {
    /// The first seed. With --story, the default is the story's own.
    #[arg(required_unless_present = "story")]
    seed: Option<u64>,
    /// Tell the story in this file. A seed then draws only the calls and their timing.
    #[arg(long, value_name = "FILE")]
    story: Option<PathBuf>,
    /// Write the story of each seed that fails to SEED.toml in this directory.
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "story")]
    keep: Option<PathBuf>,
    /// How many seeds to run, from the first on.
    #[arg(long, default_value_t = 1)]
    count: u64,
    /// Stop after this many have failed.
    #[arg(long, default_value_t = 10)]
    max_failures: usize,
    /// How many to run at once. The default is one for each core.
    #[arg(long)]
    threads: Option<usize>,
}

fn read(file: &Path) -> Result<Story> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    text.parse().with_context(|| format!("{} is not a story", file.display()))
}

fn run(seed: u64, story: Option<&Story>, keep: Option<&Path>) -> Result<Report> {
    if let Some(story) = story {
        return Story { seed, ..story.clone() }.tell();
    }
    let (story, report) = sim::draw(seed);
    if let (Err(_), Some(directory)) = (&report, keep) {
        std::fs::write(directory.join(format!("{seed}.toml")), story.to_string())?;
    }
    report
}

fn main() -> Result<ExitCode> {
    let Arguments { seed, story: file, keep, count, max_failures, threads } = Arguments::parse();
    let story = file.as_deref().map(read).transpose()?;
    let first = seed.or(story.as_ref().map(|story| story.seed)).unwrap_or_default();
    keep.iter().try_for_each(std::fs::create_dir_all)?;
    let simulated_time: fn(&mut Writer<'_>) -> std::fmt::Result =
        |out| write!(out, "{:7.3}", turmoil::sim_elapsed().unwrap_or_default().as_secs_f64());
    let filter = EnvFilter::builder().parse_lossy(std::env::var("RUST_LOG").unwrap_or_else(|_| "off".into()));
    tracing_subscriber::fmt().with_env_filter(filter).with_timer(simulated_time).with_ansi(false).init();

    let (next, began) = (AtomicU64::new(first), Instant::now());
    let (reports, failures) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let work = || {
        while let seed = next.fetch_add(1, Relaxed)
            && seed - first < count
            && failures.lock().len() < max_failures
        {
            match catch_unwind(|| run(seed, story.as_ref(), keep.as_deref()))
                .unwrap_or_else(|_| Err(anyhow::anyhow!("seed {seed} panicked")))
            {
                Ok(report) => {
                    let mut reports = reports.lock();
                    reports.push(report);
                    if reports.len().is_multiple_of(250) {
                        eprintln!("{} seeds have passed, in {:.0?}", reports.len(), began.elapsed());
                    }
                }
                Err(error) => {
                    let why = error.root_cause().to_string();
                    println!(
                        "{}",
                        if count == 1 {
                            format!("{error:#}")
                        } else {
                            format!("seed {seed}: {}", why.lines().next().unwrap_or(""))
                        }
                    );
                    failures.lock().push(seed);
                }
            }
        }
    };
    let threads = threads.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    let (reports, failures) = (reports.into_inner(), failures.into_inner());
    let simulated: f64 = reports.iter().map(|report| report.elapsed.as_secs_f64()).sum();
    let answered: usize = reports.iter().map(|report| report.answered).sum();
    let lossy = reports.iter().filter(|report| report.losses > 0).count();
    let trace = reports.iter().fold(0, |trace, report| trace ^ report.trace);
    println!(
        "{simulated:.0} simulated seconds in {:.0?}; {answered} operations checked; {lossy} runs reported a loss; trace {trace:016x}",
        began.elapsed()
    );
    let transfers = Vec::from_iter(reports.iter().map(|report| report.transfers).filter(|&count| count > 0));
    println!("{} runs checked transactions, with {} transfers", transfers.len(), transfers.iter().sum::<usize>());
    println!("{} passed, {} failed", reports.len(), failures.len());
    let Some(seed) = failures.first() else { return Ok(ExitCode::SUCCESS) };
    let story = file.map(|file| format!(" --story {}", file.display())).unwrap_or_default();
    println!("replay with: cargo simulate {seed}{story}");
    Ok(ExitCode::FAILURE)
}
