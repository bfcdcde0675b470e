//! The key and the value that many commands take, each with a flag for its type.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use crate::{
    datum::{Datum, Type},
    ui::failure::Code,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Key {
    #[arg(allow_negative_numbers = true)]
    pub(crate) key: String,
    /// How the key is stored
    #[arg(long, value_name = "TYPE", default_value = "text")]
    key_type: Type,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Value {
    /// Without it, standard input
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
    /// How the value is stored; json can be queried by its fields
    #[arg(long = "type", value_name = "TYPE", default_value = "text")]
    of_type: Type,
}

impl Key {
    pub(crate) fn datum(&self) -> Result<Datum> {
        self.key_type.parse(&self.key).map_err(as_usage)
    }
}

impl Value {
    pub(crate) fn datum(&self) -> Result<Datum> {
        self.of_type.parse(&argument_or_stdin(self.value.as_deref())?).map_err(as_usage)
    }
}

fn as_usage(error: anyhow::Error) -> anyhow::Error {
    Code::Usage.because(format!("{error:#}"))
}

/// Returns the argument, or else standard input without its last line break.
pub(crate) fn argument_or_stdin(given: Option<&str>) -> Result<String> {
    if let Some(text) = given {
        return Ok(text.into());
    }
    let piped = if io::stdin().is_terminal() { String::new() } else { io::read_to_string(io::stdin())? };
    ensure!(!piped.is_empty(), Code::Usage.because("give a <VALUE>, or pipe one in"));
    Ok(piped.strip_suffix('\n').unwrap_or(&piped).into())
}
