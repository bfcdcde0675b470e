//! Stories of one partition on three members, with the network and the clock in the test's hands.

mod memory;
mod once;
mod persistence;

use std::{collections::VecDeque, sync::Mutex, time::Duration};

use filbert_protocol::{Change, ErrorKind, Holder, LockOp, MapOp, Moment, QueueOp, Reply, Result, Thread, UpkeepOp};
use uuid::Uuid;

use super::{record::Record, *};
use crate::{
    cluster::{Amendment, Assignment, Epoch, Revision, Seat, SessionId},
    quota::Division,
    settings::{Settings, persistence::Policy},
};

struct Story {
    replicas: Vec<Replica>,
    in_flight: VecDeque<(usize, usize, Message)>,
    events: Vec<Change>,
    conditions: Conditions,
    policy: Arc<Policy>,
    settings: Settings,
    quotas: [Arc<Quotas>; 3],
    /// What each member has recorded, and how many of those are on its disk.
    journals: [(Vec<Record>, usize); 3],
}

/// A reply that may not have come yet.
#[derive(Default)]
struct Pending(Arc<Mutex<Option<Result<Reply>>>>);

impl Responder for Pending {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        *self.0.lock().unwrap() = Some(result);
    }

    fn is_gone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Pending {
    /// One end is the responder, and the other is for the test.
    fn pair() -> (Self, Self) {
        let reply = Self::default();
        (Self(reply.0.clone()), reply)
    }

    fn is_empty(&self) -> bool {
        self.0.lock().unwrap().is_none()
    }

    fn try_recv(&mut self) -> Result<Result<Reply>, &'static str> {
        self.0.lock().unwrap().take().ok_or("there is no reply")
    }
}

fn seat(member: usize) -> Seat {
    Seat { session: SessionId { member: MemberId(member as u64), opened: Revision(1) }, since: Revision(1) }
}

fn table(epoch: u32, primary: usize, backups: &[usize], joining: &[usize]) -> Assignment {
    let seats = |members: &[usize]| members.iter().copied().map(seat).collect();
    let (epoch, primary) = (Epoch(epoch), Some(seat(primary)));
    Assignment {
        epoch,
        origin: Epoch(1),
        primary,
        backups: seats(backups),
        joining: seats(joining),
        ..Assignment::default()
    }
}

fn put(value: &str) -> Request {
    Request::Map(
        "m".into(),
        MapOp::Set { key: "k".into(), value: value.into(), by: Thread::NONE, ttl: None, max_idle: None },
    )
}

fn get() -> Request {
    Request::Map("m".into(), MapOp::Get { key: "k".into() })
}

fn acquire(holder: u128, wait: u64) -> Request {
    let (holder, lease, wait) = (Holder(Uuid::from_u128(holder)), Duration::from_secs(3), Duration::from_secs(wait));
    Request::Lock("l".into(), LockOp::Acquire { holder, lease, wait })
}

fn value(text: &str) -> Option<Result<Reply>> {
    Some(Ok(Reply::Value(Some(text.into()))))
}

fn failure(mut pending: Pending) -> ErrorKind {
    pending.try_recv().unwrap().unwrap_err().kind()
}

impl Story {
    fn new(table: &Assignment) -> Self {
        Self::under(Policy::default(), table)
    }

    fn under(policy: Policy, table: &Assignment) -> Self {
        let conditions = Conditions {
            now: Moment::default(),
            wall: Duration::ZERO,
            timeline: timeline::Timeline { boot: 1, origin: 0 },
            leased: true,
            has_read_lease: true,
            replies_crowd: false,
            congested: false,
            has_subscribers: true,
            disk: DiskState::Sound,
            disk_lags: false,
            memory: Default::default(),
            room_for_copies: usize::MAX,
        };
        let replicas = (0..3).map(|_| Replica::new(PartitionId::of_text("k"), Default::default())).collect();
        let (in_flight, events, journals) = Default::default();
        let mut story = Self {
            replicas,
            in_flight,
            events,
            conditions,
            policy: policy.into(),
            settings: Settings::default(),
            quotas: Default::default(),
            journals,
        };
        story.learn(&[0, 1, 2], table);
        story.deliver();
        story
    }

    fn step<T>(&mut self, member: usize, step: impl FnOnce(&mut Replica, Conditions, &mut Vec<Output>) -> T) -> T {
        let mut out = Vec::new();
        let result = step(&mut self.replicas[member], self.conditions, &mut out);
        for output in out {
            match output {
                Output::Send(to, message) => self.in_flight.push_back((member, to.0 as usize, message)),
                Output::Respond(responder, result) => responder.respond(result),
                Output::Evicted(_) | Output::RoomWanted => {}
                Output::Publish(_, events) => self.events.extend(events.into_iter().map(|event| event.change)),
                Output::Record(record) => self.journals[member].0.push(record),
                Output::AmendmentWanted | Output::CopyWanted { .. } | Output::FlushWanted | Output::BaseWanted => {}
            }
        }
        result
    }

