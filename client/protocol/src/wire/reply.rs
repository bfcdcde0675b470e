//! Replies. They do not name their shape, so a client must remember what it asked.

use bytes::BytesMut;
use uuid::Uuid;

use super::{
    Message, ReplyTo,
    cache::Verbatim,
    error::{read_error, write_error},
    frame::Reader,
    json::Json,
    param::Packed,
    shapes::{Endless, ObjectInfo},
};
use crate::{Data, Error, Found, RecordPage, Reply, Result};

/// Hazelcast's two ways to set an entry with a max-idle have a value in their replies, which is always null. So have
/// a CPMap's set and delete.
const ANSWERED_WITH_NULL: [u32; 4] = [0x01_45_00, 0x01_47_00, 0x23_03_00, 0x23_05_00];

/// Which [`Reply`] to expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named after the replies")]
pub enum Shape {
    Done,
    Flag,
    Count,
    Int,
    Long,
    CounterValue,
    Ids,
    Value,
    Values,
    Entries,
    EntryPage,
    ItemPage,
    ProjectedPage,
    RingItems,
    View,
    FoundValues,
    FoundEntries,
    FoundAggregate,
    FoundProjected,
    FoundValuePage,
    FoundEntryPage,
    Tenancy,
    Ownership,
    Structures,
    Schema,
    Members,
    Token,
    Receipt,
    Records,
    Imported,
    Conflicts,
    Sweep,
    CatalogStatus,
    Status,
    Settings,
    Load,
    Moves,
    Partitions,
    Keepers,
    Locks,
    Remotes,
    RecordPage,
    Written,
    Reverted,
    CacheConfig,
    Span,
    Transaction,
    Sql,
}

