use std::{collections::BTreeMap, time::Duration};

use filbert::{ErrorKind, ItemEvent, MapEvent, Receipt};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::{both_ways, eventually};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Cart {
    items: Vec<String>,
}

#[tokio::test]
async fn a_map_answers_each_write_and_reports_it() {
    both_ways(async |name, actor, onlooker| {
        let map = actor.map::<String, i64>(name);
        let mut events = onlooker.map::<String, i64>(name).watch().await.unwrap();
        assert_eq!(map.put("k", &1).await, Ok(None));
        assert_eq!(map.put_if_absent("k", &2).await, Ok(Some(1)));
        assert_eq!(map.compare_and_set("k", &2, &3).await, Ok(false));
        assert_eq!(map.compare_and_set("k", &1, &3).await, Ok(true));
        assert_eq!(onlooker.map::<String, i64>(name).get("k").await, Ok(Some(3)));
        assert_eq!(map.remove("k").await, Ok(Some(3)));
        assert_eq!(map.contains_key("k").await, Ok(false));
        map.set("k", &4).ttl(Duration::from_millis(50)).await.unwrap();

        let key = || String::from("k");
        let expected = [
            MapEvent::Added { key: key(), value: 1 },
            MapEvent::Updated { key: key(), old: 1, value: 3 },
            MapEvent::Removed { key: key(), old: 3 },
            MapEvent::Added { key: key(), value: 4 },
            MapEvent::Expired { key: key(), old: 4 },
        ];
        assert_eq!((&mut events).take(5).try_collect::<Vec<_>>().await.unwrap(), expected);
        assert_eq!(map.get("k").await, Ok(None));
    })
    .await;
}

#[tokio::test]
async fn a_map_takes_batches_and_streams_them_back() {
    both_ways(async |name, actor, onlooker| {
        let (map, seen) = (actor.map::<u32, Cart>(name), onlooker.map::<u32, Cart>(name));
        let carts: BTreeMap<_, _> = (0..3000).map(|key| (key, Cart { items: vec![key.to_string(); 100] })).collect();
        map.put_all(carts.clone()).await.unwrap();
        assert_eq!(seen.size().await, Ok(3000));
        assert_eq!(map.get_all([7, 9999, 7]).await.unwrap(), [Some(carts[&7].clone()), None, Some(carts[&7].clone())]);
        let mut streamed: Vec<_> = seen.iter().try_collect().await.unwrap();
        streamed.sort_by_key(|(key, _)| *key);
        assert!(streamed.into_iter().eq(carts));
        map.clear().await.unwrap();
        assert_eq!(seen.size().await, Ok(0));
    })
    .await;
}

#[tokio::test]
async fn a_value_past_the_limit_or_of_another_type_is_a_clear_error() {
    both_ways(async |name, actor, _| {
        let map = actor.map::<u8, bytes::Bytes>(name);
        assert_eq!(map.set(&1, &bytes::Bytes::from(vec![0; 33 << 20])).await.unwrap_err().kind(), ErrorKind::Invalid);
        let large = bytes::Bytes::from(vec![7; 20 << 20]);
        map.set(&1, &large).await.unwrap();
        assert!(map.get(&1).await == Ok(Some(large)));
        actor.map::<u8, String>(name).set(&1, "text").await.unwrap();
        assert_eq!(actor.map::<u8, Cart>(name).get(&1).await.unwrap_err().kind(), ErrorKind::Encoding);
    })
    .await;
}

#[tokio::test]
async fn a_set_and_a_topic_reach_their_subscribers() {
    both_ways(async |name, actor, onlooker| {
        let (set, mut changes) = (actor.set::<u32>(name), onlooker.set::<u32>(name).watch().await.unwrap());
        assert_eq!([set.add(&1).await, set.add(&1).await, set.remove(&1).await], [Ok(true), Ok(false), Ok(true)]);
        assert_eq!(
            [changes.next().await, changes.next().await],
            [Some(Ok(ItemEvent::Added(1))), Some(Ok(ItemEvent::Removed(1)))]
        );
        assert_eq!((set.add_all(0..500).await, set.remove_all(100..600).await), (Ok(true), Ok(true)));
        assert_eq!((set.size().await, set.contains(&99).await), (Ok(100), Ok(true)));
        assert_eq!(set.iter().try_fold(0, async |sum, item| Ok(sum + item)).await, Ok(4950));

        let messages = onlooker.topic::<u32>(name).subscribe().await.unwrap();
        for message in 0..50 {
            actor.topic::<u32>(name).publish(&message).await.unwrap();
        }
        assert_eq!(messages.take(50).try_collect().await, Ok(Vec::from_iter(0..50)));
    })
    .await;
}

#[tokio::test]
async fn a_lock_passes_from_holder_to_waiter_with_a_higher_token() {
    both_ways(async |name, actor, rival| {
        let first = actor.lock(name).try_lock().await.unwrap().unwrap();
        assert!(rival.lock(name).try_lock_for(Duration::from_millis(20)).await.unwrap().is_none());
        assert_eq!(rival.lock(name).holder().await, Ok(Some(first.token())));

        // A waiter that gives up must not end up holding the lock.
        assert!(rival.lock(name).lock().now_or_never().is_none());
        let (lock, token) = (rival.lock(name).with_lease(Duration::from_millis(200)), first.token());
        let (second, unlocked) = tokio::join!(lock.lock(), first.unlock());
        let second = second.unwrap();
        assert!(unlocked.is_ok() && second.token() > token);

        let third = actor.lock(name).lock().await.unwrap();
        second.lost().await;
        assert_eq!(second.unlock().await.unwrap_err().kind(), ErrorKind::NotHolder);
        drop(third);
        eventually(async || rival.lock(name).holder().await == Ok(None)).await;
    })
    .await;
}

#[tokio::test]
async fn a_catalog_write_reaches_every_keeper_without_a_heal() {
    both_ways(async |name, actor, onlooker| {
        let (catalog, seen) = (actor.catalog::<Cart>(name), onlooker.catalog::<Cart>(name));
        let cart = Cart { items: vec!["nuts".into()] };
        assert_eq!(catalog.put_all(["b", "a", "c"].map(|id| (id.into(), cart.clone()))).await, Ok(Receipt::Shared));
        assert_eq!(seen.get("a").await, Ok(Some(cart.clone())), "a miss is healed on the spot");
        assert_eq!(catalog.remove("c").await, Ok(Receipt::Shared));
        assert_eq!(catalog.put("", &cart).await.unwrap_err().kind(), ErrorKind::Invalid);
        eventually(async || seen.status().await.is_ok_and(|status| (status.records, status.tombstones) == (2, 1)))
            .await;
        assert_eq!(seen.iter().map_ok(|(id, _)| id).try_collect().await, Ok(vec!["a".to_owned(), "b".to_owned()]));
        assert_eq!(catalog.status().await.unwrap().heal_puts, 0);
    })
    .await;
}
