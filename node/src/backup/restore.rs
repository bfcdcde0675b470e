use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use filbert::Client;
use filbert_protocol::{BackupOp, CatalogOp, PartitionId, Request};
use serde_json::json;

use super::{
    again_if_lost, call,
    file::{Label, Reader},
};
use crate::{
    consent::Consent,
    output::{self, Output, counted},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// A file from `filbert backup`
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

/// Where each page is in a file that has been checked from end to end.
#[derive(Default)]
struct Contents {
    partitions: BTreeMap<PartitionId, Vec<u64>>,
    definitions: Vec<u64>,
    catalogs: Vec<u64>,
}

pub(crate) async fn run(Flags { file, consent }: Flags, client: &Client, output: Output) -> Result<()> {
    let read = Reader::open(&file).and_then(|mut reader| Ok((Contents::of(&mut reader)?, reader)));
    let (contents, mut reader) = read.with_context(|| format!("cannot read {}", file.display()))?;
    let present = crate::structures::all(client).await?;
    let has = counted(present.len() as u64, "structure");
    consent.ask(match present.first() {
        Some(example) => {
            format!("merge the file's catalogs, and replace all else in a cluster that has {has}, such as {example}")
        }
        None => format!("load {} into a cluster that is empty now", file.display()),
    })?;
    let restored = restore(&contents, &mut reader, client).await;
    restored.context("the restore is unfinished, and can be run again with --force")?;
    output.result(&json!({ "restored": true }), format_args!("restored {}", file.display()))
}

impl Contents {
    fn of(reader: &mut Reader) -> Result<Self> {
        let mut contents = Self::default();
        loop {
            let offset = reader.offset;
            match reader.next()?.0 {
                Label::Partition { number, .. } => contents.partitions.entry(number).or_default().push(offset),
                Label::Definition => contents.definitions.push(offset),
                Label::Catalog { .. } => contents.catalogs.push(offset),
                Label::End => return Ok(contents),
            }
        }
    }
}

async fn restore(contents: &Contents, reader: &mut Reader, client: &Client) -> Result<()> {
    let steps = PartitionId::COUNT + contents.catalogs.len();
    let progress = output::progress_in(Some(steps as u64), "steps");
    send(&contents.definitions, reader, client).await?;
    for partition in PartitionId::all() {
        again_if_lost(async || match contents.partitions.get(&partition) {
            Some(pages) => send(pages, reader, client).await,
            None => {
                let wipe = BackupOp::Write { partition, is_first: true, age: Duration::ZERO, page: None };
                call(client, Request::Backup(wipe)).await.map(drop)
            }
        })
        .await?;
        progress.inc(1);
    }
    for page in contents.catalogs.chunks(1) {
        send(page, reader, client).await?;
        progress.inc(1);
    }
    Ok(())
}

async fn send(offsets: &[u64], reader: &mut Reader, client: &Client) -> Result<()> {
    for (index, &offset) in offsets.iter().enumerate() {
        reader.seek(offset)?;
        let request = match reader.next()? {
            (Label::Partition { number, read }, page) => {
                let age = read.elapsed().unwrap_or_default();
                Request::Backup(BackupOp::Write { partition: number, is_first: index == 0, age, page: Some(page) })
            }
            (Label::Catalog { name }, page) => Request::Catalog(name, CatalogOp::Load { page }),
            (Label::Definition | Label::End, page) => Request::Backup(BackupOp::Define { page }),
        };
        call(client, request).await?;
    }
    Ok(())
}
