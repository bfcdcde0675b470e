//! What a partition does at a limit.

use filbert_protocol::{Data, KeyLockOp, Kind, MultiMapOp};

use super::*;
use crate::memory::{Eviction, Pressure};

fn key(number: usize) -> Data {
    format!("{number:06}").as_str().into()
}

fn set(map: &str, number: usize, bytes: usize) -> Request {
    let (key, value) = (key(number), ".".repeat(bytes).as_str().into());
    Request::Map(map.into(), MapOp::Set { key, value, by: Thread::NONE, ttl: None, max_idle: None })
}

impl Story {
    fn configured(change: impl FnOnce(&mut Settings)) -> Self {
        let table = table(1, 0, &[1], &[]);
        let mut story = Self::new(&table);
        change(&mut story.settings);
        story.learn(&[0, 1, 2], &table);
        story
    }

    fn call(&mut self, request: &Request) -> Result<Reply> {
        let (responder, mut pending) = Pending::pair();
        let executed = self.step(0, |replica, now, out| {
            replica.execute(request, None, Duration::ZERO, || Box::new(responder), now, out)
        });
        self.deliver();
        if let Executed::Now(result) = executed { result } else { pending.try_recv().unwrap() }
    }

    fn has(&mut self, number: usize) -> bool {
        self.call(&Request::Map("m".into(), MapOp::ContainsKey { key: key(number) })) == Ok(Reply::Flag(true))
    }

    fn size(&mut self) -> Result<Reply> {
        self.call(&Request::Map("m".into(), MapOp::Size))
    }

    fn assert_in_step(&self) {
        let copy = |member: usize| self.replicas[member].structures().singly(self.conditions.now);
        assert!(copy(0) == copy(1));
    }
}

#[test]
fn a_full_member_refuses_growth_and_nothing_else() {
    let mut story = Story::configured(|_| {});
    (0..3).for_each(|number| _ = story.call(&set("m", number, 100)).unwrap());
    story.conditions.memory = Pressure::Full;
    let offer = Request::Queue("q".into(), QueueOp::Offer { item: key(0), wait: Duration::ZERO });
    for growing in [set("m", 3, 1), set("m", 0, 101), offer, acquire(1, 0)] {
        assert_eq!(story.call(&growing).unwrap_err().kind(), ErrorKind::Full, "{growing:?}");
    }
    assert_eq!(story.call(&set("m", 0, 100)), Ok(Reply::Done));
    let delete = Request::Map("m".into(), MapOp::Delete { key: key(1), by: Thread::NONE });
    assert_eq!((story.call(&delete), story.size()), (Ok(Reply::Flag(true)), Ok(Reply::Count(2))));

    // The backup said that it was full, and nothing but a probe can take that back.
    story.conditions.memory = Pressure::Low;
    assert_eq!(story.call(&set("m", 3, 1)).unwrap_err().kind(), ErrorKind::Full);
    story.conditions.now = story.conditions.now + Duration::from_secs(1);
    story.step(0, Replica::tick);
    story.deliver();
    assert_eq!(story.call(&set("m", 3, 1)), Ok(Reply::Done));
}

#[test]
fn the_keys_in_use_outlast_ten_times_as_many_others_as_fit() {
    for eviction in [Eviction::Lru, Eviction::Lfu] {
        let mut story = Story::configured(|it| (it.eviction.default, it.max_entries.default) = (eviction, 500));
        for number in 0..5000 {
            story.call(&set("m", number, 10)).unwrap();
            story.has(number % 50);
        }
        assert_eq!(story.size(), Ok(Reply::Count(500)));
        let kept = (0..50).filter(|&number| story.has(number)).count();
        assert!(kept >= 49, "{eviction:?} kept {kept}");
        assert_eq!(story.events.iter().filter(|event| matches!(event, Change::Evicted { .. })).count(), 4500);
        story.assert_in_step();
    }
}

