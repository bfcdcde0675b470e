use filbert_protocol::CounterOp;
use futures_util::FutureExt;

use super::*;

fn add(name: &str) -> Request {
    Request::Counter(name.into(), CounterOp::Add { delta: 1, before: false })
}

fn turn<'a>(sequencer: &'a Sequencer, name: &str) -> Turn<&'a Sequencer> {
    Turn::take(|| sequencer, Some(PartitionId::of_text("")), &add(name)).unwrap()
}

fn retry() -> Retry {
    Retry::with_ticket(Instant::now() + Duration::from_secs(3600))
}

#[tokio::test(start_paused = true)]
async fn a_write_follows_the_last_one_to_its_structure_and_is_held_while_that_is_not_on_its_way() {
    let sequencer = Sequencer::new(CallerId(1));
    let [mut first, mut other, mut second] = ["a", "b", "a"].map(|name| turn(&sequencer, name));
    assert_eq!(second.try_ticket(0), None);
    let sent = first.try_ticket(0).unwrap();
    assert_eq!(other.try_ticket(0).unwrap().after[0], None);
    assert_eq!(second.try_ticket(0).unwrap().after[0], Some(sent.serial));

    assert_eq!(first.pause_after(Error::unavailable("moving"), &mut retry()).await, Ok(false));
    assert_eq!(second.try_ticket(0), None);
    drop(first);
    assert_eq!(second.try_ticket(0).unwrap().after[0], None);
    let reused = turn(&sequencer, "c").try_ticket(0).unwrap().serial;
    assert!(reused.slot == sent.serial.slot && reused.number > sent.serial.number);
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_keeps_its_serial_and_its_revision_but_not_for_ever() {
    let sequencer = Sequencer::new(CallerId(1));
    let (mut write, mut retry, far) = (turn(&sequencer, "a"), retry(), Instant::now() + Duration::from_secs(3600));
    let first = write.try_ticket(7).unwrap();
    write.outlast(sleep(REPEAT_FOR * 9)).await;
    write.pause_after(Error::outcome_unknown("cut"), &mut retry).await.unwrap();
    assert_eq!(write.ticket(|| 9, far).await, Ok(Ticket { in_doubt_since: Some(7), ..first }));
    sleep(REPEAT_FOR).await;
    let too_late = write.ticket(|| 9, far).await.unwrap_err();
    assert_eq!(retry.conclude(too_late).kind(), ErrorKind::OutcomeUnknown);
}

#[tokio::test(start_paused = true)]
async fn a_barrier_holds_up_every_structure() {
    let sequencer = Sequencer::new(CallerId(1));
    let barrier = Turn::barrier(&sequencer, PartitionId::of_text(""));
    let mut write = turn(&sequencer, "a");
    let began = Instant::now();
    let mut ticket = pin!(write.ticket(|| 0, began + Duration::from_secs(9)));
    assert!((&mut ticket).now_or_never().is_none());
    drop(barrier);
    assert!(ticket.await.is_ok() && began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn a_stopwatch_counts_a_suspension_but_not_how_slowly_simulated_time_runs() {
    let watch = Stopwatch::start();
    std::thread::sleep(Duration::from_millis(50));
    assert!(watch.elapsed() < Duration::from_millis(50));

    sleep(REPEAT_FOR).await;
    assert!(watch.elapsed() >= REPEAT_FOR);
    let suspended = Stopwatch { wall: watch.wall - REPEAT_FOR * 10, ..watch };
    assert!(suspended.elapsed() > REPEAT_FOR * 10);
}
