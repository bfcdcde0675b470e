//! When a failed request may be sent again, and what its caller is told when it may not.
//!
//! The SDK and the members' router share these rules, so a caller sees the same errors from either.

use std::time::Duration;

use filbert_protocol::{Error, ErrorKind, Request, Result, RetryPolicy};
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Decides whether a failed request is tried again, and keeps its final error truthful.
#[derive(Debug)]
pub struct Retry {
    policy: RetryPolicy,
    /// Every attempt has the same ticket, so the partition gives them all one answer.
    has_ticket: bool,
    /// Some attempt's outcome is unknown, so no later failure may claim that nothing was applied.
    in_doubt: bool,
    deadline: Instant,
    pause: Duration,
}

impl Retry {
    /// The rules for `request`, which may be retried until `deadline`.
    pub fn new(request: &Request, deadline: Instant) -> Self {
        Self { policy: request.describe().retry, ..Self::reading(deadline) }
    }

    /// The rules for a write that has a ticket.
    pub fn with_ticket(deadline: Instant) -> Self {
        Self { policy: RetryPolicy::Idempotent, has_ticket: true, ..Self::reading(deadline) }
    }

    /// The rules for any read.
    pub fn reading(deadline: Instant) -> Self {
        Self { policy: RetryPolicy::Read, has_ticket: false, in_doubt: false, deadline, pause: FIRST_PAUSE }
    }

    /// Allows retries until a later deadline.
    pub fn extend(&mut self, deadline: Instant) {
        self.deadline = self.deadline.max(deadline);
    }

    /// Whether an attempt may have been applied.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// How long to pause before the next attempt, or else the error to give the caller.
    pub fn after(&mut self, error: Error) -> Result<Duration> {
        let unknown = error.kind() == ErrorKind::OutcomeUnknown;
        self.in_doubt |= unknown && self.policy != RetryPolicy::Read;
        let may_retry = error.kind() == ErrorKind::Unavailable || unknown && self.policy != RetryPolicy::AtMostOnce;
        if may_retry && Instant::now() + self.pause < self.deadline {
            let next = (self.pause * 2).min(LONGEST_PAUSE);
            return Ok(std::mem::replace(&mut self.pause, next));
        }
        Err(self.conclude(error))
    }

    /// The error to give the caller, if the last attempt failed with this one.
    pub fn conclude(&self, error: Error) -> Error {
        use ErrorKind::{Conflict, Full, IllegalState, NotHolder, OutOfRange, Overwritten, TenancyEnded};
        // Only a partition gives these errors, and it keeps them as it keeps replies.
        let is_kept = matches!(
            error.kind(),
            Conflict | Full | IllegalState | NotHolder | OutOfRange | Overwritten | TenancyEnded
        );
        match (self.in_doubt, error.kind() == ErrorKind::OutcomeUnknown) {
            _ if self.has_ticket && is_kept => error,
            (true, false) => Error::outcome_unknown(format!("an attempt may have been applied, and then {error}")),
            (false, true) => Error::unavailable(error.to_string()),
            _ => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use filbert_protocol::{Holder, LockOp, MapOp};

    use super::*;

    fn retry(request: Request, seconds: u64) -> Retry {
        Retry::new(&request, Instant::now() + Duration::from_secs(seconds))
    }

    #[test]
    fn a_write_is_repeated_only_if_it_was_not_applied() {
        let mut write = retry(Request::Map("m".into(), MapOp::Clear), 3600);
        assert!(write.after(Error::unavailable("moving")).is_ok());
        assert_eq!(write.after(Error::outcome_unknown("cut")).unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    }

    #[test]
    fn a_read_is_never_in_doubt() {
        let read = || Request::Map("m".into(), MapOp::Size);
        assert!(retry(read(), 3600).after(Error::outcome_unknown("cut")).is_ok());
        assert_eq!(retry(read(), 0).after(Error::outcome_unknown("cut")).unwrap_err().kind(), ErrorKind::Unavailable);
    }

    #[test]
    fn doubt_outlasts_a_later_refusal() {
        let renew = LockOp::Renew { holder: Holder(uuid::Uuid::nil()), token: None, lease: Duration::ZERO };
        let mut renew = retry(Request::Lock("l".into(), renew), 3600);
        assert!(renew.after(Error::outcome_unknown("cut")).is_ok());
        let lost = Error::new(ErrorKind::PartitionLost, "gone");
        assert_eq!(renew.after(lost).unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    }
}
