//! Keeps a subscription alive on one connection after another.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Error, ErrorKind, Result, Source, Subscription, wire::Call};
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
pub(super) async fn start(pool: &Arc<Pool>, source: Source, feed: Arc<Feed>, patience: Duration) -> Result<()> {
    let (started, first_result) = oneshot::channel();
    pool.spawn(follow(pool.clone(), source, feed, started));
    match timeout(patience, first_result).await {
        Ok(Ok(result)) => result,
        _ => Err(Error::unavailable("no member took the subscription in time")),
    }
}

async fn follow(pool: Arc<Pool>, source: Source, feed: Arc<Feed>, started: oneshot::Sender<Result<()>>) {
    let mut started = Some(started);
    loop {
        match subscribe(&pool, &source, &feed).await {
            Ok((connection, registration)) => {
                match started.take() {
                    Some(started) => drop(started.send(Ok(()))),
                    // Only now, so that a reader who catches up on seeing it misses nothing more.
                    None => feed.gap(),
                }
                tokio::select! {
                    biased;
                    () = feed.ended() => {}
                    () = connection.closed() => {}
                    () = pool.abandoned(&connection) => {}
                }
                connection.detach(&feed);
                connection.tell(&Call::Unsubscribe(source.clone(), registration));
            }
            Err(error) if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutcomeUnknown) => {
                if let Some(started) = started.take() {
                    return drop(started.send(Err(error)));
                }
            }
            Err(_) => pool.look_further(),
        }
        tokio::select! {
            biased;
            () = feed.ended() => return,
            () = sleep(PAUSE) => {}
        }
    }
}

async fn subscribe(pool: &Pool, source: &Source, feed: &Arc<Feed>) -> Result<(Arc<Connection>, Uuid)> {
    let connection = pool.pick(None, 0)?;
    let call = Call::Subscribe(Subscription::to(source.clone()));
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
