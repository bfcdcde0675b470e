//! The Java client's `getConfig().add…Config`. A map's indexes and a queue's or ringbuffer's capacity are
//! taken. A setting that would change what callers see is refused, and one that only tunes Hazelcast is ignored.

use super::{
    frame::{BEGIN, END, NULL, Reader},
    messages::unsupported,
    param::Decode,
};
use crate::{Error, Name, QueryOp, QueueOp, Request, Result, RingOp};

pub(super) const SERVICE: u32 = 0x1B;
const RINGBUFFER: u32 = 0x1B_02_00;
const QUEUE: u32 = 0x1B_0B_00;
const MAP: u32 = 0x1B_0C_00;

pub(super) fn read(code: u32, name: Result<Name>, reader: &mut Reader<'_>) -> Result<Request> {
    let read = match code {
        MAP => map,
        QUEUE => queue,
        RINGBUFFER => ringbuffer,
        _ => return Err(unsupported(code)),
    };
    let name = name?;
    refuse(name.contains('*'), "a pattern")?;
    read(name, reader)
}

fn map(name: Name, reader: &mut Reader<'_>) -> Result<Request> {
    backups(reader)?;
    refuse(reader.take::<(i32, i32)>()? != (0, 0), "a default TTL or max-idle")?;
    if !reader.skip(NULL) {
        let (_size_policy, policy): (Given, Name) = reader.composite(Reader::take)?;
        refuse(policy != "NONE", "eviction")?;
    }
    let (_caching, (_merging, _format)): (Given, (Given, Given)) = reader.take()?;
    let (Given(listeners), (Given(loss_listeners), _quorum)): (_, (_, Given)) = reader.take()?;
    refuse(listeners || loss_listeners, "listeners")?;
    refuse(is_enabled(reader)?, "a store")?;
    let (_near_cache, Given(replication)): (Given, _) = reader.take()?;
    refuse(replication, "WAN replication")?;
    let indexes = reader.take::<Option<_>>()?.unwrap_or_default();
    for setting in ["attribute extractors", "query caches", "a partitioning strategy", "a partitioning strategy"] {
        refuse(reader.take::<Given>()?.0, setting)?;
    }
    for setting in ["persistence", "an event journal", "a Merkle tree"] {
        refuse(is_enabled(reader)?, setting)?;
    }
    // Older clients stop before any of these.
    for setting in ["persistence", "tiered storage"] {
        refuse(reader.has_frames() && is_enabled(reader)?, setting)?;
    }
    refuse(reader.has_frames() && reader.take::<Given>()?.0, "a partitioning strategy")?;
    Ok(Request::Query(name, QueryOp::AddIndexes { indexes }))
}

fn queue(name: Name, reader: &mut Reader<'_>) -> Result<Request> {
    backups(reader)?;
    let (capacity, (Given(listeners), _quorum)): (u32, (_, Given)) = reader.take()?;
    refuse(listeners, "listeners")?;
    refuse(is_enabled(reader)?, "a store")?;
    let _merging: Given = reader.take()?;
    refuse(reader.has_frames() && reader.take::<Given>()?.0, "a priority")?;
    Ok(Request::Queue(name, QueueOp::SetCapacity { capacity: if capacity == 0 { i32::MAX as u32 } else { capacity } }))
}

fn ringbuffer(name: Name, reader: &mut Reader<'_>) -> Result<Request> {
    let capacity = reader.take()?;
    backups(reader)?;
    let (ttl, _format): (i32, Given) = reader.take()?;
    refuse(ttl != 0, "a TTL")?;
    refuse(is_enabled(reader)?, "a store")?;
    Ok(Request::Ring(name, RingOp::SetCapacity { capacity }))
}

/// The cluster's own setting holds for every structure, so to ask for more than the default cannot be met.
fn backups(reader: &mut Reader<'_>) -> Result<()> {
    let (waited_for, others): (i32, i32) = reader.take()?;
    refuse(waited_for.saturating_add(others) > 1, "more backups")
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
struct Given(bool);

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
