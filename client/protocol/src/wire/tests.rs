use std::time::Duration;

use bytes::BytesMut;
use proptest::prelude::*;
use uuid::Uuid;

use super::*;
use crate::*;

fn message(write: impl FnOnce(&mut BytesMut)) -> Message {
    let mut bytes = BytesMut::new();
    write(&mut bytes);
    let message = Decoder::default().next(&mut bytes, MAX_MESSAGE).unwrap().unwrap();
    assert!(bytes.is_empty());
    message
}

fn sent(call: &Call) -> Message {
    message(|out| call.write(out, Correlation(7)))
}

fn put() -> Call {
    let op = MapOp::Put {
        key: "a".into(),
        value: "b".into(),
        by: Thread::NONE,
        ttl: Some(Duration::from_secs(1)),
        max_idle: None,
    };
    Call::Request(Request::Map("m".into(), op))
}

fn calls() -> Vec<Call> {
    let (key, second) = (Data::from("k"), Duration::from_secs(1));
    let source = |kind| Structure { kind, name: "s".into() };
    let scan = MapOp::Scan { partition: 5.try_into().unwrap(), cursor: Cursor::START, limit: 9 };
    let acquire = LockOp::Acquire { holder: Holder(Uuid::from_u128(3)), lease: second, wait: second * 2 };
    let changes = vec![("a".into(), Some(key.clone())), ("b".into(), None)];
    vec![
        put(),
        Call::Authenticate(Credentials {
            cluster_name: "dev".into(),
            client: Uuid::from_u128(1),
            extensions: true,
            is_worker: false,
            login: Some(Login { user: "ada".into(), password: "hazel".into() }),
        }),
        Call::Subscribe(Subscription { key: Some(key.clone()), changes: 5, ..Subscription::to(source(Kind::Map)) }),
        Call::Subscribe(Subscription { local_only: true, ..Subscription::to(source(Kind::Topic)) }),
        Call::Unsubscribe(source(Kind::Set), Uuid::from_u128(2)),
        Call::Request(Request::Map("m".into(), scan)),
        Call::Request(Request::Map("m".into(), MapOp::PutAll { entries: vec![(key.clone(), key.clone())] })),
        Call::Request(Request::Set("s".into(), SetOp::AddAll { items: vec![key] })),
        Call::Request(Request::Lock("l".into(), acquire)),
        Call::Request(Request::Catalog("c".into(), CatalogOp::Write { changes })),
        Call::Request(Request::Admin(AdminOp::RemoveMember { member: MemberId(4) })),
        Call::Request(Request::Admin(AdminOp::Settings { member: Some(MemberId(0)), key: None })),
        Call::Request(Request::Admin(AdminOp::Settings { member: None, key: None })),
    ]
}

#[test]
fn a_put_has_the_documented_bytes() {
    let mut bytes = BytesMut::new();
    put().write(&mut bytes, Correlation(7));
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    let expected = [
        "26000000 00c0 00010100 0700000000000000 49000000 0000000000000000 e803000000000000",
        "07000000 0000 6d",
        "13000000 0000 00000000fffffff50000000161",
        "13000000 0020 00000000fffffff50000000162",
    ];
    assert_eq!(hex, expected.concat().replace(' ', ""));
}

#[test]
fn calls_survive_a_stream_that_comes_a_byte_at_a_time() {
    let mut stream = BytesMut::new();
    calls().iter().for_each(|call| call.write(&mut stream, Correlation(1)));
    let (mut decoder, mut input, mut read) = (Decoder::default(), BytesMut::new(), Vec::new());
    for byte in stream {
        input.extend([byte]);
        read.extend(decoder.next(&mut input, MAX_MESSAGE).unwrap().map(|message| message.call(Uuid::nil()).unwrap()));
    }
    assert_eq!(read, calls());
}

