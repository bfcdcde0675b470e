//! What a member sends unasked, under the correlation id of the call that subscribed to it.

use bytes::BytesMut;

use super::{
    Message, ReplyTo,
    call::{WATCH_CATALOG, WATCH_KEY, WATCH_MAP, WATCH_SET, WATCH_TOPIC, WATCH_VIEW},
    frame::{Reader, Writer},
    param::Encode,
};
use crate::{Change, Data, Error, Event, MemberInfo, Owners, Result, Versioned};

const MEMBERS: u32 = WATCH_VIEW + 2;
const OWNERS: u32 = WATCH_VIEW + 3;
const KEY_EVENT: u32 = WATCH_KEY + 2;
const MAP_EVENT: u32 = WATCH_MAP + 2;
const SET_EVENT: u32 = WATCH_SET + 2;
const TOPIC_EVENT: u32 = WATCH_TOPIC + 2;
const CATALOG_EVENT: u32 = WATCH_CATALOG + 2;
const GAP: u32 = 0xC8_00_02;

/// Hazelcast's bits for an entry, or all entries, dropped to free memory.
const EVICTED: i32 = 8;
const ALL_EVICTED: i32 = 32;

/// An unasked message.
#[derive(Clone, Debug, PartialEq)]
pub enum Push {
    /// The cluster's members.
    Members(Versioned<Vec<MemberInfo>>),
    /// Their partitions.
    Owners(Versioned<Owners>),
    /// A change to a structure.
    Event(Event),
    /// Events were missed. This is an extension.
    Gap,
}

impl ReplyTo {
    /// Appends a view's members to `out`.
    pub fn push_members(self, out: &mut BytesMut, members: &Versioned<Vec<MemberInfo>>) {
        Writer::event(out, MEMBERS, self.correlation, None, &[members]);
    }

    /// Appends a view's owners to `out`.
    pub fn push_owners(self, out: &mut BytesMut, owners: &Versioned<Owners>) {
        Writer::event(out, OWNERS, self.correlation, None, &[owners]);
    }

    /// Appends word of missed events to `out`.
    pub fn push_gap(self, out: &mut BytesMut) {
        Writer::event(out, GAP, self.correlation, None, &[]);
    }

    /// Appends an event to `out`, with or without its values.
    pub fn push_event(self, out: &mut BytesMut, event: &Event, values: bool) {
        let Event { partition, member, change } = event;
        let mut write = |params: &[&dyn Encode]| {
            Writer::event(out, self.code + 2, self.correlation, Some(*partition), params);
        };
        let mut entry = |value: Option<&Data>, old: Option<&Data>, count: u32| {
            let (value, old, merging) = (value.filter(|_| values), old.filter(|_| values), None::<&Data>);
            write(&[&change.key(), &value, &old, &merging, &change.bit(), member, &count]);
        };
        match change {
            Change::Added { value, .. } => entry(Some(value), None, 1),
            Change::Updated { old, value, .. } => entry(Some(value), Some(old), 1),
            Change::Removed { old, .. } | Change::Expired { old, .. } => entry(None, Some(old), 1),
            Change::Cleared { count } => entry(None, None, *count),
            Change::ItemAdded { item } | Change::ItemRemoved { item } => {
                write(&[&values.then_some(item), member, &change.bit()]);
            }
            Change::Published { message, time } => write(&[message, time, member]),
            Change::Stored { id, record } => write(&[id, record, member]),
        }
    }
}

impl Message {
    /// Reads an unasked message whose subscription asked for values. `None` is of a kind that can
    /// be ignored.
    ///
    /// # Errors
    /// The message is malformed.
    pub fn push(&self) -> Result<Option<Push>> {
        let (partition, mut reader) = self.addressed()?;
        let (member, change) = match self.code {
            MEMBERS => return Ok(Some(Push::Members(reader.take()?))),
            OWNERS => return Ok(Some(Push::Owners(reader.take()?))),
            GAP => return Ok(Some(Push::Gap)),
            KEY_EVENT | MAP_EVENT => entry_event(&mut reader)?,
            SET_EVENT => {
                let (item, (member, bit)): (_, (_, i32)) = reader.take()?;
                (member, if bit == Change::ADDED { Change::ItemAdded { item } } else { Change::ItemRemoved { item } })
            }
            TOPIC_EVENT => {
                let (message, (time, member)) = reader.take()?;
                (member, Change::Published { message, time })
            }
            CATALOG_EVENT => {
                let (id, (record, member)) = reader.take()?;
                (member, Change::Stored { id, record })
            }
            _ => return Ok(None),
        };
        // Hazelcast names no partition in events that concern all of them.
        let partition = partition.map_or_else(|| 0.try_into(), Ok)?;
        Ok(Some(Push::Event(Event { partition, member, change })))
    }
}

fn entry_event(reader: &mut Reader<'_>) -> Result<(crate::MemberId, Change)> {
    let (key, (value, old)) = reader.take()?;
    let (bit, (member, count)) = reader.take()?;
    let change = match (bit, key, value, old) {
        (Change::ADDED, Some(key), Some(value), _) => Change::Added { key, value },
        (Change::UPDATED, Some(key), Some(value), Some(old)) => Change::Updated { key, old, value },
        (Change::REMOVED | EVICTED, Some(key), _, Some(old)) => Change::Removed { key, old },
        (Change::EXPIRED, Some(key), _, Some(old)) => Change::Expired { key, old },
        (Change::CLEARED | ALL_EVICTED, ..) => Change::Cleared { count },
        _ => return Err(Error::invalid(format!("an entry event of type {bit} is not understood"))),
    };
    Ok((member, change))
}
