//! Transactions from Rust, embedded and remote.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use filbert::{Client, Error, ErrorKind, MapEvent, Result, Transaction};
use futures_util::{TryStreamExt, future::try_join_all};
use tokio::sync::Barrier;

use crate::{cluster, in_time};

const NOW: Duration = Duration::ZERO;

async fn write_everywhere(transaction: &Transaction) -> Result<()> {
    transaction.map::<String, i64>("all").set("new", &1).await?;
    assert_eq!(transaction.map::<String, i64>("all").remove("old").await?, Some(0));
    assert_eq!(transaction.map::<String, i64>("all").get("new").await?, Some(1));
    assert!(transaction.multimap::<String, i64>("all").put("key", &1).await?);
    assert!(!transaction.multimap::<String, i64>("all").put("key", &1).await?);
    assert!(transaction.set::<i64>("all").add(&1).await?);
    transaction.list::<i64>("all").push(&1).await?;
    assert_eq!(transaction.queue::<i64>("all").poll(NOW).await?, Some(0));
    assert!(transaction.queue::<i64>("all").offer(&1, NOW).await?);
    assert_eq!(transaction.map::<String, i64>("all").size().await?, 1);
    Ok(())
}

async fn contents(client: &Client) -> Result<[Vec<i64>; 5]> {
    let keys = ["old".to_string(), "new".to_string()];
    Ok([
        client.map::<String, i64>("all").get_all(&keys).await?.into_iter().flatten().collect(),
        client.multimap::<String, i64>("all").get("key").await?,
        client.set::<i64>("all").iter().try_collect().await?,
        client.list("all").to_vec().await?,
        Vec::from_iter(client.queue("all").peek().await?),
    ])
}

#[tokio::test]
async fn all_of_a_transaction_is_applied_or_none_and_only_a_commit_gives_events() {
    let grids = cluster(3).await;
    let client = &filbert::connect(grids[1].address()).await.unwrap();
    client.map::<String, i64>("all").set("old", &0).await.unwrap();
    client.queue::<i64>("all").put(&0).await.unwrap();
    let mut events = client.map::<String, i64>("all").watch_key("new").await.unwrap();
    let before = contents(client).await.unwrap();

    let abandoned = client.transact(async |transaction| {
        write_everywhere(&transaction).await?;
        transaction.map::<String, i64>("all").set("new", &-1).await?;
        assert_eq!(contents(&grids[0].client()).await?[..4], before[..4]);
        Err::<(), _>(Error::new(ErrorKind::Invalid, "on second thoughts"))
    });
    assert_eq!(in_time(abandoned).await.unwrap_err().to_string(), "on second thoughts");
    crate::eventually(async || contents(client).await.unwrap() == before).await;

    in_time(grids[2].transact(async |transaction| write_everywhere(&transaction).await)).await.unwrap();
    assert_eq!(contents(client).await.unwrap(), [[1]; 5].map(Vec::from));
    assert!(matches!(in_time(events.next()).await, Some(Ok(MapEvent::Added { value: 1, .. }))));
}

#[tokio::test]
async fn rivals_for_the_same_keys_lose_no_update() {
    let grids = cluster(3).await;
    let clients = [grids[0].client(), filbert::connect(grids[1].address()).await.unwrap()];
    let add = async |transaction: Transaction| {
        let map = transaction.map::<u32, i64>("counts");
        for key in 0..3 {
            map.set(&key, &(map.get(&key).await?.unwrap_or(0) + 1)).await?;
        }
        Ok::<_, Error>(())
    };
    in_time(try_join_all(clients.iter().cycle().take(60).map(|client| client.transact(add)))).await.unwrap();
    for key in 0..3 {
        assert_eq!(clients[0].map::<u32, i64>("counts").get(&key).await, Ok(Some(60)));
    }
}

#[tokio::test]
async fn one_of_a_deadlock_is_run_again() {
    let grids = cluster(3).await;
    let (all_hold_one, runs) = (Barrier::new(3), AtomicU32::new(0));
    let each = grids.iter().zip(0..).map(async |(grid, key)| {
        let body = async |transaction: Transaction| {
            let map = transaction.map::<u32, u32>("ring");
            map.set(&key, &key).await?;
            if runs.fetch_add(1, SeqCst) < 3 {
                all_hold_one.wait().await;
            }
            map.set(&((key + 1) % 3), &key).await
        };
        grid.transact(body).await
    });
    in_time(try_join_all(each)).await.unwrap();
    assert!(runs.load(SeqCst) > 3);
}

