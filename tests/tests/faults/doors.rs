//! Ten times `memory.max` is offered through each door. The member stays within the container for which `auto` would choose
//! that limit, keeps its lease, and serves again once it has been cleared.

use std::{
    io::{Read, Write},
    net::TcpStream,
    ops::Range,
    thread,
    time::Duration,
};

use filbert::{Client, Error, ErrorKind, Result};
use filbert_protocol::{
    Aggregator, Data, FOREVER, Fold, Kind, MapOp, QueryOp, QueueOp, Request, Structure, Subscription, wire::Call,
};
use filbert_tests::process::{Member, Port, wait_for, wait_until};
use futures_util::{StreamExt, future::join_all, stream};
use serde_json::{Value, json};

use crate::{
    lab,
    raw::{Raw, bytes_of},
    ready, with_client,
};

const MAX: usize = 200_000_000;
const CONTAINER: u64 = MAX as u64 * 10 / 7;
const VALUE: usize = 100_000;
const TEN_TIMES: u32 = (10 * MAX / VALUE) as u32;

/// `offer` must end with the member cleared.
fn through_a_door(flags: &[&str], offer: impl FnOnce(&Member)) {
    through_a_door_of(Member::new(&lab()), flags, offer);
}

fn through_a_door_of(mut member: Member, flags: &[&str], offer: impl FnOnce(&Member)) {
    member.flags = ["--set", &format!("memory.max={MAX}B")].iter().chain(flags).map(ToString::to_string).collect();
    member.start();
    member.wait_ready();
    offer(&member);
    let quarter = async |client: Client| {
        let map = client.map::<u32, Vec<u8>>("afterwards");
        Ok(take_until_full(0..TEN_TIMES / 40, async |key| map.set(&key, &vec![0; VALUE]).await).await)
    };
    wait_until("room again", || with_client(&member.address(), quarter), |&taken| taken == TEN_TIMES as usize / 40);
    let peak = member.process().peak_without_code();
    eprintln!("the member's peak was {} MB", peak / 1_000_000);
    assert!(peak < CONTAINER);
    let log = member.process().log();
    assert!(!log.contains("lease") && !log.contains("expired"), "{log}");
}

/// Makes every one of the writes, and counts those that were taken.
async fn take_until_full(numbers: Range<u32>, write: impl AsyncFn(u32) -> Result<()>) -> usize {
    let is_taken = async |number| match write(number).await {
        Err(error) if error.kind() == ErrorKind::Full => false,
        other => other.map(|()| true).unwrap(),
    };
    stream::iter(numbers).map(is_taken).buffer_unordered(32).filter(|&taken| std::future::ready(taken)).count().await
}

fn value_of(length: usize) -> Data {
    "x".repeat(length).as_str().into()
}

fn fill_pages(member: &Member, count: u32) {
    with_client(&member.address(), async |client| {
        let pages = client.map::<u32, Vec<u8>>("pages");
        Ok(take_until_full(0..count, async |key| pages.set(&(key % 300), &vec![1; VALUE]).await).await)
    });
}

#[test]
fn a_cache_whose_values_grow() {
    through_a_door(&["--set", "eviction=lru"], |member| {
        with_client(&member.address(), async |client| {
            let (map, mut next) = (client.map::<u32, Vec<u8>>("cache"), 0);
            for size in [5000, 30_000, 200_000] {
                for _ in 0..10 * MAX / 3 / 4_000_000 {
                    let keys = next..next + (4_000_000 / size) as u32;
                    next = keys.end;
                    map.put_all(keys.map(|key| (key, vec![1; size]))).await?;
                }
            }
            assert!(map.size().await? as usize > MAX / 2 / 200_000);
            map.clear().await
        });
    });
}

#[test]
fn transactions_that_never_commit_beside_a_full_cache() {
    through_a_door(&["--set", "structure.cache.eviction=lru"], |member| {
        let hold = async |writes: u32| {
            let client = filbert::connect(member.address()).await?;
            let write_and_give_up = async |transaction: filbert::Transaction| {
                for key in 0..writes {
                    transaction.map::<u32, Vec<u8>>("drafts").set(&key, &vec![1; VALUE]).await?;
                }
                tokio::time::sleep(Duration::from_millis(300)).await;
                Err::<(), _>(Error::invalid("it gives up"))
            };
            client.transact(write_and_give_up).await
        };
        with_client(&member.address(), async |client| {
            let cache = client.map::<u32, Vec<u8>>("cache");
            take_until_full(0..TEN_TIMES / 8, async |key| cache.set(&key, &vec![1; VALUE]).await).await;
            assert_eq!(hold(200).await.unwrap_err().kind(), ErrorKind::Full);
            assert!(join_all((0..16).map(|_| hold(100))).await.iter().all(Result::is_err));
            assert!(cache.size().await? as usize > MAX / VALUE * 2 / 3);
            cache.clear().await
        });
    });
}

