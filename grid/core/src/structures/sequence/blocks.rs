//! Finds what a follower's older copy of a long sequence has in common with the primary's.
//!
//! Both cut their items into *blocks*, at places that depend only on the items there, as in content-defined chunking.
//! So after an insertion or a removal the cuts soon fall as before. The follower retains the blocks that the primary has
//! in the same order, and is sent the rest.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use filbert_protocol::Data;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

use super::{Effect, Sequence, Sequences};
use crate::structures::{self, StructureId};

/// A block has an eighth of this at least, and eight times it at most, unless one item is larger.
const MEAN_BLOCK_BYTES: usize = 32 << 10;
/// A shorter sequence is simply sent.
const LONG_BYTES: usize = 8 * MEAN_BLOCK_BYTES;

/// The items of a partition's sequences at one moment. They share memory with the live state.
#[derive(Clone, Default)]
pub struct SequenceItems(BTreeMap<StructureId, ToSend>);

#[derive(Clone)]
struct ToSend {
    sequence: Sequence,
    /// The places of the blocks that the follower lacks, if it has any of the others.
    lacking: Option<Vec<Range<usize>>>,
}

/// Stands for some neighbouring items.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block {
    items: u32,
    hash: [u8; 16],
}

/// The parts of one of its sequences that a follower is to keep.
#[derive(Serialize, Deserialize)]
pub struct Retained(StructureId, Vec<Range<usize>>);

impl Sequences {
    pub(in crate::structures) fn items(&self) -> SequenceItems {
        let to_send = |sequence: &Sequence| ToSend { sequence: sequence.clone(), lacking: None };
        SequenceItems(self.all.iter().map(|(id, sequence)| (id.clone(), to_send(sequence))).collect())
    }
}

impl SequenceItems {
    /// The sequences that are worth comparing.
    pub fn long(&self) -> Vec<StructureId> {
        self.0.iter().filter(|(_, it)| it.sequence.footprint() >= LONG_BYTES).map(|(id, _)| id.clone()).collect()
    }

    /// Hashes one block at each step. The seed must be a secret, or a client could choose items that collide.
    pub fn blocks(&self, id: &StructureId, seed: u64) -> impl Iterator<Item = Block> + Send + use<'_> {
        let mut items = self.0.get(id).into_iter().flat_map(|it| &it.sequence.items);
        std::iter::from_fn(move || next_block(&mut items, seed))
    }

    /// Leaves out of [`into_effects`](Self::into_effects) what the follower has.
    pub fn compare(&mut self, id: &StructureId, ours: &[Block], theirs: &[Block]) -> Option<Retained> {
        let mut places = BTreeMap::<Block, VecDeque<Range<usize>>>::new();
        placed(theirs).for_each(|(block, place)| places.entry(block).or_default().push_back(place));
        let (mut retained, mut lacking) = (Vec::<Range<usize>>::new(), Vec::new());
        for (block, own_place) in placed(ours) {
            let used = retained.last().map_or(0, |last| last.end);
            let unused = |places: &mut VecDeque<Range<usize>>| {
                std::iter::from_fn(|| places.pop_front()).find(|place| place.start >= used)
            };
            match places.get_mut(&block).and_then(unused) {
                Some(place) => retained.push(place),
                None => lacking.push(own_place),
            }
        }
        self.0.get_mut(id).filter(|_| !retained.is_empty())?.lacking = Some(lacking);
        Some(Retained(id.clone(), joined(retained.into_iter())))
    }

    /// The effects that add the items.
    pub fn into_effects(self) -> impl Iterator<Item = structures::Effect> + Send {
        self.0.into_iter().flat_map(|(id, ToSend { sequence, lacking })| {
            let effects: Box<dyn Iterator<Item = Effect> + Send> = match lacking {
                Some(lacking) => Box::new(
                    lacking
                        .into_iter()
                        .map(move |place| Effect::Splice { at: place.start, items: sequence.slice(place) }),
                ),
                None => Box::new(sequence.items.into_iter().map(Effect::Append)),
            };
            effects.map(move |effect| structures::Effect::Sequence(id.clone(), effect))
        })
    }
}

