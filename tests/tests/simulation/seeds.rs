//! Stories drawn from seeds. `cargo simulate` sweeps more of them.

use anyhow::Result;
use filbert_tests::sim;

#[test]
fn the_quick_seeds_keep_every_promise() -> Result<()> {
    (0..12).try_for_each(|seed| sim::run(seed).map(drop))
}

#[test]
fn a_seed_replays_exactly() -> Result<()> {
    for seed in [12, 13] {
        assert_eq!(sim::run(seed)?, sim::run(seed)?);
    }
    Ok(())
}