    fn learn(&mut self, members: &[usize], table: &Assignment) {
        for &member in members {
            let state = MemberState {
                session: Some(seat(member).session),
                policy: self.policy.clone(),
                journal_policy: self.policy.clone(),
                settings: self.settings.clone().into(),
                quotas: self.quotas[member].clone(),
                timeline_origin: Some(self.conditions.timeline.origin),
                ..MemberState::default()
            };
            self.step(member, |replica, now, out| replica.assign(table, &state, now, out));
            let primaries = Vec::from_iter(table.primary.map(|seat| seat.session.member));
            state.quotas.follow(Division::among(&primaries, MemberId(member as u64), 0, 0), state.settings);
        }
    }

    fn ask(&mut self, member: usize, request: Request) -> Pending {
        self.ask_with(member, request, None)
    }

    fn ask_with(&mut self, member: usize, request: Request, ticket: Option<Ticket>) -> Pending {
        let (responder, pending) = Pending::pair();
        let mut responder = Some(responder);
        let executed = self.step(member, |replica, now, out| {
            replica.execute(&request, ticket.as_ref(), request.wait(), || Box::new(responder.take().unwrap()), now, out)
        });
        if let Executed::Now(result) = executed {
            Box::new(responder.unwrap()).respond(result);
        }
        pending
    }

    fn deliver(&mut self) {
        while let Some((from, to, message)) = self.in_flight.pop_front() {
            self.step(to, |replica, now, out| replica.receive(MemberId(from as u64), message, now, out));
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.conditions.now = self.conditions.now + Duration::from_secs(seconds);
        (0..3).for_each(|member| self.step(member, Replica::tick));
    }

    fn begin_copy(&mut self, primary: usize) -> Chunk {
        let OutgoingCopy { seat, position, footprint, items, rest, replies, taken, .. } =
            self.replicas[primary].begin_copy(false, self.conditions.now).unwrap();
        let effects = items.into_effects(taken).chain(rest).collect();
        Chunk {
            partition: PartitionId::of_text("k"),
            seat,
            position,
            footprint,
            index: 0,
            effects,
            replies: Some(replies.into()),
        }
    }

    fn finish_copy(&mut self, primary: usize, chunk: Chunk) {
        let Chunk { seat, position, .. } = chunk;
        let follower = chunk.seat.session.member.0 as usize;
        let done = self.step(follower, |replica, now, out| replica.receive_chunk(chunk, None, now, out));
        self.step(primary, |replica, now, out| replica.end_copy(seat, position.epoch, done, now, out));
        self.deliver();
    }

    fn amendments(&self, primary: usize) -> Vec<Amendment> {
        self.replicas[primary].amendments(self.conditions.now).collect()
    }
}

#[test]
fn a_write_and_whatever_saw_it_wait_for_the_backup() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let (mut write, mut read) = (story.ask(0, put("a")), story.ask(0, get()));
    assert!(write.try_recv().is_err() && read.try_recv().is_err() && story.events.is_empty());
    story.deliver();
    assert_eq!(write.try_recv(), Ok(Ok(Reply::Done)));
    assert_eq!(read.try_recv().ok(), value("a"));
    assert_eq!(story.events.len(), 1);
}

#[test]
fn a_deposed_primary_cannot_get_a_write_past_its_backup() {
    let mut story = Story::new(&table(1, 0, &[1, 2], &[]));
    story.learn(&[1, 2], &table(2, 1, &[2], &[]));
    let mut write = story.ask(0, put("stale"));
    story.deliver();
    assert!(write.try_recv().is_err());
    story.learn(&[0], &table(2, 1, &[2], &[]));
    assert_eq!(failure(write), ErrorKind::OutcomeUnknown);
    assert_eq!(story.ask(1, get()).try_recv(), Ok(Ok(Reply::Value(None))));
}

#[test]
fn a_replica_tells_its_role_and_epoch() {
    let mut story = Story::new(&table(1, 0, &[1], &[2]));
    let roles = |story: &Story| Vec::from_iter(story.replicas.iter().map(Replica::role));
    assert_eq!(roles(&story), [Role::Primary(Epoch(1)), Role::Backup(Epoch(1)), Role::Joining(Epoch(1))]);
    story.learn(&[0, 1, 2], &table(2, 1, &[2], &[]));
    assert_eq!(roles(&story), [Role::Unseated, Role::Primary(Epoch(2)), Role::Backup(Epoch(2))]);
}

