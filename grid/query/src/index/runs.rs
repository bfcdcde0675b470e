//! The sorted container behind both kinds of index. It stores items in short vectors, like the leaves of a B-tree.

/// A sorted multiset in short runs: nearly as small as one vector, and cheap to change at any size.
#[derive(Debug)]
pub(super) struct Runs<T>(Vec<Run<T>>);

#[derive(Debug)]
struct Run<T> {
    /// A copy of the last item, so that finding the right run touches no other.
    last: T,
    /// Never empty.
    items: Vec<T>,
}

/// A write moves half a run, on average.
const RUN: usize = 128;

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Ord + Clone> Runs<T> {
    pub(super) fn insert(&mut self, item: T) {
        let Some(last_run) = self.0.len().checked_sub(1) else {
            return self.0.push(Run { last: item.clone(), items: vec![item] });
        };
        let at = self.0.partition_point(|run| run.last < item).min(last_run);
        let run = &mut self.0[at];
        if item > run.last {
            run.last = item.clone();
        }
        run.items.insert(run.items.partition_point(|other| *other < item), item);
        if run.items.len() == RUN {
            let items = run.items.split_off(RUN / 2);
            run.items.shrink_to_fit();
            let last = std::mem::replace(&mut run.last, run.items[RUN / 2 - 1].clone());
            self.0.insert(at + 1, Run { last, items });
        }
    }

    /// Removes one item that equals this, and says whether there was any.
    pub(super) fn remove(&mut self, item: &T) -> bool {
        let at = self.0.partition_point(|run| run.last < *item);
        let Some(run) = self.0.get_mut(at) else { return false };
        let Ok(within) = run.items.binary_search(item) else { return false };
        run.items.remove(within);
        match run.items.last() {
            None => _ = self.0.remove(at),
            Some(last) if within == run.items.len() => run.last = last.clone(),
            Some(_) if run.items.len() < run.items.capacity() / 4 => run.items.shrink_to_fit(),
            Some(_) => {}
        }
        true
    }

    /// A run has room for [`RUN`] items soon after it is split.
    #[inline]
    pub(super) fn footprint(&self) -> usize {
        match &self.0[..] {
            [only] => only.items.capacity() * size_of::<T>(),
            runs => runs.len() * (size_of::<Run<T>>() + RUN * size_of::<T>()),
        }
    }

    /// The items from the first that is not `before` on.
    pub(super) fn from(&self, before: impl Fn(&T) -> bool) -> impl Iterator<Item = &T> {
        let at = self.0.partition_point(|run| before(&run.last));
        self.onward(at, self.0.get(at).map_or(0, |run| run.items.partition_point(before)))
    }

    fn onward(&self, at: usize, within: usize) -> impl Iterator<Item = &T> {
        let first = self.0.get(at).map_or(&[][..], |run| &run.items[within..]);
        first.iter().chain(self.0.iter().skip(at + 1).flat_map(|run| &run.items))
    }
}

impl Runs<(u32, u32)> {
    /// The items from this hash on. Hashes are spread evenly, so its value says where to look, and a
    /// lookup touches a few cache lines where two binary searches would touch ten.
    pub(super) fn near(&self, hash: u32) -> impl Iterator<Item = &(u32, u32)> {
        let (at, guess) = self.guess(hash);
        self.onward(at, self.0.get(at).map_or(0, |run| gallop(&run.items, guess, |item| item.0 < hash)))
    }

    /// The items among which [`near`](Self::near) will search.
    pub(super) fn around(&self, hash: u32) -> &[(u32, u32)] {
        const REACH: usize = 8;
        let (at, guess) = self.guess(hash);
        self.0.get(at).map_or(&[], |run| &run.items[guess.saturating_sub(REACH)..run.items.len().min(guess + REACH)])
    }

    /// The right run, and a guess at the place in it that reads none of its items.
    fn guess(&self, hash: u32) -> (usize, usize) {
        let guess = |low: u32, high: u32, length: usize| {
            (u64::from(hash - low) * length as u64 / (u64::from(high - low) + 1)) as usize
        };
        let at = gallop(&self.0, guess(0, u32::MAX, self.0.len()), |run| run.last.0 < hash);
        let low = at.checked_sub(1).map_or(0, |earlier| self.0[earlier].last.0);
        (at, self.0.get(at).map_or(0, |run| guess(low, run.last.0, run.items.len())))
    }
}

/// `partition_point`, searching outward from a guess in steps that double.
fn gallop<T>(items: &[T], guess: usize, before: impl Fn(&T) -> bool) -> usize {
    let mut low = guess;
    let mut high = guess;
    let mut step = 1;
    while high < items.len() && before(&items[high]) {
        (low, high, step) = (high + 1, items.len().min(high + step), step * 2);
    }
    while low > 0 && !before(&items[low - 1]) {
        (low, high, step) = (low.saturating_sub(step), low - 1, step * 2);
    }
    low + items[low..high].partition_point(before)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn it_holds_what_a_sorted_vector_would(
            added in prop::collection::vec((prop_oneof![any::<u32>(), 0..3_u32, Just(u32::MAX)], 0..4_u32), 0..1500),
            removed in 0..1500_usize,
            sought in any::<u32>(),
        ) {
            let mut runs = Runs::default();
            added.iter().for_each(|item| runs.insert(*item));
            let (gone, kept) = added.split_at(removed.min(added.len()));
            prop_assert!(gone.iter().all(|item| runs.remove(item)) && !runs.remove(&(sought, 9)));
            let mut kept = kept.to_vec();
            kept.sort_unstable();
            for hash in added.iter().take(20).map(|item| item.0).chain([0, sought, u32::MAX]) {
                let expected = &kept[kept.partition_point(|item| item.0 < hash)..];
                prop_assert!(runs.near(hash).eq(expected));
                prop_assert!(runs.from(|item| item.0 < hash).eq(expected));
            }
        }
    }
}
