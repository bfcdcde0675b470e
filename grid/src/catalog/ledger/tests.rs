//! Stories of books, which pass each other records by hand.

use filbert_protocol::Data;

use super::{index::Part, *};
use crate::{
    catalog::{conflict, record::Record},
    cluster::Purge,
    store::{Batch, MemoryStore, Row},
};

const KEY: Key = Key([1, 2]);

fn open(store: &MemoryStore, writer: u32) -> Book {
    let (store, index, watcher) = (Arc::new(store.clone()), Mutex::default(), Box::new(drop));
    let book = Book { store, index, walked: 0.into(), writer: Writer(writer), spare_key: KEY, watcher };
    book.load().unwrap();
    book
}

fn pair() -> [Book; 2] {
    [1, 2].map(|writer| open(&MemoryStore::new(), writer))
}

impl Book {
    fn change(&self, changes: impl IntoIterator<Item = Change>) -> Outcome {
        self.apply(vec![changes.into_iter().collect()]).unwrap().remove(0)
    }

    fn write(&self, id: &str, text: Option<&str>, seconds: u64) -> Record {
        self.change([Change::Write(id.into(), text.map(Data::from), Duration::from_secs(seconds))]).written.remove(0)
    }

    fn save(&self, record: &Record) -> Outcome {
        self.change([Change::Save(record.clone())])
    }

    fn learn(&self, record: &Record) -> Outcome {
        self.change([Change::Learn((record.id.clone(), record.version.clone()))])
    }

    fn read(&self, id: &str) -> Option<Record> {
        if let Held::Record(record) = self.reader().held(&[id.into()], 0).unwrap().remove(0) {
            Some(record)
        } else {
            None
        }
    }

    fn conflicts(&self) -> Vec<Option<Data>> {
        let ids = self.reader().ids(notes::CONFLICTS, "", "", 99).unwrap();
        ids.iter().map(|id| conflict::describe(self.read(id).unwrap()).unwrap().record).collect()
    }

    fn count(&self, class: Class) -> u64 {
        self.index().unwrap().count(class)
    }

    /// Whether the index is that of the other book's entries.
    fn has_the_entries_of(&self, other: &Self) -> bool {
        let key = self.index().unwrap().header.key;
        PartitionId::all().all(|partition| {
            self.index().unwrap().has(partition, &Part::make(other.reader(), key, partition).unwrap().1)
        })
    }
}

fn edit_row(store: &MemoryStore, id: &str, row: Option<Row>) {
    store.commit(&Batch { records: vec![(id.into(), row)], notes: Vec::new() }).unwrap();
}

#[test]
fn both_sides_of_a_conflict_keep_the_same_loser_and_a_resolution_outlasts_it() {
    let [ada, bea] = pair();
    bea.save(&ada.write("x", Some("base"), 1));
    let (loser, winner) = (ada.write("x", None, 2), bea.write("x", Some("edit"), 3));
    let (kept, _) = ada.save(&winner).arisen.remove(0);
    assert_eq!(bea.save(&loser).arisen[0].0, kept);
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
    ada.change([Change::Give("x".into(), "same".into(), 1)]);
    let newer = bea.change([Change::Give("x".into(), "same".into(), 2)]).written.remove(0);
    assert_eq!(ada.learn(&newer).lacking, []);
    assert_eq!(ada.store.record("x").unwrap(), Some(Row::new("same", Some(2))));
}

