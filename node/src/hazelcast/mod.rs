//! `filbert config from-hazelcast`: translates a Hazelcast member's configuration into Filbert's.
//!
//! YAML and XML are first flattened to the same list of [`leaves`]. The [`rules`] then carry each leaf over, or find
//! that Filbert has no need of it, or list it as not honoured. Nothing is dropped silently.

pub(crate) mod leaves;
pub(crate) mod rules;
mod section;
mod structures;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, fs, path::Path};

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;
use filbert::Config;
use serde::Serialize;

use crate::{
    records::xml,
    ui::output::{Output, counted, warn},
};

/// The sections that configure a structure by its name.
const STRUCTURES: [&str; 7] = ["map", "multimap", "replicatedmap", "queue", "list", "set", "ringbuffer"];
const NO_JAVA: &str = "a member runs no Java";
const NO_SUCH_SETTING: &str = "Filbert has no such setting";
/// What `serve --config` takes besides settings.
const FLAGS: [&str; 5] = ["cluster-name", "listen", "advertise", "join", "data-dir"];

#[derive(Debug, Default, Serialize)]
pub(crate) struct Translation {
    pub(crate) config: BTreeMap<String, String>,
    /// The reason for each path that is not honoured. A value is never quoted, since it may be a password or a licence.
    not_honoured: BTreeMap<String, String>,
    /// The settings so far, as a member would take them.
    #[serde(skip)]
    checked: Config,
}

pub(crate) fn run(path: &Path, output: Output) -> Result<()> {
    let translate = || rules::translate(&leaves::of(&decoded(&fs::read(path)?)?)?);
    let translation = translate().with_context(|| path.display().to_string())?;
    if !translation.not_honoured.is_empty() {
        warn(format_args!(
            "the translation lists {} as not honoured",
            counted(translation.not_honoured.len() as u64, "setting")
        ));
    }
    output.result(&translation, translation.to_string().trim_end())
}

fn decoded(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = xml::declared_encoding(bytes).unwrap_or(UTF_8).output_encoding().decode(bytes);
    ensure!(!is_malformed, "it is not {}", encoding.name());
    Ok(text.into())
}

impl Translation {
    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        if !FLAGS.contains(&key) {
            self.checked = self.checked.clone().set(key, value)?;
        }
        match self.config.get_mut(key) {
            Some(addresses) if key == "join" => *addresses += &format!(",{value}"),
            _ => _ = self.config.insert(key.into(), value.into()),
        }
        Ok(())
    }

    fn note(&mut self, path: &str, why: &str) {
        self.not_honoured.insert(path.into(), why.into());
    }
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

/// Quotes a TOML key on one line. A JSON string is valid TOML, except that JSON leaves DEL unescaped.
fn quoted(key: &str) -> String {
    serde_json::Value::from(key).to_string().replace('\x7f', r"\u007f")
}

/// Parses a boolean as Java does, so `1` and `yes` are false.
fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}
