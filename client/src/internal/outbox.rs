use std::{io, mem, pin::pin};

use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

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
        *self.state.lock() = State { closed: true, ..State::default() };
        self.filled.notify_one();
        self.drained.notify_waiters();
    }

    /// Writes to `socket` until that fails or the outbox is closed.
    pub async fn write_to(&self, mut socket: impl AsyncWrite + Unpin) -> io::Result<()> {
        let mut taken = BytesMut::new();
        loop {
            {
                let mut state = self.state.lock();
                if state.closed {
                    return Ok(());
                }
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
