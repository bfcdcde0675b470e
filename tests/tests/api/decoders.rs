//! No input makes a decoder panic. This is the quick form of `tests/fuzz`: the same inputs at every run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use filbert_tests::decoders::*;

const TRIES: usize = 4000;
/// The largest numbers, as each format writes them.
const EXTREMES: [&[u8]; 6] = [
    &[0; 4],
    &[0xFF; 8],
    &[0x7F, 0xFF, 0xFF, 0xFF],
    &[0xFC, 0xFF, 0xFF, 0xFF, 0xFF],
    &[0xFD, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF],
    b"99999999999999999999",
];

/// Replaces a stretch of the input, which may be empty.
fn mutate(input: &mut Vec<u8>, other: &[u8], rng: &mut Rng) {
    let start = rng.usize(..=input.len());
    let (removed, new) = match rng.u8(..7) {
        0 | 1 => (1, vec![rng.u8(..)]),
        2 => (1, vec![rng.u8(..4)]),
        3 => (rng.usize(..8), Vec::new()),
        4 => rng.choice(EXTREMES).map(|extreme| (if rng.bool() { 1 } else { extreme.len() }, extreme.into())).unwrap(),
        5 => (usize::MAX, other[rng.usize(..other.len())..].into()),
        _ => (usize::MAX, (0..rng.u8(..)).map(|_| rng.u8(..)).collect()),
    };
    input.splice(start..start.saturating_add(removed).min(input.len()), new);
}

fn try_many(target: &Target) {
    let (seeds, mut rng) = (target.seeds(), Rng::with_seed(9));
    let mutant = |kin: &Vec<Vec<u8>>| {
        let [mut input, other] = [(); 2].map(|()| rng.choice(kin).unwrap().clone());
        // One in ten is random after its choice of decoder.
        if rng.u8(..10) == 0 {
            rng.fill(&mut input[1..]);
        }
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut input, &other, &mut rng));
        input
    };
    for input in seeds.iter().flatten().cloned().chain(seeds.iter().cycle().take(TRIES).map(mutant)) {
        assert!(catch_unwind(AssertUnwindSafe(|| target.run(&input))).is_ok(), "b\"{}\"", input.escape_ascii());
    }
}

#[test]
fn client_frames() {
    try_many(&CLIENT);
}

#[test]
fn peer_messages() {
    try_many(&PEER);
}

#[test]
fn predicates() {
    try_many(&PREDICATES);
}

#[test]
fn compact_and_other_values() {
    try_many(&COMPACT);
}

#[test]
fn files() {
    try_many(&FILES);
}

#[test]
fn imports() {
    try_many(&IMPORT);
}
