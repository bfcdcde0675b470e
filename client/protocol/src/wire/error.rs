//! Errors as Hazelcast's clients know them. They go by the code, not the class name.

use bytes::BytesMut;

use super::{
    MAX_MESSAGE, ReplyTo,
    frame::{Reader, Writer},
    param::{Decode, Encode, Framed},
};
use crate::{Error, ErrorKind, Exception, Result};

/// The message type of an error.
pub(super) const CODE: u32 = 0;

/// Stock clients resend even a write on code 46, so only `Unavailable` may have it.
const KINDS: [(ErrorKind, i32, &str); 21] = [
    (ErrorKind::OutcomeUnknown, 80, "com.hazelcast.core.IndeterminateOperationStateException"),
    (ErrorKind::Unavailable, 46, "com.hazelcast.spi.exception.RetryableHazelcastException"),
    (ErrorKind::Closed, 19, "com.hazelcast.core.HazelcastInstanceNotActiveException"),
    (ErrorKind::PartitionLost, 42, "com.hazelcast.splitbrainprotection.SplitBrainProtectionException"),
    (ErrorKind::Invalid, 23, "java.lang.IllegalArgumentException"),
    (ErrorKind::Unsupported, 61, "java.lang.UnsupportedOperationException"),
    (ErrorKind::Encoding, 21, "com.hazelcast.nio.serialization.HazelcastSerializationException"),
    (ErrorKind::NotHolder, 26, "java.lang.IllegalMonitorStateException"),
    (ErrorKind::Denied, 3, "com.hazelcast.client.AuthenticationException"),
    (ErrorKind::Storage, 18, "com.hazelcast.core.HazelcastException"),
    (ErrorKind::IllegalState, 27, "java.lang.IllegalStateException"),
    (ErrorKind::Query, 40, "com.hazelcast.query.QueryException"),
    (ErrorKind::OutOfRange, 29, "java.lang.IndexOutOfBoundsException"),
    (ErrorKind::Overwritten, 51, "com.hazelcast.ringbuffer.StaleSequenceException"),
    (ErrorKind::Destroyed, 14, "com.hazelcast.spi.exception.DistributedObjectDestroyedException"),
    (ErrorKind::TenancyEnded, 85, "com.hazelcast.cp.internal.session.SessionExpiredException"),
    (ErrorKind::Full, 43, "com.hazelcast.map.ReachedMaxSizeException"),
    (ErrorKind::Forbidden, 64, "java.security.AccessControlException"),
    (ErrorKind::PreconditionFailed, 12, "java.util.ConcurrentModificationException"),
    (ErrorKind::UserCode, 48, "java.lang.RuntimeException"),
    (ErrorKind::Conflict, 56, "com.hazelcast.transaction.TransactionException"),
];

/// The other codes by which a member says that it applied nothing.
const NOT_APPLIED: [i32; 9] = [8, 19, 20, 33, 39, 47, 50, 53, 62];

/// Only a write that came with a ticket is given this code, which is an extension.
const UNKNOWABLE: i32 = 1080;

/// No stock client knows this code, so a Java client goes by the name of the class.
const THROWN: i32 = 1048;

impl Error {
    #[doc(hidden)]
    pub fn too_large(size: usize) -> Self {
        Self::invalid(format!("the request has {size} bytes, and the limit is {}", MAX_MESSAGE))
    }
}

/// Appends an error reply to `out`.
pub fn write_error(out: &mut BytesMut, to: ReplyTo, error: &Error) {
    if to.write_sql_error(out, error) {
        return;
    }
    if let exceptions @ [_, ..] = error.exceptions() {
        let holder = |Exception { class, message }| ErrorHolder { code: THROWN, class, message };
        return Writer::response(out, CODE, to.correlation, &[&Vec::from_iter(exceptions.iter().cloned().map(holder))]);
    }
    let (_, code, class) = *KINDS.iter().find(|(kind, ..)| *kind == error.kind()).unwrap_or(&KINDS[0]);
    let code = if error.is_unknowable() { UNKNOWABLE } else { code };
    let holder = ErrorHolder { code, class: class.into(), message: Some(error.to_string()) };
    Writer::response(out, CODE, to.correlation, &[&vec![holder]]);
}

pub(super) fn read_error(reader: &mut Reader<'_>) -> Error {
    let Some(holder) = reader.take::<Vec<ErrorHolder>>().ok().and_then(|causes| causes.into_iter().next()) else {
        return Error::outcome_unknown("the member's error is malformed");
    };
    if holder.code == THROWN {
        return Error::thrown(vec![Exception { class: holder.class, message: holder.message }]);
    }
    if holder.code == UNKNOWABLE {
        return Error::unknowable(holder.message.unwrap_or(holder.class));
    }
    let kind = match KINDS.iter().find(|(_, code, _)| *code == holder.code) {
        _ if NOT_APPLIED.contains(&holder.code) => ErrorKind::Unavailable,
        Some((kind, ..)) => *kind,
        None => ErrorKind::OutcomeUnknown,
    };
    Error::new(kind, holder.message.unwrap_or(holder.class))
}

struct ErrorHolder {
    code: i32,
    class: String,
    message: Option<String>,
}

impl Framed for ErrorHolder {}

impl Encode for ErrorHolder {
    fn frames(&self, writer: &mut Writer<'_>) {
        let stack_trace: Vec<String> = Vec::new();
        writer.composite(&[&self.code, &self.class, &self.message, &stack_trace]);
    }
}

impl Decode for ErrorHolder {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        reader.composite(|fields| Ok(Self { code: fields.take()?, class: fields.take()?, message: fields.take()? }))
    }
}
