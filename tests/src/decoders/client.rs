//! The client protocol, as a member reads it and as the SDK does.

use bytes::BytesMut;
use filbert::fuzzing::{Named, Partition, golden_replies, golden_requests, reply_to};
use filbert_protocol::{wire::*, *};

use super::alone_and_in_runs;

pub(super) const DECODERS: [Named; 2] = [("calls", calls), ("replies", replies)];

/// Low, so that an input can be past it.
const LIMIT: usize = 4096;

#[rustfmt::skip]
const SHAPES: &[Shape] = {
    use Shape::*;
    &[
        Done, Flag, Count, Int, Long, CounterValue, Ids, Value, Values, Entries, EntryPage, ItemPage, ProjectedPage, RingItems,
        View, FoundValues, FoundEntries, FoundAggregate, FoundProjected, FoundValuePage, FoundEntryPage, Tenancy,
        Ownership, Structures, Schema, Members, Token, Receipt, Records, Imported, Conflicts, Sweep, CatalogStatus,
        Status, Settings, Load, Moves, Partitions,
    ]
};

/// Reads a stream that comes a little at a time.
fn messages(bytes: &[u8]) -> Vec<Message> {
    let (mut decoder, mut input, mut messages) = (Decoder::default(), BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(61) {
        input.extend_from_slice(chunk);
        loop {
            match decoder.next(&mut input, LIMIT) {
                Ok(Some(message)) => messages.push(message),
                Ok(None) => break,
                Err(_) if decoder.drop_message(&input, LIMIT).is_some() => {}
                Err(_) => return messages,
            }
        }
    }
    messages
}

fn written(write: impl FnOnce(&mut BytesMut)) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    write(&mut bytes);
    bytes.into()
}

fn sent(write: impl FnOnce(&mut BytesMut)) -> Message {
    let mut bytes = BytesMut::from(&written(write)[..]);
    Decoder::default()
        .next(&mut bytes, MAX_MESSAGE)
        .ok()
        .flatten()
        .filter(|_| bytes.is_empty())
        .expect("it is one message")
}

fn calls(bytes: &[u8]) {
    let mut partition = Partition::default();
    for message in messages(bytes) {
        let to = message.reply_to();
        match message.call(Default::default()) {
            Ok(Call::Request(request)) => {
                check_round_trip(&request);
                match partition.execute(&request) {
                    Ok(reply) => _ = sent(|out| to.write(out, &reply)).reply(request.form().reply),
                    Err(error) => _ = sent(|out| write_error(out, to, &error)),
                }
            }
            Ok(Call::Fact(fact)) => _ = sent(|out| to.write_fact(out, &fact)),
            Ok(call @ Call::Authenticate(_)) => {
                assert_eq!(sent(|out| call.write(out, Correlation(1))).call(Default::default()), Ok(call));
            }
            Ok(_) => {}
            Err(error) => {
                let received =
                    sent(|out| write_error(out, to, &error)).reply(Shape::Done).expect_err("an error was sent");
                assert_eq!((received.kind(), received.to_string()), (error.kind(), error.to_string()));
            }
        }
    }
    partition.go_on();
}

fn check_round_trip(request: &Request) {
    let is_sent_as_it_is = match request {
        // The SDK sends only a map's key locks, and tidies the name of a group.
        Request::KeyLock(structure, _) => structure.kind == Kind::Map,
        Request::Tenancy(name, _) => Structure::grouped(name) == *name,
        _ => request.structure().is_none_or(|(kind, name)| !kind.is_grouped() || Structure::grouped(name) == *name),
    };
    if is_sent_as_it_is {
        let partition = match *request {
            Request::Map(_, MapOp::Scan { partition, .. } | MapOp::ScanKeys { partition, .. })
            | Request::Query(_, QueryOp::Scan { partition, .. }) => Some(partition),
            _ => request.partition(),
        };
        let read = sent(|out| request.write(out, Correlation(1), partition)).call(Default::default());
        assert_eq!(read, Ok(Call::Request(request.clone())));
    }
}

