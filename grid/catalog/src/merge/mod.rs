//! One keeper's dealings with one owner: the five steps of a merge, and then the live writes.
//!
//! Three things go on at once, so that none waits for another. The keeper compares its store with the owner's
//! ([`compare`]), takes the owner's news, and supplies the records that other keepers want ([`supply`]).

/// Asks the owner, and takes the one kind of answer that fits.
macro_rules! ask {
    ($merge:expr, $ask:expr, $answer:pat => $value:expr) => {
        match $merge.keeper.ask(&$merge.round, $merge.owner, $ask).await {
            Some($answer) => $value,
            _ => return Err(Interrupted),
        }
    };
}

mod compare;
mod pacing;
mod supply;

use std::{
    convert::Infallible,
    ops::RangeInclusive,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_io::Host;
use filbert_protocol::{MemberId, PartitionId};
use supply::Announcement;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use crate::{
    keeper::Keeper,
    ledger::Change,
    message::{Answer, Ask, MergeStatus, News, Poll, SubscriptionId},
    metadata::Metadata,
    peers::Peers,
    record::{Id, Listing, Record},
    round::{Round, SharedProgress},
    store::StoreError,
};

/// A comparison this often catches whatever nothing else did.
const COMPARE_EVERY: Duration = Duration::from_secs(600);
/// The pause before a merge starts again doubles from the first to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A batch of news grows while it takes less than half of `BATCH_TIME`, and shrinks when it takes more than twice that.
const BATCH_BYTES: RangeInclusive<usize> = 128 << 10..=4 << 20;
const BATCH_TIME: Duration = Duration::from_secs(1);

const IDS_PER_CALL: usize = 4096;
/// Announcements beyond this are dropped. The owner makes them again.
const QUEUED_ANNOUNCEMENTS: usize = 64;

/// Ends the keeper's round, and has it merge with these peers. With none it goes on alone.
///
/// The round's tasks run in `scope`, which the caller stops when the round is over.
pub fn begin_round(keeper: &Arc<Keeper>, peers: Option<Arc<dyn Peers>>, metadata: Metadata, scope: &Host) {
    let round = peers.map(|peers| Arc::new(Round::new(peers, metadata, &keeper.context.changed)));
    let bootstrap = round.clone().map(|round| keeper.bootstrap(round));
    keeper.enter_round(round.clone(), metadata);
    if round.is_none() {
        let keeper = keeper.clone();
        scope.spawn(async move { _ = keeper.carry_out_drop().await });
    }
    let Some((round, bootstrap)) = round.zip(bootstrap) else { return };
    scope.spawn(bootstrap);
    for &owner in round.merges.keys() {
        scope.spawn(Merge { keeper: keeper.clone(), round: round.clone(), owner }.run());
    }
    scope.spawn(keeper.clone().keep_pairs(round.clone()));
    scope.spawn(keeper.clone().follow_reach(round.clone()));
    scope.spawn(keeper.clone().quarantine_suspects(round));
}

struct Merge {
    keeper: Arc<Keeper>,
    round: Arc<Round>,
    owner: MemberId,
}

/// News may have been lost, so the merge starts again.
struct Interrupted;

impl From<StoreError> for Interrupted {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "a catalog's store is failing");
        Self
    }
}

