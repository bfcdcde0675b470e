//! Makes a connection to a member, or has the member make it.
//!
//! A member behind NAT can dial out, and nobody can dial it. But it has a channel with each member that it reaches. So
//! whoever needs a link to it asks over that channel for a *call-back*: it dials once more, and then serves that
//! connection as if it had accepted it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    io,
    time::Duration,
};

use filbert_core::cluster::Start;
use filbert_io::Socket;
use filbert_protocol::MemberId;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    Contact, Lane, Links,
    handshake::{self, Purpose},
};

/// A handshake gets the shortest time at first. It is a little longer than TCP's part gets, so that running out of it
/// shows a slow link and not a dead one.
const SHORTEST_HANDSHAKE: Duration = Duration::from_millis(1100);
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(5);
const MAX_SLOW_ADDRESSES: usize = 1024;
/// How long a dial has to itself, besides a few round trips, before a call-back is asked for too.
const HEAD_START: Duration = Duration::from_millis(300);

/// A connection that has passed the handshake.
pub(super) type Dialled = (Box<dyn Socket>, Callee);

/// What the handshake said of the member that answered.
#[derive(Clone, Copy)]
pub(super) struct Callee {
    pub(super) start: Start,
    /// The protocol version that both speak.
    pub(super) version: u16,
}

/// What has been learnt of how to reach the others.
#[derive(Default)]
pub(super) struct Dialling {
    /// The time for a handshake, where the shortest is not enough.
    slow: BTreeMap<String, Duration>,
    /// The members that were last reached by a call-back.
    pub(super) behind_nat: BTreeSet<MemberId>,
    awaiting_call_back: BTreeMap<MemberId, VecDeque<oneshot::Sender<Box<dyn Socket>>>>,
}

impl Links {
    pub(super) async fn reach(&self, member: MemberId, lane: Lane) -> io::Result<Dialled> {
        let is_behind_nat = self.dialling.lock().behind_nat.contains(&member);
        let round_trip = self.round_trip(member).unwrap_or_default();
        let head_start = if is_behind_nat { Duration::ZERO } else { HEAD_START + round_trip * 6 };
        let mut direct = std::pin::pin!(self.dial(member, lane));
        let outcome = match timeout(head_start, &mut direct).await {
            Ok(Ok(dialled)) => Ok((dialled, false)),
            Ok(Err(error)) => self.have_called_back(member, lane).await.map(|it| (it, true)).map_err(|_| error),
            Err(_) => tokio::select! {
                biased;
                Ok(dialled) = direct => Ok((dialled, false)),
                Ok(dialled) = self.have_called_back(member, lane) => Ok((dialled, true)),
                else => Err(io::ErrorKind::HostUnreachable.into()),
            },
        };
        let (dialled, was_called_back) = outcome?;
        let behind_nat = &mut self.dialling.lock().behind_nat;
        _ = if was_called_back { behind_nat.insert(member) } else { behind_nat.remove(&member) };
        Ok(dialled)
    }

    pub(super) async fn dial(&self, member: MemberId, lane: Lane) -> io::Result<Dialled> {
        let address = self.contact(member)?.address;
        self.within_time(&address, async { self.greet(self.dialer.dial(&address).await?, member, lane).await }).await
    }

    /// Limits the time of a handshake. An address that runs out of it gets twice as much next time.
    pub(super) async fn within_time<T>(
        &self,
        address: &str,
        shake: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let limit = self.dialling.lock().slow.get(address).copied().unwrap_or(SHORTEST_HANDSHAKE);
        let began = Instant::now();
        let result = timeout(limit, shake).await;
        let next = match &result {
            Ok(Ok(_)) => began.elapsed() * 3,
            Ok(Err(_)) => Duration::ZERO,
            Err(_) => limit * 2,
        };
        let slow = &mut self.dialling.lock().slow;
        if next > SHORTEST_HANDSHAKE && slow.len() < MAX_SLOW_ADDRESSES {
            slow.insert(address.into(), next.min(LONGEST_HANDSHAKE));
        } else {
            slow.remove(address);
        }
        result?
    }

    /// Gives a connection that a member has made for a call-back to whoever has waited longest for one.
    pub(super) fn take_call_back(&self, member: MemberId, mut socket: Box<dyn Socket>) {
        let mut dialling = self.dialling.lock();
        while let Some(waiter) = dialling.awaiting_call_back.get_mut(&member).and_then(VecDeque::pop_front) {
            match waiter.send(socket) {
                Ok(()) => return,
                Err(unwanted) => socket = unwanted,
            }
        }
    }

    async fn have_called_back(&self, member: MemberId, lane: Lane) -> io::Result<Dialled> {
        let channel = self.channel(member).filter(|channel| channel.is_responsive());
        let channel = channel.ok_or(io::ErrorKind::NotConnected)?;
        let (waiter, socket) = oneshot::channel();
        {
            let mut dialling = self.dialling.lock();
            let waiters = dialling.awaiting_call_back.entry(member).or_default();
            waiters.retain(|waiter| !waiter.is_closed());
            waiters.push_back(waiter);
        }
        channel.ask_for_call_back();
        let shake = async { self.greet(socket.await.map_err(io::Error::other)?, member, lane).await };
        tokio::select! {
            biased;
            dialled = shake => dialled,
            () = channel.closed() => Err(io::ErrorKind::NotConnected.into()),
            () = sleep(SHORTEST_HANDSHAKE + channel.round_trip().unwrap_or_default() * 10) => {
                Err(io::ErrorKind::TimedOut.into())
            }
        }
    }

    async fn greet(&self, mut socket: Box<dyn Socket>, member: MemberId, lane: Lane) -> io::Result<Dialled> {
        let purpose = Purpose { lane, callee: member, callee_start: self.contact(member)?.start };
        let greeting = handshake::greet(&mut socket, &self.hello(Some(purpose))).await?;
        match greeting.message.refusal {
            None => Ok((socket, Callee { start: greeting.message.info.start, version: greeting.version })),
            Some(refusal) => Err(io::Error::other(format!("refused: {refusal:?}"))),
        }
    }

    fn contact(&self, member: MemberId) -> io::Result<Contact> {
        self.contacts.lock().get(&member).cloned().ok_or(io::ErrorKind::AddrNotAvailable.into())
    }
}
