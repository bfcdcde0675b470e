//! The catalog's part of the workload: each member's service writes to its own copy.

use std::{sync::Arc, time::Duration};

use filbert::{Client, ErrorKind, Receipt, env::Clock};
use tokio::time::sleep;

use super::{clients::Load, member::Host};
use crate::check::CatalogWrite;

pub(super) const CATALOG: &str = "checked";
/// Half of the writes go to this few ids, and collide.
const CONTESTED: u32 = 12;

/// A write, with where it was promised to last.
#[derive(Clone)]
pub(super) struct Promise {
    pub(super) write: CatalogWrite,
    pub(super) host: String,
    pub(super) store: u32,
    pub(super) receipt: Option<Receipt>,
    pub(super) refused: bool,
}

pub(super) async fn write(host: Arc<Host>, client: Client, load: Load, mut rng: fastrand::Rng) {
    let catalog = client.catalog::<u64>(CATALOG);
    loop {
        sleep(Duration::from_millis(rng.u64(50..1500))).await;
        let Some(_busy) = load.begin() else { continue };
        let value = load.history.fresh_value();
        let (id, value) = match rng.u32(..8) {
            0 => (format!("contested-{}", rng.u32(..CONTESTED)), None),
            1..4 => (format!("contested-{}", rng.u32(..CONTESTED)), Some(value)),
            _ => (format!("once-{value}"), Some(value)),
        };
        let replaced = if id.starts_with("once") { None } else { catalog.get(&id).await.unwrap_or(None) };
        let (wall, store) = (host.machine.wall(), host.state.lock().store);
        // Until it returns, its stamp may be of any later time.
        let write = CatalogWrite {
            id: id.clone(),
            value,
            replaced,
            during: (load.history.now(), None),
            wall: wall..=Duration::MAX / 2,
            must_last: false,
        };
        let index = {
            let mut promises = load.promises.lock();
            promises.push(Promise { write, host: host.name.clone(), store, receipt: None, refused: false });
            promises.len() - 1
        };
        let result = match value {
            Some(value) => catalog.put(&id, &value).await,
            None => catalog.remove(&id).await,
        };
        let (later, promise) = (host.machine.wall(), &mut load.promises.lock()[index]);
        promise.write.during.1 = Some(load.history.now());
        // The clock may have stepped in between, and have run on for the write's length either side.
        let slack = if later < wall || later - wall > Duration::from_secs(5) {
            Duration::from_secs(60)
        } else {
            Duration::ZERO
        };
        promise.write.wall = wall.min(later) - slack..=wall.max(later) + slack;
        promise.refused = result.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown);
        promise.receipt = result.ok();
    }
}
