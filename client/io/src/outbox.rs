//! The outgoing bytes of a connection, which many tasks append to and one task writes.

use std::{
    collections::VecDeque,
    mem,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::Waker,
};

use bytes::BytesMut;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::{Budget, Charge, cork};

/// What was deferred is encoded about this much at a time.
const ENCODE_AHEAD: usize = 128 << 10;
/// A connection's buffers may take this much without charge, so that idle connections never use up a budget.
const FREE_OF_CHARGE: usize = 48 << 10;

/// The bytes waiting to go out on one connection.
///
/// Any task may append, and the connection's task writes out all that has gathered,
/// so a busy connection pays one system call for many messages. The owner keeps it bounded, by
/// waiting for [`room`](Self::room) or by cutting the connection off.
#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    /// The unwritten bytes. It is read without the lock, and changed only under it.
    backlog: AtomicUsize,
    drained: Notify,
    budget: Option<Arc<Budget>>,
}

/// A message that is encoded only as the connection takes it. Until then it can share its data with others.
pub trait Unencoded: Send {
    /// About how many bytes are still to come.
    fn size(&self) -> usize;

    /// Appends about `wanted` more bytes, and says whether that was the end.
    fn encode(&mut self, out: &mut BytesMut, wanted: usize) -> bool;
}

#[derive(Default)]
struct State {
    waiting: BytesMut,
    /// What comes after `waiting`: each message with the bytes that were pushed behind it.
    deferred: VecDeque<(Box<dyn Unencoded>, BytesMut)>,
    /// The size of all that, and of the pushed bytes alone.
    deferred_bytes: usize,
    bytes_behind: usize,
    /// How many bytes the writer has taken and not yet written, and how many it has written in all.
    writing: usize,
    written: u64,
    /// The capacities of the writer's own two buffers.
    output_capacity: usize,
    input_capacity: usize,
    charge: Option<Charge>,
    writer: Option<Waker>,
    /// The writer found nothing, and will not look again unless it is woken.
    writer_sleeps: bool,
    closed: bool,
}

impl Outbox {
    /// One whose connection's buffers are charged to a budget, and are kept small when that is running out.
    pub fn charged_to(budget: &Arc<Budget>) -> Self {
        let state = State { charge: Some(budget.charge(0)), ..State::default() };
        Self { state: state.into(), budget: Some(budget.clone()), ..Self::default() }
    }

    /// Appends what `write` writes, unless the outbox is closed.
    pub fn push(&self, write: impl FnOnce(&mut BytesMut)) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if state.closed {
            return;
        }
        let is_behind = !state.deferred.is_empty();
        let out = state.deferred.back_mut().map_or(&mut state.waiting, |(_, behind)| behind);
        let before = out.len();
        write(out);
        if is_behind {
            let added = out.len() - before;
            state.deferred_bytes += added;
            state.bytes_behind += added;
        }
        self.on_append(guard);
    }

    /// Appends a message that is not encoded yet. Whoever made it accounts for its memory.
    pub fn defer(&self, message: Box<dyn Unencoded>) {
        let mut state = self.state.lock();
        if !state.closed {
            state.deferred_bytes += message.size();
            state.deferred.push_back((message, BytesMut::new()));
            self.on_append(state);
        }
    }

    #[inline]
    fn on_append(&self, mut state: MutexGuard<'_, State>) {
        self.backlog.store(state.recount(), Relaxed);
        if mem::take(&mut state.writer_sleeps)
            && let Some(writer) = state.writer.clone()
        {
            drop(state);
            cork::wake(writer);
        }
    }

    /// How many bytes have been written.
    pub fn written(&self) -> u64 {
        self.state.lock().written
    }

    /// Whether the connection should make do with small buffers.
    #[inline]
    pub(super) fn must_save_memory(&self) -> bool {
        self.budget.as_ref().is_some_and(|budget| budget.used() > budget.limit() / 4)
    }

    /// How many bytes are not yet written.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    /// Waits until at most `limit` bytes are unwritten, or the outbox is closed.
    pub async fn room(&self, limit: usize) {
        while self.backlog() > limit {
            let mut drained = pin!(self.drained.notified());
            drained.as_mut().enable();
            if self.backlog() > limit {
                drained.await;
            }
        }
    }

    /// Drops what is unwritten, and all that comes later.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let writer = mem::replace(&mut *state, State { closed: true, ..State::default() }).writer;
        self.backlog.store(0, Relaxed);
        drop(state);
        writer.into_iter().for_each(Waker::wake);
        self.drained.notify_waiters();
    }

    /// Whether nothing more will be written.
    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Moves what has gathered into `taken`, if that buffer is empty. Returns `false` if the outbox is closed.
    /// `writer` is woken when the outbox closes, and by the next push if there is nothing to write.
    pub(super) fn take(&self, taken: &mut BytesMut, input_capacity: usize, writer: &Waker) -> bool {
        let mut state = self.state.lock();
        if state.closed {
            return false;
        }
        state.written += (state.writing - taken.len()) as u64;
        if taken.is_empty() {
            mem::swap(&mut state.waiting, taken);
            state.encode_deferred(taken);
            state.output_capacity = taken.capacity();
        }
        state.input_capacity = input_capacity;
        let has_drained = mem::replace(&mut state.writing, taken.len()) > 0;
        state.writer_sleeps = taken.is_empty();
        state.writer.get_or_insert_with(|| writer.clone()).clone_from(writer);
        self.backlog.store(state.recount(), Relaxed);
        drop(state);
        if has_drained {
            self.drained.notify_waiters();
        }
        true
    }

    /// Says that the writer is at work, and will look again without being woken.
    pub(super) fn writer_is_awake(&self) {
        self.state.lock().writer_sleeps = false;
    }
}

