//! Writes with tickets, reads without a read lease, and events that a failover holds back.

use filbert_protocol::{CallerId, CounterOp, Serial};

use super::*;

fn add() -> Request {
    Request::Counter("c".into(), CounterOp::Add { delta: 1, before: false })
}

fn counted(count: i64) -> Result<Result<Reply>, &'static str> {
    Ok(Ok(Reply::CounterValue(count)))
}

fn ticket(slot: u16, number: u64) -> Ticket {
    Ticket { caller: CallerId(7), serial: Serial { slot, number }, after: [None; 2], finished: 0, in_doubt_since: None }
}

fn repeated(ticket: Ticket) -> Option<Ticket> {
    Some(Ticket { in_doubt_since: Some(1), ..ticket })
}

impl Story {
    fn answer_to(
        &mut self,
        member: usize,
        request: Request,
        ticket: Option<Ticket>,
    ) -> Result<Result<Reply>, &'static str> {
        let mut pending = self.ask_with(member, request, ticket);
        self.deliver();
        pending.try_recv()
    }

    /// The backup takes the writes that are on their way, and then takes over before the primary hears of that.
    fn fail_over(&mut self) {
        for (from, to, message) in std::mem::take(&mut self.in_flight) {
            self.step(to, |replica, now, out| replica.receive(MemberId(from as u64), message, now, out));
        }
        self.in_flight.clear();
        self.learn(&[1], &table(2, 1, &[], &[]));
    }
}

#[test]
fn a_repeat_gets_the_first_reply_from_the_next_primary_which_also_publishes_the_event() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    story.answer_to(0, put("published"), None).unwrap().unwrap();
    let _lost = [story.ask_with(0, add(), Some(ticket(0, 1))), story.ask(0, put("held back"))];
    story.events.clear();
    story.fail_over();
    assert_eq!(story.events, [Change::Updated { key: "k".into(), old: "published".into(), value: "held back".into() }]);
    assert_eq!(story.answer_to(1, add(), repeated(ticket(0, 1))), counted(1));
    assert_eq!(story.answer_to(1, add(), Some(ticket(0, 2))), counted(2));
    assert!(story.answer_to(1, add(), Some(ticket(0, 1))).unwrap().unwrap_err().is_unknowable(), "it came late");
}

#[test]
fn a_successor_publishes_nothing_again_though_the_old_primary_keeps_no_copy() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    story.answer_to(0, put("last"), None).unwrap().unwrap();
    story.learn(&[0], &Assignment { successor: Some(seat(1).session), ..table(1, 0, &[1], &[]) });
    story.deliver();
    story.learn(&[0, 1], &table(2, 1, &[], &[]));
    assert_eq!(story.events, [Change::Added { key: "k".into(), value: "last".into() }]);
}

#[test]
fn replies_move_with_a_whole_copy() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    assert_eq!(story.answer_to(0, add(), Some(ticket(0, 1))), counted(1));
    story.learn(&[0, 1], &table(1, 0, &[], &[1]));
    story.deliver();
    let chunk = story.begin_copy(0);
    story.finish_copy(0, chunk);
    story.learn(&[1], &table(2, 1, &[], &[]));
    assert_eq!(story.answer_to(1, add(), repeated(ticket(0, 1))), counted(1));
}

#[test]
fn a_write_that_changed_nothing_changes_nothing_when_it_is_repeated_after_later_ones() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    let remove = || Request::Map("m".into(), MapOp::Remove { key: "k".into(), by: Thread::NONE });
    let _lost = [story.ask_with(0, remove(), Some(ticket(0, 1))), story.ask_with(0, put("later"), Some(ticket(1, 2)))];
    story.fail_over();
    assert_eq!(story.answer_to(1, remove(), repeated(ticket(0, 1))), Ok(Ok(Reply::Value(None))));
    assert_eq!(story.answer_to(1, get(), None).ok(), value("later"));
}

#[test]
fn a_write_that_has_overtaken_another_is_refused_unless_that_one_is_waiting() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    let second = Ticket { after: [Some(ticket(0, 1).serial), None], ..ticket(1, 2) };
    assert_eq!(failure(story.ask_with(0, add(), Some(second))), ErrorKind::Unavailable);
    story.ask(0, acquire(1, 0));
    let waiting = story.ask_with(0, acquire(2, 9), Some(ticket(0, 1)));
    assert!(waiting.is_empty());
    assert_eq!(story.answer_to(0, add(), Some(second)), counted(1));
}

#[test]
fn a_repeat_from_before_a_loss_is_never_run() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    let primary = Some(Seat { since: Revision(5), ..seat(1) });
    story.learn(&[1], &Assignment { origin: Epoch(2), primary, ..table(2, 1, &[], &[]) });
    assert!(story.answer_to(1, add(), repeated(ticket(0, 1))).unwrap().unwrap_err().is_unknowable());
    assert_eq!(story.answer_to(1, add(), Some(Ticket { in_doubt_since: Some(5), ..ticket(1, 2) })), counted(1));
}

#[test]
fn replies_are_dropped_when_acknowledged_when_old_and_when_large_ones_crowd_the_member() {
    let mut story = Story::new(&table(1, 0, &[], &[]));
    let value = "v".repeat(100_000);
    let swap = || {
        let put = MapOp::Put { key: "k".into(), value: (&*value).into(), by: Thread::NONE, ttl: None, max_idle: None };
        Request::Map("m".into(), put)
    };
    let kept = |story: &Story| story.replicas[0].contents.replies.bytes() / value.len();
    let sweep = |story: &mut Story, seconds| {
        story.conditions.now = story.conditions.now + Duration::from_secs(seconds);
        story.step(0, Replica::sweep);
    };
    (0..4).for_each(|slot| drop(story.ask_with(0, swap(), Some(ticket(slot, u64::from(slot) + 1)))));
    assert_eq!(kept(&story), 3);
    story.ask_with(0, swap(), Some(Ticket { finished: 40, ..ticket(0, 41) }));
    story.ask_with(0, swap(), Some(Ticket { finished: 40, ..ticket(19_999, 42) }));
    assert_eq!(kept(&story), 2);
    assert!(story.answer_to(0, swap(), Some(ticket(2, 3))).unwrap().unwrap_err().is_unknowable(), "it came late");
    [0, 3600, 20, 20].into_iter().for_each(|seconds| sweep(&mut story, seconds));
    assert_eq!(kept(&story), 2, "a pause counts as one aging");
    sweep(&mut story, 20);
    assert_eq!(kept(&story), 0);

    story.ask_with(0, swap(), Some(ticket(0, 7)));
    story.conditions.replies_crowd = true;
    sweep(&mut story, 0);
    assert!(story.answer_to(0, swap(), repeated(ticket(0, 7))).unwrap().unwrap_err().is_unknowable());
}

#[test]
fn without_a_read_lease_a_read_is_answered_only_while_no_backup_has_been_promoted() {
    let mut story = Story::new(&table(1, 0, &[1], &[]));
    story.answer_to(0, put("old"), None).unwrap().unwrap();
    story.conditions.has_read_lease = false;
    assert_eq!(story.answer_to(0, get(), None).ok(), value("old"));
    story.learn(&[1], &table(2, 1, &[], &[]));
    story.answer_to(1, put("new"), None).unwrap().unwrap();
    assert!(story.answer_to(0, get(), None).is_err());
    let (_, confirmation) = story.step(0, |replica, now, out| replica.inspect(|_| (), now, out)).unwrap();
    story.deliver();
    assert_eq!(confirmation.unwrap().try_recv(), Ok(None));
}
