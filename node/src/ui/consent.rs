//! The question before what cannot be undone.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;

use crate::ui::{failure::Code, output::visible};

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Consent {
    /// Go ahead without asking
    #[arg(long, short, alias = "yes")]
    force: bool,
}

impl Consent {
    /// `deed` completes "this would". A script is not asked, since its input may be meant for something else.
    pub(crate) fn ask(self, deed: impl Display) -> Result<()> {
        if self.force {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Code::Refused.because(format!("this would {deed}; pass --force to go ahead")));
        }
        write!(io::stderr(), "This would {}. Go ahead? [y/N] ", visible(&deed.to_string()))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Code::Refused.because("nothing was done")),
        }
    }
}
