//! How long a copy lay on disk, by which its entries' timers have run on.
//!
//! The journal's times are the monotonic clock's. That runs on through a restart of the process, so no wall clock
//! is needed unless the machine has been rebooted. Then a copy that follows a primary gets its entries with timers
//! anew, and only a copy that is revived needs the wall clock. For that a member takes the median of its own and two
//! peers', both before it stops and when it returns, so that one wrong clock expires nothing early.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_core::replica::timeline::Timeline;
use filbert_io::Host;
use filbert_protocol::Moment;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::sleep;

use super::{
    Partitions,
    copying::{Answer, Call},
};

const COMPARE_EVERY: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// How many peers are asked for the time, and how many of the answers are waited for.
const PEERS_ASKED: usize = 4;
const ANSWERS_WANTED: usize = 2;
/// How much too late the recorded origin may be, so that jitter does not have it recorded again and again.
const ORIGIN_SLACK_MILLIS: u64 = 200;

/// This member's timeline, as it is now.
pub(super) struct SharedTimeline {
    boot: u64,
    origin: AtomicU64,
}

impl SharedTimeline {
    pub(super) fn new(host: &Host) -> Self {
        Self { boot: host.boot(), origin: AtomicU64::new(origin(host.wall(), host.now()) + ORIGIN_SLACK_MILLIS / 2) }
    }

    #[inline]
    pub(super) fn get(&self) -> Timeline {
        Timeline { boot: self.boot, origin: self.origin.load(Relaxed) }
    }

    fn correct(&self, origin: u64) {
        if !(origin..=origin + ORIGIN_SLACK_MILLIS).contains(&self.origin.load(Relaxed)) {
            self.origin.store(origin + ORIGIN_SLACK_MILLIS / 2, Relaxed);
        }
    }
}

/// The bounds of a timeline's origin, by one wall clock or by the median of several.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Origin {
    pub(super) earliest: u64,
    latest: u64,
}

impl Origin {
    /// Of two clocks either may be the wrong one, so the bounds take in both.
    fn median(mut readings: Vec<Self>) -> Self {
        readings.sort_by_key(|reading| reading.earliest);
        Self { earliest: readings[(readings.len() - 1) / 2].earliest, latest: readings[readings.len() / 2].latest }
    }
}

fn origin(wall: Duration, now: Moment) -> u64 {
    // No reading that a peer sends can make a sum overflow.
    wall.saturating_sub(now.0).as_millis().min(1 << 62) as u64
}

impl Partitions {
    /// Keeps the timeline true through steps of the wall clock, while any timer depends on it.
    pub(super) async fn keep_timeline(self: Arc<Self>) {
        while self.saving.is_some() {
            sleep(COMPARE_EVERY).await;
            let has_timers = self.replicas.iter().any(|replica| replica.lock().contents.has_stored_timers());
            let origin = if has_timers { self.compare_clocks().await } else { Some(self.own_origin()) };
            origin.into_iter().for_each(|origin| self.timeline.correct(origin.latest));
        }
    }

    /// `None` if there are peers, and none of them answers.
    pub(super) async fn compare_clocks(&self) -> Option<Origin> {
        let (state, me) = (self.cluster.state(), self.cluster.me());
        let live = state.sessions().map(|(session, _)| session.id.member);
        // After a restart of all, some voters are up and have no session yet.
        let voters = state.voters.last().into_iter().flatten().filter(|&&voter| state.session_of(voter).is_none());
        let peers = Vec::from_iter(live.chain(voters.copied()).filter(|&peer| peer != me).take(PEERS_ASKED));
        let ask = |peer| async move {
            let asked = self.host.now();
            match self.links.call(peer, &Call::Time, ANSWER_TIMEOUT).await {
                Ok(Answer::Time(wall)) => {
                    Some(Origin { earliest: origin(wall, self.host.now()), latest: origin(wall, asked) })
                }
                _ => None,
            }
        };
        let mut answers = FuturesUnordered::new();
        for &peer in &peers {
            answers.push(ask(peer));
        }
        let mut readings = vec![self.own_origin()];
        while readings.len() <= ANSWERS_WANTED
            && let Some(answer) = answers.next().await
        {
            readings.extend(answer);
        }
        (peers.is_empty() || readings.len() > 1).then(|| Origin::median(readings))
    }

    fn own_origin(&self) -> Origin {
        let origin = origin(self.host.wall(), self.host.now());
        Origin { earliest: origin, latest: origin }
    }
}

#[test]
fn one_wrong_clock_never_makes_a_downtime_longer() {
    let median =
        |origins: &[u64]| Origin::median(origins.iter().map(|&it| Origin { earliest: it, latest: it }).collect());
    assert_eq!(median(&[9000, 50, 51]), Origin { earliest: 51, latest: 51 });
    assert_eq!(median(&[0, 51, 50]), Origin { earliest: 50, latest: 50 });
    assert_eq!(median(&[9000, 50]), Origin { earliest: 50, latest: 9000 });
}
