//! Renews the lease of a lock or a tenancy, and says when its holder can no longer be sure of it.

use std::time::Duration;

use filbert_protocol::Result;
use tokio::time::{Instant, sleep, timeout_at};

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) lease: Duration,
    pub(super) renew_every: Duration,
}

/// How long a holder may rely on a lease. It is a little less, in case this clock is slower than the member's.
pub(super) fn sure_for(lease: Duration) -> Duration {
    lease.mul_f64(0.95)
}

/// Renews a lease that began no earlier than `since`, and returns when it may have run out. `renew`
/// says whether the lease still lasted.
pub(super) async fn keep<F: Future<Output = Result<bool>>>(mut since: Instant, terms: Terms, renew: impl Fn() -> F) {
    loop {
        let renewal = async {
            sleep(terms.renew_every).await;
            (Instant::now(), renew().await)
        };
        match timeout_at(since + sure_for(terms.lease), renewal).await {
            Ok((asked, Ok(true))) => since = asked,
            Ok((_, Err(_))) => {}
            Ok((_, Ok(false))) | Err(_) => return,
        }
    }
}
