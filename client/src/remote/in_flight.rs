//! The requests in flight on one connection.
//!
//! Each request has a slot, which its correlation id names, so a reply finds its caller with no search. A caller
//! must first reserve a slot, which bounds their number. All deadlines share one timer, which is much cheaper than
//! one for each request.

use filbert_protocol::{
    Error, Result,
    wire::{Correlation, Message},
};
use parking_lot::Mutex;
use slab::Slab;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit, oneshot},
    time::{Instant, timeout_at},
};

use crate::internal::PendingReply;

/// A correlation id is a serial number, and in the bits below that the request's slot.
const SLOT_BITS: u32 = 14;
const SLOTS: usize = 1 << SLOT_BITS;

/// The correlation id of calls whose replies nobody waits for. Changes of the view arrive under it too.
pub(super) const IGNORED: Correlation = Correlation(0);

pub(super) struct InFlight {
    /// The member's address, for error messages.
    address: String,
    state: Mutex<State>,
    free_slots: Semaphore,
    timer_moved: Notify,
}

#[derive(Default)]
struct State {
    requests: Slab<Pending>,
    last_serial: i64,
    /// When the timer fires. No request's deadline is earlier.
    timer: Option<Instant>,
    closed: bool,
}

struct Pending {
    correlation: Correlation,
    deadline: Instant,
    caller: oneshot::Sender<Result<Message>>,
}

impl InFlight {
    pub(super) fn new(address: &str) -> Self {
        Self {
            address: address.into(),
            state: Mutex::default(),
            free_slots: Semaphore::new(SLOTS),
            timer_moved: Notify::new(),
        }
    }

    pub(super) fn try_reserve(&self) -> bool {
        self.free_slots.try_acquire().map(SemaphorePermit::forget).is_ok()
    }

    /// Waits for a free slot. Returns `false` if the connection closes first.
    pub(super) async fn reserve(&self) -> bool {
        self.free_slots.acquire().await.map(SemaphorePermit::forget).is_ok()
    }

    /// Frees the slots of completed requests. This is apart from `complete` because it is cheaper for many at once.
    pub(super) fn release(&self, slots: usize) {
        self.free_slots.add_permits(slots);
    }

    /// Adds the request of a caller that has reserved a slot. Returns `None` if the connection is closed.
    pub(super) fn register(&self, deadline: Instant) -> Option<(Correlation, PendingReply)> {
        let (caller, reply) = oneshot::channel();
        let mut state = self.state.lock();
        if state.closed {
            return None;
        }
        state.last_serial += 1;
        let correlation = Correlation(state.last_serial << SLOT_BITS | state.requests.vacant_key() as i64);
        state.requests.insert(Pending { correlation, deadline, caller });
        if state.timer.is_none_or(|timer| deadline < timer) {
            state.timer = Some(deadline);
            self.timer_moved.notify_one();
        }
        Some((correlation, PendingReply(reply)))
    }

    /// Gives a reply to its caller. Returns `false` if no request awaits the reply, as when it comes too late.
    pub(super) fn complete(&self, reply: Message) -> bool {
        self.remove(reply.correlation()).map(|request| request.caller.send(Ok(reply))).is_some()
    }

    /// Forgets a request that was not sent after all.
    pub(super) fn cancel(&self, correlation: Correlation) {
        self.release(usize::from(self.remove(correlation).is_some()));
    }

    /// Gives every request until at least this deadline.
    pub(super) fn postpone_to(&self, deadline: Instant) {
        self.state
            .lock()
            .requests
            .iter_mut()
            .for_each(|(_, request)| request.deadline = request.deadline.max(deadline));
    }

    /// Fails each request when its deadline passes. This never returns.
    pub(super) async fn run_timer<Never>(&self) -> Never {
        loop {
            let moved = self.timer_moved.notified();
            let timer = self.state.lock().timer;
            match timer {
                Some(timer) => timeout_at(timer, moved).await.unwrap_or_else(|_| self.fail_overdue()),
                None => moved.await,
            }
        }
    }

    /// Takes no more requests if none is in flight, and says whether that was so.
    pub(super) fn close_if_idle(&self) -> bool {
        let mut state = self.state.lock();
        state.closed |= state.requests.is_empty();
        state.closed
    }

    /// Takes no more requests, and fails those in flight.
    pub(super) fn close(&self) {
        let closed = std::mem::replace(&mut *self.state.lock(), State { closed: true, ..State::default() });
        for (_, request) in closed.requests {
            request.fail(format!("the connection to {} broke", self.address));
        }
        self.free_slots.close();
    }

    fn remove(&self, correlation: Correlation) -> Option<Pending> {
        let slot = correlation.0 as usize % SLOTS;
        let requests = &mut self.state.lock().requests;
        (requests.get(slot)?.correlation == correlation).then(|| requests.remove(slot))
    }

    fn fail_overdue(&self) {
        let now = Instant::now();
        let mut state = self.state.lock();
        let overdue = state.requests.iter().filter(|(_, request)| request.deadline <= now);
        let overdue = Vec::from_iter(overdue.map(|(slot, _)| slot));
        for &slot in &overdue {
            state.requests.remove(slot).fail(format!("{} did not answer in time", self.address));
        }
        state.timer = state.requests.iter().map(|(_, request)| request.deadline).min();
        self.release(overdue.len());
    }
}

impl Pending {
    /// The request was sent, so the member may have applied it.
    fn fail(self, why: String) {
        let _ = self.caller.send(Err(Error::outcome_unknown(why)));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytes::BytesMut;
    use filbert_protocol::{
        ErrorKind,
        wire::{Call, Decoder},
    };

    use super::*;

    fn message(correlation: Correlation) -> Message {
        let mut bytes = BytesMut::new();
        Call::Ping.write(&mut bytes, correlation);
        Decoder::default().next(&mut bytes, 100).unwrap().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn each_request_has_its_own_deadline_and_a_late_reply_reaches_nobody() {
        let in_flight = InFlight::new("member:5701");
        let began = Instant::now();
        let send = |seconds| {
            assert!(in_flight.try_reserve());
            in_flight.register(began + Duration::from_secs(seconds)).unwrap()
        };
        let story = async {
            let (_, slow) = send(9);
            tokio::task::yield_now().await;
            let (late, hasty) = send(2);
            assert!(hasty.await.is_err() && began.elapsed().as_secs() == 2);
            let (next, in_the_same_slot) = send(20);
            assert!(!in_flight.complete(message(late)) && !in_flight.complete(message(IGNORED)));
            assert!(in_flight.complete(message(next)) && in_the_same_slot.await.is_ok());
            in_flight.release(1);
            assert!(slow.await.is_err() && began.elapsed().as_secs() == 9);
        };
        tokio::select! { () = story => {}, never = in_flight.run_timer() => never }
        assert_eq!(in_flight.free_slots.available_permits(), SLOTS);
    }

    #[tokio::test]
    async fn closing_leaves_the_outcome_of_a_sent_request_unknown() {
        let in_flight = InFlight::new("member:5701");
        let deadline = Instant::now() + Duration::from_secs(60);
        let (_, reply) = in_flight.register(deadline).unwrap();
        in_flight.close();
        let error = reply.await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
        assert_eq!(error.to_string(), "the connection to member:5701 broke");
        assert!(in_flight.register(deadline).is_none());
    }
}
