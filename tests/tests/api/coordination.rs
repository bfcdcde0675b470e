use std::time::Duration;

use filbert::{ErrorKind, MapEvent};
use tokio::time::timeout;

use crate::{both_ways, eventually};

const MOMENT: Duration = Duration::from_millis(20);
const LONG: Duration = Duration::from_secs(600);

#[tokio::test]
async fn atomic_values_are_shared() {
    both_ways(async |name, actor, other| {
        let (long, counter) = (actor.atomic_long(name), actor.counter(name));
        assert_eq!(
            (long.add(5).await, long.compare_and_set(4, 0).await, long.swap(7).await),
            (Ok(5), Ok(false), Ok(5))
        );
        assert_eq!(other.atomic_long(&format!("{name}@DEFAULT")).get().await, Ok(7));
        assert_eq!(other.atomic_long(&format!("{name}@other")).get().await, Ok(0));
        assert_eq!((counter.add(-2).await, other.counter(name).get().await), (Ok(-2), Ok(-2)));

        let leader = actor.atomic_reference::<u8>(name);
        assert_eq!(
            [leader.compare_and_set(None, Some(&1)).await, leader.compare_and_set(None, None).await],
            [Ok(true), Ok(false)]
        );
        assert_eq!(other.atomic_reference::<u8>(name).swap(None).await, Ok(Some(1)));

        let ids = actor.id_generator(name).take(1000).await.unwrap();
        assert!(ids.end - ids.start == 1000 && other.id_generator(name).next().await.unwrap() >= ids.end);
    })
    .await;
}

#[tokio::test]
async fn fenced_locks_permits_and_latches_pass_to_those_who_wait() {
    both_ways(async |name, actor, rival| {
        let (first, lock) = (actor.fenced_lock(name).lock().await.unwrap(), rival.fenced_lock(name));
        assert!(timeout(MOMENT, lock.lock()).await.is_err());
        let token = first.token();
        let (second, unlocked) = tokio::join!(lock.lock(), first.unlock());
        assert!(unlocked.is_ok() && second.unwrap().token() > token);
        eventually(async || lock.holder().await == Ok(None)).await;

        let (seats, others) = (actor.semaphore(name), rival.semaphore(name));
        assert_eq!([seats.init(3).await, others.init(9).await], [Ok(true), Ok(false)]);
        let two = seats.acquire(2).await.unwrap();
        assert!(others.try_acquire_for(2, MOMENT).await.unwrap().is_none());
        let (three, released) = tokio::join!(others.acquire(3), two.release());
        assert!(three.is_ok() && released.is_ok() && seats.available().await == Ok(0));

        let latch = actor.count_down_latch(name);
        assert_eq!([latch.try_set_count(2).await, latch.try_set_count(5).await], [Ok(true), Ok(false)]);
        latch.count_down().await.unwrap();
        assert_eq!((latch.wait(MOMENT).await, latch.count().await), (Ok(false), Ok(1)));
        let other = rival.count_down_latch(name);
        assert_eq!(tokio::join!(latch.wait(LONG), other.count_down()), (Ok(true), Ok(())));
    })
    .await;
}

#[tokio::test]
async fn a_key_lock_holds_up_other_writers_until_it_is_freed_or_runs_out() {
    both_ways(async |name, actor, rival| {
        let (map, others) = (actor.map::<u8, u8>(name), rival.map::<u8, u8>(name));
        for key in 0..6 {
            let locked = map.lock_key(&key, LONG, Duration::ZERO).await.unwrap().unwrap();
            assert!(others.lock_key(&key, LONG, MOMENT).await.unwrap().is_none());
            let holder = async {
                assert_eq!(locked.put(&key, &1).await, Ok(None));
                assert_eq!((others.get(&key).await, others.evict(&key).await), (Ok(Some(1)), Ok(false)));
                locked.unlock().await
            };
            assert_eq!(tokio::join!(biased; others.put(&key, &2).into_future(), holder), (Ok(Some(1)), Ok(())));
        }
        let (lapsing, mut events) = (map.lock_key(&0, MOMENT, Duration::ZERO).await, map.watch_key(&0).await.unwrap());
        others.set(&1, &3).await.unwrap();
        others.set(&0, &3).max_idle(LONG).await.unwrap();
        assert_eq!(lapsing.unwrap().unwrap().unlock().await.unwrap_err().kind(), ErrorKind::NotHolder);
        assert_eq!(events.next().await, Some(Ok(MapEvent::Updated { key: 0, old: 2, value: 3 })));
        let view = map.view(&0).await.unwrap().unwrap();
        assert_eq!((view.value, view.version, view.ttl, view.max_idle), (3, 2, None, Some(LONG)));
    })
    .await;
}
