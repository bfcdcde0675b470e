//! What three members spend on applying each write only once. The bare driver sends puts with tickets, and without.

use anyhow::Result;

use super::{ENTRIES, PUT, Rate};
use crate::compare::{
    Bench, Table,
    pipeline::{self, Maps, Shape, Work},
    servers::{Cluster, System},
    table::Unit,
};

/// About 256 in flight, over three members.
const SHAPE: Shape = Shape { connections: 1, depth: 85 };

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let cluster = Cluster::guarded(System::Filbert, &bench.peers)?.started(3, &bench.peers)?;
    bench.fill(&cluster, &PUT)?;
    let owners = bench.runtime.block_on(pipeline::owners(&cluster, ENTRIES))?;
    let dialects = [Maps::of(&cluster).with_tickets(), Maps::of(&cluster)];
    let [with, without] =
        bench.rates(|at| bench.pipe(&cluster, (&dialects[at], &owners, SHAPE), Work::Put(bench.length)))?;
    let sides = [Rate::side("Filbert", &with), Rate::side("without", &without)];
    table.add("put that is applied only once", Unit::PerSecond, sides);
    Ok(())
}
