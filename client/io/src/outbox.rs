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

use bytes::{Buf, Bytes, BytesMut};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::{Budget, Charge, cork, output::Output};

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

/// What is not in the outbox's own buffer.
enum Deferred {
    Unencoded(Box<dyn Unencoded>),
    Shared(Bytes),
}

#[derive(Default)]
struct State {
    waiting: BytesMut,
    /// What comes after `waiting`: each message with the bytes that were pushed behind it.
    deferred: VecDeque<(Deferred, BytesMut)>,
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
        let mut state = self.state.lock();
        if !state.closed {
            state.push(write);
            self.on_append(state);
        }
    }

    /// Appends what `write` writes and then `tail`, which is not copied. Whoever made that accounts for its memory.
    pub fn push_with_tail(&self, write: impl FnOnce(&mut BytesMut), tail: Bytes) {
        let mut state = self.state.lock();
        if !state.closed {
            state.push(write);
            state.deferred_bytes += tail.len();
            state.deferred.push_back((Deferred::Shared(tail), BytesMut::new()));
            self.on_append(state);
        }
    }

    /// Appends a message that is not encoded yet. Whoever made it accounts for its memory.
    pub fn defer(&self, message: Box<dyn Unencoded>) {
        let mut state = self.state.lock();
        if !state.closed {
            state.deferred_bytes += message.size();
            state.deferred.push_back((Deferred::Unencoded(message), BytesMut::new()));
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

    /// Moves what has gathered into `taken`, if that is empty. Returns `false` if the outbox is closed.
    /// `writer` is woken when the outbox closes, and by the next push if there is nothing to write.
    pub(super) fn take(&self, taken: &mut Output, input_capacity: usize, writer: &Waker) -> bool {
        let mut state = self.state.lock();
        if state.closed {
            return false;
        }
        state.written += (state.writing - taken.remaining()) as u64;
        if !taken.has_remaining() {
            mem::swap(&mut state.waiting, &mut taken.buffer);
            state.take_deferred(taken);
            state.output_capacity = taken.buffer.capacity();
        }
        state.input_capacity = input_capacity;
        let has_drained = mem::replace(&mut state.writing, taken.remaining()) > 0;
        state.writer_sleeps = state.writing == 0;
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
    #[inline]
    fn push(&mut self, write: impl FnOnce(&mut BytesMut)) {
        let Some((_, behind)) = self.deferred.back_mut() else { return write(&mut self.waiting) };
        let before = behind.len();
        write(behind);
        self.deferred_bytes += behind.len() - before;
        self.bytes_behind += behind.len() - before;
    }

    /// Brings the charge up to date, and returns the backlog.
    #[inline]
    fn recount(&mut self) -> usize {
        let held = self.waiting.capacity() + self.bytes_behind + self.output_capacity + self.input_capacity;
        self.charge.iter_mut().for_each(|charge| charge.set(held.saturating_sub(FREE_OF_CHARGE)));
        self.waiting.len() + self.deferred_bytes + self.writing
    }

    #[inline]
    fn take_deferred(&mut self, out: &mut Output) {
        let mut shared = 0;
        while let Some((next, behind)) = self.deferred.front_mut()
            && out.remaining() - shared < ENCODE_AHEAD
            && out.parts() < Output::MAX_PARTS - 2
        {
            match next {
                Deferred::Shared(bytes) => {
                    shared += bytes.len();
                    self.deferred_bytes -= bytes.len();
                    out.share(mem::take(bytes));
                }
                Deferred::Unencoded(message) => {
                    self.deferred_bytes -= message.size();
                    if !message.encode(&mut out.buffer, ENCODE_AHEAD) {
                        self.deferred_bytes += message.size();
                        continue;
                    }
                }
            }
            out.buffer.extend_from_slice(behind);
            self.deferred_bytes -= behind.len();
            self.bytes_behind -= behind.len();
            self.deferred.pop_front();
            if self.deferred.is_empty() {
                self.deferred.shrink_to(16);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;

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
        let (mut sent, mut taken) = (Vec::new(), Output::default());
        while outbox.take(&mut taken, 0, Waker::noop()) && taken.has_remaining() {
            sent.put(&mut taken);
            assert!(budget.used() < 1 << 20);
        }
        assert!(sent == [&b"a"[..], &vec![0; 10 << 20], b"z"].concat());
        assert_eq!((outbox.backlog(), outbox.written()), (0, sent.len() as u64));
        outbox.close();
        assert_eq!(budget.used(), 0);
    }
}
