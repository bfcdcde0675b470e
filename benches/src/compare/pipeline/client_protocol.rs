//! The protocol of Filbert and Hazelcast.

use anyhow::{Context, Result, bail, ensure};
use bytes::{BufMut, BytesMut};
use filbert_node::bench::KeyText;
use filbert_protocol::{
    Data, MapOp, Name, PartitionId, Plain, Reply, Request, Thread,
    wire::{Call, Correlation, Credentials, Decoder, Login, MAX_MESSAGE, PREAMBLE, Shape, Welcome},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use uuid::Uuid;

use super::{Ask, Check, Dialect, MAP, Share, tickets::Tickets};
use crate::compare::servers::Cluster;

/// Gets and sets.
pub(crate) struct Maps {
    name: Name,
    login: Option<Login>,
    tickets: Option<Tickets>,
    decoder: Decoder,
}

impl Maps {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        Self { name: MAP.into(), login: login_of(cluster), tickets: None, decoder: Decoder::default() }
    }

    /// Has each request carry a ticket, as the SDK's writes do.
    pub(crate) fn with_tickets(self) -> Self {
        Self { tickets: Some(Tickets::new()), ..self }
    }
}

impl Dialect for Maps {
    async fn open(&self, socket: &mut TcpStream) -> Result<Self> {
        authenticate(socket, self.login.clone(), self.tickets.is_some()).await?;
        let tickets = self.tickets.as_ref().map(|_| Tickets::new());
        Ok(Self { name: self.name.clone(), login: None, tickets, decoder: Decoder::default() })
    }

    fn write(&mut self, out: &mut BytesMut, ask: Ask, value: Option<&[u8]>) {
        let key = Data::from(&*KeyText::of(ask.key));
        let partition = PartitionId::of(&key);
        if let Some(tickets) = &mut self.tickets {
            tickets.next(partition, ask.place == 0).write(out);
        }
        let op = match value {
            Some(value) => {
                MapOp::Set { key, value: Plain::Bytes(value).into(), by: Thread::NONE, ttl: None, max_idle: None }
            }
            None => MapOp::Get { key },
        };
        Request::Map(self.name.clone(), op).write(out, Correlation(ask.place as i64), Some(partition));
    }

    fn read(&mut self, input: &mut BytesMut, check: Option<Check<'_>>) -> Result<bool> {
        let Some(message) = self.decoder.next(input, MAX_MESSAGE)? else { return Ok(false) };
        let Some(check) = check else { return Ok(message.reply(Shape::Done).map(|_| true)?) };
        let Reply::Value(Some(value)) = message.reply(Shape::Value)? else { bail!("a stored key has no value") };
        let place = message.correlation().0 as usize;
        ensure!(matches!(value.plain(), Some(Plain::Bytes(value)) if check(place, value)), "a value was never stored");
        Ok(true)
    }
}

/// `IMap.tryLock` and `unlock`, which are the locks of Hazelcast's open-source edition.
#[derive(Default)]
pub(crate) struct KeyLocks {
    login: Option<Login>,
    decoder: Decoder,
    step: usize,
    /// Hazelcast takes two requests with one number for a repeat.
    last_number: i64,
}

impl KeyLocks {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        Self { login: login_of(cluster), ..Self::default() }
    }
}

impl Dialect for KeyLocks {
    const STEPS: usize = 2;

    async fn open(&self, socket: &mut TcpStream) -> Result<Self> {
        authenticate(socket, self.login.clone(), false).await.map(|_| Self::default())
    }

    /// One thread holds them all, so a key that comes twice in a round is locked twice.
    fn write(&mut self, out: &mut BytesMut, ask: Ask, _: Option<&[u8]>) {
        const FIRST_FRAME: u16 = 0xC000;
        const LAST_FRAME: u16 = 0x2000;
        (self.step, self.last_number) = (ask.step, self.last_number + 1);
        let (thread, lease_millis, wait_millis) = (1, 10_000, 0);
        let (code, fixed): (u32, &[i64]) = match ask.step {
            0 => (0x01_11_00, &[thread, lease_millis, wait_millis, self.last_number]),
            _ => (0x01_13_00, &[thread, self.last_number]),
        };
        let key = Data::from(&*KeyText::of(ask.key));
        let mut first = Vec::with_capacity(48);
        first.put_u32_le(code);
        first.put_i64_le(self.last_number);
        first.put_u32_le(PartitionId::of(&key).index() as u32);
        fixed.iter().for_each(|&field| first.put_i64_le(field));
        for (flags, payload) in [(FIRST_FRAME, &first[..]), (0, MAP.as_bytes()), (LAST_FRAME, key.as_bytes())] {
            out.put_u32_le(6 + payload.len() as u32);
            out.put_u16_le(flags);
            out.put_slice(payload);
        }
    }

    fn read(&mut self, input: &mut BytesMut, _: Option<Check<'_>>) -> Result<bool> {
        let Some(message) = self.decoder.next(input, MAX_MESSAGE)? else { return Ok(false) };
        let reply = message.reply(if self.step == 0 { Shape::Flag } else { Shape::Done })?;
        ensure!(reply != Reply::Flag(false), "a free lock was refused");
        Ok(true)
    }
}

/// Each key with the member that owns it.
pub(crate) async fn owners(cluster: &Cluster, keys: u32) -> Result<Vec<Share>> {
    let mut socket = TcpStream::connect(&cluster.members[0].address).await?;
    let Welcome { members, owners, .. } = authenticate(&mut socket, login_of(cluster), false).await?;
    let mut addresses = vec![""; PartitionId::COUNT];
    for (owner, partitions) in &owners.value {
        let member = members.value.iter().find(|member| member.uuid == *owner).context("an owner is no member")?;
        partitions.iter().for_each(|partition| addresses[partition.index()] = &member.address);
    }
    Ok(Share::deal(keys, |key| addresses[PartitionId::of_text(&KeyText::of(key)).index()]))
}

fn login_of(cluster: &Cluster) -> Option<Login> {
    cluster.login().map(|(user, password)| Login { user: user.into(), password: password.into() })
}

async fn authenticate(socket: &mut TcpStream, login: Option<Login>, extensions: bool) -> Result<Welcome> {
    let client = Uuid::from_u128(fastrand::u128(..));
    let (mut out, mut input, mut decoder) = (BytesMut::from(&PREAMBLE[..]), BytesMut::new(), Decoder::default());
    Call::Authenticate(Credentials { cluster_name: "dev".into(), client, is_worker: false, extensions, login })
        .write(&mut out, Correlation(0));
    socket.write_all(&out).await?;
    loop {
        ensure!(socket.read_buf(&mut input).await? > 0, "the member closed the connection");
        if let Some(message) = decoder.next(&mut input, MAX_MESSAGE)? {
            return Ok(message.welcome()?);
        }
    }
}
