//! The caller's end of a link.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use bytes::Bytes;
use filbert_io::{Outbox, Socket, corked};
use filbert_protocol::MemberId;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{
    Lane, LinkError, Links,
    frame::{self, CONGESTED, Frames, OVERFLOWING, UNASKED},
    handshake::{self, Purpose},
};

/// How long calls fail at once after a link has.
const REDIAL_AFTER: Duration = Duration::from_millis(50);

/// One connection's life. Calls made while it is dialled wait in its outbox.
pub(super) struct Link {
    to: MemberId,
    lane: Lane,
    outbox: Arc<Outbox>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_number: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
    /// Until this is set, nothing has left the outbox.
    established: bool,
    closed: bool,
}

impl Link {
    pub(super) fn new(to: MemberId, lane: Lane) -> Self {
        Self { to, lane, outbox: Arc::default(), state: Mutex::default() }
    }

    pub(super) async fn call(&self, call: &impl Serialize, deadline: Instant) -> Result<Bytes, LinkError> {
        let unsent = LinkError::Unsent(self.to);
        timeout_at(deadline, self.outbox.room(CONGESTED)).await.map_err(|_| unsent)?;
        let (waiter, answer) = oneshot::channel();
        let waiting = {
            let mut state = self.state.lock();
            if state.closed {
                return Err(unsent);
            }
            state.last_number += 1;
            let number = state.last_number;
            state.waiting.insert(number, waiter);
            Waiting { link: self, number }
        };
        let mut written = false;
        self.outbox.push(|out| written = frame::write(out, waiting.number, call));
        if !written {
            return Err(unsent);
        }
        match timeout_at(deadline, answer).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(_)) if !self.state.lock().established => Err(unsent),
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
        let closes = Closes(self);
        if let Err(error) = self.carry(links).await {
            tracing::debug!(member = %self.to, lane = ?self.lane, %error, "link down");
        }
        drop(closes);
        sleep(REDIAL_AFTER).await;
    }

    async fn carry(&self, links: &Links) -> io::Result<()> {
        let socket = timeout(handshake::TIMEOUT, self.dial(links)).await??;
        {
            let mut state = self.state.lock();
            if state.closed {
                return Ok(());
            }
            state.established = true;
        }
        tokio::select! {
            biased;
            never = frame::pulse(&self.outbox) => never,
            result = corked(self.read(socket, links)) => result,
        }
    }

    async fn dial(&self, links: &Links) -> io::Result<Box<dyn Socket>> {
        let contact = links.contacts.lock().get(&self.to).cloned().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let purpose = Purpose { lane: self.lane, callee: self.to, callee_start: contact.start };
        let mut socket = links.dialer.dial(&contact.address).await?;
        let hello = links.hello(Some(purpose));
        match handshake::greet(&mut socket, &hello).await?.refusal {
            None => Ok(socket),
            Some(refusal) => Err(io::Error::other(format!("refused: {refusal:?}"))),
        }
    }

    async fn read(&self, socket: Box<dyn Socket>, links: &Links) -> io::Result<()> {
        let mut frames = Frames::new(socket, self.outbox.clone(), self.lane);
        loop {
            match frames.next().await? {
                (UNASKED, push) => (links.on_push)(&push)?,
                (number, answer) => {
                    let waiter = self.state.lock().waiting.remove(&number);
                    let _ = waiter.map(|waiter| waiter.send(answer));
                }
            }
        }
    }
}

/// Fails the calls that wait, however the link's task ends.
struct Closes<'a>(&'a Link);

impl Drop for Closes<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Forgets a call whose caller has stopped waiting, and tells the other end.
struct Waiting<'a> {
    link: &'a Link,
    number: u64,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.link.state.lock().waiting.remove(&self.number).is_some() {
            self.link.outbox.push(|out| _ = frame::write(out, self.number, &()));
        }
    }
}
