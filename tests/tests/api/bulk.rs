//! Maps large enough to have many leaves in each partition, and more requests than fit in a read.

use std::{collections::BTreeMap, time::Duration};

use filbert::{ErrorKind, Grid, Options};
use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};

use crate::{cluster, config, eventually, in_time};

/// Most are packed into leaves, and a few are too large for that.
fn value(key: u32, round: u8) -> Vec<u8> {
    vec![round; if key % 100 == u32::from(round) { 3000 } else { (key as usize + usize::from(round)) % 40 }]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_map_that_is_written_while_it_is_copied_arrives_whole() {
    const KEYS: u32 = 100_000;
    let first = cluster(1).await.remove(0);
    let map = filbert::connect(first.address()).await.unwrap().map::<u32, Vec<u8>>("m");
    let mut expected = BTreeMap::from_iter((0..KEYS).map(|key| (key, value(key, 0))));
    in_time(map.put_all(expected.clone())).await.unwrap();

    let second = Grid::start(config().join([first.address()])).await.unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    eventually(async || {
        let writes = BTreeMap::from_iter((0..500).map(|_| (rng.u32(..KEYS), rng.u8(..))));
        let write = async |(&key, &round): (&u32, &u8)| match round {
            ..64 => map.remove(&key).await.map(drop),
            _ => map.set(&key, &value(key, round)).await,
        };
        join_all(writes.iter().map(write)).await.into_iter().for_each(Result::unwrap);
        for (key, round) in writes {
            _ = if round < 64 { expected.remove(&key) } else { expected.insert(key, value(key, round)) };
        }
        second.status().await.is_ok_and(|status| status.safe && status.members.len() == 2)
    })
    .await;
    in_time(first.shutdown()).await;
    let found: BTreeMap<_, _> = in_time(second.map::<u32, Vec<u8>>("m").iter().try_collect()).await.unwrap();
    assert!(found == expected, "{} entries, where {} were stored", found.len(), expected.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn more_callers_than_a_connection_has_seats_each_get_their_own_reply() {
    const CALLERS: u32 = 20_000;
    let grid = cluster(1).await.remove(0);
    let client = Options::new().timeout(Duration::from_secs(60)).connect(grid.address()).await.unwrap();
    let map = client.map::<u32, u32>("m");
    in_time(map.put_all((0..CALLERS).map(|key| (key, !key)))).await.unwrap();
    let gets = stream::iter(0..CALLERS).map(async |key| assert_eq!(map.get(&key).await, Ok(Some(!key))));
    assert_eq!(in_time(gets.buffer_unordered(CALLERS as usize).count()).await, CALLERS as usize);

    let too_large = client.map::<u32, Vec<u8>>("m").set(&0, &vec![0; 33 << 20]).await;
    assert_eq!(too_large.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(map.get(&0).await, Ok(Some(!0)));
}
