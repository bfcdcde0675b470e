//! Members that are short of memory or disk bend, and recover by themselves. Maps keep to their own limits.

use anyhow::Result;
use filbert::{Client, ErrorKind};
use filbert_tests::sim::{Blueprint, World};
use futures_util::{FutureExt, StreamExt, TryStreamExt, future::try_join_all, stream};
use tokio::time::sleep;

use crate::seconds;

fn quiet(seed: u64, members: usize, durable: bool, settings: &[(&'static str, &str)]) -> Result<World> {
    let settings = settings.iter().map(|&(key, value)| (key, value.into())).collect();
    let mut world = World::new(seed, Blueprint { settings, ..Blueprint::of(members, durable) });
    world.start_all();
    world.until_safe()?;
    Ok(world)
}

fn stored(world: &World) -> u64 {
    world.members().filter_map(|member| Some(world.status(member)?.memory.stored)).max().unwrap_or(0)
}

#[test]
fn a_map_refuses_at_exactly_its_limit_and_has_room_after_any_removal() -> Result<()> {
    quiet(1, 3, false, &[("structure.users.max-entries", "200")])?.routed_errand(0, async |client| {
        let users = client.map::<u32, u32>("users");
        try_join_all((0..200).map(async |key| users.set(&key, &0).await)).await?;
        for key in 200..210 {
            assert_eq!(users.set(&key, &0).await.unwrap_err().to_string(), "map `users` is at its `max-entries`");
            users.remove(&(key - 200)).await?;
            users.set(&key, &0).await?;
        }
        assert_eq!(users.size().await?, 200);
        Ok(())
    })?
}

#[test]
fn a_small_cache_of_large_values_keeps_to_its_limit_and_keeps_the_page_in_use() -> Result<()> {
    let settings = [("structure.pages.max-bytes", "1MB"), ("structure.pages.eviction", "lru")];
    quiet(2, 3, false, &settings)?.routed_errand(0, async |client| {
        let pages = client.map::<u32, Vec<u8>>("pages");
        for key in 0..150 {
            pages.set(&key, &vec![0; 20_000]).await?;
            assert!(pages.contains_key(&0).await?, "it went for {key}");
            assert!(key < 60 || (45..=55).contains(&pages.size().await?));
        }
        pages.set(&1, &vec![0; 900_000]).await?;
        sleep(seconds(1)).await;
        assert!(pages.contains_key(&1).await? && pages.size().await? <= 6);
        for key in [2, 1] {
            assert_eq!(pages.set(&key, &vec![0; 1_100_000]).await.unwrap_err().kind(), ErrorKind::Full);
        }
        assert_eq!(pages.get(&1).await?.map(|page| page.len()), Some(900_000));
        Ok(())
    })?
}

#[test]
fn short_lived_structures_leave_no_memory_behind_and_give_no_subscriber_a_gap() -> Result<()> {
    let mut world = quiet(3, 3, false, &[])?;
    world.routed_errand(0, async |client| {
        let watched = client.map::<u32, u32>("watched");
        let mut events = watched.watch().await?;
        for round in 0..30 {
            let scratch = client.map::<u32, u32>(&format!("job-{round}"));
            scratch.put_all((0..1000).map(|key| (key, key))).await?;
            scratch.clear().await?;
            watched.set(&round, &0).await?;
            events.next().await.expect("the stream goes on")?;
        }
        sleep(seconds(2)).await;
        assert!(events.next().now_or_never().is_none());
        anyhow::Ok(())
    })??;
    assert!(stored(&world) < 150_000, "{}", stored(&world));
    Ok(())
}

#[test]
fn a_member_that_returns_full_recovers_once_the_map_is_cleared() -> Result<()> {
    let mut world = quiet(4, 3, true, &[("persistence", "sync"), ("memory.max", "3MB")])?;
    assert!(world.fill_up()? > 2_500_000);
    world.crash(2);
    world.run_for(seconds(4))?;
    world.configure(0, &[("memory.max", "2MB")])?;
    world.start(2);
    world.make_room()
}

#[test]
fn a_member_leaves_soon_though_the_others_have_no_room_for_its_copies_and_writes_go_on() -> Result<()> {
    let mut world = quiet(5, 3, false, &[("memory.max", "8MB")])?;
    let fill = async |client: Client| client.map("m").put_all((0..2000_u32).map(|key| (key, vec![0_u8; 4000]))).await;
    world.errand(0, fill)??;
    world.ask_to_leave(2);
    world.errand(0, async |client| {
        for key in 0..50 {
            client.map::<u32, u32>("small").set(&key, &0).await?;
            sleep(seconds(1) / 10).await;
        }
        anyhow::Ok(())
    })??;
    assert_eq!(world.running(), [0, 1]);
    let status = world.status(0).expect("it runs");
    assert!(status.partitions.under_replicated > 0 && status.partitions.lost == 0);
    assert!(status.warnings.iter().any(|warning| warning.contains("`memory.max`")));
    world.start(2);
    world.until_safe()
}

#[test]
fn a_disk_of_three_times_the_data_takes_any_number_of_overwrites() -> Result<()> {
    let mut world = quiet(6, 1, true, &[("persistence", "sync"), ("journal.slack", "256KiB")])?;
    world.limit_disks(3 * 2_000_000);
    world.errand(0, async |client| {
        for round in 0..400_u32 {
            client.map("m").put_all((0..10).map(|key| ((round * 10 + key) % 200, vec![0_u8; 10_000]))).await?;
        }
        Ok(())
    })?
}

#[test]
fn a_full_disk_takes_removals_and_has_room_again_after_a_few() -> Result<()> {
    let mut world = quiet(7, 1, true, &[("persistence", "sync"), ("journal.slack", "64KiB")])?;
    world.limit_disks(4_000_000);
    assert!(world.fill_up()? > 1_500_000);
    world.errand(0, async |client| {
        let ballast = client.map::<u32, Vec<u8>>("ballast");
        for key in 0..100 {
            assert!(ballast.remove(&key).await?.is_some());
        }
        ballast.set(&0, &vec![0; 100_000]).await
    })??;
    world.make_room()
}

#[test]
fn a_member_that_returns_is_sent_only_what_it_lacks_of_a_long_queue() -> Result<()> {
    let mut world = quiet(8, 3, true, &[("backups", "2"), ("persistence", "sync"), ("journal.slack", "1MiB")])?;
    let item = |number: u32| format!("{number:1000}");
    let put = async move |client: &Client, numbers: std::ops::Range<u32>| {
        let jobs = client.queue::<String>("jobs");
        let puts = stream::iter(numbers).map(async |number| jobs.put(&item(number)).await);
        puts.buffered(500).try_collect::<()>().await
    };
    world.errand(0, async move |client| put(&client, 0..10_000).await)??;
    world.crash(2);
    world.errand(0, async move |client| {
        client.queue::<String>("jobs").drain(300).await?;
        put(&client, 10_000..10_300).await
    })??;
    let before = world.bytes_sent();
    world.start(2);
    world.until_safe()?;
    assert!(world.bytes_sent() - before < 2_000_000, "{}", world.bytes_sent() - before);
    // What it has retained must be on its disk too.
    (0..3).for_each(|member| world.crash(member));
    world.start_all();
    world.until_safe()?;
    for member in [0, 1] {
        world.crash(member);
        world.run_for(seconds(3))?;
        world.wipe(member);
        world.start(member);
        world.until_safe()?;
        world.remove_absent()?;
    }
    let left = world.errand(2, async |client| client.queue::<String>("jobs").drain(u32::MAX).await)??;
    assert!(left.into_iter().eq((300..10_300).map(item)));
    Ok(())
}
