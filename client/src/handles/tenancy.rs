//! The fenced lock and the semaphore. Each guard has a tenancy of its own, whose end frees what it holds.

use std::time::Duration;

use filbert_protocol::{
    Error, ErrorKind, FOREVER, FencedLockOp, FencingToken, Ownership, Request, Result, SemaphoreOp, TenancyId,
    TenancyOp, Tenant,
};
use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{Named, lease};

/// The lock that Hazelcast's clients call a fenced lock, to share with them. It is not reentrant from Rust.
///
/// It frees within 30 seconds of its holder's death. Among Rust programs, [`Lock`](crate::Lock) is as
/// safe and needs one round trip fewer.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let lock = client.fenced_lock("billing");
/// let guard = lock.lock().await?;
/// assert_eq!(lock.holder().await?, Some(guard.token()));
/// guard.unlock().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct FencedLock(pub(crate) Named);

impl FencedLock {
    /// Takes the lock, waiting in line for as long as it takes. Dropping the future gives up.
    pub async fn lock(&self) -> Result<FencedGuard> {
        loop {
            if let Some(guard) = self.try_lock_for(FOREVER).await? {
                return Ok(guard);
            }
        }
    }

    /// Takes the lock, waiting in line for up to `wait`.
    pub async fn try_lock_for(&self, wait: Duration) -> Result<Option<FencedGuard>> {
        let lock = |by, wait| self.0.call(Request::FencedLock, FencedLockOp::Lock { by, wait });
        let (tenancy, token): (_, Option<_>) = Tenancy::acquire(&self.0, wait, lock).await?;
        Ok(token.map(|token| FencedGuard { tenancy, token }))
    }

    /// The token of whoever holds the lock now.
    pub async fn holder(&self) -> Result<Option<FencingToken>> {
        let hold: Option<Ownership> = self.0.call(Request::FencedLock, FencedLockOp::Inspect).await?;
        Ok(hold.map(|hold| hold.token))
    }
}

/// A hold on a [`FencedLock`]. Dropping it unlocks in the background.
#[derive(Debug)]
#[must_use = "dropping the guard unlocks"]
pub struct FencedGuard {
    tenancy: Tenancy,
    token: FencingToken,
}

impl FencedGuard {
    /// A number above that of every earlier holder.
    pub fn token(&self) -> FencingToken {
        self.token
    }

    /// Waits until the lock may have been lost.
    pub async fn lost(&self) {
        self.tenancy.lost.cancelled().await;
    }

    /// Frees the lock.
    ///
    /// # Errors
    /// [`TenancyEnded`](ErrorKind::TenancyEnded) if it had been lost.
    pub async fn unlock(self) -> Result<()> {
        self.tenancy.close().await
    }
}

/// Permits that are shared out across the cluster. A holder's permits return within 30 seconds of its death.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let uploads = client.semaphore("uploads");
/// uploads.init(3).await?;
/// let permits = uploads.acquire(2).await?;
/// assert_eq!(uploads.available().await?, 1);
/// permits.release().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Semaphore(pub(crate) Named);

impl Semaphore {
    /// Gives the semaphore its permits unless it already has some, and returns whether it did.
    pub async fn init(&self, permits: i32) -> Result<bool> {
        self.0.call(Request::Semaphore, SemaphoreOp::Init { permits }).await
    }

    /// Takes permits, waiting for as long as it takes. Dropping the future gives up.
    pub async fn acquire(&self, permits: i32) -> Result<Permits> {
        loop {
            if let Some(permits) = self.try_acquire_for(permits, FOREVER).await? {
                return Ok(permits);
            }
        }
    }

