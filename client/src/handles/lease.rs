use std::time::Duration;

use filbert_protocol::Result;
use tokio::time::{Instant, sleep, timeout_at};

/// A little short of the lease, in case this clock is slower than the member's.
pub(super) fn sure_for(lease: Duration) -> Duration {
    lease.mul_f64(0.95)
}

/// Renews a lease that began no earlier than `since`, and returns when it may have run out. `renew`
/// says whether it still lasted.
pub(super) async fn keep<F: Future<Output = Result<bool>>>(
    mut since: Instant,
    (lease, every): (Duration, Duration),
    renew: impl Fn() -> F,
) {
    loop {
        let renewal = async {
            sleep(every).await;
            (Instant::now(), renew().await)
        };
        match timeout_at(since + sure_for(lease), renewal).await {
            Ok((asked, Ok(true))) => since = asked,
            Ok((_, Err(_))) => {}
            Ok((_, Ok(false))) | Err(_) => return,
        }
    }
}