#[test]
fn a_queue() {
    through_a_door(&[], |member| {
        with_client(&member.address(), async |client| {
            let queue = client.queue::<Vec<u8>>("jobs");
            let taken = take_until_full(0..TEN_TIMES, async |_| queue.put(&vec![1; VALUE]).await).await;
            assert!(taken > MAX / VALUE * 3 / 4 && queue.size().await? == taken as u64);
            queue.clear().await
        });
    });
}

#[test]
fn indexes() {
    through_a_door(&["--set", "persistence=none"], |member| {
        with_client(&member.address(), async |client| {
            // Each value of 20 kB takes ten times that in the index.
            let (map, value) = (client.map::<u32, Value>("tagged"), json!({ "tags": vec![1; 10_000] }));
            assert_eq!(take_until_full(0..2000, async |key| map.set(&key, &value).await).await, 2000);
            map.add_sorted_index("tags[any]").await?;
            assert!(take_until_full(2000..10_000, async |key| map.set(&key, &value).await).await < 4000);
            map.clear().await
        });
    });
}

#[test]
fn a_catalog_in_memory() {
    let mut member = Member::new(&lab());
    member.data_dir.clear();
    through_a_door_of(member, &[], |member| {
        with_client(&member.address(), async |client| {
            let (catalog, record) = (client.catalog::<String>("records"), "x".repeat(VALUE));
            let put = async |id: u32| catalog.put(&id.to_string(), &record).await.map(drop);
            assert!(take_until_full(0..TEN_TIMES, put).await > MAX / VALUE / 2);
            let remove = async |id: u32| catalog.remove(&id.to_string()).await.map(drop);
            assert_eq!(take_until_full(0..TEN_TIMES, remove).await, TEN_TIMES as usize);
            Ok(())
        });
    });
}

#[test]
fn events_for_subscribers_that_stop_reading() {
    through_a_door(&["--set", "persistence=none"], |member| {
        let subscribe = bytes_of(&Call::Subscribe(Subscription::to(Structure::new(Kind::Map, &"pages".into()))));
        let mut deaf = Vec::from_iter((0..50).map(|_| Raw::stock(&member.address())));
        for raw in &mut deaf {
            raw.send(&subscribe);
            raw.receive().unwrap().registration().unwrap();
        }
        fill_pages(member, 2000);
        assert_eq!(member.status().clients.cut_off, 50);
    });
}

#[test]
fn replies_for_clients_that_stop_reading() {
    through_a_door(&["--set", "persistence=none"], |member| {
        fill_pages(member, 300);
        let values = Request::Query("pages".into(), QueryOp::Values { filter: None });
        let get = Request::Map("pages".into(), MapOp::Get { key: filbert_protocol::Plain::I64(1).into() });
        let (all_at_once, one_by_one) =
            (bytes_of(&Call::Request(values.clone())), bytes_of(&Call::Request(get)).repeat(300));
        let mut deaf = Vec::from_iter((0..70).map(|_| Raw::stock(&member.address())));
        deaf[..5].iter_mut().for_each(|raw| raw.send(&all_at_once));
        deaf[5..].iter_mut().for_each(|raw| raw.send(&one_by_one));
        let all = wait_for("a reader's turn", || Raw::stock(&member.address()).ask(values.clone()));
        assert!(all.size() > 300 * VALUE && member.status().clients.cut_off > 0);
    });
}

#[test]
fn long_requests_from_many_connections() {
    through_a_door(&["--set", "persistence=none"], |member| {
        let address = member.address();
        let upload = || with_client(&address, async |it| it.map::<u32, Vec<u8>>("m").set(&0, &vec![1; MAX / 20]).await);
        thread::scope(|scope| (0..20).for_each(|_| _ = scope.spawn(|| (0..10).for_each(|_| upload()))));
    });
}

#[test]
fn producers_that_wait_at_a_full_queue() {
    through_a_door(&["--set", "persistence=none"], |member| {
        with_client(&member.address(), async |client| {
            let queue = client.queue::<u32>("jobs");
            queue.set_capacity(1).await?;
            queue.put(&0).await
        });
        let offer = QueueOp::Offer { item: value_of(MAX / 200), wait: FOREVER };
        let offers = bytes_of(&Call::Request(Request::Queue("jobs".into(), offer))).repeat(100);
        let mut producers = Vec::from_iter((0..20).map(|_| Raw::stock(&member.address())));
        producers.iter_mut().for_each(|raw| raw.send(&offers));
        assert_eq!(producers[19].receive().unwrap().welcome().unwrap_err().kind(), ErrorKind::Unavailable);
    });
}

