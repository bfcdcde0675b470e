//! The caller's end of a link.
//!
//! Each call gets a number, and waits until a frame with that number comes back. When the connection ends, every
//! waiting call fails, and its error says whether the other member may have seen it.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use filbert_core::cluster::Start;
use filbert_io::{Outbox, Socket, corked};
use filbert_protocol::MemberId;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use super::{
    Lane, LinkError, Links,
    dial::Callee,
    frame::{self, CONGESTED, Frame, Frames, OVERFLOWING, UNASKED},
};

/// After a link has failed, calls fail at once for this long before it is dialled again.
const REDIAL_AFTER: Duration = Duration::from_millis(50);

/// One connection. Calls that are made while it is being dialled wait in its outbox.
pub(super) struct Link {
    to: MemberId,
    lane: Lane,
    outbox: Arc<Outbox>,
    state: Mutex<State>,
    /// It has closed, and it is time to dial again.
    is_retired: AtomicBool,
}

#[derive(Default)]
struct State {
    last_number: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
    /// Set by the handshake. Until then, nothing has left the outbox.
    callee: Option<Callee>,
    closed: bool,
}

impl Link {
    pub(super) fn new(to: MemberId, lane: Lane) -> Self {
        Self { to, lane, outbox: Arc::default(), state: Mutex::default(), is_retired: AtomicBool::new(false) }
    }

    pub(super) fn retire(&self) {
        self.is_retired.store(true, SeqCst);
    }

    #[inline]
    pub(super) fn is_retired(&self) -> bool {
        self.is_retired.load(SeqCst)
    }

    pub(super) fn version(&self) -> Option<u16> {
        self.state.lock().callee.map(|callee| callee.version)
    }

    /// The start of the member that has answered, for as long as the link is open.
    pub(super) fn callee_start(&self) -> Option<Start> {
        let state = self.state.lock();
        state.callee.filter(|_| !state.closed).map(|callee| callee.start)
    }

    pub(super) async fn call(&self, call: &impl Serialize, deadline: Instant) -> Result<Bytes, LinkError> {
        let unsent = LinkError::Unsent(self.to);
        timeout_at(deadline, self.outbox.room(CONGESTED)).await.map_err(|_| unsent)?;
        let (waiter, answer) = oneshot::channel();
        let pending = {
            let mut state = self.state.lock();
            if state.closed {
                return Err(unsent);
            }
            state.last_number += 1;
            let number = state.last_number;
            state.waiting.insert(number, waiter);
            PendingCall { link: self, number }
        };
        let mut written = false;
        self.outbox.push(|out| written = frame::write(out, pending.number, call));
        if !written {
            return Err(unsent);
        }
        match timeout_at(deadline, answer).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) if self.version().is_none() => Err(unsent),
            _ => Err(LinkError::Unanswered(self.to)),
        }
    }

    pub(super) fn tell(&self, call: &impl Serialize) {
        let mut overflowing = false;
        self.outbox.push(|out| overflowing = !frame::write(out, UNASKED, call) || out.len() > OVERFLOWING);
        if overflowing {
            self.close();
        }
    }

    pub(super) fn close(&self) {
        self.outbox.close();
        let mut state = self.state.lock();
        state.closed = true;
        state.waiting.clear();
    }

    pub(super) async fn run(&self, links: &Links) {
        let guard = CloseOnDrop(self);
        if let Err(error) = self.dial_and_read(links).await {
            tracing::debug!(member = %self.to, lane = ?self.lane, %error, "link down");
        }
        drop(guard);
        sleep(REDIAL_AFTER).await;
    }

    async fn dial_and_read(&self, links: &Links) -> io::Result<()> {
        let (socket, callee) = Box::pin(links.reach(self.to, self.lane)).await?;
        {
            let mut state = self.state.lock();
            if state.closed {
                return Ok(());
            }
            state.callee = Some(callee);
        }
        tokio::select! {
            biased;
            never = frame::send_keepalives(&links.host, &self.outbox, self.lane) => never,
            result = corked(self.read(socket, links)) => result,
        }
    }

    async fn read(&self, socket: Box<dyn Socket>, links: &Links) -> io::Result<()> {
        let mut frames = Frames::new(socket, self.outbox.clone(), self.lane);
        loop {
            let Frame { number, body } = frames.next().await?;
            if number == UNASKED {
                (links.on_push)(&body)?;
            } else {
                let waiter = self.state.lock().waiting.remove(&number);
                let _ = waiter.map(|waiter| waiter.send(body));
            }
        }
    }
}

/// Fails the calls that wait, however the link's task ends.
struct CloseOnDrop<'a>(&'a Link);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Forgets a call whose caller has stopped waiting, and tells the other end.
struct PendingCall<'a> {
    link: &'a Link,
    number: u64,
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        if self.link.state.lock().waiting.remove(&self.number).is_some() {
            self.link.outbox.push(|out| _ = frame::write(out, self.number, &()));
        }
    }
}
