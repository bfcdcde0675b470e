//! What a member sends unasked, under the correlation id of the call that subscribed to it.

use bytes::BytesMut;

use uuid::Uuid;

use super::{
    Message, ReplyTo,
    call::WATCH_VIEW,
    frame::{Reader, Writer},
    listen::{self, Style},
    param::Encode,
};
use crate::{Change, Data, Error, Event, MemberInfo, Owners, PartitionId, Result, Structure, Versioned};

const MEMBERS: u32 = WATCH_VIEW + 2;
const OWNERS: u32 = WATCH_VIEW + 3;
const GAP: u32 = 0xC8_00_02;

/// Hazelcast gives each invalidation a series and a sequence number, by which a near cache finds what it has missed.
/// Filbert empties a near cache whenever it may have missed anything, so both are constant.
pub(super) const SERIES: Uuid = Uuid::from_u128(1);
const SEQUENCE: i64 = 0;

/// An unasked message.
#[derive(Clone, Debug, PartialEq)]
pub enum Push {
    /// The cluster's members.
    Members(Versioned<Vec<MemberInfo>>),
    /// Their partitions.
    Owners(Versioned<Owners>),
    /// A change to a structure.
    Event(Event),
    /// A near cache must forget this key, or else all.
    Invalidation(Option<Data>),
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

    /// Appends a notice of missed events to `out`.
    pub fn push_gap(self, out: &mut BytesMut) {
        Writer::event(out, GAP, self.correlation, None, &[]);
    }

    /// Appends an invalidation of all that a near cache holds.
    pub fn push_flush(self, out: &mut BytesMut, member: crate::MemberId) {
        let partition = PartitionId::of_text("");
        self.push_event(out, &Event { partition, member, change: Change::Cleared { count: 0 } }, false);
    }

    /// Appends an event to `out`, with or without its values.
    pub fn push_event(self, out: &mut BytesMut, event: &Event, values: bool) {
        let Event { partition, member, change } = event;
        let style = listen::style(self.code);
        if style == Some(Style::CacheEntry) {
            return self.push_cache_event(out, *partition, change);
        }
        let mut write = |params: &[&dyn Encode]| {
            Writer::event(out, self.code + 2, self.correlation, Some(*partition), params);
        };
        let [_, value, old] = change.parts().map(|part| part.filter(|_| values));
        let mut entry = |bit: i32| {
            let count =
                if let Change::Cleared { count } | Change::AllCleared { count, .. } = change { *count } else { 1 };
            write(&[&change.key(), &value, &old, &None::<&Data>, &bit, member, &count]);
        };
        match (style, change) {
            (Some(Style::ReplicatedEntry), Change::Expired { .. }) => entry(Change::EVICTED),
            (Some(Style::Entry | Style::ReplicatedEntry), _) => entry(change.bit()),
            (Some(Style::Invalidation), _) => write(&[&change.key(), member, &SERIES, &SEQUENCE]),
            (Some(Style::CacheInvalidation), _) => write(&[&"", &change.key(), member, &SERIES, &SEQUENCE]),
            (Some(Style::Item), _) => write(&[&value, member, &change.bit()]),
            (Some(Style::Directory), Change::ItemAdded { item } | Change::ItemRemoved { item }) => {
                let Some(structure) = Structure::of_item(item) else { return };
                let what = if change.bit() == Change::ADDED { "CREATED" } else { "DESTROYED" };
                write(&[&structure, &what, member]);
            }
            (_, Change::Published { message, time }) => write(&[message, time, member]),
            (_, Change::Stored { id, record, had_one, content_type }) => {
                write(&[id, record, member, had_one, content_type])
            }
            _ => {}
        }
    }
}

impl Message {
    /// Reads an unasked message whose subscription asked for values. Returns `None` for a kind of
    /// message that can be ignored.
    ///
    /// # Errors
    /// The message is malformed.
    pub fn push(&self) -> Result<Option<Push>> {
        let (partition, mut reader) = self.addressed()?;
        let (member, change) = match (self.code, listen::style(self.code.wrapping_sub(2))) {
            (MEMBERS, _) => return Ok(Some(Push::Members(reader.take()?))),
            (OWNERS, _) => return Ok(Some(Push::Owners(reader.take()?))),
            (GAP, _) => return Ok(Some(Push::Gap)),
            (_, Some(Style::Invalidation)) => return Ok(Some(Push::Invalidation(reader.take()?))),
            (_, Some(Style::Entry)) => entry_event(&mut reader)?,
            (_, Some(Style::Item)) => {
                let (item, (member, bit)): (_, (_, i32)) = reader.take()?;
                (member, if bit == Change::ADDED { Change::ItemAdded { item } } else { Change::ItemRemoved { item } })
            }
            (_, Some(Style::Message)) => {
                let (message, (time, member)) = reader.take()?;
                (member, Change::Published { message, time })
            }
            (_, Some(Style::Record)) => {
                let ((id, record), (member, had_one)) = reader.take()?;
                // A member of 0.1.0 sends no content type.
                (member, Change::Stored { id, record, had_one, content_type: reader.take().unwrap_or(None) })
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
        (Change::REMOVED, Some(key), _, Some(old)) => Change::Removed { key, old },
        (Change::EVICTED, Some(key), _, Some(old)) => Change::Evicted { key, old },
        (Change::EXPIRED, Some(key), _, Some(old)) => Change::Expired { key, old },
        (Change::CLEARED | Change::ALL_EVICTED, ..) => Change::Cleared { count },
        _ => return Err(Error::invalid(format!("an entry event of type {bit} is not understood"))),
    };
    Ok((member, change))
}
