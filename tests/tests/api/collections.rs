use std::time::Duration;

use filbert::{ErrorKind, ItemEvent, MapEvent};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::timeout;

use crate::both_ways;

const MOMENT: Duration = Duration::from_millis(20);

#[tokio::test]
async fn a_bounded_queue_makes_both_ends_wait_and_forgets_a_taker_that_gives_up() {
    both_ways(async |name, actor, rival| {
        // Several names, so that some are on the actor's member and some are forwarded.
        for name in (0..6).map(|number| format!("{name}-{number}")) {
            let (queue, other) = (actor.queue::<u32>(&name), rival.queue::<u32>(&name));
            let mut events = other.watch().await.unwrap();
            queue.set_capacity(1).await.unwrap();
            assert!(timeout(MOMENT, queue.take()).await.is_err());
            assert_eq!(queue.poll(MOMENT).await, Ok(None));
            queue.put(&1).await.unwrap();
            assert_eq!((queue.offer(&2, MOMENT).await, other.peek().await), (Ok(false), Ok(Some(1))));
            let taken = async { [other.take().await, other.take().await, other.take().await] };
            let put = async { [queue.put(&2).await, queue.put(&3).await] };
            assert_eq!(tokio::join!(put, taken), ([Ok(()), Ok(())], [Ok(1), Ok(2), Ok(3)]));
            assert_eq!((&mut events).take(2).try_collect().await, Ok(vec![ItemEvent::Added(1), ItemEvent::Removed(1)]));
        }
    })
    .await;
}

#[tokio::test]
async fn a_list_and_a_multimap_keep_what_they_are_given() {
    both_ways(async |name, actor, onlooker| {
        let list = actor.list::<String>(name);
        assert!([list.push("b").await, list.insert(0, "a").await, list.insert(2, "d").await].iter().all(Result::is_ok));
        assert_eq!((list.set(2, "c").await, list.position("c").await), (Ok("d".into()), Ok(Some(2))));
        assert_eq!(list.insert(4, "z").await.unwrap_err().kind(), ErrorKind::OutOfRange);
        assert_eq!((list.remove(0).await, list.slice(1..2).await), (Ok("a".into()), Ok(vec!["c".into()])));
        assert_eq!(onlooker.list::<String>(name).to_vec().await.unwrap(), ["b", "c"]);

        let (tags, mut events) =
            (actor.multimap::<u8, u8>(name), onlooker.multimap::<u8, u8>(name).watch().await.unwrap());
        assert_eq!([tags.put(&1, &5).await, tags.put(&1, &5).await], [Ok(true), Ok(false)]);
        assert_eq!(events.next().await, Some(Ok(MapEvent::Added { key: 1, value: 5 })));
        assert!([tags.put(&1, &6).await, tags.put(&2, &5).await].iter().all(Result::is_ok));
        assert_eq!((tags.size().await, tags.contains(&2, &6).await), (Ok(3), Ok(false)));
        assert_eq!((tags.remove_key(&1).await, tags.entries().await), (Ok(vec![5, 6]), Ok(vec![(2, 5)])));
    })
    .await;
}

#[tokio::test]
async fn a_ringbuffers_reader_is_told_what_it_missed() {
    both_ways(async |name, actor, reader| {
        let ring = actor.ringbuffer::<u32>(name);
        ring.set_capacity(2).await.unwrap();
        for item in 0..3 {
            assert_eq!(ring.add(&item).await, Ok(item.into()));
        }
        assert_eq!(ring.read(0).await.unwrap_err().kind(), ErrorKind::Overwritten);
        let items = reader.ringbuffer::<u32>(name).follow(0).map_err(|error| error.kind()).take(3);
        assert_eq!(items.collect::<Vec<_>>().await, [Err(ErrorKind::Gap), Ok(1), Ok(2)]);
        assert_eq!(tokio::join!(ring.read(3), ring.add(&9)), (Ok(9), Ok(3)));

        let news = actor.reliable_topic::<String>(name);
        news.publish("before").await.unwrap();
        let mut messages = reader.reliable_topic::<String>(name).subscribe().await.unwrap();
        news.publish("after").await.unwrap();
        assert_eq!(messages.next().await, Some(Ok("after".into())));
    })
    .await;
}
