//! One owner's share of a catalog's four parts, for one round. It is a plain state machine.
//!
//! None of it is replicated or handed over, because the keepers' stores are its backups. The
//! identifier set is the owner's own store with what is [`Pending`] on top, and the others'
//! comparisons add what differs. So a moving partition costs one digest per keeper, and every
//! version on the list has a live holder.

mod inbox;
mod missing;
mod pending;
mod records;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    ops::Bound::{self, Excluded, Unbounded},
    time::Duration,
};

use filbert_core::structures::lock::Locks;
use filbert_protocol::{FencingToken, Holder, LockOp, MemberId, Moment, Name, Reply};
use inbox::Inbox;
use missing::{Announced, MissingSet};
use pending::Pending;
use records::RecordMap;

use crate::{
    message::{MergeStatus, News, Position, SubscriptionId},
    record::{Id, Listing, Record},
    version::{Stamp, Version},
};

/// How long a keeper may take between winning a lock and putting the record.
const LOCK_LEASE: Duration = Duration::from_secs(5);
/// How long a write waits for keepers that have not subscribed yet.
const SUBSCRIBE_GRACE: Duration = Duration::from_secs(1);
/// How long puts wait for keepers that have no session yet.
const STRAGGLER_GRACE: Duration = Duration::from_secs(1);

/// With this many ids to heal, reports wait. They go on all the same if no record has been put for `STALLED_AFTER`.
const MAX_BACKLOG: usize = 16_384;
const STALLED_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct Exchange {
    owner: MemberId,
    pub(crate) pending: Pending,
    records: RecordMap,
    missing: MissingSet,
    locks: Locks,
    /// One for each keeper.
    inboxes: BTreeMap<MemberId, Inbox>,
    opened: Moment,
    /// Nothing is announced before this.
    quiet_until: Moment,
    /// When a record was last put, or a report got further.
    last_progress: Moment,
    /// Something has changed that a waiting call may care about.
    pub(crate) has_changed: bool,
}

/// A place in one keeper's news, such as the end of a write.
pub(crate) struct Watermark {
    keeper: MemberId,
    subscription: SubscriptionId,
    /// How many items of news come before the place.
    items: u64,
}

/// How far keepers have got towards their watermarks.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Confirmations {
    /// Those that have confirmed all their news up to there.
    pub(crate) keepers: Vec<MemberId>,
    /// Another keeper still may.
    pub(crate) may_grow: bool,
}

impl Exchange {
    pub(crate) fn new(owner: MemberId, keepers: &[MemberId], now: Moment) -> Self {
        Self {
            owner,
            pending: Pending::default(),
            records: RecordMap::default(),
            missing: MissingSet::default(),
            locks: Locks::default(),
            inboxes: keepers.iter().map(|&keeper| (keeper, Inbox::new(now))).collect(),
            opened: now,
            quiet_until: now,
            last_progress: now,
            has_changed: true,
        }
    }

    /// Members that restart together get their sessions moments apart. Were the first to heal each
    /// other at once, the last would need the same puts again.
    pub(crate) fn await_stragglers(&mut self) {
        self.quiet_until = self.opened + STRAGGLER_GRACE;
    }

    /// Takes over the record map of the last round, for the ids that have not moved.
    pub(crate) fn inherit(&mut self, previous: Self, stays: impl Fn(&str) -> bool) {
        self.records = previous.records;
        self.records.retain(stays);
    }

    /// Forgets all that keepers have listed and asked for, and has them compare again.
    pub(crate) fn reset(&mut self, now: Moment) {
        self.pending = Pending::default();
        self.missing = MissingSet::default();
        self.locks = Locks::default();
        self.inboxes.values_mut().for_each(|inbox| inbox.restart(None));
        self.opened = now;
        self.has_changed = true;
    }

    /// Notes that a keeper has called. `false` if it is no keeper in this round.
    pub(crate) fn hear(&mut self, keeper: MemberId, now: Moment) -> bool {
        // An idle keeper does not call, so its silence counts only from when there is news for it.
        self.inboxes.values_mut().filter(|inbox| inbox.is_idle()).for_each(|inbox| inbox.heard = now);
        self.inboxes.get_mut(&keeper).map(|inbox| inbox.heard = now).is_some()
    }

    pub(crate) fn subscribe(&mut self, keeper: MemberId, subscription: SubscriptionId) {
        self.missing.withdraw(keeper);
        self.inboxes.entry(keeper).and_modify(|inbox| inbox.restart(Some(subscription)));
        self.has_changed = true;
    }

    /// Notes that a keeper has finished comparing. `None` if its subscription has lapsed.
    pub(crate) fn compared(&mut self, keeper: MemberId, subscription: SubscriptionId, is_whole: bool) -> Option<()> {
        let inbox = self.inboxes.get_mut(&keeper).filter(|inbox| inbox.subscription == Some(subscription))?;
        inbox.has_compared = true;
        inbox.is_whole = is_whole;
        self.has_changed = true;
        Some(())
    }

