//! One member beside Valkey, each with one thread, and beside a member with two. All get the bare driver.

use std::ops::Range;

use anyhow::Result;

use super::{ENTRIES, Rate};
use crate::compare::{
    Bench, Table,
    pipeline::{Keys, Maps, Resp, Shape, Share, Work},
    servers::{Cluster, System},
    table::Unit,
};

pub(super) const PIPELINED: Shape = Shape { connections: 8, depth: 32 };
pub(super) const SHAPES: [(Shape, &str); 2] =
    [(PIPELINED, "8 × 32 in flight"), (Shape { connections: 64, depth: 1 }, "64 × 1 in flight")];

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let filbert =
        |threads| filled(bench, Cluster::guarded(System::Filbert, &bench.peers)?.with_flags(&["--threads", threads]));
    let servers = [filbert("1")?, filled(bench, Cluster::new(System::Valkey))?, filbert("2")?];
    for (shape, in_flight) in SHAPES {
        for (name, work) in [("get", Work::Get(bench.length)), ("put", Work::Put(bench.length))] {
            let [one, valkey, two] = bench.rates(|at| drive(bench, &servers[at], 0..ENTRIES, shape, work))?;
            let sides = [Rate::side("Filbert", &one), Rate::side("Valkey", &valkey)];
            table.add(format!("{name}, 1 member, {in_flight}"), Unit::PerSecond, sides);
            let sides = [Rate::side("Filbert", &two), Rate::side("one thread", &one)];
            table.add(format!("{name}, the same with two threads"), Unit::PerSecond, sides);
        }
    }
    Ok(())
}

/// Starts one server, and gives it a million entries.
pub(super) fn filled(bench: &Bench, server: Cluster) -> Result<Cluster> {
    let server = server.started(1, &bench.peers)?;
    drive(bench, &server, 0..ENTRIES, Shape { depth: 256, ..PIPELINED }, Work::Fill).map(|_| server)
}

pub(super) fn put(bench: &Bench, server: &Cluster, shape: Shape) -> Result<Rate> {
    drive(bench, server, 0..ENTRIES, shape, Work::Put(bench.length))
}

pub(super) fn drive(bench: &Bench, server: &Cluster, keys: Range<u32>, shape: Shape, work: Work) -> Result<Rate> {
    let shares = &[Share { address: server.addresses(), keys: Keys::Range(keys) }];
    match server.system {
        System::Valkey => bench.pipe(server, (&Resp::valkey(), shares, shape), work),
        _ => bench.pipe(server, (&Maps::of(server), shares, shape), work),
    }
}
