//! A little of everything that a cluster can store. The fixtures hold it, so only add to it.

use std::time::Duration;

use filbert::{Client, Result};
use filbert_protocol::{Reply, Request, Schema, SchemaOp};
use futures_util::TryStreamExt;

const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn schema() -> Schema {
    Schema::new("Point", vec![("x".into(), 9)])
}

pub(crate) async fn fill(client: Client) -> Result<()> {
    let map = client.map::<u32, String>("map");
    map.add_hash_index("this").await?;
    map.put_all((0..300).map(|key| (key, key.to_string()))).await?;
    map.remove(&7).await?;
    map.set(&300, &"large".repeat(500)).await?;
    map.set(&301, "timed").ttl(YEAR * 90).max_idle(YEAR * 95).await?;
    client.replicated_map::<u8, u8>("replicated").set(&1, &2).await?;
    client.set::<u8>("set").add_all([1, 2]).await?;
    client.multimap::<u8, u8>("multimap").put(&1, &2).await?;
    let (queue, list, ring) = (client.queue::<u8>("queue"), client.list::<u8>("list"), client.ringbuffer::<u8>("ring"));
    queue.set_capacity(3).await?;
    ring.set_capacity(2).await?;
    for item in [3, 1, 2] {
        queue.put(&item).await?;
        list.insert(0, &item).await?;
        ring.add(&item).await?;
    }
    client.counter("counter").add(-5).await?;
    client.atomic_long("long@group").add(6).await?;
    client.atomic_reference::<u8>("reference").swap(Some(&7)).await?;
    client.semaphore("semaphore").init(8).await?;
    client.count_down_latch("latch").try_set_count(10).await?;
    client.count_down_latch("latch").count_down().await?;
    client.backend().call(Request::Schema(SchemaOp::Store { schema: schema() })).await?;

    let catalog = client.catalog::<String>("catalog");
    for record in ["rival", "versioned"] {
        catalog.put_versioned([("a".into(), 5, record.into())]).await?;
    }
    catalog.put("gone", "soon").await?;
    catalog.remove("gone").await.map(drop)
}

/// It changes nothing.
pub(crate) async fn check(client: Client) -> Result<()> {
    let map = client.map::<u32, String>("map");
    assert_eq!((map.size().await?, map.get(&7).await?), (301, None));
    assert_eq!(map.matching(&filbert::query::this().eq("299")).keys().await?, [299]);
    assert_eq!(map.get(&300).await?, Some("large".repeat(500)));
    let timed = map.view(&301).await?.unwrap();
    assert_eq!((timed.ttl, timed.max_idle), (Some(YEAR * 90), Some(YEAR * 95)));
    assert_eq!(client.replicated_map::<u8, u8>("replicated").get(&1).await?, Some(2));
    assert_eq!(client.set::<u8>("set").size().await?, 2);
    assert_eq!(client.multimap::<u8, u8>("multimap").entries().await?, [(1, 2)]);
    let (queue, ring) = (client.queue::<u8>("queue"), client.ringbuffer::<u8>("ring"));
    assert_eq!((queue.peek().await?, queue.offer(&9, Duration::ZERO).await?), (Some(3), false));
    assert_eq!(client.list::<u8>("list").to_vec().await?, [2, 1, 3]);
    assert_eq!((ring.head().await?, ring.read(2).await?), (1, 2));
    assert_eq!((client.counter("counter").get().await?, client.atomic_long("long@group").get().await?), (-5, 6));
    assert_eq!(client.atomic_reference::<u8>("reference").get().await?, Some(7));
    assert_eq!(
        (client.semaphore("semaphore").available().await?, client.count_down_latch("latch").count().await?),
        (8, 9)
    );
    let fetched = client.backend().call(Request::Schema(SchemaOp::Fetch { id: schema().id() })).await?;
    assert_eq!(fetched, Reply::Schema(Some(schema().into())));

    let catalog = client.catalog::<String>("catalog");
    assert_eq!(catalog.iter().try_collect::<Vec<_>>().await?, [("a".into(), "versioned".into())]);
    assert_eq!(catalog.put_versioned([("a".into(), 4, "older".into())]).await?.outdated, 1);
    let status = catalog.status().await?;
    assert_eq!((status.tombstones, status.conflicts), (1, 1));
    Ok(())
}
