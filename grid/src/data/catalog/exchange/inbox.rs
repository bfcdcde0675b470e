use std::{collections::VecDeque, time::Duration};

use filbert_protocol::Moment;

use crate::data::catalog::message::{News, SubscriptionId};

/// What one poll takes.
const BATCH_BYTES: usize = 4 << 20;
/// Above this, puts and writes wait.
const CONGESTED_BYTES: usize = 16 << 20;
/// Above this the subscription lapses, and the keeper compares again. It has room for a whole
/// record map, and for the ids of a large merge.
const MAX_BYTES: usize = 256 << 20;
/// A keeper that has not called for this long is no longer waited for.
const ATTENTION: Duration = Duration::from_secs(10);
/// Nor is one that has begun this many merges in a row and finished none, as when its store fails.
const FALSE_STARTS: u8 = 4;

/// The news that one keeper has yet to take.
#[derive(Default)]
pub(super) struct Inbox {
    /// Without one, news is dropped: the keeper's next comparison will find the same.
    pub(super) subscription: Option<SubscriptionId>,
    pub(super) heard: Moment,
    /// It has offered what only it holds, and asked for what it lacks.
    pub(super) has_compared: bool,
    /// It had the whole catalog when it last said so.
    pub(super) is_whole: bool,
    /// It will not finish comparing until its wants are answered, so puts do not wait for that.
    pub(super) is_pacing: bool,
    false_starts: u8,
    news: VecDeque<News>,
    bytes: usize,
    /// How many items it has been told, has confirmed, and must confirm to be healed.
    pub(super) told: u64,
    pub(super) confirmed: u64,
    healed_at: u64,
}

impl Inbox {
    pub(super) fn new(now: Moment) -> Self {
        Self { heard: now, ..Self::default() }
    }

    pub(super) fn restart(&mut self, subscription: Option<SubscriptionId>) {
        let is_false = subscription.is_some() && self.subscription.is_some() && !self.has_compared;
        let false_starts = if is_false { self.false_starts.saturating_add(1) } else { 0 };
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

    /// Whether that is news to the owner.
    pub(super) fn confirm(&mut self, count: u64) -> bool {
        let before = self.confirmed;
        self.confirmed = count.max(before);
        self.confirmed != before
    }

    pub(super) fn take(&mut self) -> Vec<News> {
        let (mut batch, until) = (Vec::new(), self.bytes.saturating_sub(BATCH_BYTES));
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

    pub(super) fn is_attentive(&self, now: Moment) -> bool {
        now - self.heard < ATTENTION && (self.has_compared || self.false_starts < FALSE_STARTS)
    }

    pub(super) fn is_healed(&self) -> bool {
        self.has_compared && self.confirmed >= self.healed_at
    }
}
