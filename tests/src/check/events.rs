//! Every acknowledged write gives each subscriber an event or a gap. Events come once, in order.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::history::{Access, Call, Harm, Heard, Log, Outcome, Register, Saw, Stream, Time, Value};

/// A write that must be heard of, by the value that it wrote or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Wrote(Value),
    Removed(Value),
}

pub(super) fn check(log: &Log) -> Result<()> {
    for stream in &log.streams {
        let heard = heard(stream, log.losses.iter().any(|loss| loss.harm == Harm::Reverts))?;
        let last_gap = stream.heard.iter().rev().find(|(_, heard)| *heard == Heard::Gap).map(|(at, _)| *at);
        let untold = log.restores.iter().find(|&&began| stream.since < began && last_gap < Some(began));
        ensure!(untold.is_none(), "a subscriber was not told of the restore at {untold:?}");
        let acknowledged = if stream.of_topic { publications(log) } else { writes(log) };
        for (at, news) in acknowledged.into_iter().filter(|&(at, _)| at > stream.since && last_gap < Some(at)) {
            ensure!(heard.contains(&news), "{news:?} at {at} was acknowledged, but gave neither an event nor a gap");
        }
        for refused in log.publications.iter().filter(|call| call.outcome == Outcome::NotApplied) {
            ensure!(!heard.contains(&News::Wrote(refused.asked)), "{refused:?} was called not applied, but was heard");
        }
    }
    check_topic_order(log)
}

/// Between gaps, every subscriber gets one unbroken stretch of one order, which agrees with time.
fn check_topic_order(log: &Log) -> Result<()> {
    let span = |call: &Call<Value, ()>| {
        (call.at, if let Outcome::Done((), returned) = call.outcome { returned } else { Time(i64::MAX) })
    };
    let spans: BTreeMap<Value, _> = log.publications.iter().map(|call| (call.asked, span(call))).collect();
    let mut successors = BTreeMap::new();
    for pair in log.streams.iter().flat_map(|stream| stream.heard.windows(2)) {
        let [(since, Heard::Message(first)), (until, Heard::Message(second))] = *pair else { continue };
        ensure!(
            *successors.entry(first).or_insert(second) == second,
            "subscribers disagree on what follows message {first}"
        );
        let (Some(before), Some(after)) = (spans.get(&first), spans.get(&second)) else {
            bail!("nobody published {first} or {second}")
        };
        ensure!(before.0 < after.1, "message {second} was acknowledged before {first} was sent, but came after it");
        let skipped = spans.iter().find(|(_, between)| before.1 < between.0 && between.1 < after.0);
        ensure!(
            skipped.is_none(),
            "message {skipped:?} is missing between {first} at {since} and {second} at {until}, with no gap"
        );
    }
    Ok(())
}

fn heard(stream: &Stream, recovered: bool) -> Result<BTreeSet<News>> {
    let (mut heard, mut since_gap, mut values) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for &(at, event) in &stream.heard {
        let news = match event {
            Heard::Gap => {
                values.clear();
                since_gap.clear();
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
        // A subscription that moves to a slower member may repeat what came before the gap.
        ensure!(since_gap.insert(news), "{event:?} came a second time at {at}");
        heard.insert(news);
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