#[test]
fn a_negative_wait_is_for_ever_except_at_a_latch() {
    /// Marks the place of the wait in a message.
    const MILLIS: i64 = 0x1234;
    let wait = Duration::from_millis(MILLIS as u64);
    let read_with = |request: &Request, millis: i64, service: Option<u8>| {
        let mut bytes = BytesMut::new();
        Call::Request(request.clone()).write(&mut bytes, Correlation(1));
        let at = bytes.windows(8).position(|it| it == MILLIS.to_le_bytes()).unwrap();
        bytes[at..at + 8].copy_from_slice(&millis.to_le_bytes());
        bytes[8] = service.unwrap_or(bytes[8]);
        match message(|out| out.extend(bytes)).call(Uuid::nil()) {
            Ok(Call::Request(request)) => request.wait(),
            other => panic!("{other:?}"),
        }
    };
    let (name, key, by) = (|| Name::from("n@default"), || Data::from("k"), Thread::NONE);
    let tenant = Tenant { tenancy: TenancyId(1), thread: 1, invocation: Uuid::from_u128(1) };
    let key_lock = KeyLockOp::Lock { key: key(), by, lease: None, wait, reference: 1 };
    let key_lock = Request::KeyLock(Structure::new(Kind::Map, &name()), key_lock);
    let lock = LockOp::Acquire { holder: Holder(Uuid::from_u128(1)), lease: Duration::from_secs(1), wait };
    for (request, negative) in [
        (Request::Map(name(), MapOp::TryPut { key: key(), value: key(), by, wait }), FOREVER),
        (Request::Map(name(), MapOp::TryRemove { key: key(), by, wait }), FOREVER),
        (key_lock.clone(), FOREVER),
        (Request::Queue(name(), QueueOp::Offer { item: key(), wait }), FOREVER),
        (Request::Queue(name(), QueueOp::Poll { wait }), FOREVER),
        (Request::FencedLock(name(), FencedLockOp::Lock { by: tenant, wait }), FOREVER),
        (Request::Semaphore(name(), SemaphoreOp::Acquire { by: tenant, permits: 1, wait_millis: MILLIS }), FOREVER),
        (Request::Lock(name(), lock), LockOp::MAX_WAIT),
        (Request::Latch(name(), LatchOp::Await { invocation: tenant.invocation, wait }), Duration::ZERO),
    ] {
        let waits = [MILLIS, 0, -1, -1000, i64::MIN].map(|millis| read_with(&request, millis, None));
        assert_eq!(waits, [wait, Duration::ZERO, negative, negative, negative], "{request:?}");
    }
    let multimap = 0x02;
    assert_eq!(read_with(&key_lock, -1, Some(multimap)), FOREVER);
}

#[test]
fn replies_round_trip() {
    let data = Data::from("v");
    let replies = [
        (Shape::Value, Reply::Value(None)),
        (Shape::Count, Reply::Count(12)),
        (Shape::EntryPage, Reply::EntryPage(Some(Cursor { index: 4, table: 16 }), vec![(data.clone(), data.clone())])),
        (Shape::ItemPage, Reply::ItemPage(None, vec![data])),
        (Shape::Token, Reply::Token(Some(FencingToken(9)))),
        (Shape::Status, Reply::Status(Box::new(Status { member: MemberId(u64::MAX), ..Status::default() }))),
    ];
    for (shape, reply) in replies {
        assert_eq!(message(|out| sent(&put()).reply_to().write(out, &reply)).reply(shape), Ok(reply));
    }
}

#[test]
fn errors_keep_their_kind() {
    for kind in [ErrorKind::Unavailable, ErrorKind::OutcomeUnknown, ErrorKind::PartitionLost, ErrorKind::Unsupported] {
        let error = Error::new(kind, "why");
        assert_eq!(message(|out| write_error(out, sent(&put()).reply_to(), &error)).reply(Shape::Done), Err(error));
    }
}

#[test]
fn a_welcome_carries_the_view() {
    let uuid = Uuid::from_u128(8);
    let welcome = Welcome {
        member: uuid,
        address: "[::1]:5701".into(),
        cluster: Uuid::from_u128(9),
        members: Versioned { version: 3, value: vec![MemberInfo { uuid, address: "host:1".into(), lite: true }] },
        owners: Versioned { version: 4, value: vec![(uuid, PartitionId::all().collect())] },
        extensions: Welcome::TICKETS,
    };
    let to = sent(&Call::Ping).reply_to();
    assert_eq!(message(|out| to.write_welcome(out, Some(&welcome))).welcome(), Ok(welcome));
    assert_eq!(message(|out| to.write_welcome(out, None)).welcome().unwrap_err().kind(), ErrorKind::Denied);
}

#[test]
fn an_unknown_message_is_unsupported() {
    for code in [0x01_14_00, 0x21_01_00, 0x00_0D_00] {
        let unknown = message(|out| frame::Writer::request(out, code, Correlation(1), None, &[]));
        assert_eq!(unknown.call(Uuid::nil()).unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn a_huge_length_is_refused_before_its_bytes_come() {
    let mut input = BytesMut::from(&[0xff, 0xff, 0xff, 0x7f, 0x00, 0xc0][..]);
    assert_eq!(Decoder::default().next(&mut input, MAX_MESSAGE).unwrap_err().kind(), ErrorKind::Invalid);
}

proptest! {
    #[test]
    fn a_damaged_call_is_refused_or_read_as_one_that_can_be_sent_again(
        call in 0..calls().len(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = BytesMut::new();
        calls()[call].write(&mut bytes, Correlation(1));
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(Some(message)) = Decoder::default().next(&mut bytes, MAX_MESSAGE) && let Ok(call) = message.call(Uuid::nil()) {
            // Only stock clients have near caches, and only a map's key locks are sent.
            let is_only_read = matches!(
                call,
                Call::Subscribe(Subscription { purpose: Purpose::NearCache, .. })
                    | Call::Request(Request::KeyLock(Structure { kind: Kind::MultiMap, .. }, _))
            );
            prop_assume!(!is_only_read);
            prop_assert_eq!(sent(&call).call(Uuid::nil()), Ok(call));
        }
    }
}
