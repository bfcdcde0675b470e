//! The `--config` file: TOML whose keys are the names of flags and of settings.
//!
//! ```toml
//! listen = "10.0.0.1:5701"
//! join = ["10.0.0.1:5701", "10.0.0.2:5701", "10.0.0.3:5701"]
//! backups = 2
//!
//! [session]
//! lease = "5s"
//!
//! [store]
//! datasets = "postgres://archive@localhost/registry"
//! ```

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use toml::{Table, Value};

use super::Flags;

pub(super) fn read(path: &Path) -> Result<Flags> {
    parse(&fs::read_to_string(path)?)
}

pub(crate) fn parse(text: &str) -> Result<Flags> {
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        anyhow!("line {}: {}", before.filter(|&byte| byte == b'\n').count() + 1, error.message())
    })?;
    let mut flags = Flags::default();
    table.into_iter().try_for_each(|(key, value)| take(&mut flags, key, value))?;
    Ok(flags)
}

fn take(flags: &mut Flags, key: String, value: Value) -> Result<()> {
    let text = match value {
        Value::Table(table) => {
            return table.into_iter().try_for_each(|(inner, value)| take(flags, format!("{key}.{inner}"), value));
        }
        Value::Array(addresses) if key == "join" => {
            let addresses: Option<_> = addresses.iter().map(|address| address.as_str().map(String::from)).collect();
            flags.join = addresses.context("`join` must list strings")?;
            return Ok(());
        }
        Value::Array(_) => bail!("`{key}` takes one value, not a list"),
        Value::String(text) => text,
        scalar => scalar.to_string(),
    };
    let switch = || text.parse().map_err(|_| anyhow!("`{key}` must be `true` or `false`"));
    match key.as_str() {
        "listen" => flags.listen = Some(text),
        "advertise" => flags.advertise = Some(text),
        "data-dir" if text.is_empty() => bail!("`data-dir` cannot be empty"),
        "data-dir" => flags.data_dir = Some(text.into()),
        "join" => flags.join = text.split(',').map(String::from).collect(),
        "expect" => flags.expect = Some(text.parse().map_err(|_| anyhow!("`expect` must be a count, not `{text}`"))?),
        "threads" => {
            flags.threads = Some(text.parse().map_err(|_| anyhow!("`threads` must be 1 or more, not `{text}`"))?)
        }
        "cluster-name" => flags.cluster_name = Some(text),
        "http" => flags.http = Some(text),
        "postgres" => flags.postgres = Some(text),
        "log-format" => {
            let format = clap::ValueEnum::from_str(&text, true);
            flags.log_format = Some(format.map_err(|_| anyhow!("`log-format` must be `text` or `json`"))?);
        }
        "secret-file" => flags.secret_file = Some(text.into()),
        "users" => flags.users = Some(text.into()),
        "tls-ca" => flags.tls.tls_ca = Some(text.into()),
        "tls-cert" => flags.tls.tls_cert = Some(text.into()),
        "tls-key" => flags.tls.tls_key = Some(text.into()),
        "tls-peer-name" => flags.tls.tls_peer_name = Some(text),
        "tls-mutual" => flags.tls_mutual = switch()?,
        "listen-plain" => flags.listen_plain = Some(text),
        "allow-cleartext-passwords" => flags.allow_cleartext_passwords = switch()?,
        "insecure" => flags.insecure = switch()?,
        "store" => flags.stores.push(text),
        _ if let Some(catalog) = key.strip_prefix("store.") => flags.stores.push(format!("{catalog}={text}")),
        _ => flags.settings.push((key, text)),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_give_dotted_keys() {
        let flags = parse("join = ['a:1', 'b:1']\nexpect = 2\nbackups = 2\n[session]\nlease = '5s'").unwrap();
        let settings = vec![("backups".into(), "2".into()), ("session.lease".into(), "5s".into())];
        let join = vec!["a:1".into(), "b:1".into()];
        assert_eq!(flags, Flags { join, expect: Some(2), settings, ..Flags::default() });
    }

    #[test]
    fn a_syntax_error_is_named_by_its_line() {
        let error = parse("backups = 1\nlisten = oops\n").unwrap_err().to_string();
        assert!(error.starts_with("line 2: "), "{error}");
    }
}
