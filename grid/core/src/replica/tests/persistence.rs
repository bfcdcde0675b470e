//! The same stories, with the disks in the test's hands too.

use filbert_protocol::{Data, FencedLockOp, Plain, TenancyId, TenancyOp, Tenant, codec};

use super::*;
use crate::{
    cluster::{Fidelity, Position},
    reconcile::Key,
    replica::{
        contents::{Contents, Reuse},
        difference::HashedItems,
        record::Recovery,
        timeline::Timeline,
    },
    settings::persistence::{Mode, Rules},
};

/// The map `m` has this mode, and nothing else persists.
fn policy(mode: Mode) -> Policy {
    Policy::of([&Rules { default: Mode::None, patterns: [("m".into(), mode)].into() }])
}

fn set(map: &str, key: i32, value: &str, ttl: Option<u64>) -> Request {
    let (key, ttl) = (Plain::I32(key).into(), ttl.map(Duration::from_secs));
    Request::Map(map.into(), MapOp::Set { key, value: value.into(), by: Thread::NONE, ttl, max_idle: None })
}

impl Story {
    fn flush(&mut self, member: usize) {
        let (records, saved) = &mut self.journals[member];
        let new = records.len() - std::mem::replace(saved, records.len());
        self.step(member, |replica, now, out| replica.on_saved(new as u64, now, out));
        self.deliver();
    }

    fn write(&mut self, request: Request) {
        let mut reply = self.ask(0, request);
        self.deliver();
        (0..3).for_each(|member| self.flush(member));
        assert!(matches!(reply.try_recv(), Ok(Ok(_))));
    }

    fn record_afresh(&mut self, member: usize, meanwhile: impl FnOnce(&mut Self)) {
        let (base, effects) = self.step(member, |replica, now, out| replica.contents.begin_base(now, out));
        let whole = effects.collect();
        meanwhile(self);
        assert!(self.step(member, |replica, _, out| replica.contents.extend_base(base, whole, true, out)));
    }

    /// What the member would find if it lost all that is not synced, and started now.
    fn on_disk(&self, member: usize) -> Contents {
        let mut recovery = Recovery::new(self.conditions.now, self.conditions.timeline.boot);
        let (records, saved) = &self.journals[member];
        let first = PartitionId::all().next().unwrap();
        records[..*saved].iter().for_each(|record| recovery.record(first, &codec::encode(record)).unwrap());
        recovery.into_contents().next().unwrap()
    }

    /// Starts member 0 from its disk, and has its copy revived in this epoch.
    fn revive(&mut self, epoch: u32) {
        self.replicas[0] = Replica::new(PartitionId::of_text("k"), self.on_disk(0));
        let (records, saved) = &mut self.journals[0];
        records.truncate(*saved);
        self.learn(&[0], &Assignment { revival: Epoch(epoch), ..table(epoch, 0, &[], &[]) });
    }

    /// The machine boots at this wall time.
    fn reboot(&mut self, wall_seconds: u64) {
        self.conditions.now = Moment::default();
        self.conditions.timeline = Timeline { boot: self.conditions.timeline.boot + 1, origin: wall_seconds * 1000 };
    }

    fn values_on_disk(&self, member: usize) -> Vec<Data> {
        values(&self.on_disk(member), self.conditions.now)
    }
}

/// Of the maps `m` and `volatile`, without those that have expired.
fn values(contents: &Contents, now: Moment) -> Vec<Data> {
    let context = crate::structures::Context {
        now,
        wall: Duration::ZERO,
        token: Position::default().token(),
        settings: &Settings::default(),
    };
    let view = |(map, key): (&str, i32)| {
        let request = Request::Map(map.into(), MapOp::View { key: Plain::I32(key).into() });
        let Ok(Reply::View(view)) = contents.structures.plan(&request, context).reply else { unreachable!() };
        view.filter(|view| view.expires != Some(Duration::ZERO)).map(|view| view.value)
    };
    ["m", "volatile"].into_iter().flat_map(|map| (0..9).map(move |key| (map, key))).filter_map(view).collect()
}