    /// Takes permits, waiting for up to `wait`.
    pub async fn try_acquire_for(&self, permits: i32, wait: Duration) -> Result<Option<Permits>> {
        let acquire = |by, wait: Duration| {
            let wait_millis = wait.min(FOREVER).as_millis() as i64;
            self.0.call::<_, bool>(Request::Semaphore, SemaphoreOp::Acquire { by, permits, wait_millis })
        };
        let (tenancy, is_granted) = Tenancy::acquire(&self.0, wait, acquire).await?;
        Ok(is_granted.then_some(Permits(tenancy)))
    }

    /// How many permits are free.
    pub async fn available(&self) -> Result<i32> {
        self.0.call(Request::Semaphore, SemaphoreOp::Available).await
    }
}

/// Permits of a [`Semaphore`]. Dropping them gives them back in the background.
#[derive(Debug)]
#[must_use = "dropping the permits gives them back"]
pub struct Permits(Tenancy);

impl Permits {
    /// Waits until they may have been lost.
    pub async fn lost(&self) {
        self.0.lost.cancelled().await;
    }

    /// Gives them back.
    ///
    /// # Errors
    /// [`TenancyEnded`](ErrorKind::TenancyEnded) if they had been lost.
    pub async fn release(self) -> Result<()> {
        self.0.close().await
    }
}

#[derive(Debug)]
struct Tenancy {
    /// Any structure of the tenancy's group.
    named: Named,
    id: TenancyId,
    lost: CancellationToken,
    /// If this is dropped without a message, the task that renews the tenancy closes it.
    closing: oneshot::Sender<()>,
}

impl Tenancy {
    /// Asks through a new tenancy. A tenancy that holds nothing yet does not outlast a restart of the cluster,
    /// so the rest of the wait may need another tenancy.
    async fn acquire<T, F: Future<Output = Result<T>>>(
        named: &Named,
        wait: Duration,
        ask: impl Fn(Tenant, Duration) -> F,
    ) -> Result<(Self, T)> {
        let began = Instant::now();
        let mut left = wait;
        loop {
            let tenancy = Self::open(named).await?;
            match ask(tenancy.tenant(), left).await {
                Err(error) if error.kind() == ErrorKind::TenancyEnded && !left.is_zero() => {
                    left = wait.saturating_sub(began.elapsed());
                }
                answer => return Ok((tenancy, answer?)),
            }
        }
    }

    async fn open(named: &Named) -> Result<Self> {
        let since = Instant::now();
        let op = TenancyOp::Open { client: "filbert-client".into() };
        let (id, terms): (TenancyId, lease::Terms) = named.call(Request::Tenancy, op).await?;
        let lost = CancellationToken::new();
        let (closing, dropped) = oneshot::channel();
        let group = named.clone();
        let lost_when_dropped = lost.clone().drop_guard();
        named.backend.spawn(Box::pin(async move {
            let renew = || async {
                match group.call(Request::Tenancy, TenancyOp::Renew { tenancy: id }).await {
                    Err(error) if error.kind() == ErrorKind::TenancyEnded => Ok(false),
                    renewed => renewed.map(|()| true),
                }
            };
            let is_closed_by_its_owner = tokio::select! {
                biased;
                closing = dropped => closing.is_ok(),
                () = lease::keep(since, terms, renew) => return,
            };
            drop(lost_when_dropped);
            if !is_closed_by_its_owner {
                // If this fails, the tenancy ends when its lease runs out.
                let _ = group.call::<_, bool>(Request::Tenancy, TenancyOp::Close { tenancy: id }).await;
            }
        }));
        Ok(Self { named: named.clone(), id, lost, closing })
    }

    fn tenant(&self) -> Tenant {
        Tenant { tenancy: self.id, thread: 1, invocation: self.named.unique() }
    }

    async fn close(self) -> Result<()> {
        let _ = self.closing.send(());
        let lasted: bool = self.named.call(Request::Tenancy, TenancyOp::Close { tenancy: self.id }).await?;
        let ended = || Error::new(ErrorKind::TenancyEnded, format!("the hold on `{}` had run out", self.named.name));
        lasted.then_some(()).ok_or_else(ended)
    }
}
