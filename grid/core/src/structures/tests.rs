use std::time::Duration;

use filbert_protocol::{Structure as StructureId, codec, *};
use filbert_query::{Plan as QueryPlan, Schemas};

use super::{Context, Effect, Plan, Search, Structures, Uuid, WantedIndex, page, sequence};

/// One copy, with the clock in the test's hands.
#[derive(Default)]
pub(super) struct TestCopy {
    pub structures: Structures,
    now: Moment,
    writes: u64,
}

impl TestCopy {
    pub(super) fn plan(&self, request: &Request) -> Plan<Effect> {
        self.structures.plan(
            request,
            Context {
                settings: &Default::default(),
                now: self.now,
                wall: self.now.0,
                token: FencingToken(self.writes + 1),
            },
        )
    }

    pub(super) fn ask(&mut self, request: Request) -> Result<Reply, ErrorKind> {
        let plan = self.plan(&request);
        self.apply(plan.effects);
        plan.reply.map_err(|error| error.kind())
    }

    pub(super) fn apply(&mut self, effects: impl IntoIterator<Item = Effect>) {
        self.writes += 1;
        for effect in effects {
            self.structures.apply(&codec::decode(&codec::encode(&effect)).unwrap(), self.now, None);
        }
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.apply(self.structures.expired(self.now, usize::MAX));
    }

    fn contents(&self) -> Vec<Effect> {
        self.structures.singly(self.now)
    }

    fn open_tenancy(&mut self) -> TenancyId {
        match self.ask(Request::Tenancy(name(), TenancyOp::Open { client: String::new() })) {
            Ok(Reply::Tenancy(id, ..)) => id,
            other => panic!("{other:?}"),
        }
    }
}

pub(super) fn name() -> Name {
    "n".into()
}

fn number(number: i32) -> Data {
    Plain::I32(number).into()
}

fn thread(id: i64) -> Thread {
    Thread { client: Uuid::from_u128(7), id }
}

fn tenant(tenancy: TenancyId, invocation: u128) -> Tenant {
    Tenant { tenancy, thread: 1, invocation: Uuid::from_u128(invocation) }
}

fn set(key: i32, value: i32, ttl: Option<u64>, max_idle: Option<u64>) -> Request {
    let [ttl, max_idle] = [ttl, max_idle].map(|seconds| seconds.map(Duration::from_secs));
    Request::Map(name(), MapOp::Set { key: number(key), value: number(value), by: thread(1), ttl, max_idle })
}

fn key_lock(op: KeyLockOp) -> Request {
    Request::KeyLock(StructureId::new(Kind::Map, &name()), op)
}

fn lock_key(key: i32, by: i64, lease: Option<u64>, reference: i64) -> Request {
    let lease = lease.map(Duration::from_secs);
    key_lock(KeyLockOp::Lock { key: number(key), by: thread(by), lease, wait: Duration::ZERO, reference })
}

