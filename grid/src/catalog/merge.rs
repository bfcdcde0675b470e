//! One keeper's dealings with one owner: the five steps of a merge, and then the live writes.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::{MemberId, PartitionId};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until},
};

use super::{
    keeper::Keeper,
    message::{Answer, Ask, News, SubscriptionId},
    record::{Id, Record, Stamp},
    round::{Progress, Round},
    store::Change,
};
use crate::{database::DiskError, reconcile::difference};

/// A comparison this often catches whatever nothing else did.
const COMPARE_EVERY: Duration = Duration::from_secs(60);
/// And this often while a stamp is refused.
const OFFER_AGAIN_AFTER: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// The head start that each holder of a wanted id has on the next in rank.
const STAGGER: Duration = Duration::from_millis(15);

const IDS_PER_CALL: usize = 4096;
const CLAIMS_PER_CALL: usize = 1024;
const PUT_BYTES: usize = 1 << 20;
/// Announcements beyond this are dropped, and come again.
const QUEUED_ANNOUNCEMENTS: usize = 64;

pub(super) struct Merge {
    pub(super) keeper: Arc<Keeper>,
    pub(super) round: Arc<Round>,
    pub(super) owner: MemberId,
}

/// News may have been lost, so the merge starts again.
struct Interrupted;

impl From<DiskError> for Interrupted {
    fn from(error: DiskError) -> Self {
        tracing::error!(%error, "a catalog's store is failing");
        Self
    }
}

/// Wanted ids, and when this keeper heard of them.
type Announcement = (Instant, Vec<(Id, Stamp)>);

/// Asks the owner, and takes the one kind of answer that fits.
macro_rules! ask {
    ($merge:expr, $ask:expr, $answer:pat => $value:expr) => {
        match $merge.keeper.ask(&$merge.round, $merge.owner, $ask).await {
            Some($answer) => $value,
            _ => return Err(Interrupted),
        }
    };
}

