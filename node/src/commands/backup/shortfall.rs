//! Whether a new backup lacks data that an older one has, and that nobody meant to remove.
//!
//! Data shrinks in the ordinary way too, so how much may be gone depends on what the cluster has been through.

use std::collections::BTreeMap;

use anyhow::Result;
use filbert_protocol::{Kind, Structure};

use super::file::{History, Label, Reader};
use crate::ui::output::counted;

/// How many items each structure has. A catalog's deleted ids count too.
type Census = BTreeMap<Structure, u64>;

/// What has become of the cluster since the older backup.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Since {
    Nothing,
    /// What persists came back. An older file of format 1, which does not say, counts as this too.
    Restart,
    Loss,
}

/// Why `new` should not replace `old`, if it should not. `now` is the cluster's history after `new` was taken.
pub(super) fn find(old: &mut Reader, new: &mut Reader, now: &History) -> Result<Option<String>> {
    let start = old.offset;
    let since = match old.next() {
        Ok((Label::Origin(origin), _)) => Since::between(&origin.history, now),
        _ => Since::Restart,
    };
    old.seek(start)?;
    // In the usual case it only matters whether each has anything, so little is read.
    let is_enough = |census: &Census| since == Since::Nothing && !census.is_empty();
    let (mut before, mut after) = (Census::new(), Census::new());
    count(new, &mut after, is_enough)?;
    // A damaged file cannot be restored, but what comes before the damage shows what the cluster had.
    let _ = count(old, &mut before, is_enough);
    Ok(compare(&before, &after, since))
}

impl Since {
    fn between(then: &History, now: &History) -> Self {
        if then.cluster != now.cluster || then.losses != now.losses {
            Self::Loss
        } else if then.restarts != now.restarts {
            Self::Restart
        } else {
            Self::Nothing
        }
    }
}

fn count(file: &mut Reader, census: &mut Census, is_enough: impl Fn(&Census) -> bool) -> Result<()> {
    while !is_enough(census) {
        match file.next()? {
            (Label::Partition { .. }, page) => {
                for (structure, items) in filbert::items_in_page(&page)? {
                    *census.entry(structure).or_default() += items;
                }
            }
            (Label::Catalog { name }, page) => {
                *census.entry(Structure { kind: Kind::Catalog, name }).or_default() += filbert::ids_in_page(&page)?;
            }
            (Label::Origin(_) | Label::Definition, _) => {}
            (Label::End, _) => break,
        }
    }
    Ok(())
}

fn compare(before: &Census, after: &Census, since: Since) -> Option<String> {
    if after.is_empty() && !before.is_empty() {
        return Some("the cluster is empty, and the file that is there has data".into());
    }
    let (event, least): (_, fn(u64) -> u64) = match since {
        Since::Nothing => return None,
        Since::Restart => ("may have been restarted", |had| had.div_ceil(2)),
        Since::Loss => ("has lost partitions or is a new one", |had| had),
    };
    // A queue is meant to run empty.
    before.iter().filter(|(structure, _)| structure.kind != Kind::Queue).find_map(|(structure, &had)| {
        let has = after.get(structure).copied().unwrap_or(0);
        let change = match has {
            0 => "is gone".into(),
            _ => format!("has gone from {} to {has}", counted(had, "item")),
        };
        (has < least(had)).then(|| format!("since the last backup the cluster {event}, and {structure} {change}"))
    })
}

#[test]
fn the_more_a_cluster_has_been_through_the_less_may_be_missing() {
    let census = |carts: u64, jobs: u64, users: u64| {
        let all = [(Kind::Map, "carts", carts), (Kind::Queue, "jobs", jobs), (Kind::Set, "users", users)];
        let present = all.into_iter().filter(|&(.., items)| items > 0);
        Census::from_iter(present.map(|(kind, name, items)| (Structure { kind, name: name.into() }, items)))
    };
    let is_refused = |after: Census| {
        [Since::Nothing, Since::Restart, Since::Loss].map(|since| compare(&census(90, 9, 1), &after, since).is_some())
    };
    assert_eq!(is_refused(census(90, 0, 5)), [false, false, false]);
    assert_eq!(is_refused(census(60, 9, 1)), [false, false, true]);
    assert_eq!(is_refused(census(3, 9, 1)), [false, true, true]);
    assert_eq!(is_refused(census(900, 9, 0)), [false, true, true]);
    assert_eq!(is_refused(census(0, 0, 0)), [true, true, true]);
    assert_eq!(compare(&Census::new(), &Census::new(), Since::Loss), None);
}