#[test]
fn a_cache_gives_way_to_other_structures_but_keeps_its_locked_keys() {
    let mut story = Story::configured(|settings| settings.eviction.set(Some("m"), Eviction::Lru));
    (0..10).for_each(|number| _ = story.call(&set("m", number, 100)).unwrap());
    let lock = KeyLockOp::Lock { key: key(4), by: Thread::NONE, lease: None, wait: Duration::ZERO, reference: 0 };
    story.call(&Request::KeyLock(Structure::new(Kind::Map, &"m".into()), lock)).unwrap();
    story.conditions.memory = Pressure::Full;
    assert_eq!((0..20).filter(|&number| story.call(&set("kept", number, 100)).is_ok()).count(), 9);
    assert!(story.has(4));
    story.assert_in_step();
}

#[test]
fn a_maps_limit_refuses_or_is_worked_down_to() {
    let mut story = Story::configured(|settings| settings.max_bytes.default = 10_000);
    let refusal = (0..).find_map(|number| story.call(&set("m", number, 84)).err()).unwrap();
    assert_eq!((refusal.to_string(), story.size()), ("map `m` is at its `max-bytes`".into(), Ok(Reply::Count(100))));

    (story.settings.eviction.default, story.settings.max_entries.default) = (Eviction::Lru, 3);
    story.learn(&[0], &table(1, 0, &[1], &[]));
    while let Some((map, surplus)) = story.quotas[0].take_surpluses(Default::default()).pop() {
        story.step(0, |replica, now, out| replica.trim(&map, surplus, now, out));
        story.deliver();
    }
    assert_eq!(story.size(), Ok(Reply::Count(3)));
    story.assert_in_step();
}

#[test]
fn a_follower_that_is_far_behind_is_sent_the_log_at_its_own_pace_and_holds_up_no_write() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    (0..40).for_each(|number| _ = story.call(&set("m", number, 1 << 20)).unwrap());
    story.learn(&[0, 2], &table(1, 0, &[1], &[2]));
    story.deliver();
    let copy = story.begin_copy(0);
    // More than a log holds otherwise.
    (0..40).for_each(|number| _ = story.call(&set("m", number, 1 << 20)).unwrap());
    let Chunk { seat, position, .. } = copy;
    assert!(story.step(2, |replica, now, out| replica.receive_chunk(copy, None, now, out)));
    story.step(0, |replica, now, out| replica.end_copy(seat, position.epoch, true, now, out));
    assert_eq!(std::mem::take(&mut story.in_flight).len(), 4);
    assert_eq!((story.call(&set("m", 0, 1)), story.amendments(0)), (Ok(Reply::Done), Vec::new()));

    story.wait(1);
    story.deliver();
    assert_eq!(story.amendments(0), [Amendment::Admit { epoch: position.epoch, seat }]);
    assert_eq!(story.replicas[2].contents.position, story.replicas[0].contents.position);
}

#[test]
fn a_bulk_removal_is_one_small_effect() {
    let mut story = Story::configured(|_| {});
    let values = Vec::from_iter((0..10_000).map(key));
    let multimap = |op| Request::MultiMap("mm".into(), op);
    let queue = |op| Request::Queue("q".into(), op);
    story.call(&multimap(MultiMapOp::PutAll { entries: vec![(key(0), values.clone())] })).unwrap();
    story.call(&queue(QueueOp::AddAll { items: values.clone() })).unwrap();
    let removals = [
        multimap(MultiMapOp::DeleteKey { key: key(0), by: Thread::NONE }),
        queue(QueueOp::RemoveAll { items: values.iter().step_by(2).cloned().collect() }),
    ];
    for removal in removals {
        story.ask(0, removal);
        assert!(matches!(story.in_flight.front(), Some((.., Message::Write(write))) if write.effects.len() == 1));
        story.deliver();
    }
    assert_eq!(story.call(&multimap(MultiMapOp::Size)), Ok(Reply::Count(0)));
    assert_eq!(story.call(&queue(QueueOp::Items)), Ok(Reply::Values(values.into_iter().skip(1).step_by(2).collect())));
    story.assert_in_step();
}
