//! Gives one caller's writes their [`Ticket`]s, and keeps their attempts in order.
//!
//! The unfinished writes to each partition stand in a line. A write is sent only while the one before it, to the same
//! structure, is on its way too. Its ticket names that one, and the primary refuses a write that has overtaken it. So
//! writes are pipelined, and after a failure they are all sent again in their first order.

use std::{
    collections::VecDeque,
    future::poll_fn,
    ops::Deref,
    pin::pin,
    sync::OnceLock,
    task::{Poll, Waker},
    time::{Duration, SystemTime},
};

use crossbeam_utils::CachePadded;
use filbert_protocol::{CallerId, Error, ErrorKind, Family, PartitionId, QueueOp, Request, Result, Serial, Ticket};
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use xxhash_rust::xxh3::xxh3_64;

use super::Retry;

/// A write that may have been applied is sent again for this long. Partitions keep its reply for twice that at least.
const REPEAT_FOR: Duration = Duration::from_secs(30);
/// A primary that has not answered in this time has the write among its waiters, and has not applied it.
const UNANSWERED_FOR: Duration = Duration::from_secs(12);
/// The line of the writes that span partitions.
const SPREAD: usize = PartitionId::COUNT;

/// One caller's unfinished writes.
pub struct Sequencer {
    caller: CallerId,
    /// Most connections of stock clients never need these.
    lines: OnceLock<Box<[CachePadded<Mutex<Line>>]>>,
}

#[derive(Default)]
struct Line {
    /// By their order.
    writes: VecDeque<Write>,
    last_order: u64,
    last_number: u64,
    /// How many slots have been given out since the line was last empty, and which of those are free again.
    slots: u16,
    free_slots: SmallVec<[u16; 8]>,
    /// How many of the writes have a waker.
    sleepers: usize,
    /// Those that wait for a free slot.
    starved: Vec<Waker>,
}

struct Write {
    order: u64,
    /// Its number, and that of every later write, will be above this.
    numbered_above: u64,
    lane: Lane,
    key: Option<Fingerprint>,
    manner: Manner,
    was_refused: bool,
    /// `None` until it has a slot.
    serial: Option<Serial>,
    attempts: u32,
    is_on_its_way: bool,
    waker: Option<Waker>,
}

#[derive(Clone, Copy)]
struct Manner {
    /// It may wait for other callers.
    waits: bool,
    /// It adds an item to a queue.
    offers: bool,
}

/// What a write is ordered with.
#[derive(PartialEq)]
enum Lane {
    Unordered,
    Structure(Fingerprint),
    /// It is no write, and holds up all that come after it.
    Barrier,
}

/// Stands for a name or a key. Were two alike, their writes would only be kept in order with each other.
#[derive(PartialEq)]
struct Fingerprint([u8; 6]);

/// One write's place in its line, until this is dropped.
pub struct Turn<S: Deref<Target = Sequencer>> {
    sequencer: S,
    line: usize,
    order: u64,
    /// The order and the attempts of the write that the last attempt followed.
    followed: Option<(u64, u32)>,
    /// When the last attempt was sent or, if one is in doubt, that one. With the revision that was known then.
    sent: Option<(Stopwatch, u64)>,
    is_in_doubt: bool,
}

/// Counts the runtime's time, and adds the time for which the machine was suspended.
///
/// A suspension moves the wall clock and not the monotonic one. Real time counts only by that difference, so a runtime
/// whose time is simulated does not see how slowly it runs.
#[derive(Clone, Copy)]
struct Stopwatch {
    runtime: Instant,
    monotonic: std::time::Instant,
    wall: SystemTime,
}

impl Sequencer {
    /// Nobody else may have this id, or be able to guess it.
    pub fn new(caller: CallerId) -> Self {
        Self { caller, lines: OnceLock::new() }
    }

    /// Whether no write to the partition is unfinished.
    #[inline]
    pub fn is_idle(&self, partition: PartitionId) -> bool {
        self.lines.get().is_none_or(|lines| lines[partition.index()].lock().writes.is_empty())
    }

    /// Waits for the writes to a partition that have begun by now, except those that wait for other callers.
    pub async fn drain(&self, partition: PartitionId) {
        let last = self.line(partition.index()).last_order;
        while self.line(partition.index()).writes.iter().any(|write| write.order <= last && !write.manner.waits) {
            sleep(Duration::from_millis(1)).await;
        }
    }

    fn line(&self, index: usize) -> MutexGuard<'_, Line> {
        self.lines.get_or_init(|| (0..=SPREAD).map(|_| CachePadded::default()).collect())[index].lock()
    }
}