fn any_request(rng: &mut fastrand::Rng, tenancies: &[TenancyId]) -> Request {
    let (small, wait) = (rng.i32(-1..6), Duration::ZERO);
    let (key, item, by) = (number(rng.i32(0..6)), number(rng.i32(0..6)), thread(rng.i64(1..3)));
    let items = Vec::from_iter((0..rng.usize(..4)).map(|_| number(rng.i32(0..6))));
    let tenant = tenant(*rng.choice(tenancies).unwrap(), rng.u128(..400));
    match rng.u32(..31) {
        0..3 => set(rng.i32(0..6), small, rng.bool().then_some(5), rng.bool().then_some(3)),
        3 => Request::Map(name(), MapOp::Get { key }),
        4 => Request::Map(name(), rng.choice([MapOp::Clear, MapOp::View { key }]).unwrap()),
        5 => lock_key(rng.i32(0..6), rng.i64(1..3), rng.bool().then_some(4), rng.i64(0..3)),
        6 => key_lock(KeyLockOp::Unlock { key, by, reference: 0 }),
        7 => Request::MultiMap(name(), MultiMapOp::Put { key, value: item, by }),
        8 => Request::MultiMap(name(), MultiMapOp::RemoveKey { key, by }),
        9 => Request::Set(name(), SetOp::AddAll { items }),
        10 => Request::Queue(name(), QueueOp::AddAll { items }),
        11 => {
            Request::Queue(name(), rng.choice([QueueOp::Poll { wait }, QueueOp::SetCapacity { capacity: 9 }]).unwrap())
        }
        12 => Request::List(name(), ListOp::InsertAll { index: small, items }),
        13 => Request::List(name(), ListOp::RemoveAll { items }),
        14 => Request::Ring(name(), RingOp::AddAll { items, overflow: 0 }),
        15 => {
            Request::Ring(name(), rng.choice([RingOp::SetCapacity { capacity: small as u32 }, RingOp::Tail]).unwrap())
        }
        16 => Request::Counter(name(), CounterOp::Add { delta: i64::MAX, before: true }),
        17 => Request::Ids(name(), IdsOp::Take { count: small as u32 }),
        18 => Request::Long(name(), LongOp::AddAndGet { delta: small.into() }),
        19 => Request::Reference(name(), ReferenceOp::Set { value: rng.bool().then_some(item), answer_old: true }),
        20 => Request::FencedLock(name(), FencedLockOp::Lock { by: tenant, wait }),
        21 => Request::FencedLock(name(), FencedLockOp::Unlock { by: tenant }),
        22 => Request::Semaphore(name(), SemaphoreOp::Change { by: tenant, permits: small }),
        23 => Request::Semaphore(name(), SemaphoreOp::Acquire { by: tenant, permits: small, wait_millis: 0 }),
        24 => Request::Semaphore(name(), SemaphoreOp::Release { by: tenant, permits: small }),
        25 => Request::Latch(name(), LatchOp::TrySetCount { count: small }),
        26 => Request::Latch(name(), LatchOp::CountDown { invocation: tenant.invocation, round: small }),
        27 => Request::Tenancy(name(), TenancyOp::Close { tenancy: tenant.tenancy }),
        28 => Request::Estimator(name(), EstimatorOp::Add { hash: rng.i64(..) }),
        29 => Request::Estimator(name(), EstimatorOp::Estimate),
        _ => Request::Lock(
            name(),
            LockOp::Acquire { holder: Holder(tenant.invocation), lease: Duration::from_secs(2), wait },
        ),
    }
}

#[test]
fn a_copy_from_a_snapshot_answers_as_the_original_does() {
    for mut rng in (0..30).map(fastrand::Rng::with_seed) {
        let mut original = TestCopy::default();
        let tenancies = Vec::from_iter((0..8).map(|_| original.open_tenancy()));
        (0..150).for_each(|_| _ = original.ask(any_request(&mut rng, &tenancies)));
        let mut copy = TestCopy { now: original.now, writes: original.writes - 1, ..TestCopy::default() };
        copy.apply(original.structures.snapshot(original.now));
        for step in 0..400 {
            let request = any_request(&mut rng, &tenancies);
            assert_eq!(copy.ask(request.clone()), original.ask(request.clone()), "{request:?}");
            if step % 10 == 0 {
                [&mut copy, &mut original].into_iter().for_each(|it| it.wait(1));
            }
        }
        assert_eq!(copy.contents(), original.contents());
    }
}

#[test]
fn a_restore_takes_no_id_generator_back() {
    let take = |copy: &mut TestCopy| copy.ask(Request::Ids(name(), IdsOp::Take { count: 10 }));
    let mut copy = TestCopy::default();
    assert_eq!(take(&mut copy), Ok(Reply::Ids(0, 10)));
    let backup = page::encode(copy.structures.backup(copy.now).collect());
    assert_eq!(take(&mut copy), Ok(Reply::Ids(10, 10)));
    for (page, next) in [(Some(backup), 20), (None, 30)] {
        let restore =
            BackupOp::Write { partition: PartitionId::of_text(""), is_first: true, age: Duration::ZERO, page };
        copy.ask(Request::Backup(restore)).unwrap();
        assert_eq!(take(&mut copy), Ok(Reply::Ids(next, 10)));
    }
}

