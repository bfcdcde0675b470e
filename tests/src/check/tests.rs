//! Each checker is shown a history that keeps its promise, and one that breaks it.

use std::collections::BTreeMap;

use filbert::FencingToken;

use super::{history::*, *};

fn at(seconds: i64) -> Time {
    Time(seconds * 1_000_000_000)
}

fn accesses(calls: &[(i64, Access, Outcome<Saw>)]) -> Log {
    let mut log = Log::default();
    log.accesses.extend(calls.iter().map(|&(second, access, outcome)| Call {
        asked: (Register::Key(0), access),
        at: at(second),
        outcome,
    }));
    log
}

fn set(second: i64, value: u64) -> (i64, Access, Outcome<Saw>) {
    (second, Access::Set(value), Outcome::Done(Saw::Nothing, at(second + 1)))
}

fn get(second: i64, value: Option<u64>) -> (i64, Access, Outcome<Saw>) {
    (second, Access::Get, Outcome::Done(Saw::Value(value), at(second + 1)))
}

#[test]
fn a_stale_read_fails() {
    assert!(check(&accesses(&[set(0, 1), set(2, 2), get(4, Some(2))])).is_ok());
    assert!(check(&accesses(&[set(0, 1), set(2, 2), get(4, Some(1))])).is_err());
}

#[test]
fn a_write_may_land_late_only_if_its_outcome_was_unknown() {
    let history = |outcome| accesses(&[(0, Access::Set(1), outcome), get(2, None), get(4, Some(1))]);
    assert!(check(&history(Outcome::Unknown)).is_ok());
    assert!(check(&history(Outcome::NotApplied)).is_err());
}

#[test]
fn a_lost_write_fails_unless_the_loss_was_reported() {
    let mut log = accesses(&[set(0, 1), get(4, None)]);
    assert!(check(&log).is_err());
    log.losses.push(Loss { since: at(2), until: at(3), harm: Harm::Empties });
    assert!(check(&log).is_ok());
    log.accesses.extend(accesses(&[set(6, 2), get(8, None)]).accesses);
    assert!(check(&log).is_err(), "one report excuses no later loss");
}

#[test]
fn a_second_holder_within_the_lease_or_a_falling_token_fails() {
    let holds = |holds: [(i64, u64); 2]| {
        let mut log = Log::default();
        log.holds.extend(holds.map(|(second, token)| {
            let (token, lease) = (FencingToken(token), Duration::from_secs(10));
            Hold { lock: 0, token, lease, asked: at(second), granted: at(second + 1), unlock: None }
        }));
        check(&log)
    };
    assert!(holds([(0, 1), (10, 2)]).is_ok());
    assert!(holds([(0, 1), (5, 2)]).is_err());
    assert!(holds([(0, 2), (10, 1)]).is_err());
}

#[test]
fn a_missed_event_fails_unless_a_gap_follows() {
    let hearing = |heard: &[(i64, Heard)]| {
        let mut log = accesses(&[set(2, 1)]);
        log.streams.push(Stream {
            heard: heard.iter().map(|&(second, heard)| (at(second), heard)).collect(),
            ..Stream::default()
        });
        check(&log)
    };
    assert!(hearing(&[(3, Heard::Change { key: 0, old: None, new: Some(1) })]).is_ok());
    assert!(hearing(&[(5, Heard::Gap)]).is_ok());
    assert!(hearing(&[(1, Heard::Gap)]).is_err());
}

#[test]
fn a_topic_that_skips_repeats_or_reorders_between_gaps_fails() {
    let hearing = |messages: &[u64]| {
        let mut log = Log::default();
        let publication = |n: i64| Call { asked: n as u64, at: at(n * 2), outcome: Outcome::Done((), at(n * 2 + 1)) };
        log.publications.extend((1..=3).map(publication));
        let heard = [Heard::Gap].into_iter().chain(messages.iter().copied().map(Heard::Message)).chain([Heard::Gap]);
        log.streams.push(Stream { of_topic: true, heard: (10..).map(at).zip(heard).collect(), ..Stream::default() });
        check(&log)
    };
    assert!(hearing(&[1, 2, 3]).is_ok() && hearing(&[2]).is_ok());
    assert!(hearing(&[1, 3]).is_err() && hearing(&[1, 1, 2]).is_err() && hearing(&[2, 1]).is_err());
}

