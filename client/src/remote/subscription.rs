//! Keeps a subscription alive on one connection after another.
//!
//! When its connection ends, the subscription moves to another member. Events in between are lost, so the
//! subscriber is told of a gap.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Error, ErrorKind, Kind, Purpose, Result, Subscription, wire::Call};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{connection::Connection, pool::Pool};
use crate::internal::Feed;

const ATTEMPT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(50);

/// Returns once events flow. The subscription then lasts until the feed ends.
pub(super) async fn start(pool: &Arc<Pool>, wanted: Subscription, feed: Arc<Feed>, time_limit: Duration) -> Result<()> {
    let (started, first_result) = oneshot::channel();
    pool.spawn(follow(pool.clone(), wanted, feed, started));
    match timeout(time_limit, first_result).await {
        Ok(Ok(result)) => result,
        _ => Err(Error::unavailable("no member took the subscription in time")),
    }
}

async fn follow(pool: Arc<Pool>, wanted: Subscription, feed: Arc<Feed>, started: oneshot::Sender<Result<()>>) {
    let mut started = Some(started);
    loop {
        let pushed = feed.pushed();
        match subscribe(&pool, &wanted, &feed).await {
            Ok((connection, registration)) => {
                feed.set_flowing(true);
                match started.take() {
                    Some(started) => drop(started.send(Ok(()))),
                    // A reader who caught up on seeing the first gap may have missed more since.
                    None => feed.gap(),
                }
                // A catalog is still read on a member that the cluster has given up on.
                let is_local = wanted.source.kind == Kind::Catalog;
                tokio::select! {
                    biased;
                    () = feed.ended() => {}
                    () = connection.closed() => {}
                    () = pool.abandoned(&connection), if !is_local => {}
                }
                connection.detach(&feed);
                feed.set_flowing(false);
                // Report the gap now as well, since the next member's events may arrive before its reply.
                feed.gap();
                connection.send_and_forget(&Call::Unsubscribe(wanted.source.clone(), registration));
            }
            Err(error) => {
                pool.dial_seeds();
                let may_retry = matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutcomeUnknown);
                match started.take_if(|_| !may_retry) {
                    Some(started) => return drop(started.send(Err(error))),
                    // The attempt may have brought some events before it failed.
                    None if started.is_some() => feed.clear(),
                    None if feed.pushed() != pushed => feed.gap(),
                    None => {}
                }
            }
        }
        tokio::select! {
            biased;
            () = feed.ended() => return,
            () = sleep(PAUSE) => {}
        }
    }
}

async fn subscribe(pool: &Pool, wanted: &Subscription, feed: &Arc<Feed>) -> Result<(Arc<Connection>, Uuid)> {
    let connection = if wanted.source.kind == Kind::Catalog { pool.home() } else { pool.pick(None, 0) }?;
    // Hazelcast sends its invalidations in batches, and leaves it to the client to notice a loss.
    if wanted.purpose == Purpose::NearCache && !connection.extensions {
        return Err(Error::unsupported(format!("a near cache needs Filbert, and {} is not", connection.address)));
    }
    let call = Call::Subscribe(wanted.clone());
    let reply = connection.exchange(Instant::now() + ATTEMPT, |out, correlation| {
        // Events may overtake the reply.
        connection.attach(correlation, feed.clone());
        call.write(out, correlation);
    });
    match reply.await.and_then(|reply| reply.registration()) {
        Ok(registration) => Ok((connection, registration)),
        Err(error) => {
            connection.detach(feed);
            Err(error)
        }
    }
}
