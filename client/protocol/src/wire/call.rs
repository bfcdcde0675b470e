//! Everything that a client may send.

use bytes::BytesMut;
use uuid::Uuid;

use super::{
    Correlation, Credentials, Message,
    frame::{Reader, Writer},
    param::Encode,
};
use crate::{Error, MapOp, Name, Request, Result, SetOp, Source, SourceKind, Subscription};

const AUTHENTICATE: u32 = 0x00_01_00;
pub(super) const WATCH_VIEW: u32 = 0x00_03_00;
const CREATE_PROXY: u32 = 0x00_04_00;
const DESTROY_PROXY: u32 = 0x00_05_00;
const PING: u32 = 0x00_0B_00;
const STATISTICS: u32 = 0x00_0C_00;
const CREATE_PROXIES: u32 = 0x00_0E_00;
const WATCH_BACKUPS: u32 = 0x00_0F_00;
const ASSIGN_PARTITIONS: u32 = 0x00_10_00;
pub(super) const WATCH_KEY: u32 = 0x01_18_00;
pub(super) const WATCH_MAP: u32 = 0x01_19_00;
const UNWATCH_MAP: u32 = 0x01_1A_00;
pub(super) const WATCH_TOPIC: u32 = 0x04_02_00;
const UNWATCH_TOPIC: u32 = 0x04_03_00;
pub(super) const WATCH_SET: u32 = 0x06_0B_00;
const UNWATCH_SET: u32 = 0x06_0C_00;
pub(super) const WATCH_CATALOG: u32 = 0xC9_20_00;
const UNWATCH_CATALOG: u32 = 0xC9_21_00;

/// A message from a client: an operation, or business of the connection itself.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// The first message of every connection.
    Authenticate(Credentials),
    /// Asks only for an answer. Announcements that need no action read as this too: structures
    /// exist from their first write, and partitions are always assigned.
    Ping,
    /// Asks for the members and their partitions, now and on each change.
    WatchView,
    /// Asks for backups' acknowledgements. None ever comes, because no reply needs one.
    WatchBackups,
    /// Asks for events.
    Subscribe(Subscription),
    /// Ends the subscription that was answered with this id.
    Unsubscribe(Source, Uuid),
    /// An operation.
    Request(Request),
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
            Self::Subscribe(Subscription { source: Source { kind, name }, key, changes, values, local_only }) => {
                match (kind, key) {
                    (SourceKind::Map, Some(key)) => write(WATCH_KEY, &[name, key, values, changes, local_only]),
                    (SourceKind::Map, None) => write(WATCH_MAP, &[name, values, changes, local_only]),
                    (SourceKind::Set, _) => write(WATCH_SET, &[name, values, local_only]),
                    (SourceKind::Topic, _) => write(WATCH_TOPIC, &[name, local_only]),
                    (SourceKind::Catalog, _) => write(WATCH_CATALOG, &[name]),
                }
            }
            Self::Unsubscribe(Source { kind, name }, registration) => {
                let code = match kind {
                    SourceKind::Map => UNWATCH_MAP,
                    SourceKind::Set => UNWATCH_SET,
                    SourceKind::Topic => UNWATCH_TOPIC,
                    SourceKind::Catalog => UNWATCH_CATALOG,
                };
                write(code, &[name, registration]);
            }
            Self::Request(request) => request.write(out, correlation, request.partition()),
        }
    }
}

impl Message {
    /// Reads a client's message.
    ///
    /// # Errors
    /// The message is unknown or malformed. Later ones can still be read.
    pub fn call(&self) -> Result<Call> {
        let (partition, mut reader) = self.addressed()?;
        let reader = &mut reader;
        Ok(match self.code {
            AUTHENTICATE => Call::Authenticate(reader.take()?),
            PING | STATISTICS | CREATE_PROXY | CREATE_PROXIES | ASSIGN_PARTITIONS => Call::Ping,
            DESTROY_PROXY => destroy(reader.take()?, &reader.take::<String>()?)?,
            WATCH_VIEW => Call::WatchView,
            WATCH_BACKUPS => Call::WatchBackups,
            WATCH_KEY | WATCH_MAP => Call::Subscribe(Subscription {
                source: source(SourceKind::Map, reader)?,
                key: (self.code == WATCH_KEY).then(|| reader.take()).transpose()?,
                values: reader.take()?,
                changes: reader.take()?,
                local_only: reader.take()?,
            }),
            WATCH_SET => {
                let all = Subscription::to(source(SourceKind::Set, reader)?);
                Call::Subscribe(Subscription { values: reader.take()?, local_only: reader.take()?, ..all })
            }
            WATCH_TOPIC => {
                let all = Subscription::to(source(SourceKind::Topic, reader)?);
                Call::Subscribe(Subscription { local_only: reader.take()?, ..all })
            }
            WATCH_CATALOG => Call::Subscribe(Subscription::to(source(SourceKind::Catalog, reader)?)),
            UNWATCH_CATALOG => Call::Unsubscribe(source(SourceKind::Catalog, reader)?, reader.take()?),
            UNWATCH_MAP => Call::Unsubscribe(source(SourceKind::Map, reader)?, reader.take()?),
            UNWATCH_SET => Call::Unsubscribe(source(SourceKind::Set, reader)?, reader.take()?),
            UNWATCH_TOPIC => Call::Unsubscribe(source(SourceKind::Topic, reader)?, reader.take()?),
            code => Call::Request(Request::read(code, partition, reader)?),
        })
    }
}

fn source(kind: SourceKind, reader: &mut Reader<'_>) -> Result<Source> {
    Ok(Source { kind, name: reader.take()? })
}

/// A structure is nothing but its data, so destroying it is clearing it.
fn destroy(name: Name, service: &str) -> Result<Call> {
    match service {
        "hz:impl:mapService" => Ok(Call::Request(Request::Map(name, MapOp::Clear))),
        "hz:impl:setService" => Ok(Call::Request(Request::Set(name, SetOp::Clear))),
        "hz:impl:topicService" => Ok(Call::Ping),
        _ => Err(Error::unsupported(format!("Filbert has no service {service}"))),
    }
}
