//! A fourth member joins three that hold 1 GB, under full load. It then leaves, for the next run.

use std::{thread, time::Instant};

use anyhow::Result;
use filbert_node::bench::Workload;
use tokio::sync::oneshot;

use super::{MIX, cluster::WARM_UP, connect};
use crate::compare::{
    Bench, Table,
    pipeline::MAP,
    servers::{Cluster, System},
    table::{Side, Unit},
};

/// Keys of 16 bytes and values of 100.
const WORKLOAD: Workload = Workload { keys: 1_000_000_000 / 116, ..MIX };

struct Join {
    seconds: f64,
    rate_before: f64,
    rate_during: f64,
    worst_second: f64,
}

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let start = |system| {
        let cluster = Cluster::guarded(system, &bench.peers)?.started(3, &bench.peers)?;
        bench.fill(&cluster, &WORKLOAD)?;
        bench.load(&cluster, &WORKLOAD, if system == System::Filbert { bench.length } else { WARM_UP })?;
        anyhow::Ok(cluster)
    };
    let mut pair = [start(System::Filbert)?, start(System::Hazelcast(Some(3)))?];
    let runs: [_; 2] = bench.alternate(|system| join(bench, &mut pair[system]))?;
    let side = |name, system: usize, figure: fn(&Join) -> f64| Side::of(name, runs[system].iter().map(figure));
    let seconds = [0, 1].map(|system| side(pair[system].system.name(), system, |join| join.seconds));
    table.add("a fourth member joins with 1 GB stored: time to safe", Unit::Seconds, seconds);
    let before = || side("before", 0, |join| join.rate_before);
    table.add("90/10 mix during the join", Unit::PerSecond, [side("Filbert", 0, |j| j.rate_during), before()]);
    table.add("the join's worst second", Unit::PerSecond, [side("Filbert", 0, |j| j.worst_second), before()]);
    Ok(())
}

fn join(bench: &Bench, cluster: &mut Cluster) -> Result<Join> {
    let rate_before = bench.load(cluster, &WORKLOAD, bench.length)?.0.per_second();
    let load = bench.runtime.block_on(connect(cluster, MAP))?;
    let ((safe, is_safe), peers) = (oneshot::channel::<()>(), &bench.peers);
    let (seconds, during) = thread::scope(|threads| {
        let joining = threads.spawn(|| {
            let (_safe, mut began) = (safe, Instant::now());
            cluster.grow(peers)?;
            // Java's start is another row. Filbert has begun to copy before it says `ready`.
            if cluster.system != System::Filbert {
                began = Instant::now();
            }
            cluster.wait_safe().map(|()| began.elapsed().as_secs_f64())
        });
        let during = bench.runtime.block_on(load.run_until(&WORKLOAD, async { _ = is_safe.await }));
        anyhow::Ok((joining.join().expect("the join panicked")?, during?))
    })?;
    cluster.shrink()?;
    cluster.wait_safe()?;
    // Only whole seconds count, unless there is none.
    let worst_second = during.each_second.iter().min().map_or(during.per_second, |&count| count as f64);
    Ok(Join { seconds, rate_before, rate_during: during.per_second, worst_second })
}
