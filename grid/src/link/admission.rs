//! A connection's room for one request.
//!
//! A member stops reading a connection that has too many unanswered requests. A request that waits for another
//! caller must not count toward that limit, because the write that it waits for, or word that its client has gone,
//! may be the next thing to read. So waiters have a second limit of their own, which is called the line.

use std::sync::Arc;

use filbert_io::{Budget, Charge};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A request needs one permit, and one more for each so many bytes of its length.
pub(crate) const PERMIT_BYTES: usize = 4096;

/// One request's share of its connection's limits. The default is subject to none.
#[derive(Default)]
pub(crate) struct Admission {
    _permit: Option<OwnedSemaphorePermit>,
    _charge: Option<Charge>,
    /// The line, and how many of its places this request needs. `None` once it has them.
    line: Option<(Arc<Line>, u32)>,
}

/// One connection's room for waiters.
pub(crate) struct Line {
    places: Arc<Semaphore>,
    /// For the waiters of all clients. Those that a peer forwards are counted there.
    memory: Option<Arc<Budget>>,
}

impl Line {
    pub(crate) fn new(places: usize, memory: Option<Arc<Budget>>) -> Arc<Self> {
        Arc::new(Self { places: Arc::new(Semaphore::new(places)), memory })
    }

    /// Large requests get only half of the memory, so that a caller can always wait for a lock or an item beside them.
    fn join(&self, weight: u32) -> Option<Admission> {
        if self.memory.as_ref().is_some_and(|it| if weight > 1 { it.is_tight() } else { it.is_spent() }) {
            return None;
        }
        let place = self.places.clone().try_acquire_many_owned(weight).ok()?;
        let _charge = self.memory.as_ref().map(|memory| memory.charge(weight as usize * PERMIT_BYTES));
        Some(Admission { _permit: Some(place), _charge, line: None })
    }
}

impl Admission {
    /// The caller must have checked that there are enough `permits`.
    pub(crate) fn new(permits: &Arc<Semaphore>, line: &Arc<Line>, weight: u32) -> Self {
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
        if let Some(in_line) = self.line.as_ref().and_then(|(line, weight)| line.join(*weight)) {
            *self = in_line;
        }
        self.is_in_line()
    }

    pub(crate) fn is_in_line(&self) -> bool {
        self.line.is_none()
    }
}
