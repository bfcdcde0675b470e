//! Finds misspelt `FILBERT_*` variables. Left alone, `FILBERT_DATADIR` would start a member that keeps nothing.
//!
//! A name that is like none of ours, such as `FILBERT_VERSION`, belongs to the user's own scripts.

use std::{collections::BTreeSet, env};

use anyhow::Result;
use clap::CommandFactory;
use filbert::Config;

use super::args::Args;
use crate::ui::{failure::Code, output::warn};

const PREFIX: &str = "FILBERT_";
/// The variables that stand for no flag and no setting. `filbert lock` sets the last one for its command.
const OTHERS: [&str; 4] = ["FILBERT_PASSWORD", "FILBERT_REMOTE_PASSWORD", "FILBERT_SECRET", "FILBERT_FENCING_TOKEN"];

#[derive(Debug, PartialEq)]
enum Class {
    Known,
    /// Holds advice on what to write instead.
    Misspelt(String),
    Foreign,
}

pub(crate) fn check(is_serving: bool) -> Result<()> {
    let variables = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let ours = Vec::from_iter(variables.filter(|(name, _)| name.starts_with(PREFIX)));
    if ours.is_empty() {
        return Ok(());
    }
    let known = known();
    for (name, value) in ours {
        match classify(&name, &value.to_string_lossy(), &known) {
            Class::Known => {}
            Class::Misspelt(advice) => {
                return Err(Code::Usage.because(format!("there is no variable `{name}`; {advice}")));
            }
            Class::Foreign if is_serving => check_against_flags(&name)?,
            Class::Foreign => {}
        }
    }
    Ok(())
}

fn known() -> BTreeSet<String> {
    let mut known = BTreeSet::from_iter(Config::variables().chain(OTHERS.map(String::from)));
    let root = Args::command();
    let mut commands = vec![&root];
    while let Some(command) = commands.pop() {
        known.extend(command.get_arguments().filter_map(|flag| Some(flag.get_env()?.to_str()?.to_owned())));
        commands.extend(command.get_subcommands());
    }
    known
}

fn classify(name: &str, value: &str, known: &BTreeSet<String>) -> Class {
    if known.contains(name) || is_service_link(name, value) {
        return Class::Known;
    }
    if name.starts_with("FILBERT_STRUCTURE_") {
        return Class::Misspelt("a structure's setting is given as --set structure.NAME.KEY=VALUE".into());
    }
    if serve_flag_for(name).is_some() {
        return Class::Foreign;
    }
    let given = name[PREFIX.len()..].to_uppercase().replace(['.', '-'], "_");
    let alike = known.iter().filter_map(|other| {
        let meant = other.strip_prefix(PREFIX)?;
        let distance = strsim::damerau_levenshtein(&given.replace('_', ""), &meant.replace('_', ""));
        // For example, FILBERT_DATA_DIRECTORY and FILBERT_DATA for FILBERT_DATA_DIR.
        let is_longer_or_shorter = given.starts_with(meant) || meant.starts_with(&format!("{given}_"));
        let is_reordered = BTreeSet::from_iter(given.split('_')) == BTreeSet::from_iter(meant.split('_'));
        (distance <= 1 + meant.len() / 6 || is_longer_or_shorter || is_reordered).then_some((distance, other))
    });
    alike.min().map_or(Class::Foreign, |(_, meant)| Class::Misspelt(format!("did you mean `{meant}`?")))
}

/// Whether Kubernetes set this variable. It describes each service, such as `filbert-http`, to every pod in this way.
fn is_service_link(name: &str, value: &str) -> bool {
    let names_a_port = name.split("_PORT_").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || names_a_port
        || name.ends_with("_PORT") && ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.starts_with(scheme))
}

/// The flag of `serve` that has this name and no variable, such as `--insecure` for `FILBERT_INSECURE`.
fn serve_flag_for(name: &str) -> Option<String> {
    let long = name[PREFIX.len()..].to_lowercase().replace('_', "-");
    let root = Args::command();
    let flag = root.find_subcommand("serve")?.get_arguments().find(|flag| flag.get_long() == Some(&long))?;
    flag.get_env().is_none().then(|| format!("--{long}"))
}

/// Refuses a variable that is named like a flag which was not given. A script may well say `--config
/// "$FILBERT_CONFIG"`, but the variable alone does nothing.
fn check_against_flags(name: &str) -> Result<()> {
    let is_given = |flag: &str| env::args_os().any(|word| word.to_string_lossy().split('=').next() == Some(flag));
    match serve_flag_for(name) {
        Some(flag) if is_given(&flag) => {}
        Some(flag) => return Err(Code::Usage.because(format!("there is no variable `{name}`; give the flag {flag}"))),
        None => warn(format_args!("`{name}` is no variable of Filbert's, and changes nothing")),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_variable_gets_a_suggestion() {
        for (given, meant) in [
            ("DATADIR", "DATA_DIR"),
            ("DATA_DIRECTORY", "DATA_DIR"),
            ("data_dir", "DATA_DIR"),
            ("PERSISTANCE", "PERSISTENCE"),
            ("BACKUP", "BACKUPS"),
            ("CONECT", "CONNECT"),
            ("CLUSTER", "CLUSTER_NAME"),
            ("MAX_MEMORY", "MEMORY_MAX"),
            ("PASWORD", "PASSWORD"),
            ("HTTP_PORT", "HTTP"),
        ] {
            let advice = format!("did you mean `{PREFIX}{meant}`?");
            assert_eq!(classify(&format!("{PREFIX}{given}"), "1", &known()), Class::Misspelt(advice));
        }
    }

    #[test]
    fn those_of_kubernetes_and_of_scripts_pass() {
        let verdict = |name: &str| classify(&format!("{PREFIX}{name}"), "tcp://10.0.0.1:5701", &known());
        let links =
            ["SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT", "PORT_5701_TCP_ADDR", "HTTP_PORT", "HTTP_SERVICE_HOST"];
        for name in links.into_iter().chain(["FENCING_TOKEN", "SESSION_LEASE", "TLS_CA", "JOIN"]) {
            assert_eq!(verdict(name), Class::Known, "{name}");
        }
        for name in ["VERSION", "HOME", "BIN", "BINARY", "IMAGE", ""] {
            assert_eq!(verdict(name), Class::Foreign, "{name}");
        }
    }
}
