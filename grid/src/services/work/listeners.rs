//! Applies a subscription's predicate to its events, on the subscriber's own member.
//!
//! The member tests most events as they come. One that needs the user's code waits in a line for a worker, and the events
//! behind it wait too, so that the subscriber gets them in order.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use filbert_protocol::{Data, ErrorKind, Event, Output, Result, Structure, Subscription, Task};
use filbert_query::{Filter, Row};
use parking_lot::Mutex;

use super::{
    Origin,
    context::{Context, Parts},
    search::names_extractor,
};
use crate::{
    data::events::{Delivery, Sink},
    link::admission::Admission,
};

/// How much of one subscription's events may wait. Those that find no room count as untested.
const LINE_BYTES: usize = 16 << 20;
const BATCH: usize = 256;

/// Passes on the events whose entries a predicate admits: by the new value, or else by the old one.
struct Screen {
    parts: Arc<Parts>,
    origin: Arc<Origin>,
    source: Structure,
    predicate: Data,
    /// `None` if only a worker can test the predicate.
    filter: Option<Filter>,
    sink: Box<dyn Sink>,
    line: Mutex<Line>,
}

/// A task works it off for as long as it is not empty.
#[derive(Default)]
struct Line {
    waiting: VecDeque<Waiting>,
    bytes: usize,
}

#[derive(Clone)]
enum Waiting {
    Gap,
    Untested,
    Event { event: Arc<Event>, bytes: usize, needs_worker: bool },
}

enum Verdict {
    Admitted,
    Rejected,
    NeedsWorker,
    Untested,
}

/// The sink, behind the subscription's predicate if it has one.
///
/// # Errors
/// The predicate is malformed, or is a class that no worker has.
pub(super) async fn screened(
    parts: &Arc<Parts>,
    origin: &Arc<Origin>,
    wanted: &Subscription,
    sink: Box<dyn Sink>,
) -> Result<Box<dyn Sink>> {
    let Some(predicate) = wanted.filter.clone() else { return Ok(sink) };
    let filter = match Filter::compile(&predicate) {
        Err(error) if error.needs_code() => None,
        filter => Some(filter?),
    };
    let (parts, origin, source) = (parts.clone(), origin.clone(), wanted.source.clone());
    let screen = Screen { parts, origin, source, predicate, filter, sink, line: Mutex::default() };
    if screen.filter.is_none() || screen.names_extractor() {
        screen.ask_worker(Vec::new()).await?;
    }
    Ok(Box::new(Arc::new(screen)))
}

impl Sink for Arc<Screen> {
    fn event(&self, delivery: &Delivery<'_>) {
        let waiting = |needs_worker| Waiting::Event {
            event: Arc::new(Event::clone(delivery)),
            bytes: delivery.size(),
            needs_worker,
        };
        match self.judge(delivery) {
            Verdict::Admitted if self.line.lock().waiting.is_empty() => self.sink.event(delivery),
            Verdict::Admitted => self.enqueue(waiting(false)),
            Verdict::Rejected => {}
            Verdict::NeedsWorker => self.enqueue(waiting(true)),
            Verdict::Untested if self.line.lock().waiting.is_empty() => self.sink.untested(),
            Verdict::Untested => self.enqueue(Waiting::Untested),
        }
    }

    fn gap(&self) {
        if self.line.lock().waiting.is_empty() { self.sink.gap() } else { self.enqueue(Waiting::Gap) }
    }
}

impl Screen {
    fn names_extractor(&self) -> bool {
        names_extractor(&self.parts.cluster.settings(), &self.source.name, &[&self.predicate])
    }

    fn judge(&self, event: &Event) -> Verdict {
        let Some((key, value)) = entry_of(event) else { return Verdict::Admitted };
        let Some(filter) = self.filter.as_ref().filter(|_| !self.names_extractor()) else {
            return Verdict::NeedsWorker;
        };
        match filter.matches(Row::new(&key, value), &self.parts.cluster.state().schemas) {
            Ok(true) => Verdict::Admitted,
            Ok(false) => Verdict::Rejected,
            // The second is a schema that has yet to reach this member.
            Err(error) if error.needs_code() || error.kind() == ErrorKind::Unavailable => Verdict::NeedsWorker,
            Err(_) => Verdict::Untested,
        }
    }