#[test]
fn a_read_puts_off_an_idle_entrys_end_but_not_past_its_ttl() {
    let (mut copy, get) = (TestCopy::default(), || Request::Map(name(), MapOp::Get { key: number(1) }));
    copy.ask(set(1, 1, Some(1), None)).unwrap();
    copy.ask(set(1, 2, Some(7), Some(3))).unwrap();
    copy.ask(set(2, 2, None, Some(3))).unwrap();
    for _ in 0..3 {
        copy.wait(2);
        assert_eq!(copy.ask(get()), Ok(Reply::Value(Some(number(2)))));
    }
    assert_eq!(copy.ask(Request::Map(name(), MapOp::Size)), Ok(Reply::Count(1)));
    copy.wait(1);
    assert_eq!(copy.ask(get()), Ok(Reply::Value(None)));
}

#[test]
fn a_key_lock_counts_its_holders_requests_once_each_and_bars_the_others() {
    let (mut copy, unlock) = (TestCopy::default(), |by, reference| {
        key_lock(KeyLockOp::Unlock { key: number(1), by: thread(by), reference })
    });
    copy.ask(set(1, 1, None, None)).unwrap();
    for reference in [1, 1, 0, 0] {
        assert_eq!(copy.ask(lock_key(1, 2, None, reference)), Ok(Reply::Flag(true)));
    }
    assert_eq!(copy.ask(unlock(1, 5)), Err(ErrorKind::NotHolder));
    for reference in [2, 2, 3] {
        assert_eq!(copy.ask(unlock(2, reference)), Ok(Reply::Done));
        assert_eq!(copy.ask(set(1, 2, None, None)), Ok(Reply::KeyIsLocked));
    }
    assert_eq!(copy.ask(Request::Map(name(), MapOp::Clear)), Ok(Reply::Count(0)));
    let clients = Vec::from_iter(copy.structures.key_holders());
    copy.ask(Request::Upkeep(PartitionId::of_text(""), UpkeepOp::FreeKeys { clients })).unwrap();
    assert_eq!(copy.ask(set(1, 2, None, None)), Ok(Reply::Done));
}

#[test]
fn a_tenancy_that_runs_out_frees_what_it_held_and_a_repeat_takes_nothing_twice() {
    let mut copy = TestCopy::default();
    let (dying, living, wait) = (copy.open_tenancy(), copy.open_tenancy(), Duration::ZERO);
    let lock = |by| Request::FencedLock(name(), FencedLockOp::Lock { by, wait });
    let free = || Request::Semaphore(name(), SemaphoreOp::Available);
    copy.ask(Request::Semaphore(name(), SemaphoreOp::Init { permits: 3 })).unwrap();
    for _ in 0..2 {
        let acquire = SemaphoreOp::Acquire { by: tenant(dying, 1), permits: 1, wait_millis: 0 };
        assert_eq!(
            (copy.ask(Request::Semaphore(name(), acquire)), copy.ask(free())),
            (Ok(Reply::Flag(true)), Ok(Reply::Int(2)))
        );
    }
    let Ok(Reply::Token(first @ Some(_))) = copy.ask(lock(tenant(dying, 2))) else { panic!("it is free") };
    copy.wait(20);
    copy.ask(Request::Tenancy(name(), TenancyOp::Renew { tenancy: living })).unwrap();
    assert!(copy.plan(&lock(tenant(living, 3))).blocked);
    copy.wait(20);
    assert!(matches!(copy.ask(lock(tenant(living, 3))), Ok(Reply::Token(second)) if second > first));
    assert_eq!((copy.ask(lock(tenant(dying, 2))), copy.ask(free())), (Err(ErrorKind::TenancyEnded), Ok(Reply::Int(3))));
}