fn replies(bytes: &[u8]) {
    for message in messages(bytes) {
        _ = (message.welcome(), message.registration(), message.push());
        for reply in SHAPES.iter().flat_map(|&shape| message.reply(shape)) {
            sent(|out| message.reply_to().write(out, &reply));
        }
    }
}

pub(super) fn seeds(name: &str) -> Vec<Vec<u8>> {
    alone_and_in_runs(&if name == "calls" { sound_calls() } else { sound_replies() }, &[])
}

fn subscriptions() -> [Subscription; 6] {
    let to = |kind| Subscription::to(Structure { kind, name: "s".into() });
    let narrow =
        Subscription { key: Some("k".into()), filter: Some(Condition::Always(true).to_data()), ..to(Kind::Map) };
    [narrow, to(Kind::Map), to(Kind::MultiMap), to(Kind::Queue), to(Kind::Topic), to(Kind::Catalog)]
}

fn sound_calls() -> Vec<Vec<u8>> {
    let login = Some(Login { user: "ada".into(), password: "hazel".into() });
    let others = [
        Call::Authenticate(Credentials {
            cluster_name: "dev".into(),
            client: MemberId(1).into(),
            extensions: true,
            is_worker: false,
            login,
        }),
        Call::Unsubscribe(Structure { kind: Kind::Map, name: "s".into() }, MemberId(2).into()),
        Call::Cancel(Correlation(1)),
        Call::Fact(Fact::Group("a@b".into())),
        Call::Fact(Fact::NearCacheProgress(vec!["m".into()])),
    ];
    let calls =
        golden_requests().into_iter().map(Call::Request).chain(subscriptions().map(Call::Subscribe)).chain(others);
    let configurations = [0x1B_02_00, 0x1B_0B_00, 0x1B_0C_00].map(configuration);
    calls.map(|call| written(|out| call.write(out, Correlation(1)))).chain(configurations).collect()
}

/// Only Hazelcast's clients send one. This has a name, and every other setting is zero or null.
fn configuration(code: u32) -> Vec<u8> {
    let frame = |flags: u16, payload: &[u8]| {
        [&(payload.len() as u32 + 6).to_le_bytes()[..], &flags.to_le_bytes(), payload].concat()
    };
    let (first, null, last) = (0xC000, 0x0400, 0x2000);
    let fixed = [&code.to_le_bytes()[..], &[0; 48]].concat();
    [frame(first, &fixed), frame(0, b"m"), frame(null, &[]).repeat(24), frame(null | last, &[])].concat()
}

fn sound_replies() -> Vec<Vec<u8>> {
    let (to, member, data) = (reply_to(&Call::Ping), MemberId(1), || Data::from("d"));
    let welcome = Welcome {
        address: "[::1]:5701".into(),
        members: Versioned {
            version: 1,
            value: vec![MemberInfo { uuid: member.into(), address: "a:1".into(), lite: false }],
        },
        owners: Versioned { version: 1, value: vec![(member.into(), PartitionId::all().take(3).collect())] },
        extensions: Welcome::TICKETS,
        ..Welcome::default()
    };
    let replies = golden_replies().into_iter().chain([Reply::Status(Box::default())]);
    let mut seeds = Vec::from_iter(replies.map(|reply| written(|out| to.write(out, &reply))));
    seeds.extend([
        written(|out| to.write_welcome(out, Some(&welcome))),
        written(|out| to.push_members(out, &welcome.members)),
        written(|out| to.push_owners(out, &welcome.owners)),
        written(|out| to.push_gap(out)),
        written(|out| write_error(out, to, &Error::invalid("why"))),
    ]);
    let changes = [
        Change::Added { key: data(), value: data() },
        Change::Updated { key: data(), old: data(), value: data() },
        Change::Cleared { count: 2 },
        Change::ItemAdded { item: data() },
        Change::Published { message: data(), time: 3 },
        Change::Stored { id: "i".into(), record: Some(data()), had_one: true, content_type: None },
    ];
    for (subscription, change) in subscriptions().into_iter().zip(changes) {
        let event = Event { partition: PartitionId::of_text(""), member, change };
        seeds.push(written(|out| reply_to(&Call::Subscribe(subscription)).push_event(out, &event, true)));
    }
    seeds
}
