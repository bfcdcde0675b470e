//! The parts of JCache's messages that no other service has: a cache's configuration, and its events.

use bytes::BytesMut;

use super::{
    ReplyTo,
    configure::{Eviction, Given},
    frame::{FINAL, Reader, Writer},
    param::{Decode, Encode, Framed},
};
use crate::{CacheOp, Change, Data, Error, Name, PartitionId, Request, Result, Structure};

pub(super) const CREATE: u32 = 0x13_06_00;
pub(super) const SUBSCRIBE: u32 = 0x13_01_00;

const CREATED: i32 = 1;
const UPDATED: i32 = 2;
const REMOVED: i32 = 3;
const EXPIRED: i32 = 4;
const COMPLETED: i32 = 7;
const NO_COMPLETION: i32 = -1;

/// What a member must know of a cache's configuration. Clients get all of it back as they gave it, so it is stored
/// as its frames.
#[derive(Debug)]
pub struct CacheConfig {
    /// The name of the cache's map.
    pub map: Name,
    /// Whether there is a loader.
    pub has_loader: bool,
    /// Whether a read that misses asks that loader.
    pub reads_through: bool,
    /// Whether there is a writer, and writes go to it.
    pub writes_through: bool,
    /// The serialized factory of the expiry policy.
    pub expiry: Data,
    /// When and how it evicts.
    pub eviction: Eviction,
}

impl CacheConfig {
    /// Reads the stored frames.
    ///
    /// # Errors
    /// They are malformed, or ask for what Filbert lacks.
    pub fn from_data(config: &Data) -> Result<Self> {
        Reader::new(&[], config.as_bytes()).composite(|fields| {
            let _backups: (i32, i32) = fields.take()?;
            let (reads_through, writes_through): (bool, bool) = fields.take()?;
            let (name, prefix): (Name, Option<Name>) = fields.take()?;
            let (_uri, _format): (Given, Given) = fields.take()?;
            let eviction = fields.take()?;
            if fields.take::<Given>()?.0 {
                return Err(Error::missing_feature("WAN replication in a cache's configuration"));
            }
            let (_key_class, _value_class): (Given, Given) = fields.take()?;
            let (Given(has_loader), Given(has_writer)) = fields.take()?;
            let map: Name = format!("{}{name}", prefix.unwrap_or_default()).into();
            if !Structure::is_cache(&map) {
                return Err(Error::invalid("a cache's full name must begin with `/hz/`"));
            }
            Ok(Self {
                map,
                has_loader,
                reads_through: reads_through && has_loader,
                writes_through: writes_through && has_writer,
                expiry: fields.take()?,
                eviction,
            })
        })
    }
}

pub(super) fn read_creation(reader: &mut Reader<'_>) -> Result<Request> {
    let Verbatim(config) = reader.take()?;
    Ok(Request::Cache(CacheConfig::from_data(&config)?.map, CacheOp::Create { config }))
}

/// A composite that is passed on unread.
pub(super) struct Verbatim(pub(super) Data);

impl Framed for Verbatim {}

impl Encode for Verbatim {
    fn frames(&self, writer: &mut Writer<'_>) {
        let mut frames = Reader::new(&[], self.0.as_bytes());
        while let Ok(frame) = frames.frame() {
            writer.frame(frame.flags & !FINAL, frame.payload);
        }
    }
}

impl Decode for Verbatim {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.verbatim().map(|frames| Self(Data::from_bytes(frames)))
    }
}

/// Clients do not read the cache's name in an event, so it is left empty.
struct CacheEvent<'a> {
    kind: i32,
    key: &'a Data,
    value: &'a Data,
    old: Option<&'a Data>,
}

impl Framed for CacheEvent<'_> {}

impl Encode for CacheEvent<'_> {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.composite(&[&self.kind, &self.old.is_some(), &"", &self.key, &self.value, &self.old]);
    }
}

impl ReplyTo {
    /// Whether this is a subscription to a cache, which must be told of completions.
    pub fn is_cache_listener(self) -> bool {
        self.code == SUBSCRIBE
    }

    /// Appends word that a partition's events of an operation have all been sent.
    pub fn push_completion(self, out: &mut BytesMut, partition: PartitionId, completion: i32) {
        let events = Vec::<CacheEvent<'_>>::new();
        Writer::event(out, SUBSCRIBE + 2, self.correlation, Some(partition), &[&COMPLETED, &events, &completion]);
    }

    /// JCache has no event for an eviction or a clear.
    pub(super) fn push_cache_event(self, out: &mut BytesMut, partition: PartitionId, change: &Change) {
        let event = match change {
            Change::Added { key, value } => CacheEvent { kind: CREATED, key, value, old: None },
            Change::Updated { key, old, value } => CacheEvent { kind: UPDATED, key, value, old: Some(old) },
            Change::Removed { key, old } | Change::Deleted { key, old } => {
                CacheEvent { kind: REMOVED, key, value: old, old: None }
            }
            Change::Expired { key, old } => CacheEvent { kind: EXPIRED, key, value: old, old: None },
            _ => return,
        };
        let kind = event.kind;
        Writer::event(out, SUBSCRIBE + 2, self.correlation, Some(partition), &[&kind, &vec![event], &NO_COMPLETION]);
    }
}
