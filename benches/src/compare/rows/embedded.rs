//! A get in this process. Each side returns a value of the caller's own, which is then checked.

use std::time::Instant;

use anyhow::{Result, ensure};
use dashmap::DashMap;
use filbert::{Config, Grid};
use filbert_node::bench::{KeyText, Values};

use super::{ENTRIES, GET};
use crate::compare::{
    Bench, Table,
    table::{Side, Unit},
};

const GETS: u32 = 3_000_000;

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let grid = bench.runtime.block_on(Grid::start(Config::new().listen("127.0.0.1:0")))?;
    // The smaller fits the processor's caches, and so hides less of the cost of a call.
    for (name, entries) in [("1M", ENTRIES), ("10,000", 10_000)] {
        let (ours, theirs) = (grid.map::<String, Vec<u8>>(name), DashMap::<String, Vec<u8>>::new());
        let mut values = Values::new(GET.value_bytes);
        for key in 0..entries {
            let value = values.make(key);
            bench.runtime.block_on(ours.set(&*KeyText::of(key), value).into_future())?;
            theirs.insert(KeyText::of(key).to_string(), value.to_vec());
        }
        let [ours, theirs] = bench.alternate(|system| match system {
            0 => bench.runtime.block_on(time(entries, async |key| Ok(ours.get(key).await?))),
            _ => bench.runtime.block_on(time(entries, async |key| Ok(theirs.get(key).map(|value| value.clone())))),
        })?;
        let sides = [Side::of("Filbert", ours), Side::of("DashMap", theirs)];
        table.add(format!("embedded get, {name} entries"), Unit::Seconds, sides);
    }
    Ok(())
}

/// The seconds that one get takes.
async fn time(entries: u32, get: impl AsyncFn(&str) -> Result<Option<Vec<u8>>>) -> Result<f64> {
    let (values, mut rng) = (Values::new(GET.value_bytes), fastrand::Rng::new());
    let keys = Vec::from_iter((0..GETS).map(|_| rng.u32(..entries)));
    let texts: String = keys.iter().fold(String::new(), |texts, &key| texts + &KeyText::of(key));
    let (began, length) = (Instant::now(), KeyText::of(0).len());
    for (index, &key) in keys.iter().enumerate() {
        let value = get(&texts[index * length..][..length]).await?;
        ensure!(value.is_some_and(|value| values.fits(key, &value)), "a value was never stored");
    }
    Ok(began.elapsed().as_secs_f64() / f64::from(GETS))
}
