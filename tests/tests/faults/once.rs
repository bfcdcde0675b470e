//! Every write is applied once and in order, whatever becomes of the members. `filbert-benches storm` is longer.

use filbert_tests::process::{storm, storm_on_transactions};

use crate::lab;

#[test]
fn no_kill_pause_or_split_reaches_a_caller() {
    assert!(storm(&lab(), 6).unwrap().rounds() > 64);
}

#[test]
fn transactions_stay_whole_through_kills_pauses_and_splits() {
    let (committed, _unknown) = storm_on_transactions(&lab(), 6).unwrap().transfers();
    assert!(committed > 20);
}