fn catalog_write(second: i64, value: Option<u64>, replaced: Option<u64>) -> CatalogWrite {
    CatalogWrite {
        id: "x".into(),
        value,
        version: None,
        replaced,
        may_have_replaced: Some(vec![replaced]),
        during: (at(second), Some(at(second + 1))),
        wall: Duration::ZERO..=Duration::ZERO,
        must_last: true,
    }
}

fn copy(record: Option<u64>, losers: &[u64]) -> CatalogCopy {
    let conflicts = losers.iter().map(|&loser| ("x".into(), Some(loser))).collect();
    CatalogCopy {
        records: BTreeMap::from_iter(record.map(|value| ("x".into(), value))),
        conflicts,
        ..Default::default()
    }
}

fn passes(writes: &[CatalogWrite], copies: &[CatalogCopy]) -> bool {
    check_catalog(&CatalogHistory { writes: writes.into(), ..Default::default() }, copies).is_ok()
}

#[test]
fn a_record_that_is_lost_or_back_from_deletion_fails() {
    let writes = [catalog_write(0, Some(1), None), catalog_write(2, None, Some(1))];
    assert!(passes(&writes[..1], &[copy(Some(1), &[])]) && passes(&writes, &[copy(None, &[])]));
    assert!(!passes(&writes[..1], &[copy(None, &[])]));
    assert!(!passes(&writes[..1], &[copy(Some(1), &[]), copy(None, &[])]));
    assert!(!passes(&writes, &[copy(Some(1), &[])]));
}

#[test]
fn a_loser_that_is_dropped_or_made_up_fails() {
    let writes = [catalog_write(0, Some(1), None), catalog_write(0, Some(2), None)];
    assert!(passes(&writes, &[copy(Some(2), &[1])]));
    assert!(!passes(&writes, &[copy(Some(2), &[])]));
    assert!(!passes(&writes[..1], &[copy(Some(1), &[1])]));
    let versioned =
        [5, 6].map(|version| CatalogWrite { version: Some(version), ..catalog_write(0, Some(version as u64), None) });
    assert!(passes(&versioned, &[copy(Some(6), &[])]));
    assert!(!passes(&versioned, &[copy(Some(5), &[])]) && !passes(&versioned, &[copy(Some(6), &[5])]));
}

#[test]
fn a_merge_that_costs_more_than_its_difference_fails() {
    let costs = |puts, finding, traffic| {
        let mut status = filbert::CatalogStatus::default();
        (status.heal_puts, status.compare_bytes, status.traffic_bytes) = (puts, finding, traffic);
        check_merge_cost(&[status], 10, 10_000).is_ok()
    };
    assert_eq!(
        [costs(10, 23_050, 260_000), costs(11, 0, 0), costs(0, 23_051, 0), costs(0, 0, 260_001)],
        [true, false, false, false]
    );
}

fn deeds_pass(deeds: &[(objects::Deed, &[u64])]) -> bool {
    let mut log = Log::default();
    log.deeds.extend(deeds.iter().zip((0..).step_by(2)).map(|(&(deed, seen), second)| Call {
        asked: (objects::Object::Queue, deed),
        at: at(second),
        outcome: Outcome::Done(seen.to_vec(), at(second + 1)),
    }));
    check(&log).is_ok()
}

#[test]
fn an_item_taken_twice_a_lost_addition_and_one_holder_too_many_fail() {
    use objects::Deed::*;
    let passes = deeds_pass;
    assert!(passes(&[(Push(1), &[]), (Pop, &[1]), (Pop, &[])]) && !passes(&[(Push(1), &[]), (Pop, &[1]), (Pop, &[1])]));
    assert!(passes(&[(Add(2), &[2]), (Add(3), &[5])]) && !passes(&[(Add(2), &[2]), (Add(3), &[3])]));
    assert!(passes(&[(Enter(1, 1), &[1]), (Leave(1), &[]), (Enter(2, 1), &[1])]));
    assert!(!passes(&[(Enter(1, 1), &[1]), (Enter(2, 1), &[1])]) && !passes(&[(Draw, &[7]), (Draw, &[7])]));
}

#[test]
fn an_entry_that_expires_early_or_is_served_long_after_fails() {
    let read = |second, is_present| {
        let mut log = Log::default();
        let entry = TimedEntry { key: 1, ttl: Duration::from_secs(10) };
        log.timed_writes.push(Call { asked: entry, at: at(0), outcome: Outcome::Done((), at(1)) });
        log.timed_reads.push(Call { asked: 1, at: at(second), outcome: Outcome::Done(is_present, at(second + 1)) });
        log.calms.push(at(5)..at(100));
        check(&log).is_ok()
    };
    assert!(read(5, true) && !read(5, false) && read(9, false));
    assert!(read(15, true) && !read(17, true) && read(17, false));
}

