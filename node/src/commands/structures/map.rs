//! `filbert map`. It writes plain strings unless told otherwise, as a client in any language would.

use std::{fmt, time::Duration};

use anyhow::{Result, ensure};
use clap::Subcommand;
use filbert::{
    Client, ErrorKind, Map,
    query::{Aggregate, Predicate},
};
use filbert_protocol::{Data, Structure};
use futures_util::TryStreamExt;
use serde::Serialize;
use serde_json::json;

use super::common::clear;
use crate::{
    commands::{
        events::StreamFlags,
        operands::{Key, Value},
    },
    datum::{Datum, Type},
    records::{self, InputFlags, Names, Record, Stored, VersionFlags, export},
    representation::Untyped,
    ui::{
        consent::Consent,
        failure::Code,
        output::{Output, table_with_heading},
    },
};

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Store a value under a key
    Put {
        name: String,
        #[command(flatten)]
        key: Key,
        #[command(flatten)]
        value: Value,
        /// Let it expire after this long, such as 30s or 2h
        #[arg(long, value_name = "TIME", value_parser = filbert::parse_duration)]
        ttl: Option<Duration>,
    },
    /// Print a key's value: a string bare, anything else as JSON
    Get {
        name: String,
        #[command(flatten)]
        key: Key,
    },
    /// Remove a key, if it is there
    #[command(alias = "rm")]
    Remove {
        name: String,
        #[command(flatten)]
        key: Key,
    },
    /// Count the entries
    Size { name: String },
    /// Print the entries, in no order
    #[command(alias = "ls")]
    List {
        name: String,
        #[command(flatten)]
        stream_flags: StreamFlags,
    },
    /// Print the entries that fit a predicate, such as "age > 30 AND name LIKE 'A%'"
    Query {
        name: String,
        predicate: String,
        /// Only count them
        #[arg(long)]
        count: bool,
    },
    /// Index an attribute, for queries
    Index {
        name: String,
        attribute: String,
        /// For ranges too
        #[arg(long)]
        sorted: bool,
    },
    /// Print each change as it comes
    Watch {
        name: String,
        /// Only those of this key, which is text
        #[arg(long)]
        key: Option<String>,
        /// Only those of entries that fit this
        #[arg(long = "where", value_name = "PREDICATE", conflicts_with = "key")]
        predicate: Option<String>,
        #[command(flatten)]
        stream_flags: StreamFlags,
    },
    /// Store each row of a file; of two with one key, the later wins
    Import {
        name: String,
        #[command(flatten)]
        input_flags: InputFlags,
        /// How the keys are stored [default: as an export says, or else text]
        #[arg(long, value_name = "TYPE")]
        key_type: Option<Type>,
    },
    /// Write every entry, in no order
    Export {
        name: String,
        #[command(flatten)]
        flags: export::Flags,
    },
    /// Remove every entry
    Clear {
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Serialize)]
pub(super) struct Entry {
    pub(super) key: Datum,
    pub(super) value: Datum,
}

impl Command {
    pub(super) fn is_long(&self) -> bool {
        matches!(self, Self::Watch { .. } | Self::Import { .. } | Self::Export { .. })
    }
}

pub(super) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let map = |name: &str| client.map::<Datum, Datum>(name);
    if let Command::List { name, .. } | Command::Export { name, .. } = &command {
        ensure!(Structure::catalog_behind(name).is_none(), "that is a catalog, so use `catalog export`");
    }
    match command {
        Command::Put { name, key, value, ttl } => {
            ttl.into_iter().fold(map(&name).set(&key.datum()?, &value.datum()?), filbert::Write::ttl).await?;
            output.confirm(&json!({ "stored": true }))
        }
        Command::Get { name, key } => {
            let absent = || Code::NotFound.because(format!("map `{name}` has no key `{}`", key.key));
            output.plain(map(&name).get(&key.datum()?).await?.ok_or_else(absent)?)
        }
        Command::Remove { name, key } => {
            let removed = match map(&name).remove(&key.datum()?).await {
                // The entry was removed, and only its old value could not be decoded.
                Err(error) if error.kind() == ErrorKind::Encoding => true,
                old => old?.is_some(),
            };
            output.confirm(&json!({ "removed": removed }))
        }
        Command::Size { name } => output.plain(map(&name).size().await?),
        Command::List { name, stream_flags } => {
            stream_flags.print(map(&name).iter().map_ok(|(key, value)| Entry { key, value }), output).await
        }
        Command::Query { name, predicate, count } => query(&map(&name), predicate, count, output).await,
        Command::Index { name, attribute, sorted } => {
            let map = map(&name);
            if sorted {
                map.add_sorted_index(&attribute).await?
            } else {
                map.add_hash_index(&attribute).await?
            }
            output.confirm(&json!({ "indexed": attribute }))
        }
        Command::Watch { name, key, predicate, stream_flags } => {
            let events = match (key, predicate) {
                (Some(key), _) => map(&name).watch_key(&Datum::Text(key)).await?,
                (_, Some(predicate)) => map(&name).matching(&Predicate::sql(predicate)).watch().await?,
                (None, None) => map(&name).watch().await?,
            };
            stream_flags.watch(&name, events, output).await
        }
        Command::Import { name, mut input_flags, key_type } => {
            input_flags.fields.is_for_a_map = true;
            input_flags.fields.key_type = key_type;
            records::import(input_flags, VersionFlags::default(), |batch| put(client.map(&name), batch), output).await
        }
        Command::Export { name, flags } => {
            export::run(flags, Names::MAP, client.map::<Data, Data>(&name).iter().err_into(), output).await
        }
        Command::Clear { name, consent } => {
            let map = map(&name);
            clear("map", &name, map.size(), map.clear(), consent, output).await
        }
    }
}

async fn query(map: &Map<Datum, Datum>, predicate: String, only_counts: bool, output: Output) -> Result<()> {
    let matching = map.matching(&Predicate::sql(predicate));
    if only_counts {
        return output.plain(matching.aggregate(&Aggregate::count()).await?);
    }
    let mut entries = Vec::from_iter(matching.entries().await?.into_iter().map(|(key, value)| Entry { key, value }));
    entries.sort_by_cached_key(|entry| entry.key.to_string());
    let rows = entries.iter().map(|Entry { key, value }| [key.to_string(), value.to_string()]);
    output.result(&entries, table_with_heading(["KEY", "VALUE"], rows))
}

async fn put(map: Map<Data, Data>, batch: Vec<Record>) -> Result<Stored> {
    let entry = |record: Record| {
        let value = record.stored(Untyped::Value).without_content_type();
        (record.key.unwrap_or_else(|| Data::from(&*record.id)), value)
    };
    let entries = Vec::from_iter(batch.into_iter().map(entry));
    let imported = entries.len() as u64;
    map.put_all(entries).await?;
    Ok(Stored { imported, ..Stored::default() })
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.key, self.value)
    }
}
