use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{FencingToken, Plain, codec};

use super::*;

type Model = BTreeMap<Data, (Data, Metadata)>;

fn key(number: i32) -> Data {
    Plain::I32(number).into()
}

fn filled(keys: std::ops::Range<i32>, value: &Data) -> Keyed {
    let mut keyed = Keyed::new();
    keys.for_each(|number| _ = keyed.insert(&key(number), value, Metadata::default(), |_| ()));
    keyed
}

fn read(entry: Entry<'_>) -> (Data, (Data, Metadata)) {
    (entry.key(), (entry.value(), entry.metadata()))
}

fn allocated(keyed: &Keyed) -> usize {
    assert_eq!(keyed.size(), keyed.iter().map(Entry::size).sum::<usize>());
    assert_eq!(keyed.allocated(), keyed.leaves.iter().map(|leaf| leaf.allocated()).sum::<usize>());
    keyed.allocated()
}

/// Grows and shrinks twice, with values of either form and of changing size.
fn agrees_with_a_btree(mut rng: fastrand::Rng, draw_key: impl Fn(&mut fastrand::Rng) -> Data) {
    let (mut keyed, mut model) = (Keyed::new(), Model::new());
    for inserts_in_a_hundred in [90, 1, 70, 0] {
        let (snapshot, then) = (keyed.snapshot(read), model.clone());
        for _ in 0..15_000 {
            let key = draw_key(&mut rng);
            assert_eq!(keyed.get(&key).map(|entry| read(entry).1).as_ref(), model.get(&key));
            if rng.u8(..100) < inserts_in_a_hundred {
                let length = rng.choice([0, 40, 40, 40, 300, 2020, 2030, 5000]).unwrap();
                let value = Data::from(Plain::Bytes(&vec![rng.u8(..); length]));
                let mut time = || rng.bool().then(|| Duration::from_nanos(rng.u64(..1 << 60)));
                let metadata =
                    Metadata { timers: Timers::new(time(), time(), FencingToken(7)), version: Some(rng.u32(..)) };
                let old = keyed.insert(&key, &value, metadata, |old| read(old).1);
                assert_eq!(old, model.insert(key, (value, metadata)));
            } else {
                assert_eq!(keyed.remove(&key, |old| read(old).1), model.remove(&key));
            }
        }
        assert_eq!((keyed.len(), keyed.iter().count()), (model.len(), model.len()));
        assert!(Model::from_iter(keyed.iter().map(read)) == model);
        assert!(Model::from_iter(snapshot) == then, "later writes reached a snapshot");
    }
}

#[test]
fn any_run_of_writes_agrees_with_a_btree() {
    (0..3).for_each(|seed| agrees_with_a_btree(fastrand::Rng::with_seed(seed), |rng| key(rng.i32(0..2000))));
}

#[test]
fn keys_that_share_a_place_stay_apart() {
    // The place comes from the body alone, and these differ only in their type.
    let typed = |header, body| Data::from(Packed { header, body: &[body] });
    assert_eq!(Place::of(typed(1, 0).packed()), Place::of(typed(2, 0).packed()));
    agrees_with_a_btree(fastrand::Rng::with_seed(0), |rng| typed(rng.u8(..), rng.u8(..2)));
}

#[test]
fn a_scan_gives_each_lasting_key_once_while_others_come_and_go() {
    let value = key(0);
    let mut keyed = filled(0..2000, &value);
    let (mut next, mut seen, mut passing) = (Some(Cursor::START), Vec::new(), 1000);
    while let Some(cursor) = next {
        let page;
        (next, page) = keyed.page(cursor, 7, 4 << 20);
        seen.extend(page.into_iter().map(Entry::key).filter(|seen| *seen < key(1000)));
        for _ in 0..5 {
            keyed.remove(&key(passing), |_| ());
            keyed.insert(&key(passing + 1000), &value, Metadata::default(), |_| ());
            passing += 1;
        }
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter((0..1000).map(key)));
}

#[test]
fn a_copy_made_of_runs_and_single_entries_is_equal() {
    let mut keyed = filled(0..5000, &key(0));
    keyed.insert(&key(1), &Plain::Bytes(&[0; 5000]).into(), Metadata::default(), |_| ());
    keyed.insert(
        &key(2),
        &key(0),
        Metadata { version: None, timers: Timers::new(Some(Duration::ZERO), None, FencingToken(7)) },
        |_| (),
    );
    let (mut copy, mut runs) = (Keyed::new(), 0);
    for piece in keyed.snapshot_in_runs(|entry| Err(read(entry)), Ok) {
        match piece {
            Ok(run) => runs += usize::from(copy.append(&codec::decode(&codec::encode(&run)).unwrap())),
            Err((key, (value, metadata))) => _ = copy.insert(&key, &value, metadata, |_| ()),
        }
    }
    assert!(runs >= keyed.leaves.len() - 2 && copy.len() == 5000);
    assert!(keyed.iter().all(|entry| copy.get(&entry.key()).map(read) == Some(read(entry))));
    assert!(!copy.append(&Run::of(keyed.leaves.iter().find(|leaf| Run::of(leaf).is_some()).unwrap()).unwrap()));
}

#[test]
fn a_damaged_run_is_refused_or_still_in_order() {
    let packed = filled(0..20, &key(0)).leaves[0].pack();
    let (first, rest) = packed.split_at(packed.len() / 20);
    for bad in [&[][..], &packed[..packed.len() - 1], &[rest, first].concat(), &[first, first].concat()] {
        assert!(Leaf::unpack(bad).is_none());
    }
    for (at, bit) in (0..packed.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut damaged = packed.clone();
        damaged[at] ^= 1 << bit;
        let leaf = Leaf::unpack(&damaged).unwrap_or_default();
        assert!(leaf.entries().all(|(place, entry)| leaf.find(place, entry.record().key).is_ok()));
    }
}

#[test]
fn memory_follows_what_is_stored() {
    let value = Data::from(Plain::Bytes(&[0; 112]));
    let mut keyed = filled(0..40_000, &value);
    assert!(allocated(&keyed) < keyed.len() * 120 * 13 / 10, "{} each", allocated(&keyed) / keyed.len());
    (4000..40_000).for_each(|number| _ = keyed.remove(&key(number), |_| ()));
    assert!(allocated(&keyed) < keyed.len() * 120 * 15 / 10, "{} each", allocated(&keyed) / keyed.len());
    (0..4000).for_each(|number| _ = keyed.remove(&key(number), |_| ()));
    assert_eq!(allocated(&keyed), 0);
}
