//! Reads and writes whole requests: finds the table for a message, and handles the name that comes before its fields.

use bytes::BytesMut;

use super::{
    Correlation, Form, Shape, cache, configure,
    frame::{Reader, Writer},
    messages::{THREAD, unsupported, with_services},
    param::Encode,
    shapes::{Group, Grouped},
    table::Table,
};
use crate::{DirectoryOp, Kind, Name, PartitionId, Request, Result, Structure};

/// No member reads this, so that no client can do a member's upkeep.
const UPKEEP: u32 = 0xFF_00_00;
const DESTROY_GROUPED: u32 = 0x1E_02_00;

/// Evaluates `$body` with a request's operation, and its name in the form that the wire gives it.
macro_rules! with_parts {
    ($request:expr, |$name:pat_param, $op:ident| $body:expr, $upkeep:expr) => {
        with_services!(with_parts!(@ $request, $name, $op, $body, $upkeep;))
    };
    (
        @ $request:expr, $name:pat_param, $op:ident, $body:expr, $upkeep:expr;
        named { $($named:ident = $_named:pat,)* } grouped { $($grouped:ident = $_grouped:pat,)* }
    ) => {
        match $request {
            $(Request::$named($name, $op) => $body,)*
            $(Request::$grouped(name, $op) => { let $name = &Grouped(name.clone()); $body })*
            Request::KeyLock(Structure { name: $name, .. }, $op) => $body,
            Request::Tenancy(name, $op) => { let $name = &Group::of(name); $body }
            Request::Directory($op) => { let $name = &(); $body }
            Request::Schema($op) => { let $name = &(); $body }
            Request::Admin($op) => { let $name = &(); $body }
            Request::Backup($op) => { let $name = &(); $body }
            Request::Configure($op) => { let $name = &(); $body }
            Request::Sql($op) => { let $name = &(); $body }
            Request::Transaction($op) => { let $name = &(); $body }
            Request::Transacted(name, id, $op) => { let $name = &(name.clone(), (*id, THREAD)); $body }
            Request::Upkeep(..) | Request::Park(..) | Request::Participant(..) => $upkeep,
        }
    };
}

/// Whether a service's names come with a group.
macro_rules! is_grouped {
    ($service:expr; named $_named:tt grouped { $($_request:ident = $services:pat,)* }) => {
        $(matches!($service, $services))||*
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
            0x00 | 0x14 | 0x15 | 0x21 | 0xC8 | 0xD0 | 0xD1 | 0xD4 | 0xD5 | 0xD7 => Ok(Name::default()),
            0x08 if !reader.has_frames() => Ok(Name::default()),
            0x13 if code == cache::CREATE => return cache::read_creation(reader),
            0x23 => reader.take().map(|Grouped(name)| Structure::cp_map(&name)),
            0x1E | 0x1F => reader.take().map(|group: Group| group.qualify("")),
            0x0D => reader.take().map(|name: Name| Structure::replicated(&name)),
            _ if with_services!(is_grouped!(service;)) => reader.take().map(|Grouped(name)| name),
            _ => reader.take(),
        };
        macro_rules! first_of {
            ($($request:expr),+) => {{$(
                if let Some(op) = Table::decode(code, header, reader)? {
                    return Ok($request(name?, op));
                }
            )+}};
        }
        macro_rules! first_of_listed {
            ($($_form:ident { $($request:ident = $services:pat,)* })*) => {{$($(
                if matches!(service, $services) {
                    first_of!(Self::$request)
                }
            )*)*}};
        }
        with_services!(first_of_listed!());
        let key_lock = |kind| move |name, op| Self::KeyLock(Structure { kind, name }, op);
        match service {
            0x00 | 0xD1 => first_of!(|_, op| Self::Directory(op), |_, op| Self::Schema(op)),
            0x01 | 0x0D | 0xCF => first_of!(key_lock(Kind::Map)),
            0x02 => first_of!(key_lock(Kind::MultiMap)),
            configure::SERVICE => return configure::read(code, name, reader),
            0x1E if code == DESTROY_GROUPED => {
                let (service, object): (String, String) = reader.take()?;
                let structure = Structure::from_hazelcast(&service, &format!("{object}{}", name?))?;
                return Ok(Self::Directory(DirectoryOp::Destroy { structure }));
            }
            0x15 | 0xD5 => first_of!(|_, op| Self::Transaction(op)),
            0x0E..=0x12 | 0xD6 => {
                let (id, _thread): (_, i64) = reader.take()?;
                first_of!(|name, op| Self::Transacted(name, id, op))
            }
            0x21 | 0xD7 => first_of!(|_, op| Self::Sql(op)),
            0x1F => first_of!(Self::Tenancy),
            0xC8 => first_of!(|_, op| Self::Admin(op)),
            0xD4 => first_of!(|_, op| Self::Configure(op)),
            0xD0 => first_of!(|_, op| Self::Backup(op)),
            _ => {}
        }
        Err(unsupported(code))
    }
}