impl ReplyTo {
    /// Appends the reply to `out`.
    pub fn write(self, out: &mut BytesMut, reply: &Reply) {
        match reply {
            Reply::Done | Reply::Flag(_) if ANSWERED_WITH_NULL.contains(&self.code) => {
                self.respond(out, &[&None::<Data>])
            }
            Reply::Done => self.respond(out, &[]),
            Reply::Int(number) => self.respond(out, &[number]),
            Reply::Long(number) => self.respond(out, &[number]),
            // One replica, and no vector clock for the client to keep.
            Reply::CounterValue(count) => self.respond(out, &[count, &Packed::<u8>(Vec::new()), &1_i32]),
            Reply::Ids(first, count) => self.respond(out, &[first, &1_i64, count]),
            Reply::ProjectedPage(next, parts) => self.respond(out, &[parts, next]),
            Reply::RingItems(items, next) => {
                let sequences = Vec::from_iter(next.saturating_sub(items.len() as i64)..*next);
                self.respond(out, &[&(items.len() as u32), items, &sequences, next]);
            }
            Reply::View(view) => self.respond(out, &[view, &Endless(view.as_ref().and_then(|view| view.max_idle))]),
            Reply::Found(found) => match &**found {
                Found::Values(values) => self.respond(out, &[values]),
                Found::Entries(entries) => self.respond(out, &[entries]),
                Found::Aggregate(value) => self.respond(out, &[value]),
                Found::Projected(parts) => self.respond(out, &[parts]),
                Found::ValuePage(values, anchors) => self.respond(out, &[values, anchors]),
                Found::EntryPage(entries, anchors) => self.respond(out, &[entries, anchors]),
            },
            Reply::CacheConfig(config) => self.respond(out, &[&config.clone().map(Verbatim)]),
            Reply::Span(oldest, newest) => self.respond(out, &[oldest, newest]),
            Reply::Sql(page) => self.write_sql(out, page),
            Reply::Transaction(id) => self.respond(out, &[id]),
            Reply::KeyIsLocked | Reply::Parked(_) | Reply::Claim(_) | Reply::ClaimedBy(_) => {
                write_error(out, self, &Error::unavailable("the key is locked"))
            }
            Reply::Tenancy(id, lease, period) => self.respond(out, &[id, lease, period]),
            Reply::Ownership(hold) => self.respond(out, &[hold]),
            Reply::Structures(structures) => {
                self.respond(out, &[&Vec::from_iter(structures.iter().cloned().map(ObjectInfo))]);
            }
            Reply::Schema(schema) => self.respond(out, &[schema]),
            Reply::Members(members) => self.respond(out, &[&Packed(members.clone())]),
            Reply::Flag(flag) => self.respond(out, &[flag]),
            Reply::Count(count) => self.respond(out, &[&i32::try_from(*count).unwrap_or(i32::MAX)]),
            Reply::Value(value) => self.respond(out, &[value]),
            Reply::Values(values) => self.respond(out, &[values]),
            Reply::Entries(entries) => self.respond(out, &[entries]),
            Reply::EntryPage(next, entries) => self.respond(out, &[next, entries]),
            Reply::ItemPage(next, items) => self.respond(out, &[next, items]),
            Reply::Token(token) => self.respond(out, &[token]),
            Reply::Receipt(receipt) => self.respond(out, &[receipt]),
            Reply::Records(records) => self.respond(out, &[records]),
            // It can also be read as a plain receipt.
            Reply::Imported(imported) => self.respond(out, &[&imported.receipt, &Json(imported)]),
            Reply::Conflicts(conflicts) => self.respond(out, &[conflicts]),
            Reply::Sweep(sweep) => self.respond(out, &[&Json(sweep)]),
            Reply::CatalogStatus(status) => self.respond(out, &[&Json(status)]),
            Reply::Status(status) => self.respond(out, &[&Json(status)]),
            Reply::Settings(settings) => self.respond(out, &[&Json(settings)]),
            Reply::Load(members) => self.respond(out, &[&Json(members)]),
            Reply::Moves(moves) => self.respond(out, &[&Json(moves)]),
            Reply::Partitions(table) => self.respond(out, &[&Json(table)]),
            Reply::Keepers(keepers) => self.respond(out, &[&Json(keepers)]),
            Reply::Locks(locks) => self.respond(out, &[&Json(locks)]),
            Reply::Remotes(remotes) => self.respond(out, &[&Json(remotes)]),
            Reply::RecordPage(page) => self.respond(out, &[&page.has_more, &page.records, &page.next]),
            Reply::Written(written) => self.respond(out, &[&Json(written)]),
            Reply::Reverted(reverted) => self.respond(out, &[&Json(reverted)]),
        }
    }

    /// Appends the reply that names a new listener.
    pub fn write_registration(self, out: &mut BytesMut, registration: Uuid) {
        self.respond(out, &[&registration]);
    }
}

