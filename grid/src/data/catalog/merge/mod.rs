//! One keeper's dealings with one owner: the five steps of a merge, and then the live writes.
//!
//! Three things go on at once, so that none waits for another: the keeper compares ([`compare`]),
//! takes its news, and answers for ids that others want ([`answer`]).

/// Asks the owner, and takes the one kind of answer that fits.
macro_rules! ask {
    ($merge:expr, $ask:expr, $answer:pat => $value:expr) => {
        match $merge.keeper.ask(&$merge.round, $merge.owner, $ask).await {
            Some($answer) => $value,
            _ => return Err(Interrupted),
        }
    };
}

mod answer;
mod compare;
mod pacing;

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use answer::Announcement;
use filbert_protocol::MemberId;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::{
    keeper::Keeper,
    ledger::Change,
    message::{Answer, Ask, News, Standing, SubscriptionId},
    record::{Id, Listing},
    round::{Progress, Round},
};
use crate::data::store::StoreError;

/// A comparison this often catches whatever nothing else did.
const COMPARE_EVERY: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

const IDS_PER_CALL: usize = 4096;
/// Announcements beyond this are dropped, and come again.
const QUEUED_ANNOUNCEMENTS: usize = 64;

pub(super) struct Merge {
    pub(super) keeper: Arc<Keeper>,
    pub(super) round: Arc<Round>,
    pub(super) owner: MemberId,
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
    pub(super) async fn run(self) {
        let (announce, mut announcements) = mpsc::channel(QUEUED_ANNOUNCEMENTS);
        let following = async {
            let mut pause = FIRST_PAUSE;
            loop {
                let began = Instant::now();
                self.progress().unanswered_since.lock().get_or_insert(began);
                let Err(Interrupted) = self.follow(&announce).await;
                *self.progress().standing.lock() = Standing::default();
                self.progress().compared.store(false, SeqCst);
                pause = if began.elapsed() > LONGEST_PAUSE * 4 { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
                sleep(pause).await;
            }
        };
        // Apart from the news, because a put may wait for this very keeper to take its news.
        let answering = async {
            while let Some(announcement) = announcements.recv().await {
                let _ = self.answer(announcement).await;
            }
        };
        futures_util::future::join(following, answering).await;
    }

    async fn follow(&self, announce: &mpsc::Sender<Announcement>) -> Result<Infallible, Interrupted> {
        self.keeper.ledger.index(Some(self.round.charter), |_| ()).await?;
        let subscription = SubscriptionId(self.keeper.host.random());
        let wall = ask!(self, Ask::Subscribe(subscription), Answer::Subscribed(wall) => wall);
        *self.progress().unanswered_since.lock() = None;
        self.keeper.hear_clock(self.owner, wall);
        self.keeper.wants.lock().unask(|id| self.owns(id));
        tokio::select! {
            biased;
            interrupted = self.listen(subscription, announce) => interrupted,
            interrupted = self.keep_comparing(subscription) => interrupted,
        }
    }

    async fn keep_comparing(&self, subscription: SubscriptionId) -> Result<Infallible, Interrupted> {
        let progress = self.progress();
        loop {
            if progress.unshared.load(SeqCst) {
                // In this order, so that the keeper never looks converged in between.
                progress.compared.store(false, SeqCst);
                if self.owner == self.round.me {
                    // Here it is the others who must compare with this store.
                    ask!(self, Ask::Reset, Answer::Done => return Err(Interrupted));
                }
                progress.unshared.store(false, SeqCst);
            }
            let is_whole = self.keeper.is_whole();
            self.compare().await?;
            // Before the owner can call the merge healed.
            progress.compared.store(true, SeqCst);
            ask!(self, Ask::Compared { subscription, is_whole }, Answer::Done => ());
            timeout(COMPARE_EVERY, self.until_unshared(subscription, is_whole)).await.unwrap_or(Ok(()))?;
        }
    }

    /// Meanwhile it tells the owner if this keeper becomes whole.
    async fn until_unshared(&self, subscription: SubscriptionId, mut is_whole: bool) -> Result<(), Interrupted> {
        while !self.progress().unshared.load(SeqCst) {
            if !is_whole && self.keeper.is_whole() {
                is_whole = true;
                ask!(self, Ask::Compared { subscription, is_whole }, Answer::Done => ());
            }
            self.progress().stirred.notified().await;
        }
        Ok(())
    }

    async fn listen(
        &self,
        subscription: SubscriptionId,
        announce: &mpsc::Sender<Announcement>,
    ) -> Result<Infallible, Interrupted> {
        let (mut confirmed, mut standing) = (0, Standing::default());
        loop {
            let poll = Ask::Poll { subscription, confirmed, standing };
            let news;
            (news, standing) = ask!(self, poll, Answer::News(news, standing) => (news, standing));
            confirmed += news.len() as u64;
            self.take(news, announce).await?;
            if standing.is_healed && self.progress().compared.load(SeqCst) {
                self.settle_wants().await?;
            }
            *self.progress().standing.lock() = standing;
            self.keeper.note_progress(&self.round).await;
        }
    }

    /// Step 5, and whatever else the news calls for.
    async fn take(&self, news: Vec<News>, announce: &mpsc::Sender<Announcement>) -> Result<(), Interrupted> {
        let (mut changes, mut missing) = (Vec::new(), Vec::new());
        let mut refused = false;
        for item in news {
            match item {
                News::Listed(listing) if listing.1.is_acceptable() => changes.push(Change::Learn(listing)),
                News::Missing(id, stamp) => missing.push((id, stamp)),
                News::Record(mut record) if record.is_acceptable() => {
                    self.keeper.wants.lock().complete(&record.id, &mut record.version);
                    changes.push(Change::Save(record));
                }
                News::Listed(_) | News::Record(_) => refused = true,
            }
        }
        if !missing.is_empty() {
            let _ = announce.try_send((Instant::now(), missing));
        }
        self.want(self.absorb(changes).await?).await?;
        // To go on would confirm them as saved.
        if refused { Err(Interrupted) } else { Ok(()) }
    }

    /// Step 3: takes in versions, and asks for those whose content the store lacks.
    async fn learn(&self, listings: Vec<Listing>) -> Result<(), Interrupted> {
        if !listings.iter().all(|(_, version)| version.is_acceptable()) {
            return Err(Interrupted);
        }
        let lacking = self.absorb(listings.into_iter().map(Change::Learn).collect()).await?;
        self.want_in_bulk(lacking).await
    }

    /// Returns the versions whose content is still to be asked for.
    async fn absorb(&self, changes: Vec<Change>) -> Result<Vec<Listing>, Interrupted> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let mut lacking = self.keeper.save_news(&self.round, changes).await?.ok_or(Interrupted)?.lacking;
        self.round.has_lacked.fetch_or(!lacking.is_empty(), SeqCst);
        lacking.retain(|(id, version)| self.keeper.wants.lock().note(id, version));
        Ok(lacking)
    }

    /// Once the owner has nothing more to send, a want that is left was overtaken by a write here,
    /// or is of a version that no live keeper holds.
    async fn settle_wants(&self) -> Result<(), Interrupted> {
        let Keeper { ledger, name, wants, .. } = &*self.keeper;
        let left: Vec<Id> = wants.lock().ids().filter(|id| self.owns(id)).take(IDS_PER_CALL).cloned().collect();
        if left.is_empty() {
            return Ok(());
        }
        let entries = ledger.entries(left.clone()).await?;
        let mut wants = wants.lock();
        for (id, entry) in left.iter().zip(entries) {
            entry.filter(|entry| entry.is_sound()).map(|entry| wants.satisfy(id, entry.version.stamp));
        }
        if self.round.absent.is_empty()
            && let ids @ 1.. = wants.forget_unlisted(|id| self.owns(id))
        {
            tracing::error!(catalog = %name, ids, "versions are lost: no keeper has a sound copy of them");
        }
        Ok(())
    }

    fn owns(&self, id: &str) -> bool {
        self.round.owner_of(id) == self.owner
    }

    fn progress(&self) -> &Progress {
        &self.round.merges[&self.owner]
    }
}