#[test]
fn a_primary_without_a_lease_refuses_even_to_read() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    story.conditions.leased = false;
    assert_eq!(failure(story.ask(0, get())), ErrorKind::Unavailable);
}

#[test]
fn a_write_lost_with_its_link_is_sent_again() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let mut write = story.ask(0, put("a"));
    story.in_flight.clear();
    story.wait(1);
    story.deliver();
    assert_eq!(write.try_recv(), Ok(Ok(Reply::Done)));
}

#[test]
fn a_new_primary_shows_an_inherited_write_only_once_its_backups_have_it() {
    let mut story = Story::new(&table(1, 0, &[1, 2], &[]));
    story.ask(0, put("half done"));
    story.in_flight.retain(|&(_, to, _)| to == 1);
    story.deliver();
    story.learn(&[1, 2], &table(2, 1, &[2], &[]));
    let mut read = story.ask(1, get());
    story.deliver();
    assert!(read.try_recv().is_err());
    let copy = story.begin_copy(1);
    story.finish_copy(1, copy);
    assert_eq!(read.try_recv().ok(), value("half done"));
    story.learn(&[2], &table(3, 2, &[], &[]));
    assert_eq!(story.ask(2, get()).try_recv().ok(), value("half done"));
}

#[test]
fn a_copy_catches_up_and_is_waited_for_before_its_admission_is_proposed() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    story.ask(0, put("before"));
    story.learn(&[0, 1], &table(1, 0, &[], &[1]));
    story.deliver();
    let copy = story.begin_copy(0);
    assert_eq!(story.ask(0, put("during")).try_recv(), Ok(Ok(Reply::Done)));
    assert_eq!(story.amendments(0), []);
    story.finish_copy(0, copy);
    assert_eq!(story.amendments(0), [Amendment::Admit { epoch: Epoch(1), seat: seat(1) }]);
    assert!(story.ask(0, put("after")).try_recv().is_err());
    story.in_flight.clear();
    story.learn(&[1], &table(2, 1, &[], &[]));
    assert_eq!(story.ask(1, get()).try_recv().ok(), value("during"));
}

#[test]
fn a_silent_backup_is_waited_for_until_its_eviction_commits() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let mut write = story.ask(0, put("a"));
    story.wait(6);
    assert_eq!(story.amendments(0), [Amendment::Evict { epoch: Epoch(1), seat: seat(1) }]);
    assert!(write.try_recv().is_err());
    story.learn(&[0], &table(1, 0, &[], &[]));
    assert_eq!(write.try_recv(), Ok(Ok(Reply::Done)));
}

#[test]
fn below_min_copies_writes_are_refused_and_reads_go_on() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    story.settings.min_copies = 2;
    story.learn(&[0], &table(1, 0, &[1], &[]));
    let caught = story.ask(0, put("a"));
    story.learn(&[0], &table(1, 0, &[], &[]));
    assert_eq!(failure(caught), ErrorKind::OutcomeUnknown);
    assert_eq!(failure(story.ask(0, put("b"))), ErrorKind::Unavailable);
    assert_eq!(story.ask(0, get()).try_recv().ok(), value("a"));
}

#[test]
fn a_primary_drains_before_it_hands_over_and_never_resumes() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let mut write = story.ask(0, put("a"));
    story.learn(&[0], &Assignment { successor: Some(seat(1).session), ..table(1, 0, &[1], &[]) });
    assert_eq!(story.amendments(0), []);
    story.deliver();
    assert_eq!(write.try_recv(), Ok(Ok(Reply::Done)));
    story.learn(&[0], &table(1, 0, &[1], &[]));
    assert_eq!(story.amendments(0), [Amendment::HandOver { epoch: Epoch(1) }]);
    assert_eq!(failure(story.ask(0, get())), ErrorKind::Unavailable);
}

#[test]
fn waiters_get_a_lock_in_turn_with_rising_tokens() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    let token = |pending: &mut Pending| match pending.try_recv() {
        Ok(Ok(Reply::Token(token))) => Some(token),
        _ => None,
    };
    let [mut first, mut second, mut third] =
        [(1, 0), (2, 60), (3, 5)].map(|(holder, wait)| story.ask(0, acquire(holder, wait)));
    let first = token(&mut first).unwrap();
    assert!(first.is_some() && token(&mut second).is_none());
    story.wait(3);
    assert!(token(&mut second).unwrap() > first);
    assert_eq!(token(&mut third), None);
    // The second waited long and does not renew, as if it had died.
    story.wait(1);
    assert!(token(&mut third).unwrap() > first);
    let mut impatient = story.ask(0, acquire(4, 0));
    assert_eq!(token(&mut impatient), Some(None));
}

