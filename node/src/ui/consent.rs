//! Asks the user before a command does something that cannot be undone, unless `--force` was given.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;

use crate::ui::{failure::Code, output::escape_controls};

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Consent {
    /// Go ahead without asking
    #[arg(long, short, alias = "yes")]
    force: bool,
}

impl Consent {
    /// Fails unless the user agrees. `action` completes the sentence "this would ...".
    ///
    /// Without a terminal it fails at once, since a script's input may be meant for something else.
    pub(crate) fn ask(self, action: impl Display) -> Result<()> {
        if self.force {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(Code::Refused.because(format!("this would {action}; pass --force to go ahead")));
        }
        write!(io::stderr(), "This would {}. Go ahead? [y/N] ", escape_controls(&action.to_string()))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Code::Refused.because("nothing was done")),
        }
    }
}
