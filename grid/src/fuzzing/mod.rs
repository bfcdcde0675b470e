//! The private decoders, each with what takes in its result, for `tests/src/decoders`.
//!
//! No input may make one of these functions panic, hang or take much memory. Where one message leaves a state for
//! the next, an input is several [`pieces`].

mod requests;

use std::{collections::BTreeSet, fs, path::Path, slice, time::Duration};

use bytes::BytesMut;
use filbert_catalog::fuzzing as catalog;
pub(crate) use filbert_catalog::fuzzing::{answer_with_cells, compare};
use filbert_core::{
    amount::Amount,
    memory::Pressure,
    settings::Settings,
    structures::{Context, Effect, Parts, Search, Structures, WantedIndex},
};
use filbert_protocol::{
    BackupOp, Cursor, Data, Event, FencingToken, IndexSpec, Kind, ListOp, MapOp, Moment, Name, PartitionId, QueueOp,
    Reply, Request, Result, RingOp, Structure, Subscription, Thread, UpkeepOp, codec,
    wire::{Call, Correlation, Decoder, MAX_MESSAGE, ReplyTo},
};
use filbert_query::{Plan, Schemas};
pub use requests::{golden_replies, golden_requests};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    control,
    data::{
        catalogs::{
            peers::MemberCall,
            remotes::message::{Hello, RemoteCall},
        },
        events, partition,
    },
    gateway::security,
    link,
};

/// A decoder, by its name.
pub type Named = (&'static str, fn(&[u8]));

/// What comes from peers. Most have samples of the same name in `grid/golden`.
pub const PEER: [Named; 21] = [
    ("frames", link::fuzzing::frames),
    ("handshake", link::fuzzing::handshake),
    ("hello", link::fuzzing::hello),
    ("greeting", link::fuzzing::greeting),
    ("control-call", control::fuzzing::calls),
    ("control-answer", control::fuzzing::answer),
    ("replication-call", partition::fuzzing::envelopes),
    ("copy-call", partition::fuzzing::copy_calls),
    ("copy-answer", partition::fuzzing::copy_answers),
    ("forward-call", requests::forwarded),
    ("forward-answer", requests::replies),
    ("services-call", requests::service_calls),
    ("services-answer", requests::service_answers),
    ("events-call", events::fuzzing::follow),
    ("events-answer", events::fuzzing::marks),
    ("events-notice", events::fuzzing::notices),
    ("channel", link::fuzzing::pieces),
    ("remote-hello", |bytes| _ = decode::<Hello>(bytes)),
    ("remote-call", |bytes| {
        if let Some(RemoteCall::Step { step, .. }) = decode(bytes) {
            catalog::pair_step(step)
        }
    }),
    ("catalog-call", |bytes| {
        if let Some(MemberCall::Keeper(call)) = decode(bytes) {
            catalog::call(call.into_owned())
        }
    }),
    ("catalog-answer", |bytes| decode_each(bytes).for_each(catalog::answer)),
];

/// What comes from a member's disk.
pub const FILES: [Named; 5] = [
    ("journal", partition::fuzzing::segment),
    ("journal-record", partition::fuzzing::records),
    ("control", control::fuzzing::stored),
    ("notes", |bytes| catalog::notes(pieces(bytes))),
    ("users", security::fuzzing::users),
];

/// Stands between two [`pieces`]. Unlike a length, it stays right when a piece grows.
pub const SEPARATOR: &[u8] = b"<|>";

const WALL: Duration = Duration::from_secs(1_800_000_000);

/// The parts of an input.
pub fn pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(bytes, SEPARATOR).chain([bytes.len()]);
    ends.map(move |end| &bytes[std::mem::replace(&mut start, end + SEPARATOR.len())..end])
}

/// The samples in a file of `grid/golden`, if there is one.
pub fn golden(name: &str) -> Vec<Vec<u8>> {
    let file = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("golden").join(name)).unwrap_or_default();
    file.lines().filter_map(|line| line.rsplit(' ').next()).map(unhex).collect()
}

/// The bytes that these digits stand for.
pub fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).expect("it is hex")).collect()
}

/// Reads a backup's page of schemas and indexes.
pub fn definition_page(page: &Data) {
    control::fuzzing::definition(page);
}

/// Reads a backup's page of a catalog.
pub fn catalog_page(page: &Data) {
    catalog::page(page);
}

/// Whatever is read must be written in a form that reads as the same.
pub(crate) fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value = codec::decode(bytes).ok()?;
    let written = codec::encode(&value);
    assert_eq!(codec::encode(&codec::decode::<T>(&written).expect("it reads what it wrote")), written);
    Some(value)
}

pub(crate) fn decode_each<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> impl Iterator<Item = T> {
    pieces(bytes).filter_map(decode)
}

/// Where to answer a client that made this call.
pub fn reply_to(call: &Call) -> ReplyTo {
    let mut bytes = BytesMut::new();
    call.write(&mut bytes, Correlation(1));
    Decoder::default().next(&mut bytes, MAX_MESSAGE).ok().flatten().expect("it is whole").reply_to()
}