#[test]
fn a_copy_from_before_a_loss_is_void() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    story.ask(0, put("old"));
    story.learn(&[0], &Assignment { origin: Epoch(2), ..table(2, 0, &[], &[]) });
    assert_eq!(story.ask(0, get()).try_recv(), Ok(Ok(Reply::Value(None))));
}

#[test]
fn a_request_in_a_wave_of_expiries_does_little_of_it_and_never_sees_its_own_key_late() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    let key = |number| filbert_protocol::Plain::I32(number).into();
    for number in 0..2000 {
        let set = MapOp::Set {
            key: key(number),
            value: "v".into(),
            by: Thread::NONE,
            ttl: Some(Duration::from_secs(1)),
            max_idle: None,
        };
        story.ask(0, Request::Map("m".into(), set));
    }
    story.events.clear();
    story.conditions.now = story.conditions.now + Duration::from_secs(1);
    let mut ask = |op| story.ask(0, Request::Map("m".into(), op)).try_recv();
    assert_eq!(ask(MapOp::Get { key: key(1999) }), Ok(Ok(Reply::Value(None))));
    assert_eq!(ask(MapOp::GetAll { keys: vec![key(1998), key(1997)] }), Ok(Ok(Reply::Entries(Vec::new()))));
    assert!((3..10).contains(&story.events.len()));
    while story.step(0, Replica::sweep) {}
    assert_eq!(story.events.len(), 2000);
}

#[test]
fn a_subscriber_gets_no_starting_point_while_an_unheard_write_may_be_undone() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let source = Structure { kind: filbert_protocol::Kind::Map, name: "m".into() };
    let count = |story: &Story| story.replicas[0].watermarks(std::slice::from_ref(&source)).map(|marks| marks[0].count);
    story.conditions.has_subscribers = false;
    story.ask(0, put("unheard"));
    story.conditions.has_subscribers = true;
    assert_eq!(count(&story), None);
    story.deliver();
    story.ask(0, put("heard"));
    assert_eq!(count(&story), Some(1));
    story.deliver();
    assert_eq!((count(&story), story.events.len()), (Some(2), 1));
}

#[test]
fn a_cleared_map_is_gone_at_once_and_each_copy_frees_it_by_steps() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let entries = (0..2000).map(|key| (filbert_protocol::Plain::I32(key).into(), "v".into())).collect();
    let [_, _, mut size] =
        [MapOp::PutAll { entries }, MapOp::Clear, MapOp::Size].map(|op| story.ask(0, Request::Map("m".into(), op)));
    story.deliver();
    assert_eq!(size.try_recv(), Ok(Ok(Reply::Count(0))));
    for member in [0, 1] {
        let steps = (0..100).take_while(|_| story.step(member, Replica::sweep)).count();
        assert!((2..100).contains(&steps), "{steps} steps");
    }
}

#[test]
fn a_copy_yields_to_requests_only_if_no_backup_is_missing() {
    for (backups, yields) in [(&[1][..], true), (&[], false)] {
        let target = vec![seat(0).session, seat(2).session];
        let mut story = Story::new(&Assignment { target, ..table(1, 0, backups, &[2]) });
        let should_yield = |story: &mut Story| story.step(0, |replica, now, _| replica.copy_should_yield(seat(2), now));
        assert!(!should_yield(&mut story));
        story.ask(0, get());
        assert_eq!(should_yield(&mut story), yields);
    }
}

#[test]
fn one_take_lets_in_a_waiting_offer_and_skips_a_caller_who_has_gone() {
    let (mut story, wait) = (Story::new(&table(1, 0, &[1], &[])), Duration::from_secs(9));
    let mut ask = |op| story.ask(0, Request::Queue("q".into(), op));
    ask(QueueOp::SetCapacity { capacity: 1 });
    let [_, gone, mut last] = ["a", "b", "c"].map(|item| ask(QueueOp::Offer { item: item.into(), wait }));
    drop(gone);
    let mut taken = [(); 2].map(|()| ask(QueueOp::Poll { wait }));
    story.deliver();
    assert_eq!(taken.each_mut().map(|reply| reply.try_recv().ok()), [value("a"), value("c")]);
    assert_eq!(last.try_recv(), Ok(Ok(Reply::Flag(true))));
}

#[test]
fn to_destroy_a_queue_ends_the_takes_on_it_alone() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let take = |name: &str| Request::Queue(name.into(), QueueOp::Poll { wait: Duration::from_secs(9) });
    let [ended, other] = ["q", "other"].map(|name| story.ask(0, take(name)));
    let structure = Structure { kind: filbert_protocol::Kind::Queue, name: "q".into() };
    drop(story.ask(0, Request::Upkeep(PartitionId::of_text("k"), UpkeepOp::Destroy { structure })));
    assert_eq!((failure(ended), other.is_empty()), (ErrorKind::Destroyed, true));
}
