//! Bounds the work that all connections together have under way, and shares it fairly between them.
//!
//! A connection with many requests handles a few hundred, and then waits in line for its next turn. So the tasks that are
//! ready to run stay few, and so do the requests on their way to other members. One that has asked for next to nothing
//! passes the line, and is answered about as soon as on an idle member.

use std::{sync::Arc, time::Duration};

use filbert_io::{Budget, Charge, Host};
use thread_local::ThreadLocal;
use tokio::{
    sync::Semaphore,
    task::yield_now,
    time::{Instant, sleep},
};

/// For each thread: how many requests may be under way before connections wait. A request counts once more for each 4 KiB.
const UNDER_WAY: usize = 1024;
/// Requests that are stuck, as in a failover, must not stop all others. So the line moves this often whatever is under way,
/// unless that is so many times too much.
const TRICKLE_EVERY: Duration = Duration::from_millis(16);
const HARD_LIMIT_TIMES: usize = 32;
const LOOK_EVERY: Duration = Duration::from_millis(1);
/// Fewer connections than this need take no turns for the threads.
const MANY_CONNECTIONS: usize = 16;
const BATCHES_IN_A_TURN: u32 = 8;

pub(crate) struct Crowd {
    /// Each thread counts the requests that it has begun, so that threads share no counter.
    under_way: ThreadLocal<Arc<Budget>>,
    /// For all threads together.
    limit: usize,
    /// The places at the head of the line.
    turns: Semaphore,
}

/// What is left of one connection's turn.
#[derive(Default)]
pub(super) struct Turn {
    batches: u32,
}

impl Crowd {
    pub(crate) fn new(host: &Host) -> Self {
        let threads = host.threads();
        Self { under_way: ThreadLocal::new(), limit: UNDER_WAY * threads, turns: Semaphore::new(2 * threads) }
    }

    /// Counts a request that is not answered at once.
    #[inline]
    pub(super) fn count(&self, weight: usize) -> Charge {
        self.own().charge(weight)
    }

    /// Whether a connection may handle another batch now, as one of so many.
    #[inline]
    pub(super) fn lets_pass(&self, turn: &mut Turn, connections: usize) -> bool {
        let has_turn = connections < MANY_CONNECTIONS || turn.batches > 0;
        turn.batches = turn.batches.saturating_sub(1);
        has_turn && !self.is_full()
    }

    pub(super) async fn next_turn(&self) -> Turn {
        let _place = self.turns.acquire().await;
        // Whatever has come meanwhile runs first.
        yield_now().await;
        let mut began = None;
        while self.is_full()
            && (began.get_or_insert_with(Instant::now).elapsed() < TRICKLE_EVERY
                || self.total() > self.limit * HARD_LIMIT_TIMES)
        {
            sleep(LOOK_EVERY).await;
        }
        Turn { batches: BATCHES_IN_A_TURN - 1 }
    }

    /// A thread that has less than half its share under way does not look at the others.
    #[inline]
    fn is_full(&self) -> bool {
        self.own().is_tight() && self.total() > self.limit
    }

    #[inline]
    fn own(&self) -> &Arc<Budget> {
        self.under_way.get_or(|| Budget::new(UNDER_WAY))
    }

    fn total(&self) -> usize {
        self.under_way.iter().map(|of_thread| of_thread.used()).sum()
    }
}
