//! The ids that one keeper of a pair has yet to send. It is a plain state machine.
//!
//! It holds no content. A record is read when its turn comes, so an id that is written often crosses a slow link once.

use std::collections::{BTreeMap, BTreeSet};

use crate::{message::pair::How, record::Id};

const IDS_PER_BATCH: usize = 1024;

/// Each lane is sent apart from the others, so that none waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// New writes.
    Live,
    /// What a comparison has found.
    Backlog,
    /// Records that are larger than a batch.
    Large,
}

/// An id, with a number that tells when it was queued.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub(super) number: u64,
    pub(super) id: Id,
    /// It was found by a comparison.
    pub(super) is_healing: bool,
}

#[derive(Default)]
pub(super) struct Queue {
    waiting: BTreeMap<(Lane, u64), (Item, How)>,
    /// The ids in `waiting`.
    ids: BTreeSet<Id>,
    /// The numbers of the items that are waiting or on their way.
    unfinished: BTreeSet<u64>,
    next_number: u64,
}

impl Queue {
    /// Does nothing if the id is waiting already.
    pub(super) fn add(&mut self, lane: Lane, id: Id, how: How) {
        if self.ids.insert(id.clone()) {
            let item = Item { number: self.next_number, id, is_healing: lane == Lane::Backlog };
            self.next_number += 1;
            self.unfinished.insert(item.number);
            self.waiting.insert((lane, item.number), (item, how));
        }
    }

    /// Gives an item that was taken its old place again.
    pub(super) fn put_back(&mut self, lane: Lane, item: Item, how: How) {
        self.ids.insert(item.id.clone());
        self.waiting.insert((lane, item.number), (item, how));
    }

    /// The oldest items of a lane that go in the same way as the very oldest.
    pub(super) fn take(&mut self, lane: Lane) -> Option<(How, Vec<Item>)> {
        let range = (lane, 0)..=(lane, u64::MAX);
        let (_, &(_, how)) = self.waiting.range(range.clone()).next()?;
        let (&last, _) = self.waiting.range(range).take(IDS_PER_BATCH).last()?;
        let taken = self.waiting.extract_if((lane, 0)..=last, |_, (_, other)| *other == how);
        let items = Vec::from_iter(taken.map(|(_, (item, _))| item));
        items.iter().for_each(|item| _ = self.ids.remove(&item.id));
        Some((how, items))
    }

    pub(super) fn finish(&mut self, item: &Item) {
        self.unfinished.remove(&item.number);
    }

    pub(super) fn len(&self) -> usize {
        self.unfinished.len()
    }

    /// Marks where the queue ends now.
    pub(super) fn mark(&self) -> u64 {
        self.next_number
    }

    pub(super) fn has_passed(&self, mark: u64) -> bool {
        self.unfinished.first().is_none_or(|&oldest| oldest >= mark)
    }
}

#[cfg(test)]
#[test]
fn a_mark_is_passed_only_when_all_before_it_has_arrived() {
    let mut queue = Queue::default();
    for (id, how) in [("a", How::Offer), ("b", How::Push), ("a", How::Push)] {
        queue.add(Lane::Live, id.into(), how);
    }
    let mark = queue.mark();
    let (how, mut offered) = queue.take(Lane::Live).unwrap();
    assert_eq!((how, offered.len(), queue.len()), (How::Offer, 1, 2));

    // The id is written again while its offer is on its way, and then turns out to be large.
    queue.add(Lane::Live, "a".into(), How::Push);
    queue.put_back(Lane::Large, offered.remove(0), How::Push);
    let (_, small) = queue.take(Lane::Live).unwrap();
    small.iter().for_each(|item| queue.finish(item));
    assert!(small.len() == 2 && !queue.has_passed(mark));
    let (_, large) = queue.take(Lane::Large).unwrap();
    queue.finish(&large[0]);
    assert!(queue.has_passed(mark) && queue.len() == 0);
}
