//! `filbert catalog verify` and `purge`, which each pass over a whole catalog.

use std::time::Duration;

use anyhow::{Result, ensure};
use filbert::Catalog;
use filbert_protocol::Data;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::ui::output::{Output, counted};

/// How long `verify` waits for the next damaged record to be healed.
const HEAL_TIMEOUT: Duration = Duration::from_secs(5);
/// Clients get no event when a damaged record is healed, so the status is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Fails if any record is still damaged at the end.
pub(super) async fn verify(catalog: &Catalog<Data>, output: Output) -> Result<()> {
    let found = catalog.verify().await?;
    let mut unhealed = found.damaged.len() as u64;
    let mut progressed = Instant::now();
    while unhealed > 0 && progressed.elapsed() < HEAL_TIMEOUT {
        sleep(POLL_INTERVAL).await;
        let damaged = catalog.status().await?.damaged;
        if damaged < unhealed {
            unhealed = damaged;
            progressed = Instant::now();
        }
    }
    let damaged = found.damaged.len() as u64;
    let checked = counted(found.records, "record");
    let mut text: String = found.damaged.iter().map(|id| format!("damaged: {id}\n")).collect();
    text += &match damaged {
        0 => format!("checked {checked}; none is damaged"),
        _ => format!("checked {checked}; {damaged} damaged, {} healed", damaged - unhealed),
    };
    output
        .result(&json!({ "records": found.records, "damaged": found.damaged, "healed": damaged - unhealed }), text)?;
    let advice = "no reachable member has a sound copy; start one that has, or put the record again";
    ensure!(unhealed == 0, "{} not healed: {advice}", counted(unhealed, "record"));
    Ok(())
}

pub(super) async fn purge(catalog: &Catalog<Data>, output: Output) -> Result<()> {
    let purged = catalog.purge().await?;
    output.result(&json!({ "purged": purged }), format_args!("purged {}", counted(purged, "tombstone")))
}
