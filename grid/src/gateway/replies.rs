//! Puts replies into a connection's outbox. A long one is encoded only as the client reads it.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use filbert_core::replica::Responder;
use filbert_io::{Budget, Charge, Outbox, Unencoded};
use filbert_protocol::{
    Data, Error, Reply, Result,
    wire::{ReplyStream, ReplyTo, write_error},
};
use tokio::sync::OwnedSemaphorePermit;

use crate::services::traffic::RequestTimer;

/// A value of this size is written from where it lies, and not copied.
const SHARED: usize = 16 << 10;
/// A reply of this size is streamed.
const LONG: usize = 1 << 20;
/// No request is read while this much is unwritten, or the lesser amount while the member's budget is tight.
const CONGESTED: usize = 8 << 20;
const CONGESTED_IF_TIGHT: usize = 128 << 10;
/// With this much unwritten, reads that are under way are refused.
const OVERFLOWING: usize = 64 << 20;

/// One connection's way out.
pub(super) struct Replies {
    pub(super) outbox: Arc<Outbox>,
    budget: Arc<Budget>,
}

/// One request that is not yet answered.
pub(super) struct PendingReply {
    pub(super) replies: Arc<Replies>,
    pub(super) to: ReplyTo,
    pub(super) is_read: bool,
    /// Its share of the connection's limit and of the member's, unless an `Admission` has that.
    pub(super) _share: Option<(Option<OwnedSemaphorePermit>, Charge)>,
    pub(super) _timer: Option<RequestTimer>,
}

/// A value that is being written. The map may drop it meanwhile, so it counts as a buffer.
struct SharedValue {
    value: Data,
    _charge: Charge,
}

struct LongReply {
    stream: ReplyStream,
    charge: Charge,
}

impl Replies {
    pub(super) fn new(budget: &Arc<Budget>) -> Self {
        Self { outbox: Arc::new(Outbox::charged_to(budget)), budget: budget.clone() }
    }

    #[inline]
    pub(super) fn send(&self, to: ReplyTo, result: Result<Reply>) {
        match result {
            Ok(Reply::Value(Some(value))) if value.size() >= SHARED => {
                let size = value.size();
                let tail = Bytes::from_owner(SharedValue { value, _charge: self.budget.charge(size) });
                self.outbox.push_with_tail(|out| to.write_value_head(out, size), tail);
            }
            Ok(reply) if reply.size() >= LONG => {
                let stream = ReplyStream::new(to, reply);
                self.outbox.defer(Box::new(LongReply { charge: self.budget.charge(stream.size()), stream }));
            }
            Ok(reply) => self.outbox.push(|out| to.write(out, &reply)),
            Err(error) => self.outbox.push(|out| write_error(out, to, &error)),
        }
    }

    /// Whether the client must read some replies before more of its requests are.
    #[inline]
    pub(super) fn are_congested(&self) -> bool {
        self.outbox.backlog() > CONGESTED_IF_TIGHT && self.outbox.backlog() > self.most_unread()
    }

    pub(super) async fn room(&self) {
        self.outbox.room(self.most_unread()).await;
    }

    fn most_unread(&self) -> usize {
        if self.budget.is_tight() { CONGESTED_IF_TIGHT } else { CONGESTED }
    }

    fn are_overflowing(&self) -> bool {
        let unread = self.outbox.backlog();
        unread > OVERFLOWING || unread > CONGESTED_IF_TIGHT && self.budget.is_spent()
    }
}

impl Responder for PendingReply {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        // Requests that were let in together can have replies of any size. A read can be asked again.
        let is_dropped =
            self.is_read && self.replies.are_overflowing() && result.as_ref().is_ok_and(|it| it.size() > 1024);
        let result =
            if is_dropped { Err(Error::unavailable("too many replies are waiting to be read")) } else { result };
        self.replies.send(self.to, result);
    }

    fn is_gone(&self) -> bool {
        self.replies.outbox.is_closed()
    }
}

impl AsRef<[u8]> for SharedValue {
    fn as_ref(&self) -> &[u8] {
        self.value.as_bytes()
    }
}

impl Unencoded for LongReply {
    fn size(&self) -> usize {
        self.stream.size()
    }

    fn encode(&mut self, out: &mut BytesMut, wanted: usize) -> bool {
        let has_ended = self.stream.encode(out, wanted);
        self.charge.set(self.stream.size());
        has_ended
    }
}
