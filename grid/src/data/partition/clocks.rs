//! The clocks that the replicas read, and how long a copy lay on disk, by which its entries' timers have run on.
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

use super::copy_call::{Answer, Call};
use crate::{control::Cluster, link::Links};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// How many peers are asked for the time, and how many of the answers are waited for.
const PEERS_ASKED: usize = 4;
const ANSWERS_WANTED: usize = 2;
/// How much too late the recorded origin may be, so that jitter does not have it recorded again and again.
const ORIGIN_SLACK_MILLIS: u64 = 200;

pub(super) struct Clocks {
    host: Host,
    /// The wall clock less the monotonic one, in milliseconds, so that a step of a replica reads only one clock.
    wall_offset: AtomicU64,
    boot: u64,
    /// The origin of this member's [`Timeline`]. Unlike `wall_offset`, it is checked against the peers' clocks.
    origin: AtomicU64,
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
    // The bound keeps any reading that a peer sends from making a sum overflow.
    wall.saturating_sub(now.0).as_millis().min(1 << 62) as u64
}

impl Clocks {
    pub(super) fn new(host: Host) -> Self {
        let origin = origin(host.wall(), host.now());
        Self { wall_offset: origin.into(), boot: host.boot(), origin: (origin + ORIGIN_SLACK_MILLIS / 2).into(), host }
    }

    /// The wall time at `now`, as of the last [`read_wall`](Self::read_wall).
    #[inline]
    pub(super) fn wall_at(&self, now: Moment) -> Duration {
        now.0.saturating_add(Duration::from_millis(self.wall_offset.load(Relaxed)))
    }

    pub(super) fn read_wall(&self) {
        self.wall_offset.store(self.own_origin().earliest, Relaxed);
    }

    #[inline]
    pub(super) fn timeline(&self) -> Timeline {
        Timeline { boot: self.boot, origin: self.origin.load(Relaxed) }
    }

    pub(super) fn correct(&self, Origin { latest, .. }: Origin) {
        if !(latest..=latest + ORIGIN_SLACK_MILLIS).contains(&self.origin.load(Relaxed)) {
            self.origin.store(latest + ORIGIN_SLACK_MILLIS / 2, Relaxed);
        }
    }

    /// The timeline's origin by the median of this member's wall clock and some peers'.
    /// `None` if there are peers, and none of them answers.
    pub(super) async fn compare(&self, cluster: &Cluster, links: &Arc<Links>) -> Option<Origin> {
        let state = cluster.state();
        let me = cluster.me();
        let live = state.sessions().map(|(session, _)| session.id.member);
        // After a restart of the whole cluster, some voters are up and have no session yet.
        let voters = state.voters.last().into_iter().flatten().filter(|&&voter| state.session_of(voter).is_none());
        let peers = Vec::from_iter(live.chain(voters.copied()).filter(|&peer| peer != me).take(PEERS_ASKED));
        let ask = |peer| async move {
            let asked = self.host.now();
            match links.call(peer, &Call::Time, ANSWER_TIMEOUT).await {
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

    pub(super) fn own_origin(&self) -> Origin {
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
