//! `filbert backup`: writes the settings, every partition, every catalog, and then the schemas and indexes to one file.
//!
//! The new file replaces an older one only once it is whole, and only if it has no [`shortfall`] beside that one.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use filbert::Client;
use filbert_protocol::{BackupOp, Kind, Name, PartitionId, Reply, Request, Structure};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{
    UNEXPECTED_REPLY, call,
    clock::Clocks,
    dump,
    file::{History, Label, Origin, Reader, Writer},
    partitions, settings, shortfall,
};
use crate::{
    inventory,
    ui::{
        failure::Code,
        output::{self, Output, counted},
        signals::Signals,
    },
};

/// How long a keeper gets to fetch the records that it knows it lacks.
const HEAL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Where to write it. An older file is replaced once the new one is whole
    file: PathBuf,
    /// Write it even if it lacks records, or lacks data that the older file has
    #[arg(long, short)]
    force: bool,
    /// Save only this member's copies of the catalogs, which needs no quorum
    #[arg(long)]
    catalogs_only: bool,
}

#[derive(Serialize)]
struct Summary {
    bytes: u64,
    catalogs: u64,
}

pub(crate) async fn run(flags: Flags, client: &Client, output: Output) -> Result<()> {
    let Flags { file, catalogs_only, .. } = &flags;
    let mut signals = Signals::catch()?;
    // A signal drops the work, which removes the unfinished file.
    let summary = tokio::select! {
        taken = take(client, &flags) => taken.with_context(|| format!("cannot back up to {}", file.display()))?,
        signal = signals.next() => bail!("stopped by {signal}"),
    };
    let size = ByteSize(summary.bytes).display().si();
    let partitions = if *catalogs_only { "" } else { "every partition, and " };
    let text = format!("wrote {size} to {}: {partitions}{}", file.display(), counted(summary.catalogs, "catalog"));
    output.result(&summary, text)
}

async fn take(client: &Client, &Flags { file: ref path, force, catalogs_only }: &Flags) -> Result<Summary> {
    let mut file = Writer::create(path)?;
    let catalogs = if catalogs_only {
        file.add(&Label::CatalogsOnly, &[])?;
        client.catalogs().await?.iter().map(|name| Name::from(&**name)).collect()
    } else {
        match add_structures(client, &mut file).await {
            Err(error) if client.status().await.is_ok_and(|status| !status.connected) => {
                return Err(
                    error.context("this member is cut off, so it can save only its catalogs, with --catalogs-only")
                );
            }
            catalogs => catalogs?,
        }
    };
    for name in &catalogs {
        match missing_records(client, name).await? {
            0 => {}
            missing => {
                let lack = format!("this member's copy of catalog `{name}` still lacks {}", counted(missing, "record"));
                ensure!(force, Code::Unavailable.because(format!("{lack}; try later, or pass --force")));
                output::warn(lack);
            }
        }
        add_catalog(client, name, &mut file).await.with_context(|| format!("catalog `{name}`"))?;
    }
    // The definitions come last, so that no value in the file lacks its schema.
    let Reply::Values(pages) = call(client, Request::Backup(BackupOp::Definitions)).await? else {
        bail!(UNEXPECTED_REPLY)
    };
    pages.iter().try_for_each(|page| file.add(&Label::Definition, page.as_bytes()))?;
    let mut new = file.end()?;
    if let (false, Ok(mut old)) = (force, Reader::open(path))
        && let Some(why) = shortfall::find(&mut old, &mut new, &history(client).await?)?
    {
        return Err(Code::Refused.because(format!("{why}; restore that file, name another, or pass --force")));
    }
    Ok(Summary { bytes: file.persist()?, catalogs: catalogs.len() as u64 })
}

/// Adds the settings and every partition, and returns the names of the catalogs.
async fn add_structures(client: &Client, file: &mut Writer) -> Result<Vec<Name>> {
    let clocks = Clocks::read(client).await?;
    file.add(&Label::Origin(origin(client, &clocks).await?), &[])?;
    let catalogs = Vec::from_iter(inventory::structures(client).await?.iter().filter_map(catalog_of));
    partitions::add_all(client, &clocks, file).await?;
    Ok(catalogs)
}

async fn origin(client: &Client, clocks: &Clocks) -> Result<Origin> {
    let Reply::Long(epoch) = call(client, Request::Backup(BackupOp::Epoch)).await? else { bail!(UNEXPECTED_REPLY) };
    let settings = settings::live(client).await?;
    Ok(Origin { history: history(client).await?, taken: clocks.late(), epoch: epoch.try_into()?, settings })
}

async fn history(client: &Client) -> Result<History> {
    let status = client.status().await?;
    let partitions = &status.partitions;
    Ok(History { cluster: status.cluster_id, losses: partitions.losses_accepted, restarts: partitions.restored })
}

/// Gives the member time to heal, and returns how many records it still lacks. No event reports that, so it polls.
async fn missing_records(client: &Client, catalog: &Name) -> Result<u64> {
    let deadline = Instant::now() + HEAL_TIMEOUT;
    loop {
        let missing = client.catalog::<()>(catalog).status().await?.missing;
        if missing == 0 || Instant::now() >= deadline {
            return Ok(missing);
        }
        sleep(HEAL_TIMEOUT / 100).await;
    }
}

async fn add_catalog(client: &Client, name: &Name, file: &mut Writer) -> Result<()> {
    for partition in PartitionId::all() {
        dump(client, name, partition, |page| file.add(&Label::Catalog { name: name.clone() }, page.as_bytes())).await?;
    }
    Ok(())
}

fn catalog_of(structure: &Structure) -> Option<Name> {
    Structure::catalog_behind(&structure.name).filter(|_| structure.kind == Kind::Map).map(Name::from)
}
