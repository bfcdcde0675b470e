//! Whether a new backup lacks data that an older one has, and that nobody meant to remove.
//!
//! Data shrinks in the ordinary way too, so how much may be gone depends on what the cluster has been through.

use std::collections::BTreeMap;

use anyhow::Result;
use filbert_protocol::{Kind, Structure};

use super::file::{Frame, History, Label, Reader};
use crate::ui::output::counted;

/// How many items each structure has. A catalog's deleted ids count too.
type ItemCounts = BTreeMap<Structure, u64>;

/// What has become of the cluster since the older backup.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Since {
    Nothing,
    /// The cluster restarted, and only what persists came back. A file that has no history counts as this.
    Restart,
    Loss,
}

/// Why `new` should not replace `old`, if it should not. `now` is the cluster's history after `new` was taken.
pub(super) fn find(old: &mut Reader, new: &mut Reader, now: &History) -> Result<Option<String>> {
    let start = old.offset;
    let first = old.next();
    let has_only_catalogs = |first: &Frame| first.label == Label::CatalogsOnly;
    if has_only_catalogs(&new.next()?) && first.as_ref().is_ok_and(|first| !has_only_catalogs(first)) {
        return Ok(Some("the file that is there has more than catalogs".into()));
    }
    let since = match first {
        Ok(Frame { label: Label::Origin(origin), .. }) => Since::between(&origin.history, now),
        _ => Since::Restart,
    };
    old.seek(start)?;
    // If nothing has happened, it only matters whether each file has any data, so little is read.
    let is_enough = |counts: &ItemCounts| since == Since::Nothing && !counts.is_empty();
    let mut before = ItemCounts::new();
    let mut after = ItemCounts::new();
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

fn count(file: &mut Reader, counts: &mut ItemCounts, is_enough: impl Fn(&ItemCounts) -> bool) -> Result<()> {
    while !is_enough(counts) {
        let Frame { label, page } = file.next()?;
        match label {
            Label::Partition { .. } => {
                for (structure, items) in filbert::items_in_page(&page)? {
                    *counts.entry(structure).or_default() += items;
                }
            }
            Label::Catalog { name } => {
                *counts.entry(Structure { kind: Kind::Catalog, name }).or_default() += filbert::ids_in_page(&page)?;
            }
            Label::Origin(_) | Label::Partial | Label::CatalogsOnly | Label::Definition => {}
            Label::End => break,
        }
    }
    Ok(())
}

fn compare(before: &ItemCounts, after: &ItemCounts, since: Since) -> Option<String> {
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
    let counts = |carts: u64, jobs: u64, users: u64| {
        let all = [(Kind::Map, "carts", carts), (Kind::Queue, "jobs", jobs), (Kind::Set, "users", users)];
        let present = all.into_iter().filter(|&(.., items)| items > 0);
        ItemCounts::from_iter(present.map(|(kind, name, items)| (Structure { kind, name: name.into() }, items)))
    };
    let is_refused = |after: ItemCounts| {
        [Since::Nothing, Since::Restart, Since::Loss].map(|since| compare(&counts(90, 9, 1), &after, since).is_some())
    };
    assert_eq!(is_refused(counts(90, 0, 5)), [false, false, false]);
    assert_eq!(is_refused(counts(60, 9, 1)), [false, false, true]);
    assert_eq!(is_refused(counts(3, 9, 1)), [false, true, true]);
    assert_eq!(is_refused(counts(900, 9, 0)), [false, true, true]);
    assert_eq!(is_refused(counts(0, 0, 0)), [true, true, true]);
    assert_eq!(compare(&ItemCounts::new(), &ItemCounts::new(), Since::Loss), None);
}