#[test]
fn a_sync_write_waits_for_both_disks_and_an_async_one_only_for_disks_that_lag() {
    for (mode, lags, waits) in [(Mode::Sync, false, true), (Mode::Async, false, false), (Mode::Async, true, true)] {
        for order in [[0, 1], [1, 0]] {
            let mut story = Story::under(policy(mode), &table(1, 0, &[1], &[]));
            story.conditions.disk_lags = lags;
            let (write, read) = (story.ask(0, put("a")), story.ask(0, get()));
            story.deliver();
            story.flush(order[0]);
            assert_eq!([write.is_empty(), read.is_empty()], [waits; 2]);
            story.flush(order[1]);
            assert!(!write.is_empty() && !read.is_empty());
        }
    }
}

#[test]
fn a_disk_has_what_persists_and_its_ttls_have_run_on() {
    let mut story = Story::under(policy(Mode::Sync), &table(1, 0, &[1], &[]));
    story.conditions.now = Moment(Duration::from_secs(1000));
    story.write(set("m", 1, "lasting", None));
    story.write(set("m", 2, "in a base", Some(60)));
    story.write(set("volatile", 1, "gone", None));
    story.record_afresh(0, |story| story.write(set("m", 3, "meanwhile", Some(60))));
    story.flush(0);
    for member in [0, 1] {
        story.conditions.now = Moment(Duration::from_secs(1059));
        assert_eq!(story.values_on_disk(member), ["lasting", "in a base", "meanwhile"].map(Data::from));
        story.conditions.now = Moment(Duration::from_secs(1060));
        assert_eq!(story.values_on_disk(member), [Data::from("lasting")]);
    }
}

#[test]
fn ttls_run_on_through_reboots_by_the_wall_clock_as_it_was_last_corrected() {
    let mut story = Story::under(policy(Mode::Sync), &table(1, 0, &[], &[]));
    let left = |story: &mut Story| {
        let view = story.ask(0, Request::Map("m".into(), MapOp::View { key: Plain::I32(1).into() })).try_recv();
        let Ok(Ok(Reply::View(Some(view)))) = view else { panic!("{view:?}") };
        view.expires.unwrap().as_secs()
    };
    story.write(set("m", 1, "brief", Some(600)));
    // The clock was an hour slow, and is put right.
    story.conditions.timeline.origin = 3_600_000;
    story.step(0, Replica::sweep);
    story.flush(0);

    story.reboot(3700);
    story.revive(2);
    assert_eq!(left(&mut story), 500);
    story.flush(0);

    // A compaction of a copy that waits to be revived keeps its timeline.
    story.reboot(3800);
    story.replicas[0] = Replica::new(PartitionId::of_text("k"), story.on_disk(0));
    story.journals[0] = Default::default();
    story.record_afresh(0, |_| {});
    story.flush(0);
    story.revive(3);
    assert_eq!(left(&mut story), 400);
    story.flush(0);

    // With no reboot, the wall clock has no say.
    story.conditions.now = Moment(Duration::from_secs(100));
    story.conditions.timeline.origin = 99_000_000;
    story.revive(4);
    assert_eq!(left(&mut story), 300);
}

impl Story {
    fn reply(&mut self, request: Request) -> Result<Reply> {
        let mut reply = self.ask(0, request);
        // Only if the reply waits for it, so that what does not is lost at a restart.
        if reply.is_empty() {
            self.flush(0);
        }
        reply.try_recv().unwrap()
    }

    fn open_tenancy(&mut self) -> TenancyId {
        let reply = self.reply(Request::Tenancy("g".into(), TenancyOp::Open { client: "c".into() }));
        let Ok(Reply::Tenancy(id, ..)) = reply else { panic!("{reply:?}") };
        id
    }

    fn locks(&mut self, tenancy: TenancyId, name: &str) -> bool {
        let invocation = Uuid::from_u128(self.replicas[0].contents.position.token().0.into());
        let op = FencedLockOp::Lock { by: Tenant { tenancy, thread: 1, invocation }, wait: Duration::ZERO };
        self.reply(Request::FencedLock(name.into(), op)).unwrap() != Reply::Token(None)
    }

    fn renews(&mut self, tenancy: TenancyId) -> bool {
        self.reply(Request::Tenancy("g".into(), TenancyOp::Renew { tenancy })).is_ok()
    }
}

