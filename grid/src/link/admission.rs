//! A connection's room for one request.
//!
//! A member stops reading a connection that has too many unanswered requests. A request that waits for another
//! caller must not count toward that limit, because the write that it waits for, or word that its client has gone,
//! may be the next thing to read. So waiters have a second limit of their own, which is called the line.

use std::sync::Arc;

use filbert_io::Charge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One request's share of its connection's limits. The default is subject to none.
#[derive(Default)]
pub(crate) struct Admission {
    _permit: Option<OwnedSemaphorePermit>,
    _charge: Option<Charge>,
    /// The permits for waiters, and how many of them this request needs. `None` once it has them.
    line: Option<(Arc<Semaphore>, u32)>,
}

impl Admission {
    /// The caller must have checked that there are enough `permits`.
    pub(crate) fn new(permits: &Arc<Semaphore>, line: &Arc<Semaphore>, weight: u32) -> Self {
        Self {
            _permit: permits.clone().try_acquire_many_owned(weight).ok(),
            _charge: None,
            line: Some((line.clone(), weight)),
        }
    }

    /// With its share of the whole member's limit, which it gives up too if it moves to the line.
    pub(crate) fn with(self, charge: Charge) -> Self {
        Self { _charge: Some(charge), ..self }
    }

    /// Moves the request to the line if there is room, and says whether it is there now.
    pub(crate) fn may_wait(&mut self) -> bool {
        if let Some(Ok(place)) = self.line.clone().map(|(line, weight)| line.try_acquire_many_owned(weight)) {
            *self = Self { _permit: Some(place), _charge: None, line: None };
        }
        self.is_in_line()
    }

    pub(crate) fn is_in_line(&self) -> bool {
        self.line.is_none()
    }
}
