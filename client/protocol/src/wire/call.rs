//! Everything that a client may send.

use bytes::BytesMut;
use uuid::Uuid;

use super::{
    Correlation, Credentials, Message, ReplyTo,
    frame::Writer,
    job, listen,
    param::{Encode, Packed},
    push::SERIES,
    shapes::Group,
};
use crate::{ErrorKind, Name, Outcome, PartitionId, Request, Result, Structure, Subscription};

const AUTHENTICATE: u32 = 0x00_01_00;
pub(super) const WATCH_VIEW: u32 = 0x00_03_00;
const PING: u32 = 0x00_0B_00;
const STATISTICS: u32 = 0x00_0C_00;
const WATCH_BACKUPS: u32 = 0x00_0F_00;
const ASSIGN_PARTITIONS: u32 = 0x00_10_00;
const NEAR_CACHE_PROGRESS: u32 = 0x01_3D_00;
const SEMAPHORE_TYPE: u32 = 0x0C_07_00;
const SHARE_CACHE_LISTENER: u32 = 0x13_0F_00;
const CACHE_NEAR_CACHE_PROGRESS: u32 = 0x13_1E_00;
const COUNTER_REPLICAS: u32 = 0x1D_03_00;
const GROUP: u32 = 0x1E_01_00;
const CANCEL: u32 = 0xC8_10_00;

/// A message from a client: an operation, or business of the connection itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// The first message of every connection.
    Authenticate(Credentials),
    /// Asks only for an answer. Messages that need no action are read as a ping too: partitions are always
    /// assigned, and a cache's listener is only its own client's.
    Ping,
    /// Asks for the members and their partitions, now and on each change.
    WatchView,
    /// Asks for backups' acknowledgements. None ever comes, because no reply needs one.
    WatchBackups,
    /// Asks for events.
    Subscribe(Subscription),
    /// Ends the subscription that was answered with this id.
    Unsubscribe(Structure, Uuid),
    /// Takes a request that is waiting out of its line. This is an extension.
    Cancel(Correlation),
    /// Asks for something that is the same in every cluster.
    Fact(Fact),
    /// Asks whether a semaphore works without tenancies.
    SemaphoreType(Name),
    /// A worker's outcome of the job with this id. This is an extension, and is not answered.
    Finish(u64, Outcome),
    /// An operation.
    Request(Request),
}

/// A question whose answer depends on settings or state in Hazelcast, and is a constant in Filbert.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// The id of the group in `name@group`.
    Group(Name),
    /// How many members can serve a counter. All can.
    CounterReplicas,
    /// How far these maps' invalidations have got.
    NearCacheProgress(Vec<Name>),
}

impl Call {
    /// Appends the call's message to `out`.
    pub fn write(&self, out: &mut BytesMut, correlation: Correlation) {
        let mut write = |code, params: &[&dyn Encode]| Writer::request(out, code, correlation, None, params);
        match self {
            Self::Authenticate(credentials) => write(AUTHENTICATE, &[credentials]),
            Self::Ping => write(PING, &[]),
            Self::WatchView => write(WATCH_VIEW, &[]),
            Self::WatchBackups => write(WATCH_BACKUPS, &[]),
            Self::Subscribe(subscription) => listen::write_subscribe(subscription, write),
            Self::Unsubscribe(source, id) => write(listen::unsubscribe_code(source.kind), &[&source.name, id]),
            Self::Cancel(request) => write(CANCEL, &[&request.0]),
            Self::Fact(Fact::Group(name)) => write(GROUP, &[name]),
            Self::SemaphoreType(name) => write(SEMAPHORE_TYPE, &[name]),
            Self::Finish(id, outcome) => job::write_finish(*id, outcome, write),
            Self::Fact(Fact::CounterReplicas) => write(COUNTER_REPLICAS, &[]),
            Self::Fact(Fact::NearCacheProgress(maps)) => write(NEAR_CACHE_PROGRESS, &[maps]),
            Self::Request(request) => request.write(out, correlation, request.partition()),
        }
    }
}

impl ReplyTo {
    /// An answer to no request, by which a member says that a long message is still arriving. This is an extension.
    pub const RECEIVING: Self = Self { code: PING, correlation: Correlation(-1) };

    /// Appends the answer to `out`.
    pub fn write_fact(self, out: &mut BytesMut, fact: &Fact) {
        match fact {
            Fact::Group(name) => self.respond(out, &[&Group::of(name)]),
            Fact::CounterReplicas => self.respond(out, &[&i32::MAX]),
            Fact::NearCacheProgress(maps) => {
                let sequences = Vec::from_iter(maps.iter().map(|map| (map.clone(), Packed::<u8>(Vec::new()))));
                self.respond(out, &[&sequences, &Packed(PartitionId::all().map(|id| (id, SERIES)).collect())]);
            }
        }
    }
}

impl Message {
    /// Reads a message from this client.
    ///
    /// # Errors
    /// The message is unknown or malformed. Later ones can still be read.
    pub fn call(&self, client: Uuid) -> Result<Call> {
        let (partition, mut reader) = self.addressed()?;
        reader.client = client;
        Ok(match self.code {
            AUTHENTICATE => Call::Authenticate(reader.take()?),
            PING | STATISTICS | ASSIGN_PARTITIONS | SHARE_CACHE_LISTENER => Call::Ping,
            job::FINISH => job::read_finish(&mut reader).map(|(id, outcome)| Call::Finish(id, outcome))?,
            WATCH_VIEW => Call::WatchView,
            WATCH_BACKUPS => Call::WatchBackups,
            CANCEL => Call::Cancel(Correlation(reader.take()?)),
            GROUP => Call::Fact(Fact::Group(reader.take()?)),
            SEMAPHORE_TYPE => Call::SemaphoreType(reader.take()?),
            COUNTER_REPLICAS => Call::Fact(Fact::CounterReplicas),
            NEAR_CACHE_PROGRESS | CACHE_NEAR_CACHE_PROGRESS => Call::Fact(Fact::NearCacheProgress(reader.take()?)),
            code => match Request::read(code, partition, &mut reader) {
                Err(error) if error.kind() == ErrorKind::Unsupported => self.listening()?.ok_or(error)?,
                request => Call::Request(request.and_then(|request| request.check_limits().map(|()| request))?),
            },
        })
    }

    fn listening(&self) -> Result<Option<Call>> {
        let (_, mut reader) = self.addressed()?;
        if let Some(source) = listen::read_unsubscribe(self.code, &mut reader)? {
            return Ok(Some(Call::Unsubscribe(source, reader.take()?)));
        }
        Ok(listen::read_subscribe(self.code, &mut reader)?.map(Call::Subscribe))
    }
}