impl Merge {
    async fn run(self) {
        let (announce, mut announcements) = mpsc::channel(QUEUED_ANNOUNCEMENTS);
        let following = async {
            let mut pause = FIRST_PAUSE;
            loop {
                let began = Instant::now();
                self.progress().update(|progress| _ = progress.unanswered_since.get_or_insert(began));
                let Err(Interrupted) = self.follow(&announce).await;
                self.progress().update(|progress| {
                    progress.reported = MergeStatus::default();
                    progress.has_compared = false;
                });
                pause = if began.elapsed() > LONGEST_PAUSE * 4 { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
                sleep(pause).await;
            }
        };
        // This runs apart from the news, because a put may wait for this very keeper to take its news.
        let supplying = async {
            while let Some(announcement) = announcements.recv().await {
                let _ = self.supply(announcement).await;
            }
        };
        futures_util::future::join(following, supplying).await;
    }

    /// Subscribes to the owner, and then compares and takes news for as long as the subscription lasts.
    async fn follow(&self, announce: &mpsc::Sender<Announcement>) -> Result<Infallible, Interrupted> {
        self.keeper.ledger.conform_to(self.round.metadata).await?;
        let subscription = SubscriptionId(self.keeper.context.host.random());
        let wall = ask!(self, Ask::Subscribe(subscription), Answer::Subscribed(wall) => wall);
        self.progress().update(|progress| progress.unanswered_since = None);
        if !self.is_with_itself() {
            self.keeper.context.clock.hear(self.owner, wall);
        }
        self.keeper.wants.lock().mark_unasked(|partition| self.owns(partition));
        tokio::select! {
            biased;
            interrupted = self.listen(subscription, announce) => interrupted,
            interrupted = self.keep_comparing(subscription) => interrupted,
        }
    }

    async fn keep_comparing(&self, subscription: SubscriptionId) -> Result<Infallible, Interrupted> {
        let progress = self.progress();
        loop {
            if progress.get().must_compare_again {
                // This comes before the flag is cleared, so that the keeper never looks converged in between.
                progress.update(|progress| progress.has_compared = false);
                if self.is_with_itself() {
                    // The owner's own store has changed, so it is the other keepers that must compare again.
                    ask!(self, Ask::Reset, Answer::Done => return Err(Interrupted));
                }
                progress.update(|progress| progress.must_compare_again = false);
            }
            let is_whole = self.keeper.is_whole();
            self.compare().await?;
            // This comes first, since the owner can call the merge healed as soon as it is told.
            progress.update(|progress| progress.has_compared = true);
            ask!(self, Ask::Compared { subscription, is_whole }, Answer::Done => ());
            timeout(COMPARE_EVERY, self.until_comparison_is_needed(subscription, is_whole)).await.unwrap_or(Ok(()))?;
        }
    }

    /// While it waits, it tells the owner if this keeper becomes whole.
    async fn until_comparison_is_needed(
        &self,
        subscription: SubscriptionId,
        mut is_whole: bool,
    ) -> Result<(), Interrupted> {
        while !self.progress().get().must_compare_again {
            if !is_whole && self.keeper.is_whole() {
                is_whole = true;
                ask!(self, Ask::Compared { subscription, is_whole }, Answer::Done => ());
            }
            self.progress().has_work.notified().await;
        }
        Ok(())
    }

    async fn listen(
        &self,
        subscription: SubscriptionId,
        announce: &mpsc::Sender<Announcement>,
    ) -> Result<Infallible, Interrupted> {
        let known = MergeStatus::default();
        let mut poll = Poll { subscription, confirmed: 0, known, max_bytes: *BATCH_BYTES.start(), is_idle: false };
        loop {
            let asked = Instant::now();
            let (news, status) = ask!(self, Ask::Poll(poll), Answer::News(news, status) => (news, status));
            let count = news.len() as u64;
            poll.known = status;
            if news.iter().map(News::size).sum::<usize>() >= poll.max_bytes {
                poll.max_bytes = next_batch_bytes(poll.max_bytes, asked.elapsed());
            }
            if self.take(news, announce).await.is_err() {
                return self.take_the_rest(poll, announce).await;
            }
            poll.confirmed += count;
            if status.is_healed && self.progress().get().has_compared {
                self.settle_wants().await?;
            }
            self.progress().update(|progress| progress.reported = status);
            self.keeper.note_progress(&self.round).await;
            poll.is_idle =
                self.round.has_settled.load(SeqCst) && self.keeper.is_whole() && self.keeper.wants.lock().len() == 0;
        }
    }

    /// A service's table may refuse one record each time that it comes. If that cut every comparison short, the ids
    /// behind it would never be asked for. So this takes news until the comparison is over, and confirms none of it.
    async fn take_the_rest(
        &self,
        poll: Poll,
        announce: &mpsc::Sender<Announcement>,
    ) -> Result<Infallible, Interrupted> {
        let mut poll = Poll { is_idle: false, ..poll };
        let mut is_over = !self.keeper.ledger.is_user_store;
        self.progress().update(|progress| progress.reported = MergeStatus::default());
        while !is_over {
            is_over = self.progress().get().has_compared;
            let news;
            (news, poll.known) = ask!(self, Ask::Poll(poll), Answer::News(news, status) => (news, status));
            let _ = self.take(news, announce).await;
        }
        Err(Interrupted)
    }

    /// Step 5, and whatever else the news calls for.
    async fn take(&self, news: Vec<News>, announce: &mpsc::Sender<Announcement>) -> Result<(), Interrupted> {
        let mut changes = Vec::new();
        let mut wanted = Vec::new();
        let mut has_refused = false;
        for item in news {
            match item {
                News::Listed(listing) if listing.is_acceptable() => changes.push(Change::Learn(listing)),
                News::Missing(version) => wanted.push(version),
                News::Record(record) if record.is_acceptable() => {
                    changes.push(match self.keeper.wants.lock().with_known_history(&record.id, &record.version) {
                        // The history may have been heard in an earlier round, and then only this keeper knows it.
                        Some(version) => Change::Fetched(Record { version, ..record }),
                        None => Change::Save(record),
                    });
                }
                News::Listed(_) | News::Record(_) => has_refused = true,
            }
        }
        if !wanted.is_empty() {
            let _ = announce.try_send(Announcement { heard: Instant::now(), wanted });
        }
        self.want(self.save(changes).await?).await?;
        // The next poll would confirm the refused items as saved.
        if has_refused { Err(Interrupted) } else { Ok(()) }
    }

    /// Step 3: takes in versions, and asks for those whose content the store lacks.
    async fn learn(&self, listings: Vec<Listing>) -> Result<(), Interrupted> {
        if !listings.iter().all(Listing::is_acceptable) {
            return Err(Interrupted);
        }
        let lacking = self.save(listings.into_iter().map(Change::Learn).collect()).await?;
        self.want_in_bulk(lacking).await
    }

    /// Returns the versions whose content is still to be asked for.
    async fn save(&self, changes: Vec<Change>) -> Result<Vec<Listing>, Interrupted> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let saved = self.keeper.save_news(&self.round, changes).await?.ok_or(Interrupted)?;
        let mut lacking = saved.lacking;
        self.round.has_lacked.fetch_or(!lacking.is_empty() || saved.deletes_learnt > 0, SeqCst);
        // If the round has ended meanwhile, the next one would take these for asked, and never ask for them.
        let mut wants = self.keeper.wants.lock();
        if !self.keeper.is_in(&self.round) {
            return Err(Interrupted);
        }
        lacking.retain(|listing| wants.note(listing));
        Ok(lacking)
    }

