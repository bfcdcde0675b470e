//! One SDK client that keeps writing to a map while a test does things to the cluster.

use std::sync::Arc;

use filbert::{Events, Map, MapEvent};
use filbert_protocol::Error;
use filbert_tests::process::{DEADLINE, wait_until};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio::{runtime::Runtime, task::JoinHandle, time::timeout};
use tokio_util::sync::CancellationToken;

const WRITERS: u64 = 4;
/// Enough to reach nearly every partition.
const PROGRESS: usize = 600;

pub(crate) struct Writers {
    map: Map<u64, u64>,
    history: Arc<Mutex<History>>,
    stop: CancellationToken,
    tasks: Vec<JoinHandle<()>>,
    /// Of another map, subscribed once at the start.
    watch: Events<MapEvent<u64, u64>>,
    watched: Map<u64, u64>,
    next_watched: u64,
    runtime: Runtime,
}

#[derive(Default)]
struct History {
    acknowledged: Vec<u64>,
    errors: Vec<Error>,
}

impl Writers {
    pub(crate) fn start(addresses: &str) -> Self {
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(filbert::connect(addresses)).unwrap();
        let (map, watched) = (client.map::<u64, u64>("written"), client.map("watched"));
        let watch = runtime.block_on(watched.watch()).unwrap();
        let (history, stop) = (Arc::<Mutex<History>>::default(), CancellationToken::new());
        let write = |first: u64| {
            let (map, history, stop) = (map.clone(), history.clone(), stop.clone());
            // Each key is written once, so that no later write can cover up a loss.
            runtime.spawn(async move {
                for key in (first..).step_by(WRITERS as usize).take_while(|_| !stop.is_cancelled()) {
                    match map.set(&key, &value_of(key)).await {
                        Ok(()) => history.lock().acknowledged.push(key),
                        Err(error) => history.lock().errors.push(error),
                    }
                }
            })
        };
        let tasks = (0..WRITERS).map(write).collect();
        let writers = Self { map, history, stop, tasks, watch, watched, next_watched: 0, runtime };
        writers.wait_for_progress();
        writers
    }

    #[track_caller]
    pub(crate) fn wait_for_progress(&self) {
        let acknowledged = || self.history.lock().acknowledged.len();
        let target = acknowledged() + PROGRESS;
        wait_until("more writes to be acknowledged", acknowledged, |&count| count >= target);
    }

    /// Makes writes on every member, of which the watch must show each or else report a gap. Returns
    /// after a whole round has come through.
    pub(crate) fn assert_watch_works(&mut self) {
        let watching = async {
            'rounds: loop {
                let keys = self.next_watched..self.next_watched + 50;
                self.next_watched = keys.end;
                self.watched.put_all(keys.clone().map(|key| (key, key))).await.unwrap();
                let mut awaited = Vec::from_iter(keys);
                while !awaited.is_empty() {
                    match self.watch.next().await.expect("the watch has ended") {
                        Ok(MapEvent::Added { key, .. }) => awaited.retain(|&other| other != key),
                        Err(error) if error.kind() == filbert::ErrorKind::Gap => continue 'rounds,
                        other => panic!("the watch gave {other:?}"),
                    }
                }
                return;
            }
        };
        self.runtime.block_on(async { timeout(DEADLINE, watching).await }).expect("an event was lost without a gap");
    }

    /// Stops, asserts that every acknowledged write is there, and returns the errors of the rest.
    pub(crate) fn finish(self) -> Vec<Error> {
        self.stop.cancel();
        self.tasks.into_iter().for_each(|task| self.runtime.block_on(task).unwrap());
        let stored: std::collections::HashMap<_, _> = self.runtime.block_on(self.map.iter().try_collect()).unwrap();
        let History { acknowledged, errors } = std::mem::take(&mut *self.history.lock());
        let lost = Vec::from_iter(acknowledged.iter().filter(|&&key| stored.get(&key) != Some(&value_of(key))));
        assert!(lost.is_empty(), "lost {} of {} writes, first {}", lost.len(), acknowledged.len(), lost[0]);
        errors
    }
}

fn value_of(key: u64) -> u64 {
    key * 7
}
