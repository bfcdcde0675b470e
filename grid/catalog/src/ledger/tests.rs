//! Stories of ledgers, which pass each other records by hand.

use filbert_protocol::Data;

use super::{index::PartitionIndex, *};
use crate::{
    conflict,
    metadata::Purge,
    record::{Record, StampedId},
    store::{Batch, LocalStore, MemoryStore, Row},
};

const KEY: Key = Key([1, 2]);

fn open(store: &MemoryStore, writer_id: u32) -> BlockingLedger {
    let (store, index, watcher) = (Arc::new(store.clone()), Mutex::default(), Box::new(drop));
    let (writer, fresh) = (Mutex::new(Writer(writer_id)), Header::new(KEY, 1));
    let wall = Box::new(|| Duration::from_secs(100));
    let ledger = BlockingLedger {
        store,
        is_user_store: true,
        index,
        walked: 0.into(),
        writer,
        site: None,
        fresh,
        watcher,
        wall,
        random: Box::new(move || writer_id.into()),
        retention: Box::new(|| crate::context::Retention { age: Duration::from_secs(1000), bytes: 1 << 20 }),
        untold: 0.into(),
        log_note: Mutex::default(),
    };
    ledger.load().unwrap();
    ledger
}

fn pair() -> [BlockingLedger; 2] {
    [1, 2].map(|writer| open(&MemoryStore::new(), writer))
}

impl BlockingLedger {
    fn change(&self, changes: impl IntoIterator<Item = Change>) -> Outcome {
        self.apply(vec![changes.into_iter().collect()]).unwrap().remove(0)
    }

    fn write(&self, id: &str, text: Option<&str>, seconds: u64) -> Record {
        self.change([Change::Write { id: id.into(), body: text.map(Data::from), wall: Duration::from_secs(seconds) }])
            .written
            .remove(0)
    }

    fn give(&self, id: &str, text: &str, own: i64) -> Outcome {
        self.change([Change::Versioned { id: id.into(), body: text.into(), own }])
    }

    fn save(&self, record: &Record) -> Outcome {
        self.change([Change::Save(record.clone())])
    }

    fn learn(&self, record: &Record) -> Outcome {
        self.change([Change::Learn(record.listing())])
    }

    fn read(&self, id: &str) -> Option<Record> {
        self.reader().records(&[id.into()], 0).unwrap().remove(0).found()
    }

    fn conflicts(&self) -> Vec<Option<Data>> {
        let ids = self.reader().ids(notes::CONFLICTS, "", "", 99).unwrap();
        ids.iter().map(|id| conflict::describe(self.read(id).unwrap(), None).unwrap().record).collect()
    }

    fn count(&self, class: Class) -> u64 {
        self.index().unwrap().count(class)
    }

    /// Whether the index is that of the other ledger's entries.
    fn has_the_entries_of(&self, other: &Self) -> bool {
        let key = self.index().unwrap().header.key;
        PartitionId::all().all(|partition| {
            self.index().unwrap().has(partition, &PartitionIndex::make(other.reader(), key, partition).unwrap().1)
        })
    }
}

fn edit_row(store: &MemoryStore, id: &str, row: Option<Row>) {
    store.commit(&Batch { records: vec![(id.into(), row)], ..Batch::default() }).unwrap();
}

#[test]
fn both_sides_of_a_conflict_keep_the_same_loser_and_a_resolution_outlasts_it() {
    let [ada, bea] = pair();
    bea.save(&ada.write("x", Some("base"), 1));
    let (loser, winner) = (ada.write("x", None, 2), bea.write("x", Some("edit"), 3));
    let kept = ada.save(&winner).to_offer.remove(0).id;
    assert_eq!(bea.save(&loser).to_offer[0].id, kept);
    assert_eq!((ada.read("x"), ada.conflicts()), (Some(winner), vec![None]));
    assert!(ada.has_the_entries_of(&bea));

    let resolve = || Change::Resolve { conflict: kept.clone(), restore: true, wall: Duration::ZERO };
    bea.change([resolve()]).written.iter().for_each(|record| drop(ada.save(record)));
    ada.save(&loser);
    assert_eq!((ada.read("x").unwrap().body, ada.conflicts()), (None, vec![]));
    assert_eq!(ada.change([resolve()]).declined, 1);
}

