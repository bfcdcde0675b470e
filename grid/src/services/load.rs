//! Measures how busy this member is.
//!
//! Each primary has a meter. Once a second the member reads them all and makes a [`Report`], which goes to the
//! leader's balancer with the next heartbeat, and never into the control log.

use std::{sync::Arc, time::Duration};

use filbert_core::{
    cluster::balance::{Report, WINDOW},
    memory::Pressure,
};
use filbert_io::Host;
use tokio::time::sleep;

use super::{clients::Clients, traffic::TrafficStats};
use crate::{
    control::Cluster,
    data::{events::Events, partition::Partitions},
};

pub(crate) struct LoadReporter {
    pub(crate) host: Host,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) events: Arc<Events>,
    pub(crate) clients: Clients,
    pub(crate) traffic: Arc<TrafficStats>,
}

impl LoadReporter {
    pub(crate) async fn run(self) {
        let Self { host, cluster, partitions, events, clients, traffic } = self;
        loop {
            let began = host.now();
            let epochs = cluster.state().epochs();
            let has_metered = cluster.settings().meters;
            sleep(WINDOW).await;
            let mut loads = partitions.read_meters();
            let subscribers = events.subscribers();
            let settings = cluster.settings();
            let window = (host.now() - began).max(WINDOW);
            for (partition, load) in &mut loads {
                traffic.add(load);
                for count in [&mut load.bytes_in, &mut load.bytes_out, &mut load.operations] {
                    *count = per_second(*count, window);
                }
                load.subscribers += subscribers.get(partition).copied().unwrap_or(0);
            }
            traffic.set_latest(&loads);
            if has_metered && settings.meters {
                let mut report =
                    Report { epochs, connections: clients.counts().connected, ..Report::of(loads, &settings) };
                report.total.memory = partitions.memory().status().stored;
                report.is_full = partitions.memory().pressure() == Pressure::Full;
                cluster.session.report_load(report);
            }
        }
    }
}

/// Rounds to the nearest. A window is always a little late, so to round down would take one from every partition's count.
fn per_second(count: u64, window: Duration) -> u64 {
    (count as f64 / window.as_secs_f64()).round() as u64
}

#[test]
fn a_late_window_does_not_halve_a_low_rate() {
    assert_eq!([1, 2, 1001].map(|count| per_second(count, Duration::from_millis(1001))), [1, 2, 1000]);
}
