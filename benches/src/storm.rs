//! 64 callers count and pass items on, while members are killed, paused and split off.

use std::fmt;

use anyhow::Result;
use filbert_tests::process::{Lab, storm};
use serde::Serialize;

use crate::Report;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How many faults strike
    #[arg(long, default_value_t = 100)]
    faults: usize,
}

#[derive(Serialize)]
pub(crate) struct Weathered {
    faults: usize,
    rounds: u64,
    longest_wait_seconds: f64,
}

pub(crate) fn run(lab: &Lab, &Flags { faults }: &Flags) -> Result<Weathered> {
    let tally = storm(lab, faults)?;
    Ok(Weathered { faults, rounds: tally.rounds(), longest_wait_seconds: tally.take_longest_wait().as_secs_f64() })
}

impl Report for Weathered {
    /// The storm itself ends at the first broken promise.
    fn verdict(&self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Display for Weathered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { faults, rounds, longest_wait_seconds } = self;
        write!(f, "{faults} faults, {rounds} rounds of calls, no error, and exact totals; ")?;
        write!(f, "the longest call took {longest_wait_seconds:.2} s")
    }
}
