//! Sends the queue, several batches at a time so that a long link stays full.

use std::{
    convert::Infallible,
    iter::repeat_n,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use futures_util::future::try_join_all;

use super::{
    Ended, Pair, Response, State, Step,
    queue::{Item, Lane},
};
use crate::{
    ledger::Changed,
    message::pair::{How, Push},
    peers::Direction,
    record::{Listing, Record},
};

const BATCH_BYTES: usize = 128 << 10;
/// How many batches of each lane may be on their way.
const WINDOWS: [(Lane, usize); 3] = [(Lane::Live, 8), (Lane::Backlog, 24), (Lane::Large, 2)];
pub(super) const DIRECT_BYTES: usize = 8 << 20;

impl Pair {
    pub(super) async fn keep_sending(&self) -> Result<Vec<Infallible>, Ended> {
        let lanes = WINDOWS.into_iter().flat_map(|(lane, batches)| repeat_n(lane, batches));
        try_join_all(lanes.map(|lane| self.send_lane(lane))).await
    }

    async fn send_lane(&self, lane: Lane) -> Result<Infallible, Ended> {
        loop {
            let changed = self.changed.listen();
            let batch = self.state.lock().queue.take(lane);
            // Boxed, so that a lane which is idle takes little memory.
            match batch {
                Some((How::Offer, items)) => Box::pin(self.offer(lane, items)).await?,
                Some((How::Push, items)) => Box::pin(self.push(lane, items)).await?,
                None => changed.await,
            }
        }
    }

    /// What the other side wants goes back into the queue, to be pushed.
    async fn offer(&self, lane: Lane, items: Vec<Item>) -> Result<(), Ended> {
        let entries = self.keeper.ledger.entries(items.iter().map(|item| item.id.clone()).collect()).await?;
        let mut offered = Vec::new();
        let mut listings = Vec::new();
        for (item, entry) in items.into_iter().zip(entries) {
            match entry.filter(|entry| entry.is_sound()) {
                Some(entry) => {
                    listings.push(Listing::new(&item.id, entry.version));
                    offered.push(Some(item));
                }
                None => self.finish(&[item]),
            }
        }
        let wanted = match self.ask(Step::Offer(listings)).await? {
            Response::Wanted(wanted) => wanted,
            other => return Err(other.into()),
        };
        self.update(|state| {
            let wanted = wanted.into_iter().filter_map(|(place, _)| offered.get_mut(place as usize)?.take());
            wanted.for_each(|item| state.queue.put_back(lane, item, How::Push));
            offered.iter().flatten().for_each(|item| state.queue.finish(item));
        });
        Ok(())
    }

    /// Pushes as many of the items as make one batch, and puts the rest back.
    async fn push(&self, lane: Lane, mut items: Vec<Item>) -> Result<(), Ended> {
        let results = self.keeper.read(items.iter().map(|item| item.id.clone()).collect(), BATCH_BYTES).await?;
        let rest = items.split_off(results.len());
        let mut sent = Vec::new();
        let mut records = Vec::new();
        let left = self.update(|state| {
            rest.into_iter().for_each(|item| state.queue.put_back(lane, item, How::Push));
            for (item, result) in items.into_iter().zip(results) {
                match result.found() {
                    Some(record) if record.size() > BATCH_BYTES && lane != Lane::Large => {
                        state.queue.put_back(Lane::Large, item, How::Push);
                    }
                    Some(record) => {
                        records.push(record);
                        sent.push(item);
                    }
                    None => state.queue.finish(&item),
                }
            }
            state.left(sent.len())
        });
        if sent.is_empty() {
            return Ok(());
        }
        let is_healing = sent.iter().any(|item| item.is_healing);
        let puts = records.iter().filter(|record| is_healing && record.body.is_some()).count();
        if is_healing {
            self.wire.throttle(Direction::Sending, records.iter().map(Record::size).sum()).await;
        }
        self.ask_to_save(Push { records, copies: 0, is_healing, left }).await?;
        self.keeper.counters.heal_puts.fetch_add(puts as u64, SeqCst);
        self.finish(&sent);
        Ok(())
    }

    /// Tells the other side when nothing is left, since it goes by the last count that it has heard.
    pub(super) async fn keep_count(&self) -> Result<Infallible, Ended> {
        loop {
            let is_due = |state: &State| state.owes_count && state.left(0) == 0;
            self.changed.until(|| is_due(&self.state.lock())).await;
            self.state.lock().owes_count = false;
            self.ask_to_save(Push { records: Vec::new(), copies: 0, is_healing: false, left: 0 }).await?;
        }
    }

    /// Pushes new writes past the queue, and returns how many keepers have saved them. If too many are on their way
    /// already, they are queued.
    pub(crate) async fn push_now(self: Arc<Self>, records: Vec<Record>, copies: usize) -> usize {
        let bytes = records.iter().map(Record::size).sum::<usize>().min(DIRECT_BYTES / 2);
        let Ok(_room) = self.direct.try_acquire_many(bytes as u32) else {
            let changes = Vec::from_iter(records.into_iter().map(|it| Changed { id: it.id, has_new_content: true }));
            self.note_changes(changes.iter());
            return 0;
        };
        let push = Push { records, copies, is_healing: false, left: self.state.lock().left(0) };
        self.ask_to_save(push).await.inspect_err(|Ended(why)| self.end(why)).unwrap_or(0)
    }

    async fn ask_to_save(&self, push: Push) -> Result<usize, Ended> {
        let has_more = push.left > 0;
        let response = self.ask(Step::Push(push)).await?;
        self.update(|state| state.owes_count |= has_more);
        match response {
            Response::Saved(copies) => Ok(copies),
            other => Err(other.into()),
        }
    }

    fn finish(&self, items: &[Item]) {
        self.update(|state| items.iter().for_each(|item| state.queue.finish(item)));
    }
}
