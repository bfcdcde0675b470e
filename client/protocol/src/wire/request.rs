//! The message that carries each operation.

use bytes::BytesMut;

use super::{
    Correlation, Shape,
    frame::{Reader, Writer},
    param::Encode,
};
use crate::{AdminOp, CatalogOp, Error, LockOp, MapOp, PartitionId, Request, Result, SetOp, TopicOp};

/// The first service number that is ours.
const EXTENSIONS: u32 = 200;

/// What a client must know of a request's message.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    /// Whether only Filbert understands it.
    pub extension: bool,
    /// The shape of its reply.
    pub reply: Shape,
}

/// Derives both directions from one table. A row is the message type, the operation with its
/// fields in the order of the wire, and the shape of the reply. Before the fields, `[partition]`
/// names a field that travels in the header, and `(value)` is a first fixed parameter that
/// Filbert has no use for.
macro_rules! messages {
    ($op:ident: $(
        $code:literal $variant:ident $([$partition:ident])? $(($unused:expr))? { $($field:ident),* } -> $shape:ident;
    )*) => {
        impl $op {
            fn form(&self) -> Form {
                let (code, reply): (u32, _) = match self {
                    $(Self::$variant { .. } => ($code, Shape::$shape),)*
                };
                Form { extension: code >> 16 >= EXTENSIONS, reply }
            }

            fn encode(&self, name: &str, write: impl FnOnce(u32, &[&dyn Encode])) {
                match self {$(
                    Self::$variant { $($field,)* .. } => write($code, &[&name, $(&$unused,)? $($field),*]),
                )*}
            }

            fn decode(code: u32, _header: Option<PartitionId>, reader: &mut Reader<'_>) -> Result<Self> {
                match code {
                    $($code => {
                        $(skip(reader, $unused);)?
                        $(let $partition = _header.ok_or_else(|| Error::invalid("the message names no partition"))?;)?
                        Ok(Self::$variant { $($partition,)? $($field: reader.take()?),* })
                    })*
                    _ => Err(unknown(code)),
                }
            }
        }
    };
}

/// Hazelcast tells the holders of key locks apart by thread.
const THREAD: i64 = 0;
/// Whether Hazelcast should consult its map loader.
const LOAD: bool = true;

messages! { MapOp:
    0x01_01_00 Put (THREAD) { key, value, ttl } -> Value;
    0x01_02_00 Get (THREAD) { key } -> Value;
    0x01_03_00 Remove (THREAD) { key } -> Value;
    0x01_04_00 Replace (THREAD) { key, value } -> Value;
    0x01_05_00 CompareAndSet (THREAD) { key, expected, value } -> Flag;
    0x01_06_00 ContainsKey (THREAD) { key } -> Flag;
    0x01_07_00 ContainsValue { value } -> Flag;
    0x01_08_00 CompareAndRemove (THREAD) { key, expected } -> Flag;
    0x01_09_00 Delete (THREAD) { key } -> Flag;
    0x01_0E_00 PutIfAbsent (THREAD) { key, value, ttl } -> Value;
    0x01_0F_00 Set (THREAD) { key, value, ttl } -> Done;
    0x01_22_00 Keys {} -> Values;
    0x01_23_00 GetAll { keys } -> Entries;
    0x01_24_00 Values {} -> Values;
    0x01_25_00 Entries {} -> Entries;
    0x01_2A_00 Size {} -> Count;
    0x01_2B_00 IsEmpty {} -> Flag;
    0x01_2C_00 PutAll (LOAD) { entries } -> Done;
    0x01_2D_00 Clear {} -> Done;
    0x01_38_00 Scan [partition] { cursor, limit } -> EntryPage;
    0x01_43_00 SetTtl { key, ttl } -> Flag;
}

messages! { TopicOp:
    0x04_01_00 Publish { message } -> Done;
    0x04_04_00 PublishAll { messages } -> Done;
}

