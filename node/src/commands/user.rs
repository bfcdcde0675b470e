//! `filbert user`: prints a user's entry, with a hashed password, for the file that `serve --users` reads.

use std::path::Path;

use anyhow::Result;
use toml::{Table, Value};

use crate::{target::password, ui::output::Output};

const ROLES: [&str; 4] = ["none", "read-only", "read-write", "admin"];

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    name: String,
    /// none, read-only, read-write or admin: for the cluster and every structure, or for the names that match
    #[arg(long = "role", value_name = "[PATTERN=]ROLE", required = true, value_parser = role)]
    roles: Vec<Grant>,
    /// Give it no password, so that it logs in only by a certificate with its name as the common name
    #[arg(long)]
    certificate_only: bool,
}

/// One `--role`. Without a pattern it is for the cluster and every structure.
#[derive(Clone, Debug)]
struct Grant {
    pattern: Option<String>,
    role: String,
}

pub(crate) fn run(Flags { name, roles, certificate_only }: Flags, file: Option<&Path>, output: Output) -> Result<()> {
    let mut user = Table::new();
    let mut patterns = Table::new();
    if !certificate_only {
        user.insert("password".into(), filbert::hash_password(&password(&name, file)?)?.into());
    }
    for Grant { pattern, role } in roles {
        match pattern {
            Some(pattern) => patterns.insert(pattern, role.into()),
            None => user.insert("role".into(), role.into()),
        };
    }
    user.extend((!patterns.is_empty()).then(|| ("roles".into(), Value::Table(patterns))));
    let entry = Table::from_iter([(name, Value::Table(user))]);
    output.result(&entry, &entry)
}

fn role(text: &str) -> Result<Grant, String> {
    let (pattern, role) = text.rsplit_once('=').map_or((None, text), |(pattern, role)| (Some(pattern.into()), role));
    if ROLES.contains(&role) {
        Ok(Grant { pattern, role: role.into() })
    } else {
        Err(format!("the roles are {}", ROLES.join(", ")))
    }
}
