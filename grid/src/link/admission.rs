//! A connection's room for one request.
//!
//! A member stops reading a connection that has too much unanswered. So a request that waits for another
//! caller must not count there: what it waits for, or word that its client has gone, may be next to read.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The default has no limits.
#[derive(Default)]
pub(crate) struct Admission {
    _permit: Option<OwnedSemaphorePermit>,
    /// The room for those that wait, and how much of it this one needs, until it has that.
    line: Option<(Arc<Semaphore>, u32)>,
}

impl Admission {
    /// The caller has seen that there are enough `permits`.
    pub(crate) fn new(permits: &Arc<Semaphore>, line: &Arc<Semaphore>, weight: u32) -> Self {
        Self { _permit: permits.clone().try_acquire_many_owned(weight).ok(), line: Some((line.clone(), weight)) }
    }

    /// Moves to the line, if there is room.
    pub(crate) fn may_wait(&mut self) -> bool {
        if let Some(Ok(place)) = self.line.clone().map(|(line, weight)| line.try_acquire_many_owned(weight)) {
            *self = Self { _permit: Some(place), line: None };
        }
        self.is_in_line()
    }

    pub(crate) fn is_in_line(&self) -> bool {
        self.line.is_none()
    }
}
