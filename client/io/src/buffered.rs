//! A socket with its read and write buffers, driven by one task.
//!
//! Reading and writing share the task, so that replies leave in batches and a blocked write never stops reading. The
//! same task notices when the other side has gone silent.

use std::{
    future::poll_fn,
    io::{self, ErrorKind, IoSlice},
    mem,
    ops::RangeInclusive,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use filbert_protocol::{
    Error, Result,
    wire::{Decoder, Message},
};
use tokio::{
    io::{AsyncReadExt, AsyncWrite},
    task::yield_now,
    time::{Instant, Sleep, sleep_until},
};

use crate::{outbox::Outbox, output::Output, socket::Socket};

/// A read takes in this much at first, and twice as much each time that it is filled. So an idle connection is small.
const READ_SIZES: RangeInclusive<usize> = 4 << 10..=128 << 10;
/// A buffer that has grown past this is given back once it is empty.
const MAX_KEPT_CAPACITY: usize = 4 << 20;
/// The same while memory is short. A read then takes in half as much.
const SMALL_CAPACITY: usize = 16 << 10;

/// Both directions of a connection, for the one task that serves it.
///
/// That task handles all of [`input`](Self::input) and then calls [`fill`](Self::fill), which first
/// writes out the outbox. So one read's replies leave in one write, and no task wakes for them.
pub struct BufferedSocket {
    /// What has been read and not yet handled.
    pub input: BytesMut,
    read_size: usize,
    socket: Box<dyn Socket>,
    outbox: Arc<Outbox>,
    /// Taken from the outbox, and not yet written.
    output: Output,
    /// Times the silence. It is reset only when it fires too early, since a reset for every read would cost more.
    timer: Pin<Box<Sleep>>,
    /// Whether to yield once before each write, and whether that yield has happened.
    lingers: bool,
    has_lingered: bool,
}

impl BufferedSocket {
    /// The socket's next byte must be the first of a message.
    pub fn new(socket: Box<dyn Socket>, outbox: Arc<Outbox>) -> Self {
        Self {
            input: BytesMut::new(),
            read_size: *READ_SIZES.start(),
            socket,
            outbox,
            output: Output::default(),
            timer: Box::pin(sleep_until(Instant::now())),
            lingers: false,
            has_lingered: false,
        }
    }

    /// Lets the tasks that are ready run before each write, since they will add to it. Tokio runs a
    /// task as soon as it is woken, which would be one write for each caller.
    #[must_use]
    pub fn lingering(self) -> Self {
        Self { lingers: true, ..self }
    }

    /// Reads more into [`input`](Self::input), and writes out the outbox while it waits. It fails if nothing arrives
    /// within `silence`, or if the outbox is closed.
    pub async fn fill(&mut self, silence: Duration) -> io::Result<()> {
        if self.outbox.must_save_memory() {
            self.read_size = self.read_size.min(SMALL_CAPACITY / 2);
        }
        if self.input.is_empty() {
            empty(&mut self.input, &self.outbox);
            // Go back to the start of the buffer, which is still in the processor's cache.
            let _ = self.input.try_reclaim(self.read_size);
        }
        if self.input.capacity() - self.input.len() < self.read_size / 2 {
            self.input.reserve(self.read_size);
        }
        let deadline = Instant::now() + silence;
        let mut has_waited = false;
        poll_fn(|context| {
            let _ = self.poll_write(context)?;
            match pin!(self.socket.read_buf(&mut self.input)).poll(context)? {
                Poll::Ready(0) => {
                    Poll::Ready(Err(io::Error::new(ErrorKind::UnexpectedEof, "the other side closed the connection")))
                }
                Poll::Ready(_) => Poll::Ready(Ok(())),
                Poll::Pending => {
                    has_waited = true;
                    self.poll_timer(deadline, context)
                        .map(|()| Err(io::Error::new(ErrorKind::TimedOut, "the other side has gone silent")))
                }
            }
        })
        .await?;
        self.outbox.writer_is_awake();
        if self.input.len() >= self.read_size / 2 {
            self.read_size = (self.read_size * 2).min(*READ_SIZES.end());
        }
        if !has_waited {
            // A sender that never pauses must not keep this thread to itself.
            yield_now().await;
        }
        Ok(())
    }

    /// Writes, and reads nothing, until `future` is done.
    pub async fn write_until<T>(&mut self, future: impl Future<Output = T>) -> io::Result<T> {
        let mut future = pin!(future);
        poll_fn(|context| {
            let _ = self.poll_write(context)?;
            future.as_mut().poll(context).map(Ok)
        })
        .await
    }

    /// Writes all that is in the outbox.
    pub async fn flush(&mut self) -> io::Result<()> {
        poll_fn(|context| self.poll_write(context)).await
    }

    /// The next message of the client protocol.
    pub async fn message(&mut self, limit: usize, silence: Duration) -> Result<Message> {
        let mut decoder = Decoder::default();
        loop {
            match decoder.next(&mut self.input, limit)? {
                Some(message) => return Ok(message),
                None => self.fill(silence).await.map_err(|error| Error::unavailable(error.to_string()))?,
            }
        }
    }

    /// Ready when there is nothing more to write.
    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.lingers
            && !self.output.has_remaining()
            && self.outbox.backlog() > 0
            && !mem::take(&mut self.has_lingered)
        {
            self.has_lingered = true;
            // Polling a yield once has this task woken after the other ready tasks have run.
            let _ = pin!(yield_now()).poll(context);
            return Poll::Pending;
        }
        loop {
            if !self.outbox.take(&mut self.output, self.input.capacity(), context.waker()) {
                return Poll::Ready(Err(io::Error::new(ErrorKind::ConnectionAborted, "the connection was given up")));
            }
            if !self.output.has_remaining() {
                // TLS buffers what the operating system would not take, so it needs a flush.
                return Pin::new(&mut self.socket).poll_flush(context);
            }
            let socket = Pin::new(&mut self.socket);
            let written = if self.output.parts() == 0 {
                socket.poll_write(context, self.output.chunk())
            } else {
                let mut slices = [IoSlice::new(&[]); Output::MAX_PARTS];
                let count = self.output.chunks_vectored(&mut slices);
                socket.poll_write_vectored(context, &slices[..count])
            };
            match ready!(written)? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => self.output.advance(written),
            }
            if !self.output.has_remaining() {
                empty(&mut self.output.buffer, &self.outbox);
            }
        }
    }

    fn poll_timer(&mut self, deadline: Instant, context: &mut Context<'_>) -> Poll<()> {
        if self.timer.deadline() > deadline {
            self.timer.as_mut().reset(deadline);
        }
        loop {
            ready!(self.timer.as_mut().poll(context));
            if self.timer.deadline() >= deadline {
                return Poll::Ready(());
            }
            self.timer.as_mut().reset(deadline);
        }
    }
}