impl<S: Deref<Target = Sequencer>> Turn<S> {
    /// `None` unless the request is a write that the partitions serve.
    #[inline]
    pub fn take(sequencer: impl FnOnce() -> S, partition: Option<PartitionId>, request: &Request) -> Option<Self> {
        if request.is_read() || request.family() != Family::Data {
            return None;
        }
        let description = request.describe();
        let key = description.payload.key().map(|key| Fingerprint::of(key.as_bytes()));
        let lane = match description.structure {
            // A lock must be renewed or given back even while other writes are refused. But a key's lock guards those.
            Some((_, name)) if partition.is_some() && (!description.may_use_disk_reserve || key.is_some()) => {
                Lane::Structure(Fingerprint::of(name.as_bytes()))
            }
            _ => Lane::Unordered,
        };
        let line = partition.map_or(SPREAD, PartitionId::index);
        let offers = matches!(request, Request::Queue(_, QueueOp::Offer { .. }));
        Some(Self::join(sequencer(), line, lane, key, Manner { waits: !description.wait.is_zero(), offers }))
    }

    /// Holds up every later write to the partition.
    pub fn barrier(sequencer: S, partition: PartitionId) -> Self {
        Self::join(sequencer, partition.index(), Lane::Barrier, None, Manner { waits: true, offers: false })
    }

    fn join(sequencer: S, index: usize, lane: Lane, key: Option<Fingerprint>, manner: Manner) -> Self {
        let mut line = sequencer.line(index);
        line.last_order += 1;
        let (order, numbered_above) = (line.last_order, line.last_number);
        line.writes.push_back(Write {
            order,
            numbered_above,
            lane,
            key,
            manner,
            was_refused: false,
            serial: None,
            attempts: 0,
            is_on_its_way: false,
            waker: None,
        });
        drop(line);
        Self { sequencer, line: index, order, followed: None, sent: None, is_in_doubt: false }
    }

    /// The ticket for an attempt that is made now, if one may be. `revision` is the latest that the caller knows of.
    pub fn try_ticket(&mut self, revision: u64) -> Option<Ticket> {
        self.poll_ticket(revision, None)
    }

    /// Waits until an attempt may be made.
    ///
    /// # Errors
    /// The deadline came first, or the write has been in doubt for too long.
    pub async fn ticket(&mut self, revision: impl Fn() -> u64, deadline: Instant) -> Result<Ticket> {
        let ready = poll_fn(|task| self.poll_ticket(revision(), Some(task.waker())).map_or(Poll::Pending, Poll::Ready));
        let ticket = timeout_at(deadline, ready).await;
        if self.is_in_doubt && self.sent.is_some_and(|(sent, _)| sent.elapsed() > REPEAT_FOR) {
            return Err(Error::unavailable(format!("the cluster did not say within {REPEAT_FOR:?} whether it was")));
        }
        ticket.map_err(|_| Error::unavailable("an earlier write to the same structure has not got through"))
    }

    fn poll_ticket(&mut self, revision: u64, waker: Option<&Waker>) -> Option<Ticket> {
        let line = &mut *self.sequencer.line(self.line);
        let place = line.place_of(self.order);
        let before = line.before(place).map(|write| (write.is_on_its_way, write.serial, (write.order, write.attempts)));
        if before.is_some_and(|(is_on_its_way, ..)| !is_on_its_way) {
            waker.inspect(|waker| line.park(place, waker));
            return None;
        }
        let Some(serial) = line.serial_of(place) else {
            line.starved.extend(waker.cloned());
            return None;
        };
        line.writes[place].attempts += 1;
        line.writes[place].is_on_its_way = true;
        line.wake_after(place);
        self.followed = before.map(|(.., attempt)| attempt);
        if !self.is_in_doubt {
            self.sent = Some((Stopwatch::start(), revision));
        }
        let caller = self.sequencer.caller;
        Some(Ticket {
            caller: if self.line == SPREAD { caller.sibling() } else { caller },
            serial,
            after: [before.and_then(|(_, serial, _)| serial), line.before_on_key(place).and_then(|write| write.serial)],
            finished: line.writes[0].numbered_above,
            in_doubt_since: self.sent.filter(|_| self.is_in_doubt).map(|(_, revision)| revision),
        })
    }

    /// Awaits an attempt that may wait for other callers. Such a wait does not count as time in doubt.
    pub async fn outlast<T>(&mut self, attempt: impl Future<Output = T>) -> T {
        let mut attempt = pin!(attempt);
        loop {
            let began = Stopwatch::start();
            if let Ok(result) = timeout(UNANSWERED_FOR, &mut attempt).await {
                return result;
            }
            // While this process stood still, anything may have happened.
            if began.elapsed() > UNANSWERED_FOR * 2 {
                return attempt.await;
            }
            self.sent = self.sent.map(|(_, revision)| (Stopwatch::start(), revision));
        }
    }

