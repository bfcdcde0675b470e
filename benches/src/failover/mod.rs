//! How long service is away when one of three members fails.
//!
//! The figure is the longest that any partition took, from the fault to the acknowledgement of a
//! write that was begun after it. It thus includes all that the client needs to find the new owner.

mod probes;
mod report;

use std::{thread::sleep, time::Duration};

use anyhow::Result;
use filbert_tests::process::Cluster;
use probes::Probes;
use report::{Fault, Outages, Role, Sample};
use tokio::runtime::Runtime;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How many times each member suffers each fault
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The pause between two writes to one partition, by which a figure may be too high
    #[arg(long, default_value_t = 50, value_name = "MS")]
    pause_ms: u64,
}

pub(crate) fn run(mut cluster: Cluster, flags: &Flags) -> Result<Outages> {
    let runtime = Runtime::new()?;
    let client = runtime.block_on(filbert::connect(cluster.addresses()))?;
    let probes = Probes::start(&runtime, &client, Duration::from_millis(flags.pause_ms));
    let mut samples = Vec::new();
    for fault in (0..flags.rounds).flat_map(|_| [Fault::Crash, Fault::Silence]) {
        // The leader goes last, or its successors might leave no follower to measure.
        let leader = cluster.leader();
        for victim in [1, 2, 0].map(|offset| (leader + offset) % 3) {
            let sample = measure(&mut cluster, &probes, fault, victim);
            eprintln!("{} of a {}: {:.2} s", sample.fault, sample.role, sample.seconds);
            samples.push(sample);
        }
    }
    Ok(Outages::new(samples, cluster.members[0].status().partitions.losses_accepted))
}

fn measure(cluster: &mut Cluster, probes: &Probes, fault: Fault, victim: usize) -> Sample {
    // Start from full service, and at no fixed point between two heartbeats.
    probes.time_recovery(|| ());
    sleep(Duration::from_millis(fastrand::u64(500..1500)));
    let role = if cluster.leader() == victim { Role::Leader } else { Role::Follower };
    let member = &mut cluster.members[victim];
    let away = probes.time_recovery(|| match fault {
        Fault::Crash => member.process().kill(),
        Fault::Silence => member.process().pause(),
    });
    match fault {
        Fault::Crash => drop(member.finish()),
        Fault::Silence => member.process().resume(),
    }
    cluster.start_missing();
    Sample { fault, role, seconds: away.as_secs_f64() }
}
