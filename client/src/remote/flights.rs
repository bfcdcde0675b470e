//! The requests in flight on one connection. They share one timer, which is much cheaper than one each.

use filbert_protocol::wire::{Correlation, Message};
use parking_lot::Mutex;
use slab::Slab;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit, oneshot},
    time::{Instant, timeout_at},
};

/// A correlation id is a serial number, and below it the request's seat.
const SEAT_BITS: u32 = 14;
const SEATS: usize = 1 << SEAT_BITS;

/// For calls whose replies nobody waits for. The view's events come under it too.
pub(super) const UNHEEDED: Correlation = Correlation(0);

pub(super) struct Flights {
    state: Mutex<State>,
    seats: Semaphore,
    alarm_moved: Notify,
}

#[derive(Default)]
struct State {
    flights: Slab<Flight>,
    last_serial: i64,
    /// No deadline is earlier.
    alarm: Option<Instant>,
    closed: bool,
}

struct Flight {
    correlation: Correlation,
    deadline: Instant,
    caller: oneshot::Sender<Result<Message, Overdue>>,
}

/// Gives the reply. It fails if the connection closes first.
pub(super) type Ticket = oneshot::Receiver<Result<Message, Overdue>>;

#[derive(Debug)]
pub(super) struct Overdue;

impl Flights {
    pub(super) fn new() -> Self {
        Self { state: Mutex::default(), seats: Semaphore::new(SEATS), alarm_moved: Notify::new() }
    }

    pub(super) fn take_seat(&self) -> bool {
        self.seats.try_acquire().map(SemaphorePermit::forget).is_ok()
    }

    pub(super) async fn wait_for_seat(&self) -> bool {
        self.seats.acquire().await.map(SemaphorePermit::forget).is_ok()
    }

    /// Frees the seats of flights that have landed, which is cheaper for many at once.
    pub(super) fn make_room(&self, landed: usize) {
        self.seats.add_permits(landed);
    }

    /// For a caller with a seat. `None` if the connection is closed.
    pub(super) fn depart(&self, deadline: Instant) -> Option<(Correlation, Ticket)> {
        let ((caller, reply), mut state) = (oneshot::channel(), self.state.lock());
        if state.closed {
            return None;
        }
        state.last_serial += 1;
        let correlation = Correlation(state.last_serial << SEAT_BITS | state.flights.vacant_key() as i64);
        state.flights.insert(Flight { correlation, deadline, caller });
        if state.alarm.is_none_or(|alarm| deadline < alarm) {
            state.alarm = Some(deadline);
            self.alarm_moved.notify_one();
        }
        Some((correlation, reply))
    }

    /// Gives a reply to its caller. `false` if it is for no flight, as when it comes too late.
    pub(super) fn land(&self, reply: Message) -> bool {
        self.remove(reply.correlation()).map(|flight| flight.caller.send(Ok(reply))).is_some()
    }

    /// For a request that was not sent after all.
    pub(super) fn cancel(&self, correlation: Correlation) {
        self.make_room(usize::from(self.remove(correlation).is_some()));
    }

    pub(super) async fn keep_deadlines<Never>(&self) -> Never {
        loop {
            let (moved, alarm) = (self.alarm_moved.notified(), self.state.lock().alarm);
            match alarm {
                Some(alarm) => timeout_at(alarm, moved).await.unwrap_or_else(|_| self.give_up_overdue()),
                None => moved.await,
            }
        }
    }

    /// Closes unless a request is in flight, and says whether it did.
    pub(super) fn close_if_idle(&self) -> bool {
        let mut state = self.state.lock();
        state.closed |= state.flights.is_empty();
        state.closed
    }

    pub(super) fn close(&self) {
        *self.state.lock() = State { closed: true, ..State::default() };
        self.seats.close();
    }

    fn remove(&self, correlation: Correlation) -> Option<Flight> {
        let (seat, flights) = (correlation.0 as usize % SEATS, &mut self.state.lock().flights);
        (flights.get(seat)?.correlation == correlation).then(|| flights.remove(seat))
    }

    fn give_up_overdue(&self) {
        let (now, mut state) = (Instant::now(), self.state.lock());
        let overdue = state.flights.iter().filter(|(_, flight)| flight.deadline <= now);
        let overdue = Vec::from_iter(overdue.map(|(seat, _)| seat));
        overdue.iter().for_each(|&seat| _ = state.flights.remove(seat).caller.send(Err(Overdue)));
        state.alarm = state.flights.iter().map(|(_, flight)| flight.deadline).min();
        self.make_room(overdue.len());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytes::BytesMut;
    use filbert_protocol::wire::{Call, Decoder};

    use super::*;

    fn message(correlation: Correlation) -> Message {
        let mut bytes = BytesMut::new();
        Call::Ping.write(&mut bytes, correlation);
        Decoder::default().next(&mut bytes, 100).unwrap().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn each_flight_has_its_own_deadline_and_a_late_reply_reaches_nobody() {
        let (flights, began) = (Flights::new(), Instant::now());
        let depart = |seconds| {
            flights.take_seat().then(|| flights.depart(began + Duration::from_secs(seconds))).unwrap().unwrap()
        };
        let story = async {
            let (_, slow) = depart(9);
            tokio::task::yield_now().await;
            let (late, hasty) = depart(2);
            assert!(hasty.await.unwrap().is_err() && began.elapsed().as_secs() == 2);
            let (next, mut in_the_same_seat) = depart(20);
            assert!(!flights.land(message(late)) && !flights.land(message(UNHEEDED)));
            assert!(flights.land(message(next)) && in_the_same_seat.try_recv().unwrap().is_ok());
            flights.make_room(1);
            assert!(slow.await.unwrap().is_err() && began.elapsed().as_secs() == 9);
        };
        tokio::select! { () = story => {}, never = flights.keep_deadlines() => never }
        assert_eq!(flights.seats.available_permits(), SEATS);
    }
}