    /// Once the owner has nothing more to send, a want that is left was overtaken by a write here,
    /// or is of a version that no live keeper holds.
    async fn settle_wants(&self) -> Result<(), Interrupted> {
        let Keeper { ledger, wants, .. } = &*self.keeper;
        let left: Vec<Id> =
            wants.lock().ids_from(|partition| self.owns(partition)).take(IDS_PER_CALL).cloned().collect();
        if left.is_empty() {
            return Ok(());
        }
        let entries = ledger.entries(left.clone()).await?;
        let mut wants = wants.lock();
        for (id, entry) in left.iter().zip(entries) {
            entry.filter(|entry| entry.is_sound()).map(|entry| wants.satisfy(id, entry.version.stamp));
        }
        drop(wants);
        let reach = self.round.reach();
        // Where there are other groups, only a wave can tell that none of them has the version.
        if reach.has_everyone() && reach.topology.pairs.is_empty() {
            self.keeper.give_up_unlisted(|partition| self.owns(partition));
        }
        Ok(())
    }

    /// Whether the keeper and the owner are the same member.
    fn is_with_itself(&self) -> bool {
        self.owner == self.round.view().me
    }

    fn owns(&self, partition: PartitionId) -> bool {
        self.round.peers.owner(partition) == self.owner
    }

    fn progress(&self) -> &SharedProgress {
        &self.round.merges[&self.owner]
    }
}

fn next_batch_bytes(bytes: usize, took: Duration) -> usize {
    match took {
        _ if took < BATCH_TIME / 2 => (bytes * 2).min(*BATCH_BYTES.end()),
        _ if took > BATCH_TIME * 2 => (bytes / 2).max(*BATCH_BYTES.start()),
        _ => bytes,
    }
}