impl Merge {
    pub(super) async fn run(self) {
        let (announce, mut announcements) = mpsc::channel(QUEUED_ANNOUNCEMENTS);
        let following = async {
            let mut pause = FIRST_PAUSE;
            loop {
                let began = Instant::now();
                let Err(Interrupted) = self.follow(&announce).await;
                self.progress().healed.store(false, SeqCst);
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
        let subscription = SubscriptionId(self.keeper.host.random());
        ask!(self, Ask::Subscribe(subscription), Answer::Subscribed => ());
        self.keeper.wants.lock().unask(|id| self.owns(id));
        let (progress, mut compare_at) = (self.progress(), Instant::now());
        let (mut confirmed, mut healed, mut refused) = (0, false, false);
        loop {
            if progress.unshared.load(SeqCst) || Instant::now() >= compare_at {
                if progress.unshared.load(SeqCst) {
                    // In this order, so that the keeper never looks converged in between.
                    healed = false;
                    progress.healed.store(false, SeqCst);
                    progress.unshared.store(false, SeqCst);
                }
                refused = self.compare().await?;
                compare_at = Instant::now() + if refused { OFFER_AGAIN_AFTER } else { COMPARE_EVERY };
            }
            let news;
            (news, healed) =
                ask!(self, Ask::Poll { subscription, confirmed, healed }, Answer::News(news, healed) => (news, healed));
            confirmed += news.len() as u64;
            self.take(news, announce).await?;
            if healed {
                self.settle_wants().await?;
            }
            progress.healed.store(healed && !refused, SeqCst);
        }
    }

    /// Steps 1 to 3. Returns whether either side refused any stamp.
    async fn compare(&self) -> Result<bool, Interrupted> {
        let Keeper { store, name, .. } = &*self.keeper;
        let summaries = store.summaries(name).await?;
        let digests =
            self.round.partitions_of(self.owner).map(|partition| (partition, summaries[partition.index()].digest));
        let (digests, mut refused) = (digests.collect(), 0);
        for partition in ask!(self, Ask::Compare(digests), Answer::Differing(partitions) => partitions) {
            let theirs = self.master_list(partition).await?;
            let ahead = difference(store.list(name, partition).await?, theirs);
            for entries in ahead.ours.chunks(IDS_PER_CALL) {
                refused += ask!(self, Ask::Offer(entries.to_vec()), Answer::Offered(refused) => refused);
            }
            refused += ahead.theirs.iter().filter(|(_, stamp)| stamp.is_far_future(self.keeper.host.wall())).count();
            self.want(ahead.theirs).await?;
        }
        if refused > 0 {
            tracing::warn!(catalog = %name, owner = %self.owner, refused, "stamps are over an hour ahead; check the clocks");
        }
        Ok(refused > 0)
    }

    async fn master_list(&self, partition: PartitionId) -> Result<Vec<(Id, Stamp)>, Interrupted> {
        let mut list: Vec<(Id, Stamp)> = Vec::new();
        loop {
            let after = list.last().map(|(id, _)| id.clone());
            match ask!(self, Ask::List { partition, after }, Answer::Listed(page) => page) {
                page if page.is_empty() => return Ok(list),
                page => list.extend(page),
            }
        }
    }

    /// Step 3: asks for those of these versions that the store lacks.
    async fn want(&self, listed: Vec<(Id, Stamp)>) -> Result<(), Interrupted> {
        for listed in listed.chunks(IDS_PER_CALL) {
            let (held, wall) = (self.held(listed).await?, self.keeper.host.wall());
            let lacking: Vec<_> = {
                let mut wants = self.keeper.wants.lock();
                let lacking = listed.iter().zip(held).filter(|((id, stamp), held)| {
                    *held < Some(*stamp) && !stamp.is_far_future(wall) && wants.note(id, *stamp)
                });
                lacking.map(|((id, _), held)| (id.clone(), held)).collect()
            };
            if !lacking.is_empty() {
                ask!(self, Ask::Want(lacking), Answer::Coming(_) => ());
            }
        }
        Ok(())
    }

    /// Step 5, and whatever else the news calls for.
    async fn take(&self, news: Vec<News>, announce: &mpsc::Sender<Announcement>) -> Result<(), Interrupted> {
        let (mut listed, mut missing, mut records) = (Vec::new(), Vec::new(), Vec::new());
        let (wall, mut refused) = (self.keeper.host.wall(), false);
        for item in news {
            match item {
                News::Listed(id, stamp) => listed.push((id, stamp)),
                News::Missing(id, stamp) => missing.push((id, stamp)),
                News::Record(record) if record.is_acceptable(wall) => records.push(Change::Save(record)),
                News::Record(_) => refused = true,
            }
        }
        if !missing.is_empty() {
            let _ = announce.try_send((Instant::now(), missing));
        }
        if !records.is_empty() {
            self.keeper.apply(records).await?;
        }
        // An owner with a fast clock lets its own stamps through. To go on would confirm them as saved.
        if refused { Err(Interrupted) } else { self.want(listed).await }
    }

    /// Step 4: tries the locks of the wanted ids that the store holds, and puts those that it wins.
    async fn answer(&self, (heard, missing): Announcement) -> Result<(), Interrupted> {
        let mut by_rank = BTreeMap::<u32, Vec<_>>::new();
        for ((id, wanted), held) in missing.iter().zip(self.held(&missing).await?) {
            if let Some(held) = held.filter(|held| held >= wanted && self.keeper.damaged.lock().get(id) != Some(held)) {
                by_rank.entry(self.round.rank(id)).or_default().push((id.clone(), held));
            }
        }
        for (rank, claims) in by_rank {
            sleep_until(heard + STAGGER * rank).await;
            for claims in claims.chunks(CLAIMS_PER_CALL) {
                self.put(ask!(self, Ask::Claim(claims.to_vec()), Answer::Won(ids) => ids)).await?;
            }
        }
        Ok(())
    }

    async fn put(&self, mut won: Vec<Id>) -> Result<(), Interrupted> {
        let Keeper { store, name, tally, .. } = &*self.keeper;
        while !won.is_empty() {
            let read = store.records(name, won.clone(), PUT_BYTES).await?;
            won.drain(..read.len());
            let (records, damaged): (Vec<_>, Vec<_>) = read.into_iter().flatten().partition(Record::is_intact);
            for Record { id, stamp, .. } in damaged {
                tracing::error!(catalog = %name, %id, "a record is damaged on disk");
                self.keeper.damaged.lock().insert(id, stamp);
            }
            tally.heal_puts.fetch_add(ask!(self, Ask::Put(records), Answer::Taken(count) => count) as u64, SeqCst);
        }
        Ok(())
    }

    /// Once the owner has nothing more to send, a want that is left was overtaken by a write here,
    /// or is of a version that no live keeper holds.
    async fn settle_wants(&self) -> Result<(), Interrupted> {
        let Keeper { store, name, wants, .. } = &*self.keeper;
        if !self.round.some_are_absent
            && let ids @ 1.. = wants.lock().forget_unlisted(|id| self.owns(id))
        {
            tracing::error!(catalog = %name, ids, "versions are lost: their only keepers had no directory, or were removed");
        }
        let asked: Vec<Id> = wants.lock().asked().filter(|id| self.owns(id)).take(IDS_PER_CALL).cloned().collect();
        if !asked.is_empty() {
            let held = store.stamps(name, asked.clone()).await?;
            let mut wants = wants.lock();
            asked.iter().zip(held).for_each(|(id, held)| _ = held.map(|held| wants.satisfy(id, held)));
        }
        Ok(())
    }

    async fn held(&self, entries: &[(Id, Stamp)]) -> Result<Vec<Option<Stamp>>, DiskError> {
        self.keeper.store.stamps(&self.keeper.name, entries.iter().map(|(id, _)| id.clone()).collect()).await
    }

    fn owns(&self, id: &str) -> bool {
        self.round.owner_of(id) == self.owner
    }

    fn progress(&self) -> &Progress {
        &self.round.merges[&self.owner]
    }
}