    /// Waits until it is time for the next attempt. Says whether the write before this one has moved on meanwhile, so
    /// that the last attempt probably failed only for that one's sake.
    ///
    /// # Errors
    /// There is to be no next attempt, and the caller is to be told this.
    pub async fn pause_after(&mut self, error: Error, retry: &mut Retry) -> Result<bool> {
        {
            let mut line = self.sequencer.line(self.line);
            let place = line.place_of(self.order);
            line.writes[place].is_on_its_way = false;
            if !std::mem::replace(&mut line.writes[place].was_refused, true) && line.writes[place].yields() {
                line.wake_all_after(place);
            }
        }
        if error.is_unknowable() {
            return Err(Error::outcome_unknown(error.to_string()));
        }
        self.is_in_doubt |= error.kind() == ErrorKind::OutcomeUnknown;
        let pause = retry.after(error)?;
        let moved_on = poll_fn(|task| {
            let mut line = self.sequencer.line(self.line);
            let place = line.place_of(self.order);
            let before = line.before(place).map(|write| (write.order, write.attempts));
            if self.followed.is_some_and(|followed| before != Some(followed)) {
                return Poll::Ready(());
            }
            line.park(place, task.waker());
            Poll::Pending
        });
        Ok(timeout(pause, moved_on).await.is_ok())
    }
}

impl<S: Deref<Target = Sequencer>> Drop for Turn<S> {
    fn drop(&mut self) {
        let line = &mut *self.sequencer.line(self.line);
        let place = line.place_of(self.order);
        line.wake(place);
        line.wake_after(place);
        if line.writes[place].lane == Lane::Barrier {
            line.wake_all_after(place);
        }
        line.starved.drain(..).for_each(Waker::wake);
        line.free_slots.extend(line.writes.remove(place).and_then(|write| write.serial).map(|serial| serial.slot));
        if line.writes.is_empty() {
            // This goes back to the start of the buffer, which is the part that the processor has cached.
            line.writes.clear();
            line.slots = 0;
            line.free_slots.clear();
        }
    }
}

impl Line {
    fn place_of(&self, order: u64) -> usize {
        self.writes.partition_point(|write| write.order < order)
    }

    /// The write that this one must follow.
    fn before(&self, place: usize) -> Option<&Write> {
        let own = Some(&self.writes[place]).filter(|own| own.lane != Lane::Unordered)?;
        let holds_up = |write: &Write| !write.yields() || write.manner.offers && own.manner.offers;
        self.writes
            .range(..place)
            .rfind(|write| write.lane == own.lane && holds_up(write) || write.lane == Lane::Barrier)
    }

    /// The last write to the same key before this one.
    fn before_on_key(&self, place: usize) -> Option<&Write> {
        let Write { lane, key, .. } = &self.writes[place];
        key.as_ref()?;
        self.writes.range(..place).rfind(|write| write.key == *key && write.lane == *lane && !write.yields())
    }

    /// `None` if the write has no slot yet, and none is free.
    fn serial_of(&mut self, place: usize) -> Option<Serial> {
        if self.writes[place].serial.is_none() {
            let slot = self.free_slots.pop().or((self.slots < Ticket::MAX_SLOTS).then_some(self.slots))?;
            self.slots = self.slots.max(slot + 1);
            self.last_number += 1;
            self.writes[place].serial = Some(Serial { slot, number: self.last_number });
        }
        self.writes[place].serial
    }

    fn park(&mut self, place: usize, waker: &Waker) {
        self.sleepers += usize::from(self.writes[place].waker.replace(waker.clone()).is_none());
    }

    /// Wakes the writes that may have this one before them.
    fn wake_after(&mut self, place: usize) {
        for later in place + 1..self.writes.len() {
            if self.sleepers == 0 {
                return;
            }
            if self.writes[later].lane == self.writes[place].lane {
                self.wake(later);
                if !self.writes[later].yields() {
                    return;
                }
            }
        }
    }

    fn wake_all_after(&mut self, place: usize) {
        (place + 1..self.writes.len()).for_each(|later| self.wake(later));
    }

    fn wake(&mut self, place: usize) {
        if let Some(waker) = self.writes[place].waker.take() {
            self.sleepers -= 1;
            waker.wake();
        }
    }
}

impl Write {
    /// A write that waits may have been refused for want of room to wait in, and a later one may be what it waits for.
    /// So it lets those pass. Only offers keep their order among themselves.
    fn yields(&self) -> bool {
        self.manner.waits && self.was_refused
    }
}

impl Fingerprint {
    #[inline]
    fn of(bytes: &[u8]) -> Self {
        let [hash @ .., _, _] = xxh3_64(bytes).to_le_bytes();
        Self(hash)
    }
}

impl Stopwatch {
    fn start() -> Self {
        Self { runtime: Instant::now(), monotonic: std::time::Instant::now(), wall: SystemTime::now() }
    }

    fn elapsed(self) -> Duration {
        // The wall clock is read last at the start and first here, so a pause between two readings is no suspension.
        let suspended = self.wall.elapsed().unwrap_or_default().saturating_sub(self.monotonic.elapsed());
        self.runtime.elapsed() + suspended
    }
}

#[cfg(test)]
mod tests;
