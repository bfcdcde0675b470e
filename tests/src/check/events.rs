//! Every acknowledged write gives each subscriber an event or a gap. Events come once, in order.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::history::{Access, Call, Heard, Log, Outcome, Register, Saw, Stream, Time, Value};

/// A write that must be heard of, by the value that it wrote or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Wrote(Value),
    Removed(Value),
}

pub(super) fn check(log: &Log) -> Result<()> {
    for stream in &log.streams {
        let heard = heard(stream, log.losses.iter().any(|loss| loss.by_recovery))?;
        let last_gap = stream.heard.iter().rev().find(|(_, heard)| *heard == Heard::Gap).map(|(at, _)| *at);
        let acknowledged = if stream.of_topic { publications(log) } else { writes(log) };
        for (at, news) in acknowledged.into_iter().filter(|&(at, _)| at > stream.since && last_gap < Some(at)) {
            ensure!(heard.contains(&news), "{news:?} at {at} was acknowledged, but gave neither an event nor a gap");
        }
        for refused in log.publications.iter().filter(|call| call.outcome == Outcome::NotApplied) {
            ensure!(!heard.contains(&News::Wrote(refused.asked)), "{refused:?} was called not applied, but was heard");
        }
    }
    Ok(())
}

fn heard(stream: &Stream, recovered: bool) -> Result<BTreeSet<News>> {
    let (mut heard, mut values) = (BTreeSet::new(), BTreeMap::new());
    for &(at, event) in &stream.heard {
        let news = match event {
            Heard::Gap => {
                values.clear();
                continue;
            }
            Heard::Message(message) => News::Wrote(message),
            Heard::Change { key, old, new } => {
                let previous = values.insert(key, new);
                let follows = recovered || previous.is_none_or(|previous| previous == old);
                ensure!(follows, "{event:?} at {at} does not follow from {previous:?}, and there was no gap");
                new.map(News::Wrote).or(old.map(News::Removed)).expect("a change has a value before or after")
            }
        };
        // A subscription that moves to a slower member may repeat what came just before the gap.
        let repeated =
            !heard.insert(news) && !stream.heard.iter().any(|&(when, heard)| heard == Heard::Gap && when < at);
        ensure!(!repeated, "{event:?} came a second time at {at}");
    }
    Ok(heard)
}

fn writes(log: &Log) -> Vec<(Time, News)> {
    let news = |call: &Call<(Register, Access), Saw>| match (call.asked, call.outcome) {
        ((Register::Key(_), access), Outcome::Done(saw, _)) => match (access, saw) {
            (Access::Remove, Saw::Value(old)) => old.map(News::Removed),
            (Access::PutIfAbsent(_), Saw::Value(Some(_))) | (_, Saw::Match(false)) => None,
            (access, _) => access.value().map(News::Wrote),
        },
        _ => None,
    };
    log.accesses.iter().filter_map(|call| Some((call.at, news(call)?))).collect()
}

fn publications(log: &Log) -> Vec<(Time, News)> {
    let acknowledged = log.publications.iter().filter(|call| matches!(call.outcome, Outcome::Done(..)));
    acknowledged.map(|call| (call.at, News::Wrote(call.asked))).collect()
}