#[test]
fn the_cells_stay_current_through_growth_checkpoints_and_a_restart_that_walks_nothing() {
    let store = MemoryStore::new();
    let book = open(&store, 1);
    let crowd = (0..).map(|number| format!("id-{number}")).filter(|id| PartitionId::of_text(id).index() == 0).take(600);
    let ids = Vec::from_iter(crowd.chain((0..9000).map(|number| format!("other-{number}"))));
    for (turn, ids) in ids.chunks(500).chain(ids.chunks(500)).enumerate() {
        book.change(
            ids.iter().map(|id| Change::Write(id.as_str().into(), (turn % 3 > 0).then(|| "x".into()), Duration::ZERO)),
        );
    }
    let restarted = open(&store, 2);
    assert_eq!(restarted.walked.load(SeqCst), 0);
    assert!(!restarted.index().unwrap().sketch(0.try_into().unwrap()).is_crowded());
    assert_eq!(restarted.count(Class::Record) + restarted.count(Class::Tombstone), 9600);
    assert!(book.has_the_entries_of(&book) && restarted.has_the_entries_of(&book));

    restarted.enrol(Charter { key: Key([3, 4]), purge: Purge::default() }).unwrap();
    assert!(open(&store, 3).has_the_entries_of(&book));
}

#[test]
fn any_note_may_be_damaged_and_the_store_still_heals() {
    let record = pair()[0].write("x", Some("sound"), 1);
    for key in [notes::HEADER.into(), notes::journal_key(0), notes::entry_key("x")] {
        let store = MemoryStore::new();
        open(&store, 1).save(&record);
        let mut note = store.note(&key).unwrap().unwrap();
        *note.last_mut().unwrap() ^= 1;
        store.commit(&Batch { records: Vec::new(), notes: vec![(key, Some(note))] }).unwrap();

        let book = open(&store, 1);
        book.change([Change::Examine("x".into())]);
        assert!(book.has_the_entries_of(&book));
        if !book.learn(&record).lacking.is_empty() {
            book.save(&record);
        }
        assert_eq!(
            (book.read("x"), book.count(Class::Record), book.count(Class::Damaged)),
            (Some(record.clone()), 1, 0)
        );
    }
}

#[test]
fn a_row_that_fails_its_hash_is_missing_until_it_is_healed() {
    for rot in [Some(Row::new("rotted", None)), None] {
        let (store, other) = (MemoryStore::new(), MemoryStore::new());
        let (book, older) = (open(&store, 1), open(&other, 2).write("x", Some("older"), 1));
        book.save(&older);
        let record = book.write("x", Some("sound"), 2);
        edit_row(&store, "x", rot);
        assert_eq!(book.change([Change::Examine("x".into())]).damaged.len(), 1);
        assert_eq!(book.index().unwrap().sketch(PartitionId::of_text("x")).len(), 0);
        book.save(&older);
        assert_eq!((book.read("x"), book.learn(&record).lacking.len()), (None, 1));
        book.save(&record);
        assert_eq!((book.read("x"), book.count(Class::Damaged)), (Some(record), 0));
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
    assert_eq!((outcome.arisen.len(), outcome.damaged.len()), (1, 0));
    bea.save(&ada.read("json").unwrap());
    assert_eq!((bea.store.record("json").unwrap(), bea.conflicts()), (Some(Row::new("[]", Some(4))), vec![]));
}

#[test]
fn a_store_that_missed_a_purge_offers_only_what_is_newer_or_still_known() {
    let [stale, _] = pair();
    let known = stale.write("known", Some("kept"), 1);
    stale.write("purged", Some("deleted since"), 1);
    stale.write("new", Some("written since"), 9);
    stale.enrol(Charter { key: KEY, purge: Purge { number: 1, horizon: 5_000_000 } }).unwrap();
    assert_eq!((stale.count(Class::Record), stale.count(Class::Suspect)), (1, 2));
    assert_eq!(stale.learn(&known).lacking, []);
    stale.change(["known", "purged"].map(|id| Change::Quarantine(id.into())));
    assert_eq!((stale.read("known"), stale.read("purged")), (Some(known), None));
    assert_eq!(stale.conflicts(), [Some("deleted since".into())]);
}

#[test]
fn a_store_of_another_format_is_refused() {
    let store = MemoryStore::new();
    let book = open(&store, 1);
    store.commit(&Batch { records: Vec::new(), notes: vec![(notes::HEADER.into(), Some(vec![2, 0, 0, 0]))] }).unwrap();
    book.distrust();
    assert_eq!(book.load().unwrap_err().to_string(), "the store has format 2, and this build reads 1");
}
