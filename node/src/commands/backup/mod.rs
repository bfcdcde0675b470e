//! `filbert backup` and `filbert restore`.
//!
//! The members encode and decode the data, in opaque *pages*. [`create`] fetches the pages into a [`file`](mod@file),
//! and [`restore`] sends them back. Both go one partition at a time, while the cluster keeps serving.

mod clock;
pub(crate) mod create;
pub(crate) mod file;
pub(crate) mod restore;
mod settings;
mod shortfall;

use anyhow::Result;
use filbert::{Client, ErrorKind};
use filbert_protocol::{Reply, Request};

/// How many times a partition is tried. It is begun again if it moves or a reply is lost.
const ATTEMPTS: usize = 5;
const UNEXPECTED_REPLY: &str = "the member's reply does not fit the request";

async fn call(client: &Client, request: Request) -> Result<Reply> {
    Ok(client.backend().call(request).await?)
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