#[test]
fn equal_content_and_deletes_need_no_record() {
    let [ada, bea] = pair();
    let (ours, theirs) = (ada.write("x", Some("same"), 1), bea.write("x", Some("same"), 2));
    ada.write("y", Some("old"), 1);
    bea.save(&ada.read("y").unwrap());
    for outcome in [ada.learn(&theirs), bea.learn(&ours), ada.learn(&bea.write("y", None, 2))] {
        assert_eq!(outcome.lacking, []);
    }
    assert!(ada.has_the_entries_of(&bea) && ada.conflicts().is_empty());
    assert_eq!(ada.learn(&bea.write("x", Some("other"), 3)).lacking.len(), 1);
}

#[test]
fn a_higher_own_version_of_equal_content_reaches_the_row() {
    let [ada, bea] = pair();
    ada.change([Change::Versioned { id: "x".into(), body: "same".into(), own: 1 }]);
    let newer = bea.change([Change::Versioned { id: "x".into(), body: "same".into(), own: 2 }]).written.remove(0);
    assert_eq!(ada.learn(&newer).lacking, []);
    assert_eq!(ada.store.record("x").unwrap(), Some(Row::new("same", Some(2))));
}

#[test]
fn the_cells_stay_current_through_growth_checkpoints_and_a_restart_that_walks_nothing() {
    let store = MemoryStore::new();
    let ledger = open(&store, 1);
    let crowd = (0..).map(|number| format!("id-{number}")).filter(|id| PartitionId::of_text(id).index() == 0).take(600);
    let ids = Vec::from_iter(crowd.chain((0..9000).map(|number| format!("other-{number}"))));
    for (turn, ids) in ids.chunks(500).chain(ids.chunks(500)).enumerate() {
        ledger.change(ids.iter().map(|id| Change::Write {
            id: id.as_str().into(),
            body: (turn % 3 > 0).then(|| "x".into()),
            wall: Duration::ZERO,
        }));
    }
    let restarted = open(&store, 2);
    assert_eq!(restarted.walked.load(SeqCst), 0);
    assert!(!restarted.index().unwrap().sketch(0.try_into().unwrap()).is_crowded());
    assert_eq!(restarted.count(Class::Record) + restarted.count(Class::Tombstone), 9600);
    assert!(ledger.has_the_entries_of(&ledger) && restarted.has_the_entries_of(&ledger));

    restarted
        .conform_to(Metadata {
            key: Key([3, 4]),
            last_purge: Purge::default(),
            last_drop: crate::Dropped::NEVER,
            is_provisional: false,
        })
        .unwrap();
    assert!(open(&store, 3).has_the_entries_of(&ledger));
}

#[test]
fn any_note_may_be_damaged_and_the_store_still_heals() {
    let record = pair()[0].write("x", Some("sound"), 1);
    for key in [notes::HEADER.into(), notes::journal_key(0), notes::entry_key("x")] {
        let store = MemoryStore::new();
        open(&store, 1).save(&record);
        let mut note = store.note(&key).unwrap().unwrap();
        *note.last_mut().unwrap() ^= 1;
        store.commit(&Batch::of_notes(vec![(key, Some(note))])).unwrap();

        let ledger = open(&store, 1);
        ledger.change([Change::Examine("x".into())]);
        assert!(ledger.has_the_entries_of(&ledger));
        if !ledger.learn(&record).lacking.is_empty() {
            ledger.save(&record);
        }
        assert_eq!(
            (ledger.read("x"), ledger.count(Class::Record), ledger.count(Class::Damaged)),
            (Some(record.clone()), 1, 0)
        );
    }
}

#[test]
fn a_row_that_fails_its_hash_is_missing_until_it_is_healed() {
    for rot in [Some(Row::new("rotted", None)), None] {
        let (store, other) = (MemoryStore::new(), MemoryStore::new());
        let (ledger, older) = (open(&store, 1), open(&other, 2).write("x", Some("older"), 1));
        ledger.save(&older);
        let record = ledger.write("x", Some("sound"), 2);
        edit_row(&store, "x", rot);
        assert_eq!(ledger.change([Change::Examine("x".into())]).damaged.len(), 1);
        assert_eq!(ledger.index().unwrap().sketch(PartitionId::of_text("x")).len(), 0);
        assert!(
            matches!(ledger.reader().page("", 9, 99).unwrap().items[..], [ReadResult::Damaged(_)]),
            "a listing meets it"
        );
        ledger.save(&older);
        assert_eq!((ledger.read("x"), ledger.learn(&record).lacking.len()), (None, 1));
        ledger.save(&record);
        assert_eq!((ledger.read("x"), ledger.count(Class::Damaged)), (Some(record), 0));
    }
}

