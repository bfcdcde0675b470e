//! The outgoing bytes of a connection, which many tasks append to and one task writes.

use std::{
    mem,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::Waker,
};

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cork;

/// The bytes waiting to go out on one connection.
///
/// Any task may append, and the connection's task writes out all that has gathered,
/// so a busy connection pays one system call for many messages. The owner keeps it bounded, by
/// waiting for [`room`](Self::room) or by cutting the connection off.
#[derive(Debug, Default)]
pub struct Outbox {
    state: Mutex<State>,
    /// The unwritten bytes. It is read without the lock, and changed only under it.
    backlog: AtomicUsize,
    drained: Notify,
}

#[derive(Debug, Default)]
struct State {
    waiting: BytesMut,
    /// How many bytes the writer has taken and not yet written.
    writing: usize,
    writer: Option<Waker>,
    /// The writer found nothing, and will not look again unless it is woken.
    writer_sleeps: bool,
    closed: bool,
}

impl Outbox {
    /// Appends what `write` writes, unless the outbox is closed.
    pub fn push(&self, write: impl FnOnce(&mut BytesMut)) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        write(&mut state.waiting);
        self.backlog.store(state.waiting.len() + state.writing, Relaxed);
        if mem::take(&mut state.writer_sleeps)
            && let Some(writer) = state.writer.clone()
        {
            drop(state);
            cork::wake(writer);
        }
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
    pub(super) fn take(&self, taken: &mut BytesMut, writer: &Waker) -> bool {
        let mut state = self.state.lock();
        if state.closed {
            return false;
        }
        if taken.is_empty() {
            mem::swap(&mut state.waiting, taken);
        }
        let has_drained = mem::replace(&mut state.writing, taken.len()) > 0;
        state.writer_sleeps = taken.is_empty();
        state.writer.get_or_insert_with(|| writer.clone()).clone_from(writer);
        self.backlog.store(state.waiting.len() + state.writing, Relaxed);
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
