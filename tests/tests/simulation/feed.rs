//! The change feed, through restarts, restores, purges and a log that is cut short.

use anyhow::Result;
use filbert::ErrorKind;
use filbert_tests::sim::World;

use crate::{
    keepers::{converged, cut_off, fill, keepers, on, put, remove, stop},
    seconds,
};

#[derive(Default)]
struct Reader {
    cursor: Option<String>,
}

impl Reader {
    /// The changes since the last call, sorted, with a `!` for each conflict.
    fn read(&mut self, world: &mut World, member: usize) -> Result<Vec<String>> {
        let since = self.cursor.clone();
        let (mut lines, cursor) = on(world, member, async move |catalog| {
            let (mut changes, mut lines) = (catalog.changes(since.as_deref()), Vec::new());
            while changes.has_more() {
                for it in changes.page(300, seconds(0)).await? {
                    let record = it.current.record.unwrap_or("-".into());
                    lines.push(format!("{}={record:.8}{}", it.current.id, "!".repeat(it.conflicts as usize)));
                }
            }
            Ok((lines, changes.cursor().map(String::from)))
        })?;
        self.cursor = cursor;
        lines.sort();
        Ok(lines)
    }

    fn is_refused(&mut self, world: &mut World, member: usize) -> bool {
        let is_refusal =
            |error: anyhow::Error| error.downcast::<filbert::Error>().unwrap().kind() == ErrorKind::Overwritten;
        self.read(world, member).is_err_and(is_refusal)
    }
}

#[test]
fn a_cursor_outlives_a_crash_and_gives_deletes_heals_and_conflicts() -> Result<()> {
    let (mut world, mut reader) = (keepers(1, 3)?, Reader::default());
    assert_eq!(reader.read(&mut world, 2)?, [""; 0], "the catalog does not exist yet");
    ["both", "deleted", "same"].into_iter().try_for_each(|id| put(&mut world, 0, id, "base"))?;
    converged(&mut world)?;
    assert_eq!(reader.read(&mut world, 2)?, ["both=base", "deleted=base", "same=base"]);

    cut_off(&mut world, 2)?;
    put(&mut world, 0, "both", "first")?;
    put(&mut world, 2, "both", "second")?;
    assert_eq!(reader.read(&mut world, 2)?, ["both=second"]);
    world.crash(2);
    remove(&mut world, 0, "deleted")?;
    ["one", "two"].into_iter().try_for_each(|text| put(&mut world, 0, "new", text))?;
    world.heal();
    world.start(2);
    converged(&mut world)?;
    assert_eq!(reader.read(&mut world, 2)?, ["both=second!", "deleted=-", "new=two"]);
    assert_eq!(reader.read(&mut world, 2)?, [""; 0]);
    assert!(reader.is_refused(&mut world, 1));
    Ok(())
}

#[test]
fn a_cursor_from_after_a_directorys_backup_is_refused_once_that_is_restored() -> Result<()> {
    let (mut world, mut reader) = (keepers(2, 1)?, Reader::default());
    put(&mut world, 0, "a", "old")?;
    stop(&mut world, 0)?;
    let restore = world.back_up(0);
    world.start(0);
    put(&mut world, 0, "b", "lost")?;
    assert_eq!(reader.read(&mut world, 0)?, ["a=old", "b=lost"]);
    stop(&mut world, 0)?;
    restore(&mut world);
    world.start(0);
    ["c", "d"].into_iter().try_for_each(|id| put(&mut world, 0, id, "new"))?;
    assert!(reader.is_refused(&mut world, 0));
    Ok(())
}

#[test]
fn a_reader_that_is_behind_the_log_skips_nothing_and_is_refused_only_after_a_purge() -> Result<()> {
    let (mut world, mut early, mut late) = (keepers(3, 1)?, Reader::default(), Reader::default());
    world.configure(0, &[("history.max-bytes", "1kB")])?;
    ["gone", "kept"].into_iter().try_for_each(|id| put(&mut world, 0, id, "base"))?;
    early.read(&mut world, 0)?;
    late.read(&mut world, 0)?;
    remove(&mut world, 0, "gone")?;
    ['a', 'b', 'c'].into_iter().try_for_each(|text| fill(&mut world, 0, 0..2000, text, 300))?;
    world.run_for(seconds(1))?;
    let mut lines = early.read(&mut world, 0)?;
    lines.dedup();
    assert_eq!((lines.len(), lines.pop().as_deref()), (2001, Some("gone=-")));
    assert!(lines.iter().all(|line| line.ends_with("=cccccccc")));

    on(&mut world, 0, async |catalog| catalog.purge().await)?;
    ['d', 'e'].into_iter().try_for_each(|text| fill(&mut world, 0, 0..2000, text, 300))?;
    assert!(late.is_refused(&mut world, 0));
    Ok(())
}

#[test]
fn a_reader_of_a_catalog_that_is_dropped_is_told() -> Result<()> {
    let (mut world, mut reader) = (keepers(4, 3)?, Reader::default());
    put(&mut world, 1, "a", "old")?;
    reader.read(&mut world, 1)?;
    on(&mut world, 0, async |catalog| catalog.drop_catalog().await)?;
    converged(&mut world)?;
    assert!(reader.is_refused(&mut world, 1));
    Ok(())
}
