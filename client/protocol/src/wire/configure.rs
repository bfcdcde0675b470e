//! The Java client's `getConfig().add…Config`, read as a [`Section`] of Filbert's settings.
//!
//! A value that would change what callers see and has no equivalent is refused. One that only tunes Hazelcast is ignored.

use super::{
    frame::{BEGIN, END, NULL, Reader},
    messages::unsupported,
    param::{Decode, Framed},
};
use crate::{ConfigureOp, Error, Kind, Name, PartitionId, Request, Result, Section};

pub(super) const SERVICE: u32 = 0x1B;

const MAX_BACKUPS: i32 = 3;

type Read = fn(&mut Section, &mut Reader<'_>) -> Result<()>;

pub(super) fn read(code: u32, name: Result<Name>, reader: &mut Reader<'_>) -> Result<Request> {
    let (kind, read): (Kind, Read) = match code >> 8 & 0xFF {
        0x01 => (Kind::MultiMap, multimap),
        0x02 => (Kind::Ringbuffer, ringbuffer),
        0x03 => (Kind::Estimator, backups),
        0x04 => (Kind::List, collection),
        0x05 => (Kind::Set, collection),
        0x07 => (Kind::Topic, listeners),
        0x08 => (Kind::Executor, |_, _| Ok(())),
        0x0B => (Kind::Queue, queue),
        0x0C => (Kind::Map, map),
        0x0D => (Kind::ReliableTopic, listeners),
        0x10 => (Kind::Counter, |_, _| Ok(())),
        _ => return Err(unsupported(code)),
    };
    let name = name.map(|name| if name == "default" { "*".into() } else { name })?;
    let mut section = Section { kind, name, settings: Vec::new(), limit_per_member: None, indexes: Vec::new() };
    read(&mut section, reader)?;
    Ok(Request::Configure(ConfigureOp::Add { section: Box::new(section) }))
}

fn map(section: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    backups(section, reader)?;
    section.set_seconds("ttl", reader.take()?);
    section.set_seconds("max-idle", reader.take()?);
    if let Some(Eviction { policy: Some(policy), limit }) = reader.take()? {
        section.set("eviction", policy);
        match limit {
            Limit::Memory => {}
            Limit::Entries(most) => section.set("max-entries", most),
            Limit::EntriesPerMember(most) => section.limit_per_member = Some(("max-entries".into(), most.into())),
            Limit::BytesPerMember(most) => section.limit_per_member = Some(("max-bytes".into(), most)),
        }
    }
    let (_caching, (_merging, _format)): (Given, (Given, Given)) = reader.take()?;
    let (Given(listeners), (Given(loss_listeners), _quorum)): (_, (_, Given)) = reader.take()?;
    refuse(listeners || loss_listeners, "listeners")?;
    if !reader.skip(NULL) {
        reader.composite(|fields| store(section, fields))?;
    }
    let (_near_cache, Given(replication)): (Given, _) = reader.take()?;
    refuse(replication, "WAN replication")?;
    section.indexes = reader.take::<Option<_>>()?.unwrap_or_default();
    refuse(section.is_pattern() && !section.indexes.is_empty(), "indexes for a pattern")?;
    let attributes = reader.take::<Option<Vec<Attribute>>>()?.unwrap_or_default();
    if !attributes.is_empty() {
        section.set("extractors", Vec::from_iter(attributes.into_iter().map(|it| it.0)).join(","));
    }
    for setting in ["query caches", "a partitioning strategy", "a partitioning strategy"] {
        refuse(reader.take::<Given>()?.0, setting)?;
    }
    refuse(is_enabled(reader)?, "persistence")?;
    if !reader.skip(NULL)
        && let (true, (capacity, ttl)) = reader.composite(Reader::take::<(bool, (u32, i32))>)?
    {
        section.set("event-journal.capacity", capacity);
        section.set_seconds("event-journal.ttl", ttl);
    }
    let _merkle_tree: Given = reader.take()?;
    // Older clients stop before any of these.
    for setting in ["persistence", "tiered storage"] {
        refuse(reader.has_frames() && is_enabled(reader)?, setting)?;
    }
    refuse(reader.has_frames() && reader.take::<Given>()?.0, "a partitioning strategy")
}

/// Only a bare class can be made by any worker. The jar keeps an object, a factory or properties in the JVM that gave
/// them, since settings are no place for secrets.
fn store(section: &mut Section, fields: &mut Reader<'_>) -> Result<()> {
    let ((is_enabled, coalesces), delay): ((bool, bool), i32) = fields.take()?;
    let (class, Given(object)): (Option<Name>, _) = fields.take()?;
    let (Given(factory_class), (Given(factory), Given(properties))) = fields.take()?;
    if is_enabled {
        refuse(delay > 0 && !coalesces, "write-behind without coalescing")?;
        let class = class.filter(|_| !(object || factory_class || factory || properties));
        section.set("store", class.as_deref().unwrap_or("provided"));
        section.set_seconds("store.write-delay", delay);
    }
    Ok(())
}

fn queue(section: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    backups(section, reader)?;
    let (capacity, (Given(listeners), _quorum)): (u32, (_, Given)) = reader.take()?;
    refuse(listeners, "listeners")?;
    refuse(is_enabled(reader)?, "a store")?;
    let _merging: Given = reader.take()?;
    section.set("capacity", if capacity == 0 { i32::MAX as u32 } else { capacity });
    refuse(reader.has_frames() && reader.take::<Given>()?.0, "a priority")
}

fn ringbuffer(section: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    section.set("capacity", reader.take::<u32>()?);
    backups(section, reader)?;
    let (ttl, _format): (u32, Given) = reader.take()?;
    section.set("ringbuffer.ttl", duration(ttl));
    refuse(is_enabled(reader)?, "a store")
}

fn multimap(section: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    let (_is_binary, collection): (bool, Name) = reader.take()?;
    refuse(collection != "SET", "values in a list")?;
    backups(section, reader)?;
    listeners(section, reader)
}

fn collection(section: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    backups(section, reader)?;
    refuse(!matches!(reader.take()?, 0 | i32::MAX), "the size of a list or set")?;
    listeners(section, reader)
}

fn listeners(_: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    refuse(reader.take::<Given>()?.0, "listeners")
}

/// One backup is Hazelcast's default, and no reason to overrule the cluster's own setting.
fn backups(section: &mut Section, reader: &mut Reader<'_>) -> Result<()> {
    let (waited_for, others): (i32, i32) = reader.take()?;
    if let count @ 2.. = waited_for.saturating_add(others) {
        section.set("backups", count.min(MAX_BACKUPS));
    }
    Ok(())
}

impl Section {
    fn set(&mut self, key: &str, value: impl ToString) {
        self.settings.push((key.into(), value.to_string()));
    }

    /// Zero and the greatest number both stand for no time at all.
    fn set_seconds(&mut self, key: &str, seconds: i32) {
        if (1..i32::MAX).contains(&seconds) {
            self.set(key, duration(seconds.unsigned_abs()));
        }
    }
}

/// A number in a setting has at most nine digits.
fn duration(seconds: u32) -> String {
    if seconds < 1_000_000_000 { format!("{seconds}s") } else { format!("{}m {}s", seconds / 60, seconds % 60) }
}

/// When and how a map or a cache evicts.
#[derive(Clone, Copy, Debug)]
pub struct Eviction {
    /// The value of the setting `eviction`. Without one, Hazelcast ignores the limit.
    pub policy: Option<&'static str>,
    /// When it begins.
    pub limit: Limit,
}

/// The size at which eviction begins.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Limit {
    /// Only the member's `memory.max`.
    Memory,
    Entries(u32),
    EntriesPerMember(u32),
    BytesPerMember(u64),
}