messages! { SetOp:
    0x06_01_00 Size {} -> Count;
    0x06_02_00 Contains { item } -> Flag;
    0x06_03_00 ContainsAll { items } -> Flag;
    0x06_04_00 Add { item } -> Flag;
    0x06_05_00 Remove { item } -> Flag;
    0x06_06_00 AddAll { items } -> Flag;
    0x06_07_00 RemoveAll { items } -> Flag;
    0x06_08_00 RetainAll { items } -> Flag;
    0x06_09_00 Clear {} -> Done;
    0x06_0A_00 Items {} -> Values;
    0x06_0D_00 IsEmpty {} -> Flag;
    0xCB_01_00 Scan [partition] { cursor, limit } -> ItemPage;
}

messages! { AdminOp:
    0xC8_01_00 Status {} -> Status;
    0xC8_02_00 AcceptLoss {} -> Count;
    0xC8_03_00 RemoveMember { member } -> Done;
    0xC8_04_00 Recover {} -> Done;
}

messages! { CatalogOp:
    0xC9_01_00 Get { id } -> Value;
    0xC9_02_00 Write { changes } -> Receipt;
    0xC9_03_00 Scan { after, limit } -> Records;
    0xC9_04_00 Status {} -> CatalogStatus;
    0xC9_05_00 Give { records, versions } -> Imported;
    0xC9_06_00 Conflicts { of, after_id, after_key, limit } -> Conflicts;
    0xC9_07_00 Resolve { id, key, restore } -> Receipt;
    0xC9_08_00 Verify { cursor } -> Sweep;
    0xC9_09_00 Purge { cursor } -> Sweep;
    0xC9_0A_00 Versions { partition } -> Records;
}

messages! { LockOp:
    0xCA_01_00 Acquire { holder, lease, wait } -> Token;
    0xCA_02_00 Renew { holder, token, lease } -> Flag;
    0xCA_03_00 Release { holder, token } -> Flag;
    0xCA_04_00 Inspect {} -> Token;
}

impl Request {
    /// What a client must know of this request's message.
    pub fn form(&self) -> Form {
        match self {
            Self::Map(_, op) => op.form(),
            Self::Set(_, op) => op.form(),
            Self::Topic(_, op) => op.form(),
            Self::Lock(_, op) => op.form(),
            Self::Catalog(_, op) => op.form(),
            Self::Admin(op) => op.form(),
        }
    }

    /// Appends the request's message to `out`.
    pub fn write(&self, out: &mut BytesMut, correlation: Correlation, partition: Option<PartitionId>) {
        let write = |code, params: &[&dyn Encode]| Writer::request(out, code, correlation, partition, params);
        match self {
            Self::Map(name, op) => op.encode(name, write),
            Self::Set(name, op) => op.encode(name, write),
            Self::Topic(name, op) => op.encode(name, write),
            Self::Lock(name, op) => op.encode(name, write),
            Self::Catalog(name, op) => op.encode(name, write),
            Self::Admin(op) => op.encode("", write),
        }
    }

    pub(super) fn read(code: u32, partition: Option<PartitionId>, reader: &mut Reader<'_>) -> Result<Self> {
        // Read the name first but judge it last, so that an unknown message is reported as that.
        let name = reader.take();
        Ok(match code >> 16 {
            0x01 => MapOp::decode(code, partition, reader).and_then(|op| Ok(Self::Map(name?, op)))?,
            0x04 => TopicOp::decode(code, partition, reader).and_then(|op| Ok(Self::Topic(name?, op)))?,
            0x06 | 0xCB => SetOp::decode(code, partition, reader).and_then(|op| Ok(Self::Set(name?, op)))?,
            0xC8 => Self::Admin(AdminOp::decode(code, partition, reader)?),
            0xC9 => CatalogOp::decode(code, partition, reader).and_then(|op| Ok(Self::Catalog(name?, op)))?,
            0xCA => LockOp::decode(code, partition, reader).and_then(|op| Ok(Self::Lock(name?, op)))?,
            _ => return Err(unknown(code)),
        })
    }
}

/// Passes a fixed parameter, which an older client may have left off.
fn skip<T: super::param::Decode>(reader: &mut Reader<'_>, _like: T) {
    let _ = reader.take::<T>();
}

fn unknown(code: u32) -> Error {
    Error::unsupported(format!("Filbert does not support message type {code:#08x}"))
}
