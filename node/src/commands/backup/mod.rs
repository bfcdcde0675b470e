//! `filbert backup` and `filbert restore`.
//!
//! The members encode and decode the data, in opaque *pages*. [`create`] fetches the pages into a [`file`](mod@file),
//! and [`restore`] sends them back. Both go one partition at a time, while the cluster keeps serving.

mod catalog;
mod clock;
pub(crate) mod create;
pub(crate) mod file;
mod partitions;
pub(crate) mod restore;
mod settings;
mod shortfall;

use anyhow::{Result, bail};
use filbert::{Client, ErrorKind};
use filbert_protocol::{CatalogOp, Data, Name, PartitionId, Reply, Request};

/// How many times a partition is tried. It is begun again if it moves or a reply is lost.
const ATTEMPTS: usize = 5;
const UNEXPECTED_REPLY: &str = "the member's reply does not fit the request";

async fn call(client: &Client, request: Request) -> Result<Reply> {
    Ok(client.backend().call(request).await?)
}

/// Shows `visit` each page of one partition of a catalog.
async fn dump(
    client: &Client,
    name: &Name,
    partition: PartitionId,
    mut visit: impl FnMut(Data) -> Result<()>,
) -> Result<()> {
    let mut after = None;
    loop {
        let dump = Request::Catalog(name.clone(), CatalogOp::Dump { partition, after });
        let Reply::Records(mut pages) = call(client, dump).await? else { bail!(UNEXPECTED_REPLY) };
        let Some((last, page)) = pages.pop() else { return Ok(()) };
        visit(page)?;
        after = Some(last);
    }
}

/// Backs up or restores one partition, and begins again if the partition moved or a reply was lost.
async fn retry_partition(mut partition: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let is_lost = |error: &filbert::Error| matches!(error.kind(), ErrorKind::IllegalState | ErrorKind::OutcomeUnknown);
    for _ in 1..ATTEMPTS {
        match partition().await {
            Err(error) if error.downcast_ref().is_some_and(is_lost) => {}
            result => return result,
        }
    }
    partition().await
}