impl Framed for Eviction {}

impl Decode for Eviction {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.composite(|fields| {
            let (size, (measure, policy)): (u32, (Name, Name)) = fields.take()?;
            let (Given(comparator_class), Given(comparator)) = fields.take()?;
            refuse(comparator_class || comparator, "an eviction comparator")?;
            let limit = match &*measure {
                _ if !(1..i32::MAX as u32).contains(&size) => Limit::Memory,
                "PER_NODE" | "ENTRY_COUNT" => Limit::EntriesPerMember(size),
                "PER_PARTITION" => Limit::Entries(size.saturating_mul(PartitionId::COUNT as u32)),
                "USED_HEAP_SIZE" | "USED_NATIVE_MEMORY_SIZE" => Limit::BytesPerMember(u64::from(size) << 20),
                _ => Limit::Memory,
            };
            Ok(Self { policy: (policy != "NONE").then_some(if policy == "LFU" { "lfu" } else { "lru" }), limit })
        })
    }
}

/// An extractor, as `attribute=class`.
struct Attribute(String);

impl Framed for Attribute {}

impl Decode for Attribute {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.begin()?;
        let (name, class): (Name, Name) = reader.take()?;
        reader.skip_to_end().map(|()| Self(format!("{name}={class}")))
    }
}

/// Reads a group of settings whose first field says whether it is enabled.
fn is_enabled(reader: &mut Reader<'_>) -> Result<bool> {
    if reader.skip(NULL) { Ok(false) } else { reader.composite(Reader::take) }
}

fn refuse(is_asked_for: bool, setting: &str) -> Result<()> {
    let refusal = || Error::missing_feature(format!("{setting} in a structure's configuration"));
    if is_asked_for { Err(refusal()) } else { Ok(()) }
}

/// Any parameter with frames of its own, and whether it is neither null nor an empty list.
pub(super) struct Given(pub(super) bool);

impl Decode for Given {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        if reader.skip(NULL) {
            return Ok(Self(false));
        }
        let mut depth = 0_i64;
        let mut frames = 0;
        while depth > 0 || frames == 0 {
            let flags = reader.frame()?.flags;
            depth += i64::from(flags & BEGIN != 0) - i64::from(flags & END != 0);
            frames += 1;
        }
        Ok(Self(frames != 2))
    }
}
