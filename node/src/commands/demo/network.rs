//! Real TCP between the demo's members, with a meter on it and a way to cut one member off.
//!
//! Every connection has exactly one end that dialled, so only those ends are wrapped. Closing one
//! ends the connection for both.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use filbert::env::{Dialer, Listener, Network, Socket, Tcp};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// The network switch that joins all the members.
#[derive(Default)]
pub(super) struct Switch {
    bytes: AtomicU64,
    /// The address of the member that can be cut off.
    remote: OnceLock<String>,
    /// Stays cancelled for as long as that member is cut off.
    cut: Mutex<CancellationToken>,
}

impl Switch {
    /// One member's network. Exactly one member is `remote`.
    pub(super) fn port(self: &Arc<Self>, remote: bool) -> Arc<dyn Network> {
        Arc::new(Port { switch: self.clone(), remote })
    }

    /// Severs every connection to and from the remote member, and refuses new ones.
    pub(super) fn cut(&self) {
        self.cut.lock().cancel();
    }

    pub(super) fn reconnect(&self) {
        *self.cut.lock() = CancellationToken::new();
    }

    /// How many bytes the members have sent each other so far.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}

struct Port {
    switch: Arc<Switch>,
    remote: bool,
}

impl Dialer for Port {
    fn dial<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let crosses = self.remote != self.switch.remote.get().is_some_and(|remote| remote == address);
            let cut = if crosses { self.switch.cut.lock().clone() } else { CancellationToken::new() };
            if cut.is_cancelled() {
                return Err(io::ErrorKind::NetworkUnreachable.into());
            }
            let watch = || Box::pin(cut.clone().cancelled_owned());
            let socket = Some(Tcp.dial(address).await?);
            Ok(Box::new(MeteredSocket { socket, switch: self.switch.clone(), cut: [watch(), watch()] })
                as Box<dyn Socket>)
        })
    }
}

impl Network for Port {
    fn listen<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Box<dyn Listener>>> {
        Box::pin(async move {
            let listener = Tcp.listen(address).await?;
            if self.remote {
                let _ = self.switch.remote.set(listener.address()?.to_string());
            }
            Ok(listener)
        })
    }

    fn resolve<'a>(&'a self, address: &'a str) -> BoxFuture<'a, io::Result<Vec<String>>> {
        Tcp.resolve(address)
    }
}

struct MeteredSocket {
    /// `None` once the connection has been cut.
    socket: Option<Box<dyn Socket>>,
    switch: Arc<Switch>,
    /// One for each [`Direction`], since different tasks may wait to read and to write.
    cut: [Pin<Box<WaitForCancellationFutureOwned>>; 2],
}

enum Direction {
    Read,
    Write,
}

impl MeteredSocket {
    fn intact(&mut self, direction: Direction, context: &mut Context<'_>) -> io::Result<Pin<&mut Box<dyn Socket>>> {
        if self.socket.is_some() && self.cut[direction as usize].as_mut().poll(context).is_ready() {
            self.socket = None;
        }
        self.socket.as_mut().map(Pin::new).ok_or_else(|| io::ErrorKind::ConnectionReset.into())
    }
}

impl AsyncRead for MeteredSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = self.intact(Direction::Read, context)?.poll_read(context, buffer);
        self.switch.bytes.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        read
    }
}

impl AsyncWrite for MeteredSocket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = self.intact(Direction::Write, context)?.poll_write(context, bytes);
        written.map_ok(|count| {
            self.switch.bytes.fetch_add(count as u64, Relaxed);
            count
        })
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.intact(Direction::Write, context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.intact(Direction::Write, context)?.poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_cut_severs_open_connections_and_refuses_new_ones() -> io::Result<()> {
        let switch = Arc::new(Switch::default());
        let near = switch.port(false);
        let remote = switch.port(true);
        let listeners = (near.listen("127.0.0.1:0").await?, remote.listen("127.0.0.1:0").await?);
        let near_address = listeners.0.address()?.to_string();
        let remote_address = listeners.1.address()?.to_string();
        let mut dialled = near.dial(&remote_address).await?;
        let mut accepted = listeners.1.accept().await?;
        dialled.write_u32(7).await?;
        accepted.write_u8(8).await?;
        assert_eq!((accepted.read_u32().await?, dialled.read_u8().await?, switch.bytes()), (7, 8, 5));

        let (read, ()) = tokio::join!(biased; dialled.read_u8(), async { switch.cut() });
        assert!(read.is_err() && accepted.read_u8().await.is_err());
        assert!(near.dial(&remote_address).await.is_err() && remote.dial(&near_address).await.is_err());
        near.dial(&near_address).await?;

        switch.reconnect();
        near.dial(&remote_address).await.map(drop)
    }
}
