//! Who is busy, and what to do about it.
//!
//! Each primary has a meter. Once a second a member reads them all and makes a [`Report`], which goes to
//! the leader on its next heartbeat and never into the log. The leader's balancer (`cluster/balance`) acts on those.

mod odometer;

use std::sync::Arc;

use filbert_core::{
    cluster::balance::{Report, WINDOW},
    memory::Pressure,
};
pub(crate) use odometer::{Lap, Odometer};
use tokio::time::sleep;

use crate::data::{events::Events, route::Router};

pub(crate) async fn keep_reporting(router: Arc<Router>, events: Arc<Events>) {
    let Router { host, cluster, partitions, clients, odometer, .. } = &*router;
    loop {
        let (began, epochs, has_metered) = (host.now(), cluster.state().epochs(), cluster.settings().meters);
        sleep(WINDOW).await;
        let (mut loads, subscribers, settings) = (partitions.read_meters(), events.subscribers(), cluster.settings());
        let millis = (host.now() - began).max(WINDOW).as_millis() as u64;
        for (partition, load) in &mut loads {
            odometer.add(load);
            for count in [&mut load.bytes_in, &mut load.bytes_out, &mut load.operations] {
                *count = *count * 1000 / millis;
            }
            load.subscribers += subscribers.get(partition).copied().unwrap_or(0);
        }
        odometer.set_latest(&loads);
        if has_metered && settings.meters {
            let mut report = Report { epochs, connections: clients.counts().connected, ..Report::of(loads, &settings) };
            report.total.memory = partitions.memory.status().stored;
            report.is_full = partitions.memory.pressure() == Pressure::Full;
            cluster.report(report);
        }
    }
}
