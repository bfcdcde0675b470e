//! Replies. They do not name their shape, so a client must remember what it asked.

use bytes::BytesMut;
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    Message, ReplyTo,
    error::read_error,
    frame::{Reader, Writer},
    param::{Decode, Encode, Framed},
};
use crate::{Error, Reply, Result, StoredConflict};

/// Which [`Reply`] to expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named after the replies")]
pub enum Shape {
    Done,
    Flag,
    Count,
    Value,
    Values,
    Entries,
    EntryPage,
    ItemPage,
    Token,
    Receipt,
    Records,
    Imported,
    Conflicts,
    Sweep,
    CatalogStatus,
    Status,
}

impl ReplyTo {
    /// Appends the reply to `out`.
    pub fn write(self, out: &mut BytesMut, reply: &Reply) {
        match reply {
            Reply::Done => self.respond(out, &[]),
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
            Reply::Imported(imported) => self.respond(out, &[&Json(imported)]),
            Reply::Conflicts(conflicts) => self.respond(out, &[conflicts]),
            Reply::Sweep(sweep) => self.respond(out, &[&Json(sweep)]),
            Reply::CatalogStatus(status) => self.respond(out, &[&Json(status)]),
            Reply::Status(status) => self.respond(out, &[&Json(status)]),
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
        let mut read = || {
            Ok(match shape {
                Shape::Done => Reply::Done,
                Shape::Flag => Reply::Flag(reader.take()?),
                Shape::Count => Reply::Count(reader.take::<u32>()?.into()),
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

/// Reports travel as JSON, so that a newer member can add to them.
struct Json<T>(T);

impl<T: Serialize> Encode for Json<T> {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(0, &serde_json::to_vec(&self.0).expect("reports have only string keys"));
    }
}

impl<T: DeserializeOwned> Decode for Json<T> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        serde_json::from_slice(reader.frame()?.payload).map(Self).map_err(|error| Error::invalid(error.to_string()))
    }
}

impl Framed for StoredConflict {}

impl Encode for StoredConflict {
    fn frames(&self, writer: &mut Writer<'_>) {
        Json(Self { record: None, ..self.clone() }).frames(writer);
        self.record.frames(writer);
    }
}

impl Decode for StoredConflict {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let (Json(about), record) = reader.take()?;
        Ok(Self { record, ..about })
    }
}
