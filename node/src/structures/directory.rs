//! `filbert structure`.

use anyhow::{Result, bail};
use clap::{Subcommand, builder::PossibleValuesParser};
use filbert::Client;
use filbert_protocol::{DirectoryOp, Kind, Name, Reply, Request, Structure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;

use crate::{
    consent::Consent,
    failure::Code,
    output::{Output, titled},
};

const KINDS: [(&str, Kind); 17] = [
    ("map", Kind::Map),
    ("multimap", Kind::MultiMap),
    ("set", Kind::Set),
    ("list", Kind::List),
    ("queue", Kind::Queue),
    ("topic", Kind::Topic),
    ("reliable-topic", Kind::ReliableTopic),
    ("ringbuffer", Kind::Ringbuffer),
    ("counter", Kind::Counter),
    ("id-generator", Kind::IdGenerator),
    ("atomic-long", Kind::Long),
    ("atomic-reference", Kind::Reference),
    ("semaphore", Kind::Semaphore),
    ("latch", Kind::Latch),
    ("fenced-lock", Kind::FencedLock),
    ("lock", Kind::Lock),
    ("catalog", Kind::Catalog),
];
/// All but the last two, which cannot be destroyed.
const DESTROYABLE: usize = KINDS.len() - 2;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List those that have data or were opened by name, with their sizes
    #[command(alias = "ls")]
    List,
    /// Drop a structure's data, indexes and locks
    Destroy {
        #[arg(value_parser = PossibleValuesParser::new(KINDS[..DESTROYABLE].iter().map(|&(word, _)| word)))]
        kind: String,
        name: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Serialize)]
pub(crate) struct Listed {
    pub(crate) kind: &'static str,
    pub(crate) name: Name,
    pub(crate) size: Option<u64>,
}

pub(super) async fn run(command: Command, client: &Client, output: Output) -> Result<()> {
    let Command::Destroy { kind: word, name, consent } = command else {
        let all = list(client, usize::MAX).await?;
        let row =
            |it: &Listed| [it.kind.into(), it.name.to_string(), it.size.map_or("-".into(), |size| size.to_string())];
        return output.result(&all, titled(["KIND", "NAME", "SIZE"], all.iter().map(row)));
    };
    let Some(&(_, kind)) = KINDS.iter().find(|(known, _)| *known == word) else { bail!("there is no kind `{word}`") };
    let structure =
        Structure { kind, name: if kind.is_grouped() { Structure::grouped(&name) } else { (&name).into() } };
    // Those in groups are never listed, nor is a topic that only the SDK has used.
    if !kind.is_grouped() && kind != Kind::ReliableTopic && !structures(client).await?.contains(&structure) {
        return Err(Code::NotFound.because(format!("there is no {word} `{name}`")));
    }
    let for_good = if kind.is_grouped() { ", and its name could not be used again" } else { "" };
    consent.ask(format_args!("destroy {word} `{name}`{for_good}"))?;
    client.backend().call(Request::Directory(DirectoryOp::Destroy { structure })).await?;
    output.confirm(&json!({ "destroyed": true }))
}

/// Only the first `sized` are measured.
pub(crate) async fn list(client: &Client, sized: usize) -> filbert::Result<Vec<Listed>> {
    let describe = |(place, Structure { kind, name }): (usize, Structure)| async move {
        let catalog = Structure::catalog_behind(&name).filter(|_| kind == Kind::Map).map(Name::from);
        let (kind, name) = catalog.map_or((kind, name), |name| (Kind::Catalog, name));
        let size = match kind {
            _ if place >= sized => None,
            Kind::Map => Some(client.map::<(), ()>(&name).size().await?),
            Kind::MultiMap => Some(client.multimap::<(), ()>(&name).size().await?),
            Kind::Set => Some(client.set::<()>(&name).size().await?),
            Kind::List => Some(client.list::<()>(&name).size().await?),
            Kind::Queue => Some(client.queue::<()>(&name).size().await?),
            Kind::Catalog => Some(client.catalog::<()>(&name).status().await?.records),
            _ => None,
        };
        Ok(Listed { kind: word_for(kind), name, size })
    };
    stream::iter(Vec::from_iter(structures(client).await?.into_iter().enumerate().map(describe)))
        .buffered(4)
        .try_collect()
        .await
}

pub(super) fn word_for(kind: Kind) -> &'static str {
    KINDS.iter().find(|(_, known)| *known == kind).map_or("other", |(word, _)| word)
}

pub(crate) async fn structures(client: &Client) -> filbert::Result<Vec<Structure>> {
    match client.backend().call(Request::Directory(DirectoryOp::List)).await? {
        Reply::Structures(all) => Ok(all),
        _ => Err(filbert::Error::invalid("the reply is no list of structures")),
    }
}