/// Clears a buffer, and frees it if it has grown large.
fn empty(buffer: &mut BytesMut, outbox: &Outbox) {
    buffer.clear();
    if buffer.try_reclaim(if outbox.must_save_memory() { SMALL_CAPACITY } else { MAX_KEPT_CAPACITY }) {
        *buffer = BytesMut::new();
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    const SILENCE: Duration = Duration::from_secs(3);

    fn connect(buffer: usize) -> (BufferedSocket, Arc<Outbox>, tokio::io::DuplexStream) {
        let (near, far) = duplex(buffer);
        let outbox = Arc::<Outbox>::default();
        (BufferedSocket::new(Box::new(near), outbox.clone()), outbox, far)
    }

    #[tokio::test(start_paused = true)]
    async fn silence_counts_from_the_latest_read() {
        let (mut socket, _, mut far) = connect(64);
        let began = Instant::now();
        let speak = async {
            tokio::time::sleep(SILENCE / 3).await;
            far.write_all(b"x").await
        };
        tokio::try_join!(socket.fill(SILENCE), speak).unwrap();
        assert_eq!(socket.fill(SILENCE).await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(began.elapsed().as_secs(), 4);
    }

    #[tokio::test]
    async fn shared_tails_keep_their_places_through_short_writes() {
        let (mut socket, outbox, mut far) = connect(7);
        let (mut expected, mut received) = (Vec::new(), Vec::new());
        for number in 0..100 {
            let [head, tail, between] = [2, 30, 3].map(|most| vec![number + most; usize::from(number % most)]);
            expected.extend([&head[..], &tail, &between].concat());
            outbox.push_with_tail(|out| out.extend_from_slice(&head), tail.into());
            outbox.push(|out| out.extend_from_slice(&between));
        }
        assert_eq!(outbox.backlog(), expected.len());
        tokio::try_join!(async move { socket.flush().await }, far.read_to_end(&mut received)).unwrap();
        assert_eq!((outbox.backlog(), outbox.written()), (0, expected.len() as u64));
        assert_eq!(received, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stuck_write_holds_up_neither_reading_nor_closing() {
        let (mut socket, outbox, mut far) = connect(64);
        outbox.push(|out| out.resize(1000, 0));
        far.write_all(b"x").await.unwrap();
        socket.fill(SILENCE).await.unwrap();
        assert_eq!((&socket.input[..], outbox.backlog()), (&b"x"[..], 1000 - 64));
        let filling = tokio::spawn(async move { socket.fill(SILENCE).await });
        yield_now().await;
        outbox.close();
        assert_eq!(filling.await.unwrap().unwrap_err().kind(), ErrorKind::ConnectionAborted);
    }
}