impl State {
    /// Brings the charge up to date, and returns the backlog.
    #[inline]
    fn recount(&mut self) -> usize {
        let held = self.waiting.capacity() + self.bytes_behind + self.output_capacity + self.input_capacity;
        self.charge.iter_mut().for_each(|charge| charge.set(held.saturating_sub(FREE_OF_CHARGE)));
        self.waiting.len() + self.deferred_bytes + self.writing
    }

    #[inline]
    fn encode_deferred(&mut self, out: &mut BytesMut) {
        while let Some((message, behind)) = self.deferred.front_mut().filter(|_| out.len() < ENCODE_AHEAD) {
            self.deferred_bytes -= message.size();
            if message.encode(out, ENCODE_AHEAD) {
                out.extend_from_slice(behind);
                self.deferred_bytes -= behind.len();
                self.bytes_behind -= behind.len();
                self.deferred.pop_front();
                if self.deferred.is_empty() {
                    self.deferred.shrink_to(16);
                }
            } else {
                self.deferred_bytes += message.size();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// So many zeros.
    struct Zeros(usize);

    impl Unencoded for Zeros {
        fn size(&self) -> usize {
            self.0
        }

        fn encode(&mut self, out: &mut BytesMut, wanted: usize) -> bool {
            out.resize(out.len() + wanted.min(self.0), 0);
            self.0 = self.0.saturating_sub(wanted);
            self.0 == 0
        }
    }

    #[test]
    fn a_deferred_message_keeps_its_place_and_is_never_encoded_whole() {
        let budget = Budget::new(usize::MAX);
        let outbox = Outbox::charged_to(&budget);
        outbox.push(|out| out.extend_from_slice(b"a"));
        outbox.defer(Box::new(Zeros(10 << 20)));
        outbox.push(|out| out.extend_from_slice(b"z"));
        assert_eq!(outbox.backlog(), (10 << 20) + 2);
        let (mut sent, mut taken) = (Vec::new(), BytesMut::new());
        while outbox.take(&mut taken, 0, Waker::noop()) && !taken.is_empty() {
            sent.extend_from_slice(&taken);
            taken.clear();
            assert!(budget.used() < 1 << 20);
        }
        assert!(sent == [&b"a"[..], &vec![0; 10 << 20], b"z"].concat());
        assert_eq!((outbox.backlog(), outbox.written()), (0, sent.len() as u64));
        outbox.close();
        assert_eq!(budget.used(), 0);
    }
}