impl From<Retained> for structures::Effect {
    fn from(Retained(id, ranges): Retained) -> Self {
        Self::Sequence(id, Effect::Retain(ranges))
    }
}

fn next_block<'a>(items: &mut impl Iterator<Item = &'a Data>, seed: u64) -> Option<Block> {
    let (mut hasher, mut count, mut bytes) = (Xxh3::with_seed(seed), 0, 0);
    for item in items {
        let hash = xxh3_128_with_seed(item.as_bytes(), seed);
        hasher.update(&hash.to_le_bytes());
        count += 1;
        bytes += item.size_in_list();
        let is_a_cut = (hash as u32 as usize) % MEAN_BLOCK_BYTES < item.size_in_list();
        if is_a_cut && bytes >= MEAN_BLOCK_BYTES / 8 || bytes >= MEAN_BLOCK_BYTES * 8 {
            break;
        }
    }
    (count > 0).then(|| Block { items: count, hash: hasher.digest128().to_le_bytes() })
}

/// Each block with its place in the sequence.
fn placed(blocks: &[Block]) -> impl Iterator<Item = (Block, Range<usize>)> {
    blocks.iter().scan(0, |end, &block| {
        let start = std::mem::replace(end, *end + block.items as usize);
        Some((block, start..*end))
    })
}

/// Makes one range of each run of ranges that touch.
pub(super) fn joined(ranges: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut joined = Vec::<Range<usize>>::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => joined.push(range),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use filbert_protocol::{Kind, Moment};
    use proptest::prelude::*;

    use super::*;
    use crate::structures::Structures;

    fn list_of(numbers: &[u32]) -> (StructureId, Structures) {
        let (id, mut list) = (StructureId::new(Kind::List, &"l".into()), Structures::default());
        let items = numbers.iter().map(|number| format!("{number:1000}").as_str().into()).collect();
        list.apply(&structures::Effect::Sequence(id.clone(), Effect::Splice { at: 0, items }), Moment::default(), None);
        (id, list)
    }

    /// Brings a follower up to date, and returns how many bytes that took.
    fn catch_up(old: &[u32], new: &[u32], seed: u64) -> usize {
        let [(id, follower), (_, primary)] = [old, new].map(list_of);
        let mut sent = primary.items().sequences;
        let [ours, theirs] = [&sent, &follower.items().sequences].map(|it| Vec::from_iter(it.blocks(&id, seed)));
        let mut copy = follower.items_less(&Vec::from_iter(sent.compare(&id, &ours, &theirs).map(Into::into)));
        let sent = Vec::from_iter(sent.into_effects());
        sent.iter().for_each(|effect| copy.apply(effect, Moment::default(), None));
        assert!(copy.items().sequences.into_effects().eq(primary.items().sequences.into_effects()));
        assert_eq!(copy.sequences.bytes, primary.sequences.bytes);
        sent.iter().map(structures::Effect::size).sum()
    }

    #[test]
    fn a_queue_that_has_moved_on_is_sent_little_more_than_its_new_items() {
        assert!(catch_up(&Vec::from_iter(0..20_000), &Vec::from_iter(500..20_500), 1) < 1_000_000);
        assert!(catch_up(&[7; 20_000], &[7; 20_500], 1) < 1_000_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn any_edits_are_caught_up_with(
            distinct in prop_oneof![1..4_u32, Just(u32::MAX)],
            edits in prop::collection::vec((0..1000_usize, 0..200_usize, 0..1000_usize, 0..200_usize), 0..5),
            seed: u64,
        ) {
            let old = Vec::from_iter((0..2000).map(|number| number % distinct));
            let mut new = old.clone();
            for (at, removed, from, copied) in edits {
                new.splice(at..at + removed, old[from..][..copied].iter().copied());
            }
            catch_up(&old, &new, seed);
        }
    }
}
