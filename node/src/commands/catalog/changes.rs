//! `filbert catalog changes`: the change feed, as JSON Lines.

use std::time::Duration;

use anyhow::Result;
use filbert::{Catalog, ErrorKind};
use filbert_protocol::Data;
use tokio::time::sleep;

use crate::{
    ui::output::{Output, warn},
    views::ChangeView,
};

const PAGE: u32 = 1000;
const RETRY_AFTER: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// The cursor of the last change that was dealt with, or `now`. Without it, every id comes
    #[arg(long, value_name = "CURSOR")]
    pub(super) since: Option<String>,
    /// Go on with each change as it comes, also through a restart of the member
    #[arg(long)]
    pub(super) follow: bool,
}

pub(super) async fn run(catalog: &Catalog<Data>, Flags { since, follow }: Flags) -> Result<()> {
    let mut changes = catalog.changes(since.as_deref().filter(|cursor| !cursor.is_empty()));
    let wait = if follow { Duration::MAX } else { Duration::ZERO };
    let mut has_warned = false;
    while follow || changes.has_more() {
        let page = match changes.page(PAGE, wait).await {
            Err(error) if follow && matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Storage) => {
                if !std::mem::replace(&mut has_warned, true) {
                    warn(format_args!("{error}; trying again"));
                }
                sleep(RETRY_AFTER).await;
                continue;
            }
            page => page?,
        };
        has_warned = false;
        for change in page {
            if !(Output { json: true }).item(&ChangeView::from(change), "")? {
                return Ok(());
            }
        }
    }
    Ok(())
}
