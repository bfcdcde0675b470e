//! A map's near cache: what it keeps, and each way in which it learns of a change.

use std::time::Duration;

use filbert::Map;
use futures_util::FutureExt;

use crate::{both_ways, cluster, eventually};

type Prices = Map<u32, u32>;

async fn until_all_are(near: &Prices, wanted: Option<u32>) {
    for key in 0..50 {
        eventually(async || near.get(&key).await.unwrap() == wanted).await;
    }
}

#[tokio::test]
async fn it_hears_of_every_kind_of_change() {
    both_ways(async |name, one, other| {
        let (near, far): (Prices, Prices) = (one.map(name).near_cached(1 << 20).await.unwrap(), other.map(name));
        let all = |value| (0..50).map(move |key| (key, value));
        until_all_are(&near, None).await;
        for value in [1, 2] {
            far.put_all(all(value)).await.unwrap();
            until_all_are(&near, Some(value)).await;
        }
        far.clear().await.unwrap();
        until_all_are(&near, None).await;
        for way in 0..3 {
            far.put_all(all(3)).await.unwrap();
            until_all_are(&near, Some(3)).await;
            for key in 0..50 {
                let was_there = match way {
                    0 => far.remove(&key).await.map(|old| old.is_some()),
                    1 => far.evict(&key).await,
                    _ => far.set_ttl(&key, Some(Duration::from_millis(200))).await,
                };
                assert!(was_there.unwrap());
            }
            until_all_are(&near, None).await;
        }
    })
    .await;
}

#[tokio::test]
async fn it_sees_its_own_writes_and_what_was_written_before_it_took_a_lock() {
    both_ways(async |name, one, other| {
        let (near, far): (Prices, Prices) = (one.map(name).near_cached(1 << 20).await.unwrap(), other.map(name));
        for key in 0..100 {
            far.set(&key, &0).await.unwrap();
            assert_eq!(near.get(&key).await.unwrap(), Some(0));
            near.set(&key, &1).await.unwrap();
            assert_eq!(near.get(&key).await.unwrap(), Some(1));
            near.put_all([(key, 2)]).await.unwrap();
            assert_eq!(near.get(&key).await.unwrap(), Some(2));
            far.set(&key, &3).await.unwrap();
            let guard = near.lock_key(&key, Duration::from_secs(60), Duration::ZERO).await.unwrap().unwrap();
            assert_eq!(guard.get(&key).await.unwrap(), Some(3));
        }
    })
    .await;
}

#[tokio::test]
async fn a_hit_needs_no_member_and_none_is_served_once_the_cluster_is_gone() {
    let grids = cluster(1).await;
    let options = filbert::Options::new().timeout(Duration::from_millis(500));
    let plain: Prices = options.connect(grids[0].address()).await.unwrap().map("prices");
    plain.set(&1, &1).await.unwrap();
    let near = plain.near_cached(1 << 20).await.unwrap();
    // This runtime has one thread, so nothing can go to a member and back without a yield.
    eventually(async || near.get(&1).await.is_ok() && near.get(&1).now_or_never() == Some(Ok(Some(1)))).await;
    drop(grids);
    eventually(async || near.get(&1).await.is_err()).await;
}

#[tokio::test]
async fn it_follows_the_map_through_the_crash_of_any_member() {
    for victim in 0..3 {
        let mut grids = cluster(3).await;
        let addresses = Vec::from_iter(grids.iter().map(|grid| grid.address())).join(",");
        let far: Prices = filbert::connect(&addresses).await.unwrap().map("prices");
        let near: Prices =
            filbert::connect(&addresses).await.unwrap().map("prices").near_cached(1 << 20).await.unwrap();
        far.put_all((0..50).map(|key| (key, 0))).await.unwrap();
        until_all_are(&near, Some(0)).await;
        drop(grids.remove(victim));
        far.put_all((0..50).map(|key| (key, 1))).await.unwrap();
        until_all_are(&near, Some(1)).await;
    }
}

#[test]
fn it_sees_a_change_although_its_runtime_runs_only_during_its_calls() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (own, other) = (runtime(), runtime());
    let grids = other.block_on(cluster(1));
    let set = |value| other.block_on(grids[0].map::<u32, u32>("prices").set(&1, &value).into_future()).unwrap();
    let client = own.block_on(filbert::connect(grids[0].address())).unwrap();
    let near: Prices = own.block_on(client.map("prices").near_cached(1 << 20)).unwrap();
    let get = || own.block_on(near.get(&1)).unwrap();
    set(1);
    while own.block_on(async { near.get(&1).now_or_never() }).is_none() {
        assert_eq!(get(), Some(1));
    }
    set(2);
    filbert_tests::process::wait_until("the new value", get, |&value| value == Some(2));
}
