//! `filbert config from-hazelcast`: a Hazelcast member's configuration as ours.
//!
//! Both of its forms are first [flattened](leaves) to the same paths. Each leaf is then carried over, or is one
//! that Filbert has no need of, or is listed. Nothing is dropped unseen.

mod leaves;
mod rules;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, fs, path::Path};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::output::Output;

#[derive(Debug, Default, Serialize)]
struct Translation {
    config: BTreeMap<String, String>,
    /// By path, why not. A value is never quoted, since it may be a password or a licence.
    not_honoured: BTreeMap<String, String>,
}

pub(crate) fn run(path: &Path, output: Output) -> Result<()> {
    let read = || leaves::of(&fs::read_to_string(path)?);
    let translation = rules::translate(&read().with_context(|| path.display().to_string())?);
    output.result(&translation, translation.to_string().trim_end())
}

/// What is printed must be TOML that has the translated settings, and nothing else.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz(bytes: &[u8]) {
    let Ok(Ok(leaves)) = str::from_utf8(bytes).map(leaves::of) else { return };
    let translation = rules::translate(&leaves);
    assert_eq!(toml::from_str(&translation.to_string()), Ok(translation.config));
}

impl fmt::Display for Translation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (key, value) in &self.config {
            let is_bare = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            let key = if is_bare { key.clone() } else { quoted(key) };
            writeln!(f, "{key} = {}", toml::Value::from(&**value))?;
        }
        if !self.not_honoured.is_empty() {
            writeln!(f, "\n# Not honoured:")?;
        }
        // A reason may quote the file, and a line break would end the comment.
        self.not_honoured.iter().try_for_each(|(path, why)| {
            writeln!(f, "#   {}: {}", path.escape_debug(), why.replace(char::is_control, " "))
        })
    }
}

/// A key must stay on one line. JSON's strings are TOML's, except that they leave DEL as it is.
fn quoted(key: &str) -> String {
    serde_json::Value::from(key).to_string().replace('\x7f', r"\u007f")
}
