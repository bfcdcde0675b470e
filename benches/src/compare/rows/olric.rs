//! Three members of Olric with two copies. It gets the bare driver, in the shape that suits it best.

use std::time::Duration;

use anyhow::Result;

use super::{GET, PUT, sides};
use crate::compare::{
    Bench, Table,
    pipeline::{Resp, Shape, Work, olric_owners},
    servers::{Cluster, System},
    table::Unit,
};

/// Each has about 256 in flight, over three members.
const SHAPES: [Shape; 3] =
    [Shape { connections: 86, depth: 1 }, Shape { connections: 11, depth: 8 }, Shape { connections: 3, depth: 29 }];

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let start = |system| Cluster::guarded(system, &bench.peers)?.started(3, &bench.peers);
    let pair = [start(System::Filbert)?, start(System::Olric)?];
    let owners = olric_owners(&pair[1].members[0].address, GET.keys)?;
    let theirs = |shape, work| bench.pipe(&pair[1], (&Resp::olric(), &owners, shape), work);
    bench.fill(&pair[0], &GET)?;
    theirs(SHAPES[1], Work::Fill)?;
    for (name, workload, work) in [("get", GET, Work::Get as fn(Duration) -> Work), ("put", PUT, Work::Put)] {
        let mut best = (0.0, SHAPES[0]);
        for shape in SHAPES {
            let rate = theirs(shape, work(bench.length / 2))?.per_second();
            best = if rate > best.0 { (rate, shape) } else { best };
        }
        let runs = bench.rates(|system| match system {
            0 => Ok(bench.load(&pair[0], &workload, bench.length)?.0),
            _ => theirs(best.1, work(bench.length)),
        })?;
        table.add(format!("{name}, 3 members, beside Olric"), Unit::PerSecond, sides(&pair, &runs));
    }
    Ok(())
}
