//! What an operator can tune in a running cluster, and what that costs.

mod balance;
mod metering;
mod throttle;

use std::fmt;

use anyhow::{Result, ensure};
use filbert_tests::process::Lab;
use serde::Serialize;
use tokio::runtime::Builder;

use crate::Report;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How many short runs with metering to set between runs without
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u32).range(2..))]
    pairs: u32,
}

#[derive(Serialize)]
struct Row {
    name: String,
    figure: String,
    /// Set if the figure breaks a promise of the manual. A cost is only reported.
    is_wrong: bool,
}

#[derive(Serialize)]
pub(crate) struct Figures(Vec<Row>);

pub(crate) fn run(lab: &Lab, flags: &Flags) -> Result<Figures> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let mut rows = runtime.block_on(throttle::run(lab))?;
    rows.extend(runtime.block_on(balance::run(lab))?);
    rows.extend(runtime.block_on(metering::run(lab, flags.pairs))?);
    Ok(Figures(rows))
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "| | measured |\n| --- | --- |")?;
        self.0.iter().try_for_each(|Row { name, figure, .. }| write!(f, "\n| {name} | {figure} |"))
    }
}

impl Report for Figures {
    fn verdict(&self) -> Result<()> {
        for Row { name, figure, is_wrong } in &self.0 {
            ensure!(!is_wrong, "{name}: {figure} is out of bounds");
        }
        Ok(())
    }
}
