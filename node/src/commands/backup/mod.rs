//! `filbert backup` and `filbert restore`. The members make and read the pages; this only files them.

mod clock;
pub(crate) mod create;
pub(crate) mod file;
pub(crate) mod restore;
mod settings;
mod shortfall;

use anyhow::Result;
use filbert::{Client, ErrorKind};
use filbert_protocol::{Reply, Request};

/// How often a partition is begun again, because it moved or a reply was lost.
const ATTEMPTS: usize = 5;
const MISFIT: &str = "the member's reply does not fit the request";

async fn call(client: &Client, request: Request) -> Result<Reply> {
    Ok(client.backend().call(request).await?)
}

async fn again_if_lost(mut partition: impl AsyncFnMut() -> Result<()>) -> Result<()> {
    let is_lost = |error: &filbert::Error| matches!(error.kind(), ErrorKind::IllegalState | ErrorKind::OutcomeUnknown);
    for _ in 1..ATTEMPTS {
        match partition().await {
            Err(error) if error.downcast_ref().is_some_and(is_lost) => {}
            result => return result,
        }
    }
    partition().await
}
