//! While one client misbehaves, another is served without an error, and the member stays small.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
};

use filbert::{ErrorKind, Options};
use filbert_protocol::{
    Data, Kind, MapOp, Reply, Request, Structure, Subscription,
    wire::{Call, PREAMBLE, Shape},
};
use filbert_tests::process::{Member, allow_many_files, wait_for, wait_until};

use crate::{
    lab,
    raw::{Raw, bytes_of, frame},
    ready, with_client, with_options,
};

const MEGABYTE: u64 = 1 << 20;

/// `abuse` is given the member, and a way to wait until the bystander has had some more writes answered.
pub(crate) fn beside_a_bystander(mut member: Member, megabytes: u64, abuse: impl FnOnce(&Member, &dyn Fn())) {
    let (address, is_over, written) = (member.address(), AtomicBool::new(false), AtomicU32::new(0));
    let bystander = || {
        with_client(&address, async |client| {
            // Always the same bytes, so that a full member takes them too.
            let map = client.map::<u32, u32>("bystander");
            map.put_all((0..100).map(|key| (key, key))).await?;
            for value in (100..).take_while(|_| !is_over.load(Relaxed)) {
                assert_eq!(map.put(&(value % 100), &value).await?, Some(value - 100));
                written.fetch_add(1, Relaxed);
                tokio::time::sleep(std::time::Duration::from_millis(2)).await;
            }
            Ok(())
        });
    };
    thread::scope(|scope| {
        let bystander = scope.spawn(bystander);
        let is_served = || {
            let before = written.load(Relaxed);
            wait_until("the bystander", || written.load(Relaxed), |&now| now > before + 20 || bystander.is_finished());
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            is_served();
            abuse(&member, &is_served);
            is_served();
        }));
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
    let peak = member.process().peak_without_code();
    eprintln!("the member's peak was {} MiB", peak / MEGABYTE);
    assert!(peak < megabytes * MEGABYTE);
    assert!(!member.process().log().contains("panicked"));
}

fn size() -> Request {
    Request::Map("m".into(), MapOp::Size)
}

#[test]
fn garbage_half_a_frame_and_a_claim_of_two_gigabytes() {
    beside_a_bystander(ready(&lab(), &[]), 100, |member, is_served| {
        let (address, mut rng) = (member.address(), fastrand::Rng::with_seed(1));
        for round in 0..600 {
            let garbage = Vec::from_iter((0..rng.usize(1..2000)).map(|_| rng.u8(..)));
            let mut raw = if round % 6 == 0 { Raw::log_in(&address, None).unwrap() } else { Raw::dial(&address) };
            raw.send(&[[&b""[..], b"", b"CP2", b"FLB", b"FLS", b"\x16\x03\x01"][round % 6], &garbage].concat());
        }
        let (whole, mut half) = (bytes_of(&Call::Request(size())), Raw::log_in(&address, None).unwrap());
        half.send(&whole[..whole.len() / 2]);
        is_served();
        half.send(&whole[whole.len() / 2..]);
        assert_eq!(half.receive().unwrap().reply(Shape::Count), Ok(Reply::Count(0)));

        let (claim, mut stranger) = (frame(2 << 30, 0xE000, &whole[6..22]), Raw::dial(&address));
        stranger.send(&[&PREAMBLE[..], &claim].concat());
        assert!(stranger.receive().is_none());
        half.send(&claim);
        let refusal = half.receive().unwrap().reply(Shape::Done).unwrap_err();
        assert_eq!(refusal.to_string(), "a message is longer than the limit of 33554432 bytes");
        // All that it claimed is dropped as it comes, and the connection goes on.
        (0..2048).for_each(|part| half.send(&vec![0; (1 << 20) - if part == 0 { 16 } else { 0 }]));
        assert_eq!(half.ask(size()), Ok(Reply::Count(0)));
    });
}

#[test]
fn each_limit_on_a_request_is_named() {
    let member = ready(&lab(), &[]);
    let mut raw = Raw::log_in(&member.address(), None).unwrap();
    let get = |name: usize, key: usize| {
        Request::Map("n".repeat(name).into(), MapOp::Get { key: Data::from_bytes(&vec![0; key]) })
    };
    let get_all = |keys| Request::Map("m".into(), MapOp::GetAll { keys: vec!["k".into(); keys] });
    for (within, past, limit) in [
        (get(1024, 8), get(1025, 8), "a name has 1025 bytes, and the limit is 1024"),
        (get(1, 1 << 20), get(1, (1 << 20) + 1), "a key has 1048577 bytes, and the limit is 1048576"),
        (get_all(1_000_000), get_all(1_000_001), "a batch has 1000001 items, and the limit is 1000000"),
    ] {
        assert_eq!(raw.ask(past).unwrap_err().to_string(), limit);
        raw.ask(within).unwrap();
    }
    member.run(&["config", "set", "connections.max", "1"]).success();
    let refusal = wait_for("a refusal", || Raw::log_in(&member.address(), None).err().ok_or("it got in"));
    assert!(refusal.to_string().contains("`connections.max`"), "{refusal}");
}

