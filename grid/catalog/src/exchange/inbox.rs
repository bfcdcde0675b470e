//! The news that one keeper has yet to take from an owner, and what the owner knows of that keeper.

use std::{collections::VecDeque, time::Duration};

use filbert_protocol::Moment;

use crate::message::{News, Position, SubscriptionId};

/// The most that one poll takes.
const BATCH_BYTES: usize = 4 << 20;
/// Above this, puts and writes wait.
const CONGESTED_BYTES: usize = 16 << 20;
/// Above this the subscription lapses, and the keeper compares again. It has room for a whole
/// record map, and for the ids of a large merge.
const MAX_BYTES: usize = 256 << 20;
/// A keeper that has not called for this long is no longer waited for.
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// Nor is one that has begun this many merges in a row and finished none, as when its store fails.
const MAX_FALSE_STARTS: u8 = 4;

#[derive(Default)]
pub(super) struct Inbox {
    /// Without a subscription, news is dropped: the keeper's next comparison will find the same.
    pub(super) subscription: Option<SubscriptionId>,
    /// When the keeper last called.
    pub(super) heard: Moment,
    /// The keeper has offered what only it holds, and asked for what it lacks.
    pub(super) has_compared: bool,
    /// The keeper had the whole catalog when it last reported.
    pub(super) is_whole: bool,
    /// The keeper will not finish comparing soon, or not until its wants are answered. So puts do not wait for that.
    pub(super) is_pacing: bool,
    /// While it compares: it has offered and asked for all that is below this.
    pub(super) frontier: Option<Position>,
    false_starts: u8,
    news: VecDeque<News>,
    bytes: usize,
    /// How many items have been put in the inbox under this subscription.
    pub(super) told: u64,
    /// How many of those the keeper has dealt with durably.
    pub(super) confirmed: u64,
    /// How many the keeper must confirm to be healed.
    healed_at: u64,
}

impl Inbox {
    pub(super) fn new(now: Moment) -> Self {
        Self { heard: now, ..Self::default() }
    }

    pub(super) fn restart(&mut self, subscription: Option<SubscriptionId>) {
        let is_false_start = subscription.is_some() && self.subscription.is_some() && !self.has_compared;
        let false_starts = if is_false_start { self.false_starts.saturating_add(1) } else { 0 };
        *self = Self { subscription, false_starts, ..Self::new(self.heard) };
    }

    pub(super) fn push(&mut self, news: News, heals: bool) {
        if self.subscription.is_none() {
            return;
        }
        self.bytes += news.size();
        self.news.push_back(news);
        self.told += 1;
        if heals {
            self.healed_at = self.told;
        }
        if self.bytes > MAX_BYTES {
            self.restart(None);
        }
    }

    /// Says whether the count has risen.
    pub(super) fn confirm(&mut self, count: u64) -> bool {
        let before = self.confirmed;
        self.confirmed = count.max(before);
        self.confirmed != before
    }

    pub(super) fn take(&mut self, max_bytes: usize) -> Vec<News> {
        let mut batch = Vec::new();
        let until = self.bytes.saturating_sub(max_bytes.clamp(1, BATCH_BYTES));
        while self.bytes > until
            && let Some(news) = self.news.pop_front()
        {
            self.bytes -= news.size();
            batch.push(news);
        }
        batch
    }

    pub(super) fn is_congested(&self) -> bool {
        self.bytes > CONGESTED_BYTES
    }

    pub(super) fn is_responsive(&self, now: Moment) -> bool {
        now - self.heard < MAX_SILENCE && (self.has_compared || self.false_starts < MAX_FALSE_STARTS)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.has_compared && self.confirmed >= self.told
    }

    pub(super) fn is_healed(&self) -> bool {
        self.has_compared && self.has_taken_its_heals()
    }

    pub(super) fn has_taken_its_heals(&self) -> bool {
        self.confirmed >= self.healed_at
    }
}