#[test]
fn a_long_list_agrees_with_a_vector() {
    let (mut rng, mut copy, mut model) = (fastrand::Rng::with_seed(1), TestCopy::default(), Vec::new());
    for step in 0..30_000 {
        let (at, item) = (rng.usize(..=model.len()), number(step));
        let op = match rng.u32(..10) {
            0..3 if at < model.len() => (ListOp::RemoveAt { index: at as i32 }, drop(model.remove(at))).0,
            3..5 => (ListOp::Add { item: item.clone() }, model.push(item)).0,
            _ => (ListOp::Insert { index: at as i32, item: item.clone() }, model.insert(at, item)).0,
        };
        copy.ask(Request::List(name(), op)).unwrap();
    }
    assert!(copy.ask(Request::List(name(), ListOp::Slice { from: 0, to: -1 })) == Ok(Reply::Values(model)));
}

#[test]
fn an_index_that_is_built_among_writes_finds_what_a_scan_finds() {
    let (mut rng, mut copy, schemas) = (fastrand::Rng::with_seed(2), TestCopy::default(), Schemas::default());
    (0..3000).for_each(|key| _ = copy.ask(set(key, key % 40, None, None)));
    let indexes = [IndexSpec { attributes: vec!["this".into()], kind: IndexKind::Hash }];
    for wanted in 0..40 {
        let filter = Some(Condition::Sql(format!("this = {wanted}")).to_data());
        let plan = QueryPlan::compile(&Query { filter, select: Select::Keys, paging: None }).unwrap();
        let (_, probe) = plan.probe(&indexes).unwrap();
        let by_index = Search {
            has_room: &|| true,
            map: &name(),
            schemas: &schemas,
            indexes: &indexes.each_ref().map(WantedIndex::new),
            plan: Some(&plan),
            probe: Some(&probe),
        };
        let (mut indexed, mut scanned, mut steps) = (Vec::new(), Vec::new(), 0);
        while copy.structures.search(&by_index, Cursor::START, &mut indexed).unwrap().is_some() || steps == 0 {
            (indexed, steps) = (Vec::new(), steps + 1);
            for _ in 0..200 {
                let delete = Request::Map(name(), MapOp::Delete { key: number(rng.i32(0..3000)), by: thread(1) });
                let put = set(rng.i32(0..3000), rng.i32(0..40), None, None);
                copy.ask(if rng.u8(..4) == 0 { delete } else { put }).unwrap();
            }
        }
        assert!(wanted == 0 || steps == 1, "the index was built again");
        let (by_scan, mut next) = (Search { indexes: &[], probe: None, ..by_index }, Some(Cursor::START));
        while let Some(cursor) = next {
            next = copy.structures.search(&by_scan, cursor, &mut scanned).unwrap();
        }
        assert!(indexed == scanned && scanned.len() > 20);
    }
}

#[test]
fn counts_that_come_at_their_limits_go_on_rising() {
    for head in [i64::MIN, i64::MAX] {
        let (mut copy, ring) = (TestCopy::default(), StructureId::new(Kind::Ringbuffer, &name()));
        let frame = codec::decode(&codec::encode(&(head, Some(1_u32)))).unwrap();
        copy.apply([
            Effect::Sequence(ring.clone(), sequence::Effect::Reframe(frame)),
            Effect::EventCount(ring, u64::MAX),
        ]);
        let mut add = || copy.ask(Request::Ring(name(), RingOp::Add { item: number(1), overflow: 0 }));
        assert!(matches!((add(), add()), (Ok(Reply::Long(first)), Ok(Reply::Long(second))) if second == first + 1));
        copy.apply([Effect::Wipe]);
    }
}