#[test]
fn distinct_values_for_clients_that_stop_reading() {
    through_a_door(&["--set", "persistence=none"], |member| {
        with_client(&member.address(), async |client| {
            let pages = client.map::<u32, String>("pages");
            Ok(take_until_full(0..150, async |key| pages.set(&key, &format!("{key:03}").repeat(VALUE / 3)).await).await)
        });
        let aggregator = Aggregator { fold: Fold::Distinct, path: None }.to_data();
        let distinct = Request::Query("pages".into(), QueryOp::Aggregate { aggregator, filter: None });
        let mut deaf = Vec::from_iter((0..20).map(|_| Raw::stock(&member.address())));
        deaf.iter_mut().for_each(|raw| raw.send(&bytes_of(&Call::Request(distinct.clone()))));
        wait_until("some to be cut off", || member.status().clients.cut_off, |&cut_off| cut_off >= 5);
    });
}

#[test]
fn slow_uploads_to_a_member_that_is_nearly_full_hold_up_no_modest_request_or_result() {
    through_a_door(&["--set", "persistence=none"], |member| {
        let address = member.address();
        with_client(&address, async |client| {
            let ballast = client.map::<u32, Vec<u8>>("ballast");
            Ok(take_until_full(0..1100, async |key| ballast.set(&key, &vec![1; VALUE]).await).await)
        });
        fill_pages(member, 3);
        let offer = QueueOp::Offer { item: value_of(MAX / 10), wait: Duration::ZERO };
        let upload = bytes_of(&Call::Request(Request::Queue("jobs".into(), offer)));
        let (first, rest) = upload.split_at(MAX / 11);
        let mut slow = [(); 2].map(|()| Raw::stock(&address));
        slow.iter_mut().for_each(|raw| raw.send(first));

        with_client(&address, async |client| {
            client.map::<u32, Vec<u8>>("modest").set(&0, &vec![0; 10 * VALUE]).await?;
            client.multimap::<u32, u32>("tags").put(&0, &0).await?;
            assert_eq!(client.multimap::<u32, u32>("tags").entries().await?, [(0, 0)]);
            Ok(())
        });
        let pages = Raw::stock(&address).ask(Request::Query("pages".into(), QueryOp::Values { filter: None }));
        assert!(pages.unwrap().size() > 3 * VALUE);
        with_client(&address, async |client| client.map::<u32, Vec<u8>>("ballast").clear().await);
        for raw in &mut slow {
            raw.send(rest);
            assert!(raw.receive().is_some(), "the others were served only once this one had been closed");
        }
    });
}

#[test]
fn a_subscriber_that_keeps_up_gets_every_event_of_a_write_that_is_larger_than_the_budget() {
    through_a_door(&["--set", "persistence=none"], |member| {
        with_client(&member.address(), async |client| {
            let queue = client.queue::<Vec<u8>>("jobs");
            take_until_full(0..400, async |_| queue.put(&vec![1; VALUE]).await).await;
            let events = queue.watch().await?;
            queue.clear().await?;
            assert_eq!(events.take(400).filter(|it| std::future::ready(it.is_ok())).count().await, 400);
            Ok(())
        });
        assert_eq!(member.status().clients.cut_off, 0);
    });
}

#[test]
fn http() {
    let port = Port::reserve();
    through_a_door(&["--http", &port.address()], |_| {
        let head = format!("PATCH /api/settings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n", MAX / 20);
        let mut sockets = Vec::from_iter((0..200).map(|_| TcpStream::connect(port.address()).unwrap()));
        let request = [head.as_bytes(), &vec![b' '; MAX / 20]].concat();
        for socket in &mut sockets {
            let mut answer = String::new();
            // It may have been closed already, to make way for later ones.
            let _ = socket.write_all(&request).and_then(|()| socket.read_to_string(&mut answer));
            assert!(!answer.starts_with("HTTP/1.1 2"));
        }
    });
}

#[test]
fn a_million_short_lived_structures_leave_the_memory_where_it_began() {
    let mut member = ready(&lab(), &["--set", "persistence=none"]);
    let come_and_go = |member: &Member, numbers: Range<u32>| {
        with_client(&member.address(), async |client| {
            let live = async |number: u32| {
                let name = format!("job-{number}");
                match number % 3 {
                    0 => client.map::<u32, u32>(&name).set(&number, &0).await?,
                    1 => client.queue::<u32>(&name).put(&0).await?,
                    _ => return client.topic::<u32>(&name).publish(&0).await,
                }
                match number % 3 {
                    0 => client.map::<u32, u32>(&name).remove(&number).await.map(drop),
                    _ => client.queue::<u32>(&name).clear().await,
                }
            };
            Ok(take_until_full(numbers, live).await)
        });
        wait_until("the counts to go", || member.status().memory.stored, |&stored| stored < 100_000);
    };
    come_and_go(&member, 0..100_000);
    let before = member.process().peak_memory().unwrap_or(0);
    come_and_go(&member, 100_000..1_100_000);
    let growth = member.process().peak_memory().unwrap_or(0) - before;
    eprintln!("the member's peak grew by {} kB", growth / 1000);
    assert!(growth < 10_000_000);
}