    /// From now on, puts do not wait for this keeper's comparison to end.
    pub(crate) fn pace(&mut self, keeper: MemberId) {
        self.inboxes.entry(keeper).and_modify(|inbox| inbox.is_pacing = true);
        self.has_changed = true;
    }

    /// Notes how far a keeper's comparison has got, and says whether that is news.
    pub(crate) fn reach(&mut self, keeper: MemberId, frontier: Position, now: Moment) -> bool {
        let is_news = self.inboxes.get_mut(&keeper).is_some_and(|it| it.frontier.replace(frontier) != Some(frontier));
        if is_news {
            self.last_progress = now;
            self.has_changed = true;
        }
        is_news
    }

    /// Whether a keeper may send more of its report. Beyond the backlog only the one that holds up the puts may.
    pub(crate) fn may_go_on(&self, keeper: MemberId, now: Moment) -> bool {
        let holds_up_puts = || {
            let own = self.inboxes.get(&keeper).and_then(|inbox| inbox.frontier);
            let Some(Excluded(frontier)) = self.compared_by_all(now) else { return false };
            own <= Some(frontier)
                && !self.missing.has_any_within(Excluded(frontier))
                && self.responsive(now).all(Inbox::has_taken_its_heals)
        };
        self.missing.len().max(self.pending.len()) < MAX_BACKLOG
            || now - self.last_progress >= STALLED_AFTER
            || holds_up_puts()
    }

    /// Lists a version that a keeper holds, and tells those to whom it may be news.
    pub(crate) fn offer(&mut self, keeper: MemberId, Listing { id, version }: Listing) {
        if let Some(listed) = self.list(keeper, &id, &version) {
            self.tell(
                |other| other != keeper || listed != version,
                &News::Listed(Listing { id, version: listed.clone() }),
                true,
            );
        }
    }

    /// Sends the record if the record map has it, and otherwise adds the id to the missing set.
    pub(crate) fn want(&mut self, keeper: MemberId, id: Id, stamp: Stamp) {
        let newest = self.pending.get(&id).map_or(stamp, |listed| listed.stamp.max(stamp));
        match self.records.get(&id).filter(|record| record.version.stamp == newest).cloned() {
            Some(record) => self.tell(|other| other == keeper, &News::Record(record), true),
            None => self.missing.add(id, newest, keeper),
        }
        self.has_changed = true;
    }

    /// Tries the lock of an id. Only a holder of its newest version may answer for it.
    pub(crate) fn claim(&mut self, keeper: MemberId, id: &Id, held: Stamp, now: Moment) -> bool {
        let acquire = LockOp::Acquire { holder: holder(keeper), lease: LOCK_LEASE, wait: Duration::ZERO };
        self.missing.wanted(id).is_some_and(|wanted| wanted <= held)
            && matches!(self.lock(id, &acquire, now), Some(Reply::Token(Some(_))))
    }

    /// The put, the removal from the missing set and the unlock, as one step. The put counts even if its lock has run
    /// out on the way, since on a thin link each one would.
    pub(crate) fn put(&mut self, keeper: MemberId, record: Record, now: Moment) -> bool {
        let id = record.id.clone();
        let stamp = record.version.stamp;
        self.lock(&id, &LockOp::Release { holder: holder(keeper), token: None }, now);
        let Some(wanted) = self.missing.wanted(&id).filter(|&wanted| wanted <= stamp) else { return false };
        let askers = self.missing.remove(&id).unwrap_or_default();
        self.last_progress = now;
        // The holder may have written since it offered, and then everyone else is behind.
        let newer = stamp > wanted && self.list(keeper, &id, &record.version).is_some();
        self.records.insert(record.clone());
        self.tell(|other| askers.contains(&other) || newer && other != keeper, &News::Record(record), true);
        true
    }

    /// Passes new writes on to every other keeper. A write that has lost already goes too, to be kept
    /// as a conflict.
    pub(crate) fn share(&mut self, writer: MemberId, records: Vec<Record>) -> Vec<Watermark> {
        for record in records {
            self.list(writer, &record.id, &record.version);
            let answers = self.missing.wanted(&record.id) == Some(record.version.stamp);
            if answers {
                self.missing.remove(&record.id);
            }
            self.records.insert(record.clone());
            self.tell(|other| other != writer, &News::Record(record), answers);
        }
        self.watermarks(|other| other != writer)
    }

    /// Marks where the news of some keepers ends now.
    pub(crate) fn watermarks(&self, whose: impl Fn(MemberId) -> bool) -> Vec<Watermark> {
        let watermark = |(&keeper, inbox): (&MemberId, &Inbox)| {
            Some(Watermark { keeper, subscription: inbox.subscription?, items: inbox.told })
        };
        self.inboxes.iter().filter(|(keeper, _)| whose(**keeper)).filter_map(watermark).collect()
    }

