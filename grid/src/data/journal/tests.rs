use std::{collections::BTreeMap, fs, path::Path};

use filbert_io::{Directory, Seams};
use proptest::prelude::*;

use super::*;

/// Each partition's records, with `None` for a gap.
#[derive(Debug, Default, PartialEq)]
struct Heard(BTreeMap<u16, Vec<Option<String>>>);

impl Replay for Heard {
    fn record(&mut self, partition: PartitionId, bytes: &[u8]) -> Result<(), codec::Malformed> {
        self.0.entry(partition.into()).or_default().push(Some(codec::decode(bytes)?));
        Ok(())
    }

    fn gap(&mut self, partition: PartitionId) {
        self.0.entry(partition.into()).or_default().push(None);
    }
}

impl Heard {
    fn of(&self, partition: u16) -> String {
        let records = self.0.get(&partition).into_iter().flatten();
        Vec::from_iter(records.map(|record| record.as_deref().unwrap_or("?"))).join(" ")
    }
}

/// Opens the journal, writes each batch to partitions 1 and 2, and returns what was there before.
fn session(path: &Path, batches: &[&str]) -> io::Result<Heard> {
    session_after(path, &mut None, batches)
}

fn session_after(path: &Path, extent: &mut Option<Extent>, batches: &[&str]) -> io::Result<Heard> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let (host, directory) = (Host::new(Seams::default())?, Arc::new(Directory::lock(path)?));
        let (journal, heard) = Journal::open(&host, directory.clone(), *extent, 256, Heard::default()).await?;
        for &batch in batches {
            match batch {
                "roll" => journal.roll().await?,
                "remove" => journal.remove_older().await?,
                _ => {
                    [1, 2]
                        .into_iter()
                        .for_each(|at: u16| _ = journal.append(at.try_into().unwrap(), &format!("{batch}{at}")));
                    *extent = journal.flush().await?.extent;
                }
            }
        }
        assert_eq!(journal.backlog(), 0);
        filbert_io::Disk::release(&*directory);
        Ok(heard.unwrap_or_default())
    })
}

fn written(batches: &[&str]) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    session(directory.path(), batches).unwrap();
    directory
}

fn edit(directory: &tempfile::TempDir, change: impl FnOnce(&mut Vec<u8>)) {
    let path = directory.path().join("journal-1");
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn place(bytes: &[u8], text: &str) -> usize {
    memchr::memmem::find(bytes, text.as_bytes()).unwrap()
}

fn read(directory: &tempfile::TempDir) -> [String; 3] {
    let heard = session(directory.path(), &[]).unwrap();
    [1, 2, 3].map(|partition| heard.of(partition))
}

#[test]
fn a_torn_batch_goes_whole_and_the_next_takes_its_place() {
    let directory = written(&["ash", "elm"]);
    edit(&directory, |bytes| bytes.truncate(place(bytes, "elm2")));
    assert_eq!(read(&directory), ["ash1", "ash2", ""]);
    session(directory.path(), &["oak"]).unwrap();
    assert_eq!(read(&directory), ["ash1 oak1", "ash2 oak2", ""]);
}

#[test]
fn damage_to_a_record_is_its_partitions_alone_and_damage_to_a_table_is_everyones() {
    let directory = written(&["ash", "elm", "oak"]);
    edit(&directory, |bytes| {
        let at = place(bytes, "elm2");
        bytes[at] ^= 1;
    });
    assert_eq!(read(&directory), ["ash1 elm1 oak1", "ash2 ? oak2", ""]);
    edit(&directory, |bytes| bytes[segment::Header::BYTES + 9] ^= 1);
    assert_eq!(read(&directory), ["? elm1 oak1", "? ? oak2", "?"]);
}

#[test]
fn what_an_older_segment_lacks_is_a_gap() {
    let directory = written(&["ash", "elm", "roll", "oak"]);
    assert_eq!(read(&directory), ["ash1 elm1 oak1", "ash2 elm2 oak2", ""]);
    edit(&directory, |bytes| bytes.truncate(place(bytes, "ash2") + 4));
    assert_eq!(read(&directory), ["ash1 ? oak1", "ash2 ? oak2", "?"]);
    session(directory.path(), &["roll", "yew", "remove"]).unwrap();
    assert_eq!(read(&directory), ["? oak1 yew1", "? oak2 yew2", "?"]);
}

#[test]
fn a_journal_that_has_lost_its_end_or_its_files_has_a_gap_for_good() {
    for is_removed in [false, true] {
        let (directory, mut extent) = (tempfile::tempdir().unwrap(), None);
        session_after(directory.path(), &mut extent, &["ash", "elm", "oak"]).unwrap();
        let foreign = session_after(written(&["yew"]).path(), &mut extent.clone(), &[]).unwrap_err();
        assert_eq!(foreign.to_string(), "journal-1 is another member's");
        edit(&directory, |bytes| bytes.truncate(place(bytes, "elm1")));
        if is_removed {
            fs::remove_file(directory.path().join("journal-1")).unwrap();
        }
        let kept = if is_removed { "?" } else { "ash1 ?" };
        assert_eq!(session_after(directory.path(), &mut extent, &["yew"]).unwrap().of(1), kept);
        let later = session_after(directory.path(), &mut extent, &[]).unwrap().of(1);
        assert_eq!(later.replace("? ?", "?"), format!("{kept} yew1"));
    }
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let directory = written(&["ash"]);
    edit(&directory, |bytes| bytes[4] = 3);
    let before = fs::read(directory.path().join("journal-1")).unwrap();
    let error = session(directory.path(), &["elm"]).unwrap_err().to_string();
    assert!(error.starts_with("journal-1: it has format 3"), "{error}");
    assert_eq!(fs::read(directory.path().join("journal-1")).unwrap(), before);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn no_record_before_the_last_batch_goes_missing_without_a_gap(at: prop::sample::Index, flip in 1..=255_u8) {
        let directory = written(&["ash", "elm", "oak"]);
        edit(&directory, |bytes| {
            let (format, end) = (4..8, place(bytes, "elm2") + 4);
            bytes[Some(at.index(end)).filter(|at| !format.contains(at)).unwrap_or(0)] ^= flip;
        });
        let [first, second, _] = read(&directory);
        prop_assert!(first == "ash1 elm1 oak1" || first.contains('?'), "{}", first);
        prop_assert!(second == "ash2 elm2 oak2" || second.contains('?'), "{}", second);
        prop_assert!(first.contains('?') || second.contains('?'));
    }
}
