//! Each thing that has a limit, at a tenth of that and near it, on a new member each time.

use std::{fmt, time::Instant};

use anyhow::{Result, ensure};
use filbert::{
    Client,
    query::{Predicate, this},
};
use filbert_tests::process::{Lab, Member, allow_many_files};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde::Serialize;
use tokio::runtime::Builder;

use crate::{Report, runs::median};

const RUNS: usize = 3;
/// Ten times the size should cost ten times as much, and a square would cost a hundred. Caches account for some.
const MOST_GROWTH: f64 = 30.0;

#[derive(Clone, Copy, Debug, Serialize)]
enum Thing {
    KeyBytes,
    ValueBytes,
    BatchItems,
    ListedValues,
    PatternBytes,
    Connections,
    RequestsInFlight,
    Listeners,
    Waiters,
    Structures,
}

/// With the larger size of each.
const THINGS: [(Thing, usize); 10] = [
    (Thing::KeyBytes, 1_000_000),
    (Thing::ValueBytes, 30_000_000),
    (Thing::BatchItems, 1_000_000),
    (Thing::ListedValues, 100_000),
    (Thing::PatternBytes, 16_000),
    (Thing::Connections, 9000),
    (Thing::RequestsInFlight, 30_000),
    (Thing::Listeners, 4000),
    (Thing::Waiters, 16_000),
    (Thing::Structures, 90_000),
];

#[derive(Serialize)]
struct Row {
    thing: Thing,
    size: usize,
    /// At a tenth of the size, and at the whole.
    seconds: [f64; 2],
    /// By which the member's peak rose.
    bytes: [f64; 2],
}

#[derive(Serialize)]
pub(crate) struct Figures(Vec<Row>);

pub(crate) fn run(lab: &Lab) -> Result<Figures> {
    allow_many_files();
    let measure = |thing, size| -> Result<[f64; 2]> {
        let mut runs = [Vec::new(), Vec::new()];
        for _ in 0..RUNS {
            let (runtime, mut member) = (Builder::new_current_thread().enable_all().build()?, Member::alone(lab));
            let client = runtime.block_on(filbert::connect(member.address()))?;
            let (before, began) = (member.process().peak_memory().unwrap_or(0), Instant::now());
            runtime.block_on(exercise(thing, size, &client, &member.address()))?;
            runs[0].push(began.elapsed().as_secs_f64());
            runs[1].push((member.process().peak_memory().unwrap_or(0) - before) as f64);
        }
        Ok(runs.map(|runs| median(&runs)))
    };
    let row = |(thing, size)| {
        let (small, large) = (measure(thing, size / 10)?, measure(thing, size)?);
        Ok(Row { thing, size, seconds: [small[0], large[0]], bytes: [small[1], large[1]] })
    };
    THINGS.into_iter().map(row).collect::<Result<_>>().map(Figures)
}

async fn exercise(thing: Thing, size: usize, client: &Client, address: &str) -> Result<()> {
    let (texts, numbers) = (client.map::<String, String>("texts"), &client.map::<u32, u32>("numbers"));
    let search = async |predicate: Predicate| {
        texts.put_all((0..1000).map(|key| (key.to_string(), key.to_string()))).await?;
        texts.matching(&predicate).keys().await.map(drop)
    };
    let all = 0..size as u32;
    match thing {
        Thing::KeyBytes => texts.put_all((0..10).map(|it| (it.to_string().repeat(size), String::new()))).await?,
        Thing::ValueBytes => texts.set("key", &".".repeat(size)).await?,
        Thing::BatchItems => _ = client.set::<u32>("items").add_all(all).await?,
        Thing::ListedValues => search(this().is_in(all.map(|it| it.to_string()))).await?,
        Thing::PatternBytes => search(this().regex("ab|c".repeat(size / 4))).await?,
        Thing::Connections => {
            let clients = stream::iter(all).map(|_| filbert::connect(address)).buffer_unordered(64);
            clients.try_collect::<Vec<_>>().await.map(drop)?;
        }
        Thing::RequestsInFlight => {
            // A task for each. Past tokio's budget for one task, a join would poll all of them again and again.
            let sets = all.map(|key| tokio::spawn(numbers.set(&key, &key).into_future()));
            for set in Vec::from_iter(sets) {
                set.await??;
            }
        }
        Thing::Listeners => {
            let topic = client.topic::<u32>("news");
            let mut listeners: Vec<_> =
                stream::iter(all).map(|_| topic.subscribe()).buffer_unordered(64).try_collect().await?;
            topic.publish(&1).await?;
            for listener in &mut listeners {
                ensure!(listener.next().await == Some(Ok(1)), "a listener missed the message");
            }
        }
        Thing::Waiters => {
            let queue = &client.queue::<u32>("jobs");
            let takes = try_join_all(all.clone().map(|_| queue.take()));
            let puts =
                stream::iter(all).map(async |job| queue.put(&job).await).buffer_unordered(64).try_collect::<()>();
            tokio::try_join!(takes, puts)?;
        }
        Thing::Structures => {
            let add = async |number| client.counter(&format!("{number}@one-partition")).add(1).await.map(drop);
            stream::iter(all).map(add).buffer_unordered(256).try_collect::<()>().await?;
        }
    }
    Ok(())
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "| | size | ms at a tenth, and at the size | MB of the member's memory |\n| --- | --- | --- | --- |"
        )?;
        self.0.iter().try_for_each(|Row { thing, size, seconds, bytes }| {
            let ([a, b], [c, d]) = (seconds.map(|it| it * 1e3), bytes.map(|it| it / 1e6));
            write!(f, "\n| {thing:?} | {size} | {a:.0}, {b:.0} | {c:.1}, {d:.1} |")
        })
    }
}

impl Report for Figures {
    fn verdict(&self) -> Result<()> {
        self.0.iter().try_for_each(|Row { thing, seconds, bytes, .. }| {
            // Less than a megabyte is lost in what the allocator has at hand.
            let is_linear = seconds[1] < seconds[0] * MOST_GROWTH && bytes[1] < bytes[0].max(1e6) * MOST_GROWTH;
            ensure!(is_linear, "the cost of {thing:?} grows faster than its size");
            Ok(())
        })
    }
}