#[test]
fn a_tenancy_outlasts_a_restart_only_with_all_that_it_held() {
    let holdings: [&[&str]; 4] = [&["m"], &["volatile"], &["m", "volatile"], &["volatile", "m"]];
    for (held, is_compacted) in holdings.into_iter().flat_map(|held| [(held, false), (held, true)]) {
        let mut story = Story::under(policy(Mode::Async), &table(1, 0, &[], &[]));
        let holder = story.open_tenancy();
        assert!(held.iter().all(|name| story.locks(holder, name)));
        if is_compacted {
            story.record_afresh(0, |_| {});
            story.flush(0);
        }
        story.revive(2);
        assert_eq!(story.renews(holder), held == ["m"], "{held:?}");
        let rival = story.open_tenancy();
        assert!(story.locks(rival, "volatile"));
        assert_eq!(story.locks(rival, "m"), !held.contains(&"m"), "its holder may not know yet");
        story.wait(31);
        let last = story.open_tenancy();
        assert!(story.locks(last, "m"));
    }
}

#[test]
fn a_full_disk_takes_no_lock_from_its_holder_and_gets_nothing_of_those_that_do_not_persist() {
    let mut story = Story::under(policy(Mode::Sync), &table(1, 0, &[], &[]));
    let (holder, lease) = (Holder(Uuid::from_u128(1)), Duration::from_secs(10));
    let own = |op| Request::Lock("m".into(), op);
    let tenancy = story.open_tenancy();
    assert!(story.locks(tenancy, "m"));
    story.reply(own(LockOp::Acquire { holder, lease, wait: Duration::ZERO })).unwrap();

    story.conditions.disk = DiskState::Full;
    let recorded = story.journals[0].0.len();
    for _ in 0..10 {
        story.wait(5);
        assert!(story.renews(tenancy));
        assert_eq!(story.reply(own(LockOp::Renew { holder, token: None, lease })), Ok(Reply::Flag(true)));
        let passing = story.open_tenancy();
        assert!(story.locks(passing, "volatile"));
        story.reply(Request::Tenancy("g".into(), TenancyOp::Close { tenancy: passing })).unwrap();
    }
    assert_eq!(story.journals[0].0.len(), recorded);
    assert_eq!(story.reply(own(LockOp::Release { holder, token: None })), Ok(Reply::Flag(true)));
    assert_eq!(story.reply(Request::Tenancy("g".into(), TenancyOp::Close { tenancy })), Ok(Reply::Flag(true)));
}

#[test]
fn an_idle_timer_begins_again_at_a_revival_only_if_a_full_disk_may_have_missed_a_read() {
    for (disk, is_compacted) in [(DiskState::Sound, false), (DiskState::Full, false), (DiskState::Full, true)] {
        let mut story = Story::under(policy(Mode::Async), &table(1, 0, &[], &[]));
        let max_idle = Some(Duration::from_secs(60));
        let set = MapOp::Set { key: Plain::I32(1).into(), value: "read".into(), by: Thread::NONE, ttl: None, max_idle };
        story.write(Request::Map("m".into(), set));
        story.conditions.disk = disk;
        let recorded = story.journals[0].0.len();
        for _ in 0..3 {
            story.wait(50);
            story.write(Request::Map("m".into(), MapOp::Get { key: Plain::I32(1).into() }));
        }
        assert_eq!(story.journals[0].0.len() - recorded, if disk == DiskState::Full { 1 } else { 3 });
        story.conditions.disk = DiskState::Sound;
        story.wait(50);
        if is_compacted {
            story.replicas[0] = Replica::new(PartitionId::of_text("k"), story.on_disk(0));
            story.journals[0] = Default::default();
            story.record_afresh(0, |_| {});
            story.flush(0);
        }
        story.revive(2);
        let is_alive_after = |seconds| {
            !values(&story.replicas[0].contents, story.conditions.now + Duration::from_secs(seconds)).is_empty()
        };
        assert_eq!([9, 59, 60].map(is_alive_after), [true, disk == DiskState::Full, false]);
    }
}

