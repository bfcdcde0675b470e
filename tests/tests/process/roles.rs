//! Every type of message, from a stranger, a user with no role and one who may only read.

use std::collections::BTreeMap;

use bytes::BytesMut;
use filbert::{Client, ErrorKind, JournalStatus};
use filbert_protocol::{
    Data, DirectoryOp, ExecutorOp, Plain, Reply, Request, Schema, SchemaOp,
    wire::{Call, Decoder, PREAMBLE, Shape},
};
use filbert_tests::process::wait_until;

use crate::{
    lab, login,
    raw::{Raw, bytes_of, frame},
    ready, started, users, with_options,
};

const NAME: &str = "x";
/// The empty batch that a journal writes once it is quiet. One with a record is over twice as long.
const SEAL_BYTES: u64 = 16;
const SECRET: &str = "a secret of some length";

/// For each type of message that a member knows, one that it can read if any simple one is. They are found by trying
/// every type with every short row of parameters, so a new type is tested as soon as it exists.
fn every_message() -> BTreeMap<u32, (Vec<u8>, Option<Call>)> {
    let plain = |payload: &[u8]| frame(payload.len(), 0, payload);
    let nested = |inner: &[u8]| [&frame(0, 0x1000, &[]), inner, &frame(0, 0x0800, &[])].concat();
    let (name, key) = (plain(NAME.as_bytes()), plain(Data::from(Plain::I64(1)).as_bytes()));
    let group = nested(&[plain(&[0; 16]), plain(b"default")].concat());
    let params = [
        name.clone(),
        key.clone(),
        nested(&key.repeat(2)),
        nested(&[]),
        frame(0, 0x0400, &[]),
        group,
        plain(b"hz:impl:mapService"),
    ];
    let mut rows = vec![Vec::new()];
    for length in 0..4 {
        let longest = rows[rows.len() - params.len().pow(length)..].to_vec();
        rows.extend(longest.iter().flat_map(|row| params.iter().map(move |param| [&row[..], param].concat())));
    }
    // With no parameters, the frame that ends the message would pass for a name.
    rows.rotate_left(1);
    let read = |code: u32, row: &[u8]| {
        let fixed = [&code.to_le_bytes()[..], &[0; 96]].concat();
        let message = [&frame(fixed.len(), 0xC000, &fixed), row, &frame(0, 0x2400, &[])].concat();
        let call = Decoder::default()
            .next(&mut BytesMut::from(&message[..]), usize::MAX)
            .unwrap()
            .unwrap()
            .call(Default::default());
        (message, call)
    };
    let codes = (0..=0xFF).flat_map(|service| (0..=0xFF).map(move |method| service << 16 | method << 8));
    let is_known = |&code: &u32| read(code, &name).1.err().is_none_or(|error| error.kind() == ErrorKind::Invalid);
    let best = |code| {
        rows.iter().map(|row| read(code, row)).find(|(_, call)| call.is_ok()).unwrap_or_else(|| read(code, &name))
    };
    codes
        .filter(is_known)
        .map(|code| (code, best(code)))
        .map(|(code, (message, call))| (code, (message, call.ok())))
        .collect()
}

async fn fill(client: Client) -> filbert::Result<()> {
    client.map::<i64, i64>(NAME).set(&1, &1).await?;
    client.multimap::<i64, i64>(NAME).put(&1, &1).await?;
    client.set::<i64>(NAME).add(&1).await?;
    client.queue::<i64>(NAME).put(&1).await?;
    client.list::<i64>(NAME).push(&1).await?;
    client.ringbuffer::<i64>(NAME).add(&1).await?;
    client.catalog::<i64>(NAME).put(NAME, &1).await.map(drop)
}

/// The journal, which grows with every write to a structure, and all else that is stored or set.
async fn contents(client: Client) -> filbert::Result<(JournalStatus, String)> {
    let (journal, catalog) = (client.status().await?.journal, client.catalog::<i64>(NAME).get(NAME).await?);
    Ok((journal.unwrap(), format!("{catalog:?} {:?}", client.settings().list().await?)))
}

#[test]
fn nobody_gets_further_than_their_role() {
    let lab = lab();
    let people = users(&lab, &[("root", &["admin"]), ("reader", &["read-only"]), ("guest", &["other*=admin"])]);
    let (people, secret) = (lab.file("users", people), lab.file("secret", SECRET));
    let flags = ["--users", &people, "--secret-file", &secret, "--set", "auth.failure-delay=0s"];
    let holder = ready(&lab, &[&flags[..], &["--set", "persistence=sync"]].concat());
    // It holds nothing, so all that it lets through is forwarded.
    let mut lite = started(&lab, &[&flags[..], &["--join", &holder.address(), "--set", "lite=true"]].concat());
    lite.wait_ready();
    with_options(login("root").route_to_owners(false), &holder.address(), fill).unwrap();
    let look = || with_options(login("root").route_to_owners(false), &holder.address(), contents).unwrap();
    let before = wait_until("the journal to be written", look, |(journal, _)| journal.behind == 0);

    let mut messages = every_message();
    let store = Call::Request(Request::Schema(SchemaOp::Store { schema: Schema::new("new", Vec::new()) }));
    messages.insert(0, (bytes_of(&store).into(), Some(store)));
    let unread =
        Vec::from_iter(messages.iter().filter(|(_, (_, call))| call.is_none()).map(|(code, _)| format!("{code:06x}")));
    eprintln!("{} types of message, of which these went malformed: {unread:?}", messages.len());
    assert!(messages.len() > 250 && unread.len() < 25);
    let [mut reader, mut guest] = ["reader", "guest"].map(|user| Raw::log_in(&lite.address(), Some(user)).unwrap());
    for (message, call) in messages.values() {
        let mut stranger = Raw::dial(&lite.address());
        stranger.send(&[&PREAMBLE[..], message].concat());
        assert_eq!(stranger.receive().unwrap().welcome().unwrap_err().kind(), ErrorKind::Denied, "{call:?}");
        assert!(stranger.receive().is_none());

        let is_forbidden = |raw: &mut Raw| {
            raw.send(message);
            raw.receive().unwrap().reply(Shape::Done).is_err_and(|error| error.kind() == ErrorKind::Forbidden)
        };
        let found = (is_forbidden(&mut reader), is_forbidden(&mut guest));
        match call {
            Some(Call::Request(Request::Directory(DirectoryOp::Create { .. }))) => assert_eq!(found, (false, true)),
            // It takes the task's random id, which only the task's own caller has.
            Some(Call::Request(Request::Executor(_, ExecutorOp::Cancel { .. }))) => {}
            Some(Call::Request(request)) if request.structure().is_some() => {
                assert!(found.1 && (found.0 || request.is_read()), "{request:?}");
            }
            Some(Call::Subscribe(subscription)) if subscription.source.name == NAME => assert_eq!(found, (false, true)),
            _ => {}
        }
    }
    let after = look();
    assert!([0, SEAL_BYTES].contains(&(after.0.bytes - before.0.bytes)), "{:?} was {:?}", after.0, before.0);
    assert_eq!(after.1, before.1);
    assert_eq!(guest.ask(Request::Directory(DirectoryOp::List)), Ok(Reply::Structures(Vec::new())));
    assert!(matches!(reader.ask(Request::Directory(DirectoryOp::List)), Ok(Reply::Structures(all)) if all.len() == 7));
    let read =
        with_options(login("reader"), &lite.address(), async |client| client.map::<i64, i64>(NAME).get(&1).await);
    assert_eq!(read, Ok(Some(1)));
}
