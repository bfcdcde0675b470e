//! The leased lock.
//!
//! Each attempt to take it runs in a task of its own, which asks, renews the lease and finally releases. A caller
//! that drops its future or its guard therefore never leaves the lock held.

use std::time::Duration;

use filbert_protocol::{Error, ErrorKind, FencingToken, Holder, LockOp, Request, Result};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{
    FromReply, Named,
    lease::{self, Terms},
};

/// The lease is how long a lock outlives a holder that has died or gone silent.
const RENEWED: Terms = Terms { lease: Duration::from_secs(10), renew_every: Duration::from_secs(2) };
/// The members' own bound on a lease.
const LONGEST_LEASE: Duration = Duration::from_secs(100 * 365 * 86_400);

// A renewal that waits out a failover of five seconds must not cost the lock.
const _: () = assert!(RENEWED.renew_every.as_secs() + 5 < RENEWED.lease.as_secs());

/// A lock for the whole cluster, with at most one holder whatever fails. It is not reentrant.
///
/// Every hold is a lease. By default the guard renews it, so the lock frees within ten seconds of
/// its holder's death. A holder can lose the lock without knowing yet, as when its process is
/// paused: give the guard's [token](LockGuard::token) to whatever the lock protects.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// if let Some(guard) = client.lock("nightly-report").try_lock().await? {
///     println!("reporting, with token {}", guard.token());
///     guard.unlock().await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Lock {
    named: Named,
    fixed_lease: Option<Duration>,
}

impl Lock {
    pub(crate) fn new(named: Named) -> Self {
        Self { named, fixed_lease: None }
    }

    /// Makes each hold end after `lease`, with no renewal.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        Self { fixed_lease: Some(lease.min(LONGEST_LEASE)), ..self }
    }

    /// Takes the lock if it is free.
    pub async fn try_lock(&self) -> Result<Option<LockGuard>> {
        self.try_lock_for(Duration::ZERO).await
    }

    /// Takes the lock, waiting in line for as long as it takes. Dropping the future gives up.
    pub async fn lock(&self) -> Result<LockGuard> {
        loop {
            if let Some(guard) = self.attempt(LockOp::MAX_WAIT).await? {
                return Ok(guard);
            }
        }
    }

    /// Takes the lock, waiting in line for up to `wait`.
    pub async fn try_lock_for(&self, wait: Duration) -> Result<Option<LockGuard>> {
        let start = Instant::now();
        loop {
            let guard = self.attempt(wait.saturating_sub(start.elapsed()).min(LockOp::MAX_WAIT)).await?;
            if guard.is_some() || start.elapsed() >= wait {
                return Ok(guard);
            }
        }
    }

    /// The token of whoever holds the lock now.
    pub async fn holder(&self) -> Result<Option<FencingToken>> {
        self.named.call(Request::Lock, LockOp::Inspect).await
    }

    /// Asks in a task of its own, so that a grant to a caller who has gone is given back.
    async fn attempt(&self, wait: Duration) -> Result<Option<LockGuard>> {
        let hold = Hold { lock: self.clone(), holder: Holder(self.named.unique()) };
        let (answer, answered) = oneshot::channel();
        self.named.backend.spawn(Box::pin(hold.run(wait, answer)));
        answered.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Closed, "the peer has shut down")))
    }
}

/// One attempt to hold a lock, from asking to letting go.
#[derive(Clone, Debug)]
struct Hold {
    lock: Lock,
    holder: Holder,
}

impl Hold {
    async fn run(self, wait: Duration, answer: oneshot::Sender<Result<Option<LockGuard>>>) {
        let (token, since) = match self.acquire(wait).await {
            Ok(Some(grant)) => grant,
            Ok(None) => return drop(answer.send(Ok(None))),
            Err(error) => {
                let may_hold = error.kind() == ErrorKind::OutcomeUnknown;
                let _ = answer.send(Err(error));
                if may_hold {
                    let _ = self.release(None).await;
                }
                return;
            }
        };
        let lost = CancellationToken::new();
        let _lost_when_this_task_ends = lost.clone().drop_guard();
        let (unlocking, guard_gone) = oneshot::channel();
        let _ = answer.send(Ok(Some(LockGuard { hold: self.clone(), token, lost, unlocking })));
        tokio::select! {
            biased;
            // A failed release leaves the lock to its lease.
            unlocking = guard_gone => if unlocking.is_err() { let _ = self.release(Some(token)).await; },
            () = self.keep(token, since) => {}
        }
    }

    /// The token, and a moment no later than the start of the lease.
    async fn acquire(&self, wait: Duration) -> Result<Option<(FencingToken, Instant)>> {
        let asked = Instant::now();
        let token: Option<FencingToken> =
            self.call(LockOp::Acquire { holder: self.holder, lease: self.lease(), wait }).await?;
        match token {
            // The lease began somewhere in a long wait, and may be provisional. Start it afresh.
            Some(token) if asked.elapsed() > (self.lease() / 10).min(LockOp::LONG_WAIT / 2) && !wait.is_zero() => {
                let asked = Instant::now();
                let held = self.renew(token).await.map_err(|error| Error::outcome_unknown(error.to_string()))?;
                Ok(held.then_some((token, asked)))
            }
            token => Ok(token.map(|token| (token, asked))),
        }
    }

    /// Returns when the lock may have been lost.
    async fn keep(&self, token: FencingToken, since: Instant) {
        match self.lock.fixed_lease {
            Some(lease) => sleep_until(since + lease::sure_for(lease)).await,
            None => lease::keep(since, RENEWED, || self.renew(token)).await,
        }
    }

    fn lease(&self) -> Duration {
        self.lock.fixed_lease.unwrap_or(RENEWED.lease)
    }

    async fn renew(&self, token: FencingToken) -> Result<bool> {
        self.call(LockOp::Renew { holder: self.holder, token: Some(token), lease: self.lease() }).await
    }

    async fn release(&self, token: Option<FencingToken>) -> Result<bool> {
        self.call(LockOp::Release { holder: self.holder, token }).await
    }

    async fn call<R: FromReply>(&self, op: LockOp) -> Result<R> {
        self.lock.named.call(Request::Lock, op).await
    }
}

/// A hold on a [`Lock`]. Dropping it unlocks in the background.
#[derive(Debug)]
#[must_use = "dropping the guard unlocks"]
pub struct LockGuard {
    hold: Hold,
    token: FencingToken,
    lost: CancellationToken,
    unlocking: oneshot::Sender<()>,
}

impl LockGuard {
    /// A number above that of every earlier holder.
    pub fn token(&self) -> FencingToken {
        self.token
    }

    /// Waits until the lease may have run out. Select on this to stop work that needs the lock.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }

    /// Frees the lock.
    ///
    /// # Errors
    /// [`NotHolder`](ErrorKind::NotHolder) if the lease had run out. After any other error, the lock
    /// frees when it does.
    pub async fn unlock(self) -> Result<()> {
        let _ = self.unlocking.send(());
        if self.hold.release(Some(self.token)).await? {
            Ok(())
        } else {
            let name = &self.hold.lock.named.name;
            Err(Error::new(ErrorKind::NotHolder, format!("the lease on lock `{name}` had run out")))
        }
    }
}
