//! The least that a server can do for Hazelcast's client, as a floor for the others' processor time.
//!
//! It has one thread and stores nothing. A get is answered with a value that is made up from its key. A put goes to one
//! other echo and back, as a backup's would.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use filbert_io::{BufferedSocket, Dialer, Outbox, Socket, Tcp};
use filbert_node::bench::{Values, Workload};
use filbert_protocol::{
    Data, MapOp, MemberInfo, PartitionId, Plain, Reply, Request, Versioned,
    wire::{Call, Decoder, MAX_MESSAGE, Message, PREAMBLE, ReplyTo, Welcome},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Builder,
    task::{LocalSet, spawn_local},
};
use uuid::Uuid;

const SILENCE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Which of the addresses is this echo's
    place: usize,
    addresses: Vec<String>,
}

/// One client's way to another echo.
struct Backup {
    outbox: Arc<Outbox>,
    /// The puts that it has yet to answer, in order.
    waiting: RefCell<VecDeque<ReplyTo>>,
}

pub(crate) fn run(flags: Flags) -> Result<()> {
    let (runtime, flags) = (Builder::new_current_thread().enable_all().build()?, Rc::new(flags));
    LocalSet::new().block_on(&runtime, async {
        let listener = TcpListener::bind(&flags.addresses[flags.place]).await?;
        println!("ready");
        loop {
            spawn_local(serve(flags.clone(), listener.accept().await?.0));
        }
    })
}

async fn serve(flags: Rc<Flags>, mut socket: TcpStream) -> Result<()> {
    socket.set_nodelay(true)?;
    socket.read_exact(&mut [0; PREAMBLE.len()]).await?;
    let (outbox, mut backups) = (Arc::<Outbox>::default(), Vec::new());
    let (mut socket, mut decoder) = (BufferedSocket::new(Box::new(socket), outbox.clone()), Decoder::default());
    let (welcome, mut values) = (flags.welcome(), Values::new(Workload::DEFAULT.value_bytes));
    loop {
        let message = next(&mut socket, &mut decoder).await?;
        let to = message.reply_to();
        let answer = |reply| outbox.push(|out| to.write(out, &reply));
        match message.call(Uuid::nil())? {
            Call::Request(Request::Map(_, MapOp::Get { key })) => {
                answer(Reply::Value(Some(Plain::Bytes(values.make(number_of(&key)?)).into())));
            }
            Call::Request(put @ Request::Map(_, MapOp::Set { .. })) if !backups.is_empty() => {
                let backup: &Rc<Backup> = &backups[to.correlation().0 as usize % backups.len()];
                backup.waiting.borrow_mut().push_back(to);
                backup.outbox.push(|out| put.write(out, to.correlation(), None));
            }
            // An echo does not log in to another, and so its puts go no further.
            Call::Authenticate(_) => {
                for address in flags.addresses.iter().filter(|&address| *address != welcome.address) {
                    backups.push(Backup::open(Tcp.dial(address).await?, outbox.clone()).await?);
                }
                outbox.push(|out| to.write_welcome(out, Some(&welcome)));
            }
            Call::WatchView => {
                answer(Reply::Done);
                outbox.push(|out| to.push_members(out, &welcome.members));
                outbox.push(|out| to.push_owners(out, &welcome.owners));
            }
            Call::WatchBackups => outbox.push(|out| to.write_registration(out, welcome.member)),
            _ => answer(Reply::Done),
        }
    }
}

async fn next(socket: &mut BufferedSocket, decoder: &mut Decoder) -> Result<Message> {
    loop {
        match decoder.next(&mut socket.input, MAX_MESSAGE)? {
            Some(message) => return Ok(message),
            None => socket.fill(SILENCE).await?,
        }
    }
}

fn number_of(key: &Data) -> Result<u32> {
    let Some(Plain::Text(text)) = key.plain() else { bail!("a key is no text") };
    Ok(text.strip_prefix("key:").context("a key is not one of the benchmark's")?.parse()?)
}

impl Backup {
    async fn open(mut socket: Box<dyn Socket>, client: Arc<Outbox>) -> Result<Rc<Self>> {
        socket.write_all(PREAMBLE).await?;
        let backup = Rc::new(Self { outbox: Arc::default(), waiting: RefCell::default() });
        spawn_local(backup.clone().pass_answers(socket, client));
        Ok(backup)
    }

    async fn pass_answers(self: Rc<Self>, socket: Box<dyn Socket>, client: Arc<Outbox>) -> Result<()> {
        let (mut socket, mut decoder) = (BufferedSocket::new(socket, self.outbox.clone()), Decoder::default());
        loop {
            next(&mut socket, &mut decoder).await?;
            let to = self.waiting.borrow_mut().pop_front().context("an answer was not asked for")?;
            client.push(|out| to.write(out, &Reply::Done));
        }
    }
}

impl Flags {
    fn welcome(&self) -> Welcome {
        let (count, uuid) = (self.addresses.len(), |place: usize| Uuid::from_u128(place as u128 + 1));
        let member = |place| MemberInfo { uuid: uuid(place), address: self.addresses[place].clone(), lite: false };
        let share = |place| (uuid(place), PartitionId::all().skip(place).step_by(count).collect());
        Welcome {
            member: uuid(self.place),
            address: self.addresses[self.place].clone(),
            cluster: Uuid::max(),
            members: Versioned { version: 1, value: (0..count).map(member).collect() },
            owners: Versioned { version: 1, value: (0..count).map(share).collect() },
            extensions: 0,
        }
    }
}