#[tokio::test]
async fn a_change_to_what_was_only_read_makes_it_run_again() {
    let grid = &cluster(1).await[0];
    let (plain, mut seen) = (grid.map::<u32, u32>("skew"), Vec::new());
    let copy = grid.transact(async |transaction| {
        let value = transaction.map::<u32, u32>("skew").get(&1).await?;
        seen.push(value);
        plain.put_if_absent(&1, &7).await?;
        transaction.map::<u32, u32>("skew").set(&2, &value.unwrap_or(0)).await
    });
    in_time(copy).await.unwrap();
    assert_eq!((seen, plain.get(&2).await), (vec![None, Some(7)], Ok(Some(7))));
}

#[tokio::test]
async fn takers_pass_over_what_a_transaction_has_taken() {
    let grid = &cluster(1).await[0];
    let queue = grid.queue::<u32>("jobs");
    try_join_all([1, 2, 3, 4].iter().map(|job| queue.put(job))).await.unwrap();
    let outer = grid.transact(async |transaction| {
        assert_eq!(transaction.queue::<u32>("jobs").poll(NOW).await?, Some(1));
        assert_eq!(grid.transact(async |inner| inner.queue::<u32>("jobs").poll(NOW).await).await?, Some(2));
        assert_eq!(queue.poll(NOW).await?, Some(3));
        Err::<(), _>(Error::new(ErrorKind::Invalid, "the job failed"))
    });
    assert_eq!(in_time(outer).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(queue.drain(9).await, Ok(vec![1, 4]));
}

#[tokio::test]
async fn the_keys_of_a_dead_coordinator_or_a_caller_who_gives_up_are_freed() {
    let mut grids = cluster(3).await;
    let (survivor, keys) = (grids[0].map::<u32, u32>("held"), 0..30);
    for coordinator_dies in [false, true] {
        let (client, has_claimed) = (grids[2].client(), tokio::sync::Notify::new());
        let mut hang = Box::pin(client.transact(async |transaction| {
            for key in keys.clone() {
                transaction.map::<u32, u32>("held").set(&key, &1).await?;
            }
            has_claimed.notify_one();
            std::future::pending::<Result<()>>().await
        }));
        tokio::select! { _ = &mut hang => unreachable!(), () = has_claimed.notified() => {} }
        let _ = grids.pop_if(|_| coordinator_dies);
        drop(hang);
        for key in keys.clone() {
            assert_eq!(in_time(survivor.remove(&key)).await, Ok(None));
        }
    }
}

#[tokio::test]
async fn a_transaction_is_refused_whole_at_a_limit() {
    let grid = &cluster(1).await[0];
    grid.settings().set("structure.small.max-entries", "1").await.unwrap();
    grid.map::<u32, u32>("small").set(&0, &0).await.unwrap();
    let past_the_maps = grid.transact(async |transaction| {
        transaction.map::<u32, u32>("other").set(&1, &1).await?;
        transaction.map::<u32, u32>("small").set(&2, &2).await
    });
    assert_eq!(in_time(past_the_maps).await.unwrap_err().kind(), ErrorKind::Full);

    grid.settings().set("structure.wide.max-entries", "10").await.unwrap();
    let fill = async |count: u32| {
        let set_all = async |transaction: Transaction| {
            for key in 0..count {
                transaction.map::<u32, u32>("wide").set(&key, &key).await?;
            }
            Ok::<_, Error>(())
        };
        in_time(grid.transact(set_all)).await
    };
    assert_eq!(fill(30).await.unwrap_err().kind(), ErrorKind::Full);
    assert_eq!(grid.map::<u32, u32>("wide").size().await, Ok(0));
    fill(10).await.unwrap();

    let past_its_own = grid.transact(async |transaction| {
        for key in 0..40 {
            transaction.map::<u32, Vec<u8>>("other").set(&key, &vec![0; 1 << 20]).await?;
        }
        Ok::<_, Error>(())
    });
    assert!(in_time(past_its_own).await.unwrap_err().to_string().contains("32 MiB"));
    assert_eq!(grid.map::<u32, u32>("other").size().await, Ok(0));
}