pub(crate) fn push_to_client(source: &Structure, event: &Event) {
    reply_to(&Call::Subscribe(Subscription::to(source.clone()))).push_event(&mut BytesMut::new(), event, true);
}

/// One partition's structures, whose clock moves a second with each request.
#[derive(Default)]
pub struct Partition {
    structures: Structures,
    settings: Settings,
    now: Moment,
}

impl Partition {
    pub(crate) fn of(structures: Structures) -> Self {
        Self { structures, ..Self::default() }
    }

    /// Takes a request through the steps that a primary does.
    pub fn execute(&mut self, request: &Request) -> Result<Reply> {
        self.now = self.now + Duration::from_secs(1);
        self.apply(&self.structures.expired_before(request, self.now));
        self.structures.note_use(request, &self.settings, self.now);
        let token = FencingToken(self.now.0.as_secs());
        let context = Context { now: self.now, wall: WALL, token, settings: &self.settings };
        let plan = self.structures.plan(request, context);
        // What it would have answered with no room.
        let _ = self.structures.room_for(&plan.effects, Amount::bytes(1), Pressure::Full, context);
        self.apply(&plan.effects);
        plan.reply
    }

    /// Takes in a backup's page.
    pub fn restore(&mut self, page: Data) {
        let (partition, age) = (PartitionId::of_text(""), Duration::from_secs(1));
        _ = self.execute(&Request::Backup(BackupOp::Write { partition, is_first: false, age, page: Some(page) }));
    }

    pub(crate) fn apply(&mut self, effects: &[Effect]) {
        effects.iter().for_each(|effect| self.structures.apply(effect, self.now, Some(&mut Vec::new())));
    }

    pub(crate) fn search(&mut self, map: &Name, indexes: &[IndexSpec], plan: Option<&Plan>) -> Result<()> {
        let (schemas, best) = (&Schemas::default(), plan.and_then(|plan| plan.probe(indexes)));
        let indexes = best.as_ref().map_or(indexes, |(at, _)| slice::from_ref(&indexes[*at]));
        let indexes = &Vec::from_iter(indexes.iter().map(WantedIndex::new));
        let search =
            Search { map, schemas, indexes, plan, probe: best.as_ref().map(|(_, probe)| probe), has_room: &|| true };
        let (mut next, mut found) = (Some(Cursor::START), Vec::new());
        while let Some(cursor) = next {
            next = self.structures.search(&search, cursor, &mut found)?;
        }
        let Some(plan) = plan else { return Ok(()) };
        let mut partial = plan.begin();
        found.into_iter().try_for_each(|(key, value)| plan.add(&mut partial, key, value, schemas))?;
        plan.finish(partial, schemas).map(drop)
    }

    /// Whatever it has come to hold, it must be possible to copy it, use it, and let it expire.
    pub fn go_on(mut self) {
        let (mut parts, mut copy, mut names) =
            (Parts::of(self.structures.snapshot(self.now)), Self::default(), BTreeSet::new());
        while let part @ [_, ..] = &parts.next(1024)[..] {
            names.extend(part.iter().filter_map(Effect::name).cloned());
            copy.apply(&codec::decode::<Vec<Effect>>(&codec::encode(&part)).expect("a follower reads it"));
        }
        self.structures.backup(self.now).for_each(drop);
        let client = reply_to(&Call::Ping);
        for reply in names.into_iter().take(4).flat_map(uses).flat_map(|request| self.execute(&request)) {
            client.write(&mut BytesMut::new(), &reply);
        }
        self.apply(&self.structures.expired(Moment(Duration::MAX), usize::MAX));
        assert!(!self.structures.has_expired(Moment(Duration::MAX)), "an expiry would be tried for ever");
        self.apply(&[Effect::Wipe]);
    }
}

fn uses(name: Name) -> [Request; 10] {
    let (item, partition) = (Data::from("k"), PartitionId::of_text(""));
    let put = MapOp::Put { key: item.clone(), value: item.clone(), by: Thread::NONE, ttl: None, max_idle: None };
    [
        Request::Map(name.clone(), put),
        Request::Map(name.clone(), MapOp::Scan { partition, cursor: Cursor::START, limit: 100 }),
        Request::Queue(name.clone(), QueueOp::RemainingCapacity),
        Request::Queue(name.clone(), QueueOp::Poll { wait: Duration::ZERO }),
        Request::List(name.clone(), ListOp::Add { item: item.clone() }),
        Request::Ring(name.clone(), RingOp::Tail),
        Request::Ring(name.clone(), RingOp::Add { item, overflow: 0 }),
        Request::Ring(name.clone(), RingOp::ReadMany { from: 0, least: 0, most: 100, filter: None }),
        Request::Upkeep(partition, UpkeepOp::List),
        Request::Upkeep(partition, UpkeepOp::Destroy { structure: Structure { kind: Kind::Map, name } }),
    ]
}
