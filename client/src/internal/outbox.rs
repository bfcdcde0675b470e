use std::{io, mem, pin::pin};

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
};
use tokio_util::sync::CancellationToken;

/// A buffer that has grown past this is given back once it is written.
const KEEP: usize = 1 << 20;

/// The bytes waiting to go out on one connection.
///
/// Any task may append, and one writes out all that has gathered, so a busy connection pays one
/// system call for many messages. The owner keeps it bounded, by waiting for [`room`](Self::room)
/// or by cutting the connection off.
#[derive(Debug, Default)]
pub struct Outbox {
    state: Mutex<State>,
    filled: Notify,
    drained: Notify,
    closed: CancellationToken,
}

#[derive(Debug, Default)]
struct State {
    waiting: BytesMut,
    /// How many bytes the writer has taken and not yet written.
    writing: usize,
    closed: bool,
}

impl Outbox {
    /// Appends what `write` writes, unless the outbox is closed.
    pub fn push(&self, write: impl FnOnce(&mut BytesMut)) {
        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        let was_empty = state.waiting.is_empty();
        write(&mut state.waiting);
        drop(state);
        if was_empty {
            self.filled.notify_one();
        }
    }

    /// How many bytes are not yet written.
    pub fn backlog(&self) -> usize {
        let state = self.state.lock();
        state.waiting.len() + state.writing
    }

    /// Waits until at most `limit` bytes are unwritten, or the outbox is closed.
    pub async fn room(&self, limit: usize) {
        while self.backlog() > limit && !self.is_closed() {
            let mut drained = pin!(self.drained.notified());
            drained.as_mut().enable();
            if self.backlog() > limit && !self.is_closed() {
                drained.await;
            }
        }
    }

    /// Drops what is unwritten, and all that comes later.
    pub fn close(&self) {
        *self.state.lock() = State { closed: true, ..State::default() };
        self.closed.cancel();
        self.drained.notify_waiters();
    }

    /// Whether nothing more will be written.
    pub fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Writes to `socket` until that fails or the outbox is closed.
    pub async fn write_to(&self, socket: impl AsyncWrite + Unpin) -> io::Result<()> {
        // Also while a write is stuck, since that is the usual reason to close.
        self.closed.run_until_cancelled(self.write_forever(socket)).await.unwrap_or(Ok(()))
    }

    async fn write_forever(&self, mut socket: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut taken = BytesMut::new();
        loop {
            {
                let mut state = self.state.lock();
                mem::swap(&mut state.waiting, &mut taken);
                state.writing = taken.len();
            }
            self.drained.notify_waiters();
            if taken.is_empty() {
                self.filled.notified().await;
                continue;
            }
            socket.write_all(&taken).await?;
            taken.clear();
            if taken.capacity() > KEEP {
                taken = BytesMut::new();
            }
        }
    }
}
