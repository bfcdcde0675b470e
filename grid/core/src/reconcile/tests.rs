use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::codec;
use proptest::{collection::btree_map, option, prelude::*};

use super::{report::Slice, sketch::places, *};

const KEY: Key = Key([1, 2]);

type Set = BTreeSet<Symbol>;

fn symbol(id: u32, version: u8) -> Symbol {
    KEY.symbol(&id.to_le_bytes(), &[version])
}

fn set(ids: std::ops::Range<u32>, version: u8) -> Set {
    ids.map(|id| symbol(id, version)).collect()
}

fn sketch(set: &Set) -> Sketch {
    Sketch::of(&Vec::from_iter(set.iter().copied()))
}

/// What comparing the whole lists gives.
fn oracle(ours: &Set, theirs: &Set) -> (Set, Set) {
    (ours - theirs, theirs - ours)
}

struct Search {
    found: (Set, Set),
    bytes: usize,
    round_trips: usize,
    reported: bool,
}

/// `between` may change their set before each answer.
fn search(ours: &Set, theirs: &mut Set, mut between: impl FnMut(&mut Set)) -> Search {
    let own = sketch(ours);
    let ((mut comparison, mut request), mut bytes) = (Comparison::begin(&own), 0);
    for round_trips in 1.. {
        between(theirs);
        let prefix = sketch(theirs).answer(request);
        bytes += codec::size(&request) + codec::size(&prefix);
        let (found, reported) = match comparison.advance(&own, prefix) {
            Step::Ask(more) => {
                request = more;
                continue;
            }
            Step::Found(Difference { ours, theirs }) => ((Set::from_iter(ours), Set::from_iter(theirs)), false),
            Step::TooLarge(_) => (by_report(ours, theirs), true),
        };
        return Search { found, bytes, round_trips, reported };
    }
    unreachable!()
}

fn by_report(ours: &Set, theirs: &Set) -> (Set, Set) {
    let mut found = (Set::new(), Set::new());
    for Slice { first, last } in Slice::cut(3) {
        let within =
            |set: &Set| Vec::from_iter(set.iter().copied().filter(|symbol| (first..=last).contains(&symbol.id)));
        let (ours, theirs) = (within(ours), within(theirs).into_iter().map(|symbol| (symbol.entry, symbol)).collect());
        let reading = report::read(&Vec::from_iter(ours.iter().map(|symbol| symbol.entry)), theirs);
        found.0.extend(reading.unknown.iter().map(|&place| ours[place as usize]));
        found.1.extend(reading.unreported);
    }
    found
}

/// The ids below `shared`, with some removed or given another version.
fn edited(shared: u32, edits: &BTreeMap<u32, Option<u8>>) -> Set {
    let ids = BTreeSet::from_iter((0..shared).chain(edits.keys().copied()));
    ids.into_iter().filter_map(|id| Some(symbol(id, *edits.get(&id).unwrap_or(&Some(0)).as_ref()?))).collect()
}

fn edits() -> impl Strategy<Value = BTreeMap<u32, Option<u8>>> {
    prop_oneof![Just(3_usize), Just(30), Just(300)]
        .prop_flat_map(|most| btree_map(0..1500_u32, option::of(0..3_u8), 0..most))
}

proptest! {
    #[test]
    fn the_difference_is_that_of_the_whole_lists(shared in 0..1200_u32, ours in edits(), theirs in edits()) {
        let (ours, mut theirs) = (edited(shared, &ours), edited(shared, &theirs));
        let search = search(&ours, &mut theirs, |_| {});
        prop_assert_eq!(search.found, oracle(&ours, &theirs));
        prop_assert!(search.round_trips <= 7);
    }

    #[test]
    fn writes_between_steps_only_add_to_the_difference(ours in edits(), writes in any::<u8>()) {
        let (ours, mut theirs, mut step) = (edited(1200, &ours), set(0..1200, 0), 0);
        let search = search(&ours, &mut theirs, |theirs| {
            step += 1;
            theirs.extend((writes >> (step % 8) & 1 == 1).then(|| symbol(5000 + step, 0)));
        });
        prop_assert_eq!(search.found, oracle(&ours, &theirs));
    }

    #[test]
    fn a_sketch_kept_current_equals_one_made_anew(before in edits(), after in edits()) {
        let (before, after) = (edited(100, &before), edited(100, &after));
        let mut kept = sketch(&before);
        before.difference(&after).for_each(|&symbol| kept.remove(symbol));
        after.difference(&before).for_each(|&symbol| kept.insert(symbol));
        prop_assert_eq!(kept, sketch(&after));
    }

    #[test]
    fn cells_of_no_set_end_in_a_report(junk in proptest::collection::vec(0..250_u8, 21 * 64), from in 0..3_u32, size in any::<u32>()) {
        let ours = sketch(&set(0..100, 0));
        let cells: Vec<_> = junk.chunks(21).map(|cell| codec::decode(cell).unwrap()).collect();
        let mut comparison = Comparison::begin(&ours).0;
        let mut step = || comparison.advance(&ours, Prefix { from, cells: cells.clone(), size });
        prop_assert!((0..2).any(|_| matches!(step(), Step::TooLarge(_))));
    }
}

#[test]
fn the_cost_follows_the_difference_and_not_the_set() {
    let cost = |entries: u32, stale: u32| {
        let search = search(&(&set(0..stale, 1) | &set(stale..entries, 0)), &mut set(0..entries, 0), |_| {});
        assert!(!search.reported);
        search.bytes
    };
    assert_eq!([cost(500, 0), cost(40_000, 0)], [13, 15]);
    let (small, large) = (cost(4000, 100), cost(40_000, 100));
    assert!(small < 100 * 150 && large < small * 11 / 10, "{small} and {large} bytes");
}

#[test]
fn a_large_difference_goes_to_a_report_at_once() {
    let search = search(&set(0..1000, 0), &mut set(0..2000, 0), |_| {});
    assert_eq!((search.reported, search.round_trips), (true, 1));
}

#[test]
fn an_entry_falls_in_cell_j_with_probability_two_in_j_plus_two() {
    let sketch = sketch(&set(0..40_000, 0));
    for index in [0, 1, 2, 8, 38] {
        let expected = 80_000.0 / (index as f64 + 2.0);
        assert!((f64::from(sketch.cell(index).count) / expected - 1.0).abs() < 0.07, "cell {index}");
    }
}

/// These are on disks and on the wire. To change one takes a new format.
#[test]
fn the_vectors_are_pinned() {
    let symbol = KEY.symbol(b"doi:10.5063/F1", b"version");
    assert_eq!((symbol.id.0, symbol.entry.0), (0xc521_91ec_0219_20aa, 0x16fa_e93f_58df_c78b));
    assert_eq!(
        Vec::from_iter(places(symbol, 1 << 16)),
        [0, 42, 55, 111, 257, 274, 322, 1549, 11028, 15722, 53559, 61423]
    );
    let prefix = Sketch::of(&[symbol]).answer(Comparison::begin(&Sketch::default()).1);
    assert_eq!(
        codec::encode(&prefix).iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        "0001aa201902ec9121c58bc7df583fe9fa160db2e2810240"
    );
}
