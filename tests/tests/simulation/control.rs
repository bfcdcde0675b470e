//! The control plane's disks are slow. Data in memory must not notice.

use std::time::Duration;

use anyhow::Result;
use filbert_tests::sim::{Blueprint, World};
use tokio::time::{Instant, sleep};

use crate::seconds;

#[test]
fn reads_go_on_while_a_control_write_takes_longer_than_a_lease() -> Result<()> {
    for members in [1, 3] {
        let settings = vec![("persistence", "none".into())];
        let mut world = World::started(1, Blueprint { settings, ..Blueprint::of(members, true) })?;
        world.set_load(false);
        world.members().for_each(|member| world.slow_disk(member, seconds(5)));

        let (slowest_read, change) = world.errand(0, async |client| {
            let map = client.map::<u32, u32>("in-memory");
            let read_for_a_while = async {
                let mut slowest = Duration::ZERO;
                for key in 0..150 {
                    let asked = Instant::now();
                    map.get(&key).await?;
                    slowest = slowest.max(asked.elapsed());
                    sleep(Duration::from_millis(100)).await;
                }
                anyhow::Ok(slowest)
            };
            let settings = client.settings();
            tokio::join!(biased; read_for_a_while, settings.change([("balance.patience", Some("20s"))]))
        })?;

        assert!(change.is_err(), "the control write was not slow");
        let slowest_read = slowest_read?;
        assert!(slowest_read < Duration::from_millis(500), "with {members} members, a read took {slowest_read:?}");
        world.heal();
        assert_eq!(world.finish()?.losses, 0);
    }
    Ok(())
}