#[test]
fn rows_that_were_there_are_adopted_alike_everywhere_and_so_is_a_raised_version() {
    let stores = [MemoryStore::new(), MemoryStore::new()];
    for store in &stores {
        edit_row(store, "json", Some(Row::new("{}", Some(3))));
        edit_row(store, "text", Some(Row::new("plain", None)));
    }
    let [ada, bea] = [open(&stores[0], 1), open(&stores[1], 2)];
    assert!(ada.count(Class::Record) == 2 && ada.has_the_entries_of(&bea));
    assert_eq!(ada.read("text").unwrap().body, Some("plain".into()));

    edit_row(&stores[0], "json", Some(Row::new("[]", Some(4))));
    let outcome = ada.change([Change::Examine("json".into())]);
    assert_eq!((outcome.to_offer.len(), outcome.damaged.len()), (1, 0));
    bea.save(&ada.read("json").unwrap());
    assert_eq!((bea.store.record("json").unwrap(), bea.conflicts()), (Some(Row::new("[]", Some(4))), vec![]));
}

#[test]
fn a_store_that_missed_a_purge_offers_only_what_is_newer_or_still_known() {
    for key in [KEY, Key([3, 4])] {
        let [stale, current] = pair();
        let known = stale.write("known", Some("kept"), 1);
        stale.write("purged", Some("deleted since"), 1);
        stale.write("new", Some("written since"), 9);
        stale.give("made anew", "deleted too", 5);
        stale
            .conform_to(Metadata {
                key,
                last_purge: Purge { number: 2, horizon: 5_000_000 },
                last_drop: crate::Dropped::NEVER,
                is_provisional: false,
            })
            .unwrap();
        assert_eq!((stale.count(Class::Record), stale.count(Class::Suspect)), (1, 3));
        assert_eq!(stale.learn(&known).lacking, []);
        assert_eq!(stale.learn(&current.give("made anew", "anew", 1).written[0]).lacking.len(), 1);
        stale.change(["known", "purged"].map(|id| Change::Quarantine(id.into())));
        assert_eq!((stale.read("known"), stale.read("purged"), stale.read("made anew")), (Some(known), None, None));
        assert_eq!(stale.conflicts(), [Some("deleted too".into()), Some("deleted since".into())]);
    }
}

#[test]
fn a_store_first_used_after_a_purge_has_missed_none() {
    let [newcomer, _] = pair();
    newcomer.give("x", "imported", 5);
    newcomer
        .conform_to(Metadata {
            key: Key([3, 4]),
            last_purge: Purge { number: 1, horizon: 1 },
            last_drop: crate::Dropped::NEVER,
            is_provisional: false,
        })
        .unwrap();
    assert_eq!(newcomer.count(Class::Record), 1);
}

#[test]
fn a_store_is_whole_if_it_began_the_catalog_and_otherwise_remembers_that_it_is_not() {
    let fill = |store: &MemoryStore| open(store, 9).index().unwrap().header.fill;
    let metadata = |key, number| Metadata {
        key,
        last_purge: Purge { number, horizon: 1 },
        last_drop: crate::Dropped::NEVER,
        is_provisional: false,
    };
    let (founder, joiner) = (MemoryStore::new(), MemoryStore::new());
    open(&joiner, 2).write("x", Some("written alone"), 1);
    assert_eq!([fill(&founder), fill(&joiner)], [Fill::New; 2]);

    open(&founder, 1).conform_to(metadata(KEY, 0)).unwrap();
    open(&joiner, 2).conform_to(metadata(Key([3, 4]), 0)).unwrap();
    open(&joiner, 2).conform_to(metadata(Key([3, 4]), 0)).unwrap();
    assert_eq!([fill(&founder), fill(&joiner)], [Fill::Whole, Fill::Filling]);

    open(&joiner, 2).become_whole().unwrap();
    // Its clock says that it was born after this purge, but it was in the cluster before.
    open(&founder, 1).conform_to(metadata(KEY, 1)).unwrap();
    assert_eq!([fill(&founder), fill(&joiner)], [Fill::Filling, Fill::Whole]);
}

#[test]
fn a_purged_delete_that_comes_back_beats_no_later_write() {
    let [stale, current] = pair();
    stale.give("x", "imported", 5);
    ["x", "y", "z"].into_iter().for_each(|id| drop(stale.write(id, None, 50)));
    stale
        .conform_to(Metadata {
            key: KEY,
            last_purge: Purge { number: 2, horizon: 50_000_000 },
            last_drop: crate::Dropped::NEVER,
            is_provisional: false,
        })
        .unwrap();
    let later = [current.give("x", "imported", 5).written.remove(0), current.write("y", Some("slow clock"), 9)];
    later.iter().for_each(|record| drop(stale.save(record)));
    stale.change([Change::Quarantine("z".into())]);
    assert_eq!([stale.read("x"), stale.read("y")], later.map(Some));
    assert_eq!((stale.read("z"), stale.conflicts()), (None, vec![None, None]));
}

