//! Every write is applied once and in order, whatever becomes of the members. `filbert-benches storm` is longer.

use filbert_tests::process::storm;

use crate::lab;

#[test]
fn no_kill_pause_or_split_reaches_a_caller() {
    assert!(storm(&lab(), 6).unwrap().rounds() > 64);
}