#[test]
fn five_thousand_idle_connections_and_as_many_that_never_log_in() {
    allow_many_files();
    beside_a_bystander(ready(&lab(), &[]), 200, |member, is_served| {
        let address = member.address();
        let mut idle = Vec::from_iter((0..5000).map(|_| Raw::log_in(&address, None).unwrap()));
        let mut mute = Vec::from_iter((0..5000).map(|_| Raw::dial(&address)));
        is_served();
        assert!(member.status().clients.connected > 5000);
        assert!(mute.iter_mut().all(|raw| raw.receive().is_none()));
        assert_eq!(idle[0].ask(size()), Ok(Reply::Count(0)));
    });
}

#[test]
fn a_client_that_pipelines_and_never_reads() {
    beside_a_bystander(ready(&lab(), &[]), 100, |member, is_served| {
        let key = String::from("k");
        with_client(&member.address(), async |client| {
            client.map::<String, Vec<u8>>("m").set(&key, &vec![0; 100_000]).await
        });
        let mut raw = Raw::log_in(&member.address(), None).unwrap();
        let gets = bytes_of(&Call::Request(Request::Map("m".into(), MapOp::Get { key: "k".into() }))).repeat(1000);
        // The member stops reading long before it has taken a gigabyte of these.
        raw.socket.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
        assert!((0..20_000).any(|_| std::io::Write::write_all(&mut raw.socket, &gets).is_err()));
        is_served();
    });
}

#[test]
fn a_subscriber_that_stops_reading_is_cut_off_and_the_others_get_a_whole_gigabyte() {
    beside_a_bystander(ready(&lab(), &[]), 450, |member, _| {
        let mut deaf = Raw::log_in(&member.address(), None).unwrap();
        deaf.send(&bytes_of(&Call::Subscribe(Subscription::to(Structure::new(Kind::Topic, &"news".into())))));
        deaf.receive().unwrap().registration().unwrap();
        with_client(&member.address(), async |client| {
            let topic = client.topic::<Vec<u8>>("news");
            let mut others = [topic.subscribe().await?, topic.subscribe().await?];
            for number in 0..4000_u32 {
                let message = number.to_le_bytes().repeat(62_500);
                topic.publish(&message).await?;
                for other in &mut others {
                    assert!(other.next().await.expect("the stream has ended")? == message);
                }
            }
            Ok(())
        });
        assert!(deaf.receive().is_none());
        assert_eq!(member.status().clients.cut_off, 1);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_member_that_runs_out_of_file_descriptors_goes_on() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let mut member = ready(&lab(), &[]);
    let process = Pid::from_raw(member.process().id() as i32);
    prlimit(process, Resource::Nofile, Rlimit { current: Some(64), maximum: Some(64) }).unwrap();
    beside_a_bystander(member, 100, |member, is_served| {
        let address = member.address();
        // Those that have not logged in make way for one that does.
        let mute = Vec::from_iter((0..100).map(|_| Raw::dial(&address)));
        assert_eq!(Raw::log_in(&address, None).unwrap().ask(size()), Ok(Reply::Count(0)));
        drop(mute);
        let log_in = |_| {
            let mut raw = Raw::dial(&address);
            let credentials = filbert_protocol::wire::Credentials {
                cluster_name: "dev".into(),
                client: Default::default(),
                extensions: true,
                is_worker: false,
                login: None,
            };
            raw.send(&[&PREAMBLE[..], &bytes_of(&Call::Authenticate(credentials))].concat());
            raw
        };
        let crowd = Vec::from_iter((0..100).map(log_in));
        is_served();
        let impatient = Options::new().connect_timeout(std::time::Duration::ZERO);
        assert_eq!(with_options(impatient, &address, async |_| Ok(())).unwrap_err().kind(), ErrorKind::Unavailable);
        drop(crowd);
        wait_for("room again", || Raw::log_in(&address, None).map(drop));
    });
}