#[test]
fn an_import_leaves_an_unchanged_record_alone() {
    let [ada, _] = pair();
    let held = ada.write("x", Some("file"), 1);
    let import = |text: &str| {
        ada.change([Change::Import { id: "x".into(), body: text.into(), wall: Duration::from_secs(9) }]).unchanged
    };
    assert_eq!((import("file"), ada.read("x")), (1, Some(held)));
    assert_eq!((import("newer"), ada.read("x").unwrap().body), (0, Some("newer".into())));
}

#[test]
fn an_equal_version_conflicts_once_and_then_undoes_nothing() {
    let [ada, bea] = pair();
    let first = ada.give("x", "first", 5).written.remove(0);
    bea.save(&first);
    let second = ada.give("x", "second", 5);
    assert_eq!((ada.conflicts(), second.to_offer.len()), (vec![Some("first".into())], 1));
    ada.write("x", None, 1);
    assert_eq!([ada.give("x", "first", 5).declined, ada.give("x", "second", 5).declined], [1, 1]);

    let rivals = [ada.give("y", "ours", 5).written.remove(0), bea.give("y", "theirs", 5).written.remove(0)];
    ada.save(&rivals[1]);
    assert_eq!(ada.give("y", "ours", 5).declined + ada.give("y", "theirs", 5).declined, 1);
}

#[test]
fn content_that_was_dismissed_once_is_kept_when_it_loses_again() {
    let [ada, bea] = pair();
    let winner = bea.write("x", Some("winner"), 9);
    ada.write("x", Some("loser"), 1);
    let conflict = ada.save(&winner).to_offer.remove(0).id;
    ada.change([Change::Resolve { conflict, restore: false, wall: Duration::from_secs(99) }]);
    ada.save(&pair()[0].write("x", Some("loser"), 2));
    assert_eq!(ada.conflicts(), [Some("loser".into())]);
}

#[test]
fn a_row_that_its_owner_added_is_a_write_whatever_meets_it_first() {
    let store = MemoryStore::new();
    let (ledger, other) = (open(&store, 1), open(&MemoryStore::new(), 2));
    let tombstone = ledger.write("deleted", None, 1);
    ["added", "deleted"].into_iter().for_each(|id| edit_row(&store, id, Some(Row::new("by hand", None))));
    assert!(matches!(ledger.reader().records(&["added".into()], 0).unwrap()[..], [ReadResult::Mismatch(_)]));
    ledger.save(&other.write("added", Some("by a peer"), 1));
    ledger.change([Change::Purge(StampedId::from(tombstone.listing()))]);
    assert_eq!(
        (ledger.read("deleted").unwrap().body, ledger.conflicts()),
        (Some("by hand".into()), vec![Some("by hand".into())])
    );
}

proptest::proptest! {
    /// Conflicts are not passed on here, so each keeper must keep for itself what it loses.
    #[test]
    fn each_keeper_keeps_what_it_held_unless_a_true_descendant_replaces_it(
        steps in proptest::collection::vec((0..3_usize, 0..5_usize, 0..9_u64), 1..40),
    ) {
        let ledgers = [1, 2, 3].map(|writer| open(&MemoryStore::new(), writer));
        let (mut parents, held) = (std::collections::BTreeMap::new(), |ledger: &BlockingLedger| ledger.read("x").and_then(|record| record.body));
        for (step, (keeper, source, seconds)) in steps.into_iter().enumerate() {
            let (ledger, before) = (&ledgers[keeper], held(&ledgers[keeper]));
            match ledgers.get(source) {
                Some(source) => source.read("x").iter().for_each(|record| drop(ledger.save(record))),
                None => drop(parents.insert(ledger.write("x", Some(&step.to_string()), seconds).body, before.clone())),
            }
            let mut line = std::iter::successors(Some(held(ledger)), |child| parents.get(child).cloned());
            let descends = before.is_none() || line.any(|ancestor| ancestor == before);
            proptest::prop_assert!(descends || ledger.conflicts().contains(&before), "step {step} lost {before:?}");
        }
    }
}

#[test]
fn a_store_of_another_format_is_refused() {
    let store = MemoryStore::new();
    let ledger = open(&store, 1);
    store.commit(&Batch::of_notes(vec![(notes::HEADER.into(), Some(vec![3, 0, 0, 0]))])).unwrap();
    ledger.unload();
    assert_eq!(ledger.load().unwrap_err().to_string(), "the store has format 3, and this build reads up to 2");
}