impl Message {
    /// Reads the reply to a request.
    ///
    /// # Errors
    /// The member's error, or that the reply is malformed.
    pub fn reply(&self, shape: Shape) -> Result<Reply> {
        let mut reader = self.response()?;
        let found = |found| Reply::Found(Box::new(found));
        let mut read = || {
            Ok(match shape {
                Shape::Transaction => Reply::Transaction(reader.take()?),
                Shape::Sql => Reply::Sql(Box::new(super::sql::read_page(&mut reader)?)),
                Shape::Done => Reply::Done,
                Shape::Flag => Reply::Flag(reader.take()?),
                Shape::Count => Reply::Count(reader.take::<u32>()?.into()),
                Shape::Int => Reply::Int(reader.take()?),
                Shape::Long => Reply::Long(reader.take()?),
                Shape::CounterValue => Reply::CounterValue(reader.take()?),
                Shape::Ids => match reader.take()? {
                    (first, (1_i64, count)) => Reply::Ids(first, count),
                    // Hazelcast's are not consecutive, so only the first can be used.
                    (first, _) => Reply::Ids(first, 1),
                },
                Shape::ProjectedPage => reader.take().map(|(parts, next)| Reply::ProjectedPage(next, parts))?,
                Shape::RingItems => reader.take().map(|(_, (items, next)): (u32, _)| Reply::RingItems(items, next))?,
                Shape::View => Reply::View(reader.take()?),
                Shape::FoundValues => found(Found::Values(reader.take()?)),
                Shape::FoundEntries => found(Found::Entries(reader.take()?)),
                Shape::FoundAggregate => found(Found::Aggregate(reader.take()?)),
                Shape::FoundProjected => found(Found::Projected(reader.take()?)),
                Shape::FoundValuePage => found(Found::ValuePage(reader.take()?, reader.take()?)),
                Shape::FoundEntryPage => found(Found::EntryPage(reader.take()?, reader.take()?)),
                Shape::Tenancy => Reply::Tenancy(reader.take()?, reader.take()?, reader.take()?),
                Shape::Ownership => Reply::Ownership(reader.take()?),
                Shape::Structures => {
                    Reply::Structures(reader.take::<Vec<_>>()?.into_iter().map(|ObjectInfo(it)| it).collect())
                }
                Shape::Schema => Reply::Schema(reader.take()?),
                Shape::Members => Reply::Members(reader.packed()?),
                Shape::Value => Reply::Value(reader.take()?),
                Shape::Values => Reply::Values(reader.take()?),
                Shape::Entries => Reply::Entries(reader.take()?),
                Shape::EntryPage => Reply::EntryPage(reader.take()?, reader.take()?),
                Shape::ItemPage => Reply::ItemPage(reader.take()?, reader.take()?),
                Shape::Token => Reply::Token(reader.take()?),
                Shape::Receipt => Reply::Receipt(reader.take()?),
                Shape::Records => Reply::Records(reader.take()?),
                Shape::Imported => Reply::Imported(reader.take::<Json<_>>()?.0),
                Shape::Conflicts => Reply::Conflicts(reader.take()?),
                Shape::Sweep => Reply::Sweep(reader.take::<Json<_>>()?.0),
                Shape::Settings => Reply::Settings(reader.take::<Json<_>>()?.0),
                Shape::Load => Reply::Load(reader.take::<Json<_>>()?.0),
                Shape::Moves => Reply::Moves(reader.take::<Json<_>>()?.0),
                Shape::Partitions => Reply::Partitions(reader.take::<Json<_>>()?.0),
                Shape::Keepers => Reply::Keepers(reader.take::<Json<_>>()?.0),
                Shape::Locks => Reply::Locks(reader.take::<Json<_>>()?.0),
                Shape::Remotes => Reply::Remotes(reader.take::<Json<_>>()?.0),
                Shape::RecordPage => {
                    let (has_more, (records, next)) = reader.take()?;
                    Reply::RecordPage(Box::new(RecordPage { records, next, has_more }))
                }
                Shape::CacheConfig => Reply::CacheConfig(reader.take::<Option<Verbatim>>()?.map(|it| it.0)),
                Shape::Span => Reply::Span(reader.take()?, reader.take()?),
                Shape::Written => Reply::Written(reader.take::<Json<_>>()?.0),
                Shape::Reverted => Reply::Reverted(reader.take::<Json<_>>()?.0),
                Shape::CatalogStatus => Reply::CatalogStatus(reader.take::<Json<_>>()?.0),
                Shape::Status => Reply::Status(reader.take::<Json<_>>()?.0),
            })
        };
        read().map_err(|error: Error| Error::outcome_unknown(format!("the reply is malformed: {error}")))
    }

    /// Reads the reply to a [`Call::Subscribe`](super::Call::Subscribe).
    ///
    /// # Errors
    /// The member's error, or that the reply is malformed.
    pub fn registration(&self) -> Result<Uuid> {
        self.response()?.take()
    }

    pub(super) fn response(&self) -> Result<Reader<'_>> {
        let mut reader = self.reader()?;
        let _backup_acks: u8 = reader.take()?;
        if self.code == super::error::CODE { Err(read_error(&mut reader)) } else { Ok(reader) }
    }
}