    fn enqueue(self: &Arc<Self>, waiting: Waiting) {
        let line = &mut *self.line.lock();
        let waiting = if line.bytes < LINE_BYTES { waiting } else { Waiting::Untested };
        let is_told = matches!(
            (line.waiting.back(), &waiting),
            (Some(Waiting::Gap), Waiting::Gap) | (Some(Waiting::Untested), Waiting::Untested)
        );
        // Unless the last is being told right now, it speaks for this one too.
        if is_told && line.waiting.len() > BATCH {
            return;
        }
        line.bytes += waiting.bytes();
        line.waiting.push_back(waiting);
        if line.waiting.len() == 1 {
            self.parts.host.spawn(self.clone().work_off());
        }
    }

    async fn work_off(self: Arc<Self>) {
        loop {
            let batch = self.line.lock().next_batch();
            // This is the last holder once the subscription has ended.
            if Arc::strong_count(&self) == 1 {
                return;
            }
            if !self.pass_on(&batch).await {
                // One entry that makes the predicate throw must not take the others with it.
                for one in batch.chunks(1) {
                    self.pass_on(one).await;
                }
            }
            let line = &mut *self.line.lock();
            line.bytes -= line.waiting.drain(..batch.len()).map(|it| it.bytes()).sum::<usize>();
            if line.waiting.is_empty() {
                return;
            }
        }
    }

    /// Answers `false`, and passes nothing on, if the predicate threw on one of several entries.
    async fn pass_on(&self, batch: &[Waiting]) -> bool {
        let entries = batch.iter().filter_map(Waiting::entry_to_test).map(|(key, value)| (key, value.clone()));
        let entries = Vec::from_iter(entries);
        let admitted = match entries.len() {
            0 => None,
            count => match self.ask_worker(entries).await {
                Err(error) if error.kind() == ErrorKind::UserCode && count > 1 => return false,
                result => result.ok().map(|it| BTreeSet::from_iter(it.values.into_iter().flatten())),
            },
        };
        for waiting in batch {
            match waiting {
                Waiting::Gap => self.sink.gap(),
                Waiting::Untested => self.sink.untested(),
                Waiting::Event { event, .. } => match (waiting.entry_to_test(), &admitted) {
                    (None, _) => self.sink.event(&Delivery::of(event)),
                    (Some((key, _)), Some(admitted)) if admitted.contains(&key) => {
                        self.sink.event(&Delivery::of(event))
                    }
                    (Some(_), Some(_)) => {}
                    (Some(_), None) => self.judge_again(event).await,
                },
            }
        }
        true
    }

    /// No worker has helped. If the member only lacked a schema, it can do without one.
    async fn judge_again(&self, event: &Event) {
        let lacks_schema = self.filter.as_ref().zip(entry_of(event)).is_some_and(|(filter, (key, value))| {
            let result = filter.matches(Row::new(&key, value), &self.parts.cluster.state().schemas);
            result.is_err_and(|error| error.kind() == ErrorKind::Unavailable)
        });
        if lacks_schema {
            let _ = self.parts.cluster.definitions.catch_up().await;
        }
        match self.judge(event) {
            Verdict::Admitted => self.sink.event(&Delivery::of(event)),
            Verdict::Rejected => {}
            Verdict::NeedsWorker | Verdict::Untested => self.sink.untested(),
        }
    }

    /// Answers the keys of the entries that the predicate admits.
    async fn ask_worker(&self, entries: Vec<(Data, Data)>) -> Result<Output> {
        let mut context = Context::new(self.parts.clone(), self.origin.clone(), Admission::default());
        context.is_read = true;
        let Structure { kind, name } = &self.source;
        let task = Task::Filter { predicate: self.predicate.clone(), entries };
        context.run(*kind, name, task, context.deadline(name)).await
    }
}

impl Line {
    /// A worker's answer names keys, so a batch has each only once.
    fn next_batch(&self) -> Vec<Waiting> {
        let mut keys = BTreeSet::new();
        let is_new = |waiting: &&Waiting| waiting.entry_to_test().is_none_or(|(key, _)| keys.insert(key));
        self.waiting.iter().take(BATCH).take_while(is_new).cloned().collect()
    }
}

impl Waiting {
    fn entry_to_test(&self) -> Option<(Data, &Data)> {
        if let Self::Event { event, needs_worker: true, .. } = self { entry_of(event) } else { None }
    }

    fn bytes(&self) -> usize {
        if let Self::Event { bytes, .. } = self { *bytes } else { size_of::<Self>() }
    }
}

fn entry_of(event: &Event) -> Option<(Data, &Data)> {
    let [_, value, old] = event.change.parts();
    event.change.key().zip(value.or(old))
}