    pub(crate) fn confirmations(&self, watermarks: &[Watermark], now: Moment) -> Confirmations {
        let mut confirmations = Confirmations::default();
        for &Watermark { keeper, subscription, items } in watermarks {
            match self.inboxes.get(&keeper).filter(|inbox| inbox.subscription == Some(subscription)) {
                Some(inbox) if inbox.confirmed >= items => confirmations.keepers.push(keeper),
                Some(inbox) => confirmations.may_grow |= inbox.is_responsive(now),
                None => {}
            }
        }
        confirmations
    }

    /// The next news for a keeper. `None` if its subscription has lapsed.
    pub(crate) fn poll(
        &mut self,
        keeper: MemberId,
        subscription: SubscriptionId,
        confirmed: u64,
        max_bytes: usize,
        now: Moment,
    ) -> Option<Vec<News>> {
        let inbox = self.inboxes.get_mut(&keeper).filter(|inbox| inbox.subscription == Some(subscription))?;
        self.has_changed |= inbox.confirm(confirmed);
        self.announce(now);
        let news = self.inboxes.get_mut(&keeper)?.take(max_bytes);
        self.has_changed |= !news.is_empty();
        Some(news)
    }

    /// Whether the merge is over, so that time alone changes nothing.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.missing.is_empty() && self.inboxes.values().all(Inbox::is_healed)
    }

    /// Whether more records may be put or shared without outrunning the slowest keeper.
    pub(crate) fn has_room(&self, now: Moment) -> bool {
        let is_young = now - self.opened < SUBSCRIBE_GRACE;
        !self.responsive(now).any(|inbox| inbox.is_congested() || is_young && inbox.subscription.is_none())
    }

    pub(crate) fn status(&self, keeper: MemberId, now: Moment) -> MergeStatus {
        let is_informed = self.inboxes.get(&keeper).is_some_and(Inbox::is_healed)
            && self.responsive(now).all(|inbox| inbox.has_compared);
        let whole = self.inboxes.values().filter(|inbox| inbox.is_whole && is_informed).count();
        MergeStatus {
            is_informed,
            // Silent keepers count here, since they may hold what no other does.
            is_healed: self.is_at_rest(),
            whole_keepers: if whole == self.inboxes.len() { whole } else { whole.min(2) },
        }
    }

    /// Publishes wanted ids, as fast as they are answered, and again if they are not.
    fn announce(&mut self, now: Moment) {
        let Some(compared) = self.compared_by_all(now).filter(|_| now >= self.quiet_until && self.has_room(now)) else {
            return;
        };
        for (name, free) in Vec::from_iter(self.locks.expired(now)) {
            self.locks.apply(&name, &free, now);
        }
        for Announced { wanted, spared } in self.missing.announce(compared, now) {
            self.tell(|keeper| !spared.contains(&keeper), &News::Missing(wanted), false);
        }
    }

    /// Where the ids end that every keeper has compared, if there are any. For the others a newer version or another
    /// asker may yet turn up, and need a second put.
    fn compared_by_all(&self, now: Moment) -> Option<Bound<Position>> {
        let comparing = self.responsive(now).filter(|inbox| !inbox.has_compared && !inbox.is_pacing);
        comparing.map(|inbox| inbox.frontier).min().map_or(Some(Unbounded), |frontier| frontier.map(Excluded))
    }

    /// Puts a version that `holder` has in the identifier set. Returns what is listed, if that may
    /// be news to anyone.
    fn list(&mut self, holder: MemberId, id: &Id, version: &Version) -> Option<Version> {
        self.missing.raise(id, version.stamp);
        if holder != self.owner {
            return self.pending.raise(id, version);
        }
        self.pending.note_stored(id, version);
        Some(version.clone())
    }

    fn lock(&mut self, id: &Id, op: &LockOp, now: Moment) -> Option<Reply> {
        let name = Name::from(format!("missing-{id}"));
        // The lock and what it guards change in one step here, so there is nothing to fence.
        let plan = self.locks.plan(&name, op, FencingToken(1));
        plan.effects.iter().for_each(|effect| self.locks.apply(&name, effect, now));
        plan.reply.ok()
    }

    /// Adds news to some keepers' inboxes. If it `heals`, the merge is not over until they have confirmed it.
    fn tell(&mut self, whom: impl Fn(MemberId) -> bool, news: &News, heals: bool) {
        self.inboxes
            .iter_mut()
            .filter(|(keeper, _)| whom(**keeper))
            .for_each(|(_, inbox)| inbox.push(news.clone(), heals));
        self.has_changed = true;
    }

    /// One keeper that has stalled, or cannot reach this owner, must not hold up the others.
    fn responsive(&self, now: Moment) -> impl Iterator<Item = &Inbox> {
        self.inboxes.values().filter(move |inbox| inbox.is_responsive(now))
    }
}

fn holder(keeper: MemberId) -> Holder {
    Holder(keeper.into())
}
