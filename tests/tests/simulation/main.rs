//! Real members and the real SDK in a simulated world. Every test ends by checking all promises.

mod balance;
mod bootstrap;
mod catalogs;
mod conflicts;
mod control;
mod copies;
mod editors;
mod failover;
mod feed;
mod filling;
mod founding;
mod healing;
mod history;
mod keepers;
mod leaving;
mod limits;
mod merge_cost;
mod moves;
mod operations;
mod persistence;
mod remotes;
mod seeds;
mod settings;
mod sites;
mod structures;
mod throttles;

use std::time::Duration;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
