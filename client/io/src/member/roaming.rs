//! A connection that follows its task from one runtime to another.
//!
//! A tokio socket is watched by the runtime that made it. Peers and clients come in at one port, so a connection of the
//! control plane would go on hearing of its bytes from threads that are busy with requests.

use std::{
    io::{self, IoSlice},
    mem::replace,
    pin::Pin,
    task::{Context, Poll},
    thread::{self, ThreadId},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    runtime::{Handle, Id},
};

pub(super) struct Roaming {
    /// `None` if a move has failed.
    stream: Option<TcpStream>,
    runtime: Id,
    /// To ask for the runtime writes to a counter that all its threads share. So that is done only on a new thread.
    thread: ThreadId,
}

thread_local! {
    static THREAD: ThreadId = thread::current().id();
}

impl Roaming {
    pub(super) fn new(stream: TcpStream) -> Self {
        Self { stream: Some(stream), runtime: Handle::current().id(), thread: THREAD.with(Clone::clone) }
    }

    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        let thread = THREAD.with(Clone::clone);
        if replace(&mut self.thread, thread) != thread
            && let here = Handle::current().id()
            && replace(&mut self.runtime, here) != here
        {
            self.stream = self.stream.take().map(|stream| TcpStream::from_std(stream.into_std()?)).transpose()?;
        }
        self.stream.as_mut().map(Pin::new).ok_or(io::ErrorKind::NotConnected.into())
    }
}

impl AsyncRead for Roaming {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_read(task, out)
    }
}

impl AsyncWrite for Roaming {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream()?.poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream()?.poll_write_vectored(task, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_shutdown(task)
    }
}

#[test]
fn it_is_read_while_its_first_runtime_stands_still() {
    use tokio::{io::AsyncReadExt, runtime::Builder};

    let [first, second] = [(); 2].map(|()| Builder::new_current_thread().enable_io().build().unwrap());
    let listener = first.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut far = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let mut near = first.block_on(async { Roaming::new(listener.accept().await.unwrap().0) });
    io::Write::write_all(&mut far, &[7]).unwrap();
    assert_eq!(thread::spawn(move || second.block_on(near.read_u8())).join().unwrap().unwrap(), 7);
}
