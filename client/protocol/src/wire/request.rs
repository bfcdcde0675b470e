//! Which service of the protocol belongs to which kind of request, and what the others are refused as.
//!
//! This file reads and writes a request's name, and leaves the rest to its table in `messages.rs`.

use bytes::BytesMut;

use super::{
    Correlation, Form, Shape, configure,
    frame::{Reader, Writer},
    param::Encode,
    shapes::{Group, Grouped},
    table::Table,
};
use crate::{DirectoryOp, Error, ErrorKind, Kind, Name, PartitionId, Request, Result, Structure};

/// No member reads this, so that no client can do a member's upkeep.
const UPKEEP: u32 = 0xFF_00_00;
const DESTROY_GROUPED: u32 = 0x1E_02_00;

/// Evaluates `$body` with a request's operation, and its name in the form that the wire gives it.
macro_rules! with_parts {
    ($request:expr, |$name:pat_param, $op:ident| $body:expr, $upkeep:expr) => {
        with_parts!(@ $request, $name, $op, $body, $upkeep;
            Map Query MultiMap Set Topic Queue List Ring Lock Counter Ids Catalog;
            Long Reference FencedLock Semaphore Latch)
    };
    (@ $request:expr, $name:pat_param, $op:ident, $body:expr, $upkeep:expr; $($named:ident)*; $($grouped:ident)*) => {
        match $request {
            $(Request::$named($name, $op) => $body,)*
            $(Request::$grouped(name, $op) => { let $name = &Grouped(name.clone()); $body })*
            Request::KeyLock(Structure { name: $name, .. }, $op) => $body,
            Request::Tenancy(name, $op) => { let $name = &Group::of(name); $body }
            Request::Directory($op) => { let $name = &(); $body }
            Request::Schema($op) => { let $name = &(); $body }
            Request::Admin($op) => { let $name = &(); $body }
            Request::Backup($op) => { let $name = &(); $body }
            Request::Upkeep(..) => $upkeep,
        }
    };
}

impl Request {
    /// What a client must know of this request's message.
    pub fn form(&self) -> Form {
        with_parts!(self, |_, op| op.form(), Form::new(UPKEEP, Shape::Done))
    }

    /// Appends the request's message to `out`.
    pub fn write(&self, out: &mut BytesMut, correlation: Correlation, partition: Option<PartitionId>) {
        let mut write = |code, params: &[&dyn Encode]| Writer::request(out, code, correlation, partition, params);
        with_parts!(self, |name, op| op.encode(name, write), write(UPKEEP, &[]));
    }

    pub(super) fn read(code: u32, header: Option<PartitionId>, reader: &mut Reader<'_>) -> Result<Self> {
        let service = code >> 16;
        // Read the name first but judge it last, so that an unknown message is reported as that.
        let name = match service {
            0x00 | 0xC8 | 0xD0 | 0xD1 => Ok(Name::default()),
            0x07 | 0x09..=0x0C => reader.take().map(|Grouped(name)| name),
            0x1E | 0x1F => reader.take().map(|group: Group| group.qualify("")),
            0x0D => reader.take().map(|name: Name| Structure::replicated(&name)),
            _ => reader.take(),
        };
        macro_rules! first_of {
            ($($request:expr),+) => {{$(
                if let Some(op) = Table::decode(code, header, reader)? {
                    return Ok($request(name?, op));
                }
            )+}};
        }
        let key_lock = |kind| move |name, op| Self::KeyLock(Structure { kind, name }, op);
        match service {
            0x00 | 0xD1 => first_of!(|_, op| Self::Directory(op), |_, op| Self::Schema(op)),
            0x01 | 0x0D | 0xCF => first_of!(Self::Map, Self::Query, key_lock(Kind::Map)),
            0x02 => first_of!(Self::MultiMap, key_lock(Kind::MultiMap)),
            0x03 | 0xCC => first_of!(Self::Queue),
            0x04 => first_of!(Self::Topic),
            0x05 => first_of!(Self::List),
            0x06 | 0xCB => first_of!(Self::Set),
            0x07 => first_of!(Self::FencedLock),
            0x09 => first_of!(Self::Long),
            0x0A => first_of!(Self::Reference),
            0x0B => first_of!(Self::Latch),
            0x0C => first_of!(Self::Semaphore),
            0x17 | 0xCD => first_of!(Self::Ring),
            configure::SERVICE => return configure::read(code, name, reader),
            0x1C => first_of!(Self::Ids),
            0x1D | 0xCE => first_of!(Self::Counter),
            0x1E if code == DESTROY_GROUPED => {
                let (service, object): (String, String) = reader.take()?;
                let structure = Structure::from_hazelcast(&service, &format!("{object}{}", name?))?;
                return Ok(Self::Directory(DirectoryOp::Destroy { structure }));
            }
            0x1F => first_of!(Self::Tenancy),
            0xC8 => first_of!(|_, op| Self::Admin(op)),
            0xC9 => first_of!(Self::Catalog),
            0xCA => first_of!(Self::Lock),
            0xD0 => first_of!(|_, op| Self::Backup(op)),
            _ => {}
        }
        Err(unsupported(code))
    }
}

const ENTRY_PROCESSORS: &str = "entry processors";

/// Names the feature of Hazelcast to which an unknown message belongs. Nearly all of them run Java on the member.
pub(super) fn unsupported(code: u32) -> Error {
    let feature = match (code >> 16, code >> 8 & 0xFF) {
        (0x00, 0x02) => "custom credentials",
        (0x00, 0x06 | 0x07) | (0x01, 0x1B | 0x1C) => "partition-lost listeners",
        (0x00, 0x0D) => "user code deployment",
        (0x00, 0x11 | 0x12) => "migration listeners",
        (0x01, 0x14 | 0x15) => "interceptors",
        (0x01, 0x20 | 0x21) => "map loaders",
        (0x01, 0x2E..=0x32 | 0x48) => ENTRY_PROCESSORS,
        (0x01, 0x41 | 0x42) => "event journals",
        (0x09, 0x01 | 0x02) | (0x0A, 0x01) => "functions on atomic values",
        (0x08 | 0x18 | 0x1A, _) => "executors",
        (0x0E..=0x12 | 0x14 | 0x15, _) => "transactions",
        (0x13, _) => "JCache",
        (0x16, _) => "query caches",
        (0x19, _) => "cardinality estimators",
        (0x1B, _) => "dynamic configuration",
        (0x20, _) => "Management Center",
        (0x21, _) => "SQL",
        (0x22, _) => "CP management",
        (0x23, _) => "CP maps",
        (0xFE, _) => "Jet",
        _ => return Error::missing_feature(format!("message type {code:#08x}")),
    };
    // On this error Spring Session falls back to lock, get and set.
    let kind = if feature == ENTRY_PROCESSORS { ErrorKind::Encoding } else { ErrorKind::Unsupported };
    Error::missing_feature(feature).with_kind(kind)
}