#[test]
fn a_write_to_what_has_just_become_persistent_waits_for_all_of_it() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    story.write(set("m", 1, "old", None));
    story.policy = policy(Mode::Sync).into();
    story.learn(&[0], &table(1, 0, &[], &[]));
    let before = story.ask(0, set("m", 2, "before", None));
    story.record_afresh(0, |story| {
        let during = story.ask(0, set("m", 3, "during", None));
        story.flush(0);
        assert!(before.is_empty() && during.is_empty() && story.values_on_disk(0).is_empty());
    });
    story.flush(0);
    assert!(!before.is_empty());
    assert_eq!(story.values_on_disk(0), ["old", "before", "during"].map(Data::from));
}

#[test]
fn a_full_disk_on_either_copy_refuses_only_persistent_writes_until_it_has_room() {
    let mut story = Story::under(policy(Mode::Sync), &table(1, 0, &[1], &[]));
    drop(story.ask(0, put("a")));
    story.conditions.disk = DiskState::Full;
    story.deliver();
    assert_eq!(failure(story.ask(0, put("b"))), ErrorKind::Unavailable);
    [0, 1].into_iter().for_each(|member| story.flush(member));
    story.conditions.disk = DiskState::Sound;
    assert_eq!(failure(story.ask(0, put("b"))), ErrorKind::Unavailable, "the backup's was full when last heard of");
    assert_eq!(story.ask(0, get()).try_recv().ok(), value("a"));
    story.wait(1);
    story.deliver();
    story.write(put("b"));
}

#[test]
fn a_primary_whose_disk_is_failing_resigns() {
    let mut story = Story::under(policy(Mode::Sync), &table(1, 0, &[1], &[]));
    let write = story.ask(0, put("a"));
    story.conditions.disk = DiskState::Failing;
    story.wait(1);
    assert_eq!(failure(write), ErrorKind::OutcomeUnknown);
    assert_eq!(story.amendments(0), [Amendment::Resign { epoch: Epoch(1) }]);
}

#[test]
fn a_copy_from_disk_never_follows_the_log_and_gets_only_what_differs() {
    let mut story = Story::under(policy(Mode::Sync), &table(1, 0, &[1], &[]));
    for request in [set("volatile", 1, "v", None), set("m", 1, "same", Some(60)), set("m", 2, "renewed", Some(60))] {
        story.write(request);
    }
    story.write(set("m", 3, "deleted", None));
    story.replicas[1] = Replica::new(PartitionId::of_text("k"), story.on_disk(1));
    assert_eq!(story.replicas[1].contents.position, story.replicas[0].contents.position);
    story.learn(&[0], &table(1, 0, &[], &[]));
    story.learn(&[0, 1], &table(1, 0, &[], &[1]));
    story.deliver();
    assert_eq!(story.amendments(0), [], "it lacks what does not persist");

    for key in [2, 3] {
        story.write(Request::Map("m".into(), MapOp::Delete { key: Plain::I32(key).into(), by: Thread::NONE }));
    }
    story.write(set("m", 2, "renewed", Some(60)));
    let now = story.conditions.now;
    let OutgoingCopy { seat, position, items, rest, .. } = story.replicas[0].begin_copy(false, now).unwrap();
    let [ours, theirs] =
        [items, story.replicas[1].structures().items()].map(|items| HashedItems::new(Key([1, 2]), items));
    let difference = ours.difference_from(theirs.symbols.clone());
    assert_eq!((difference.ours.len(), difference.theirs.len()), (2, 2));
    let reuse = Reuse { of: story.replicas[1].contents.holding(), removals: theirs.removals(difference.theirs).into() };
    let effects = ours.additions(difference.ours, now).into_iter().chain(rest).collect();
    let chunk = Chunk {
        partition: PartitionId::of_text("k"),
        seat,
        position,
        footprint: 0,
        index: 0,
        effects,
        replies: Some(Box::default()),
    };
    assert!(story.step(1, |replica, now, out| replica.receive_chunk(chunk, Some(reuse), now, out)));

    assert_eq!(story.replicas[1].structures().singly(now), story.replicas[0].structures().singly(now));
    assert_eq!(story.values_on_disk(1), ["same", "renewed", "deleted"].map(Data::from));
    story.flush(1);
    assert_eq!(story.values_on_disk(1), ["same", "renewed"].map(Data::from));
    assert_eq!(story.on_disk(1).holding().fidelity, Fidelity::Partial);
}
