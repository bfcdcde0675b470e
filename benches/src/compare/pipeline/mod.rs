//! A bare driver, for what the SDK cannot drive or would hold back. Each connection writes a round of
//! requests, and then reads and checks the replies.

mod client_protocol;
mod resp;
mod tickets;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::BytesMut;
pub(super) use client_protocol::{KeyLocks, Maps, owners};
use filbert_node::bench::Values;
use futures_util::future::try_join_all;
pub(super) use resp::{Resp, olric_is_balanced, olric_owners};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub(super) const MAP: &str = "bench";
const VALUE_BYTES: u32 = 100;

/// Whether a value is right for the request at this place in the round.
pub(super) type Check<'a> = &'a dyn Fn(usize, &[u8]) -> bool;

/// One system's way to ask and to answer.
pub(super) trait Dialect: Sized {
    /// How many requests make one operation.
    const STEPS: usize = 1;

    async fn open(&self, socket: &mut TcpStream) -> Result<Self>;

    /// Writes a put of `value`, or else a get.
    fn write(&mut self, out: &mut BytesMut, ask: Ask, value: Option<&[u8]>);

    /// Takes one reply from `input` if it is whole. Gets come with a `check`.
    fn read(&mut self, input: &mut BytesMut, check: Option<Check<'_>>) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub(super) struct Ask {
    /// In its round.
    place: usize,
    step: usize,
    key: u32,
}

/// The keys that go to one member.
pub(super) struct Share {
    pub(super) address: String,
    pub(super) keys: Keys,
}

pub(super) enum Keys {
    Range(std::ops::Range<u32>),
    List(Vec<u32>),
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    /// To each member.
    pub(super) connections: usize,
    /// The requests in a round.
    pub(super) depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    /// Put each key once.
    Fill,
    Get(Duration),
    Put(Duration),
}

/// Returns the operations done, and the seconds taken.
pub(super) async fn run(dialect: &impl Dialect, shares: &[Share], shape: Shape, work: Work) -> Result<(u64, f64)> {
    let filled = Vec::from_iter(shares.iter().map(|_| Cell::new(0)));
    let mut connections = Vec::new();
    for (share, filled) in shares.iter().zip(&filled) {
        for _ in 0..shape.connections {
            let mut socket = TcpStream::connect(&share.address).await?;
            socket.set_nodelay(true)?;
            connections.push((dialect.open(&mut socket).await?, socket, &share.keys, filled));
        }
    }
    let began = Instant::now();
    let drive = connections.into_iter().map(|(dialect, socket, keys, filled)| {
        let mut rng = fastrand::Rng::new();
        drive(dialect, socket, work, move |round| match work {
            Work::Fill => {
                let first = filled.replace(filled.get() + shape.depth);
                round.extend((first..keys.len().min(first + shape.depth)).map(|index| keys.at(index)));
            }
            Work::Get(length) | Work::Put(length) if began.elapsed() < length => {
                round.extend((0..shape.depth).map(|_| keys.at(rng.usize(..keys.len()))));
            }
            _ => {}
        })
    });
    Ok((try_join_all(drive).await?.into_iter().sum(), began.elapsed().as_secs_f64()))
}

async fn drive<D: Dialect>(
    mut dialect: D,
    mut socket: TcpStream,
    work: Work,
    mut next_round: impl FnMut(&mut Vec<u32>),
) -> Result<u64> {
    let (mut values, mut keys, mut done) = (Values::new(VALUE_BYTES), Vec::new(), 0);
    let (mut out, mut input, reads) = (BytesMut::new(), BytesMut::new(), matches!(work, Work::Get(_)));
    loop {
        keys.clear();
        next_round(&mut keys);
        if keys.is_empty() {
            return Ok(done);
        }
        for step in 0..D::STEPS {
            for (place, &key) in keys.iter().enumerate() {
                dialect.write(&mut out, Ask { place, step, key }, (!reads).then(|| values.make(key)));
            }
            socket.write_all_buf(&mut out).await?;
            let check = |place: usize, value: &[u8]| keys.get(place).is_some_and(|&key| values.fits(key, value));
            for _ in &keys {
                while !dialect.read(&mut input, reads.then_some(&check))? {
                    input.reserve(16 << 10);
                    ensure!(socket.read_buf(&mut input).await? > 0, "the server closed the connection");
                }
            }
        }
        done += keys.len() as u64;
    }
}

impl Share {
    /// Deals the keys below `count` to the addresses that `owner` names.
    pub(super) fn deal<'a>(count: u32, owner: impl Fn(u32) -> &'a str) -> Vec<Self> {
        let mut shares = std::collections::BTreeMap::<_, Vec<_>>::new();
        (0..count).for_each(|key| shares.entry(owner(key)).or_default().push(key));
        shares.into_iter().map(|(address, keys)| Self { address: address.into(), keys: Keys::List(keys) }).collect()
    }
}

impl Keys {
    fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    fn at(&self, index: usize) -> u32 {
        match self {
            Self::Range(range) => range.start + index as u32,
            Self::List(list) => list[index],
        }
    }
}