#[test]
fn a_map_that_overfills_or_brings_back_what_it_evicted_fails() {
    use objects::Deed::*;
    assert!(deeds_pass(&[(Admit(1, 1), &[1]), (Admit(2, 1), &[]), (Remove(1), &[1]), (Admit(3, 1), &[1])]));
    assert!(!deeds_pass(&[(Admit(1, 1), &[1]), (Admit(2, 1), &[1])]) && !deeds_pass(&[(Admit(1, 1), &[])]));
    let evicts = |first: &[u64], second: &[u64]| {
        deeds_pass(&[(Push(1), &[]), (Push(2), &[]), (Push(3), &[]), (Survivors(2), first), (Survivors(2), second)])
    };
    assert!(evicts(&[1, 3], &[1, 3]) && evicts(&[2, 3], &[2, 3]));
    assert!(!evicts(&[1, 2, 3], &[1, 3]) && !evicts(&[3], &[2, 3]) && !evicts(&[1, 3], &[2, 3]));
}

#[test]
fn a_key_that_outlasts_a_clear_fails() {
    let clear = (2, Access::Clear, Outcome::Done(Saw::Nothing, at(3)));
    assert!(check(&accesses(&[set(0, 1), clear, get(4, None)])).is_ok());
    assert!(check(&accesses(&[set(0, 1), clear, get(4, Some(1))])).is_err());
}

#[test]
fn a_restore_without_a_gap_fails() {
    let mut log = Log::default();
    log.restores.push(at(2));
    log.streams.push(Stream::default());
    assert!(check(&log).is_err());
    log.streams[0].heard.push((at(3), Heard::Gap));
    assert!(check(&log).is_ok());
}

#[test]
fn an_edit_that_a_higher_version_had_not_seen_must_be_a_conflict() {
    let edit =
        |version, value, replaced| CatalogWrite { version: Some(version), ..catalog_write(0, Some(value), replaced) };
    let first = CatalogWrite { may_have_replaced: None, ..edit(0, 10, None) };
    let writes = [first, edit(1, 11, Some(10)), edit(1, 21, Some(10)), edit(2, 22, Some(21))];
    assert!(passes(&writes, &[copy(Some(22), &[11])]) && !passes(&writes, &[copy(Some(22), &[])]));
}

/// Id 0 is the stock. Id 1 is added at second 2, and id 0 is deleted at second 10.
fn inventory_passes(keeper_began: i64, second: i64, answer: inventory::Answer) -> bool {
    use inventory::{Change, Inventory, Read, Write};
    let write = |id, change, second| Write {
        ids: id..id + 1,
        change,
        called: at(second),
        lasts_from: Some(at(second + 1)),
        is_shared: true,
        is_during_a_split: false,
    };
    let read =
        Read { by: "m0".into(), keeper_began: Some(at(keeper_began)), during: at(second)..at(second + 1), answer };
    let writes = vec![write(1, Change::Add, 2), write(0, Change::Delete, 10)];
    Inventory { stock: 1, writes, reads: vec![read], ..Inventory::default() }.check().is_ok()
}

#[test]
fn a_keeper_may_be_stale_but_may_not_miss_what_was_shared_before_it_began() {
    use inventory::Answer::*;
    assert!(inventory_passes(0, 6, Absent(vec![1])) && !inventory_passes(5, 6, Absent(vec![1])));
    assert!(!inventory_passes(0, 6, Absent(vec![0])) && inventory_passes(0, 12, Absent(vec![0])));
    assert!(inventory_passes(5, 6, Size(2)) && !inventory_passes(5, 6, Size(1)));
    assert!(inventory_passes(5, 6, Scan([0, 1].into())) && !inventory_passes(5, 6, Scan([1].into())));
}

#[test]
fn a_converged_keeper_that_lacks_a_record_or_a_delete_fails() {
    let holding = |ids: &[u32]| {
        let records = ids.iter().map(|&id| (id, id.into())).collect();
        inventory_passes(0, 12, inventory::Answer::Converged { records, conflicts: [].into() })
    };
    assert!(holding(&[1]) && !holding(&[]) && !holding(&[0, 1]));
}
