use std::{fmt, ops::Range, sync::Arc, time::Duration};

use filbert::{ErrorKind, FencingToken};
use parking_lot::{Mutex, MutexGuard};

use super::objects::{Deed, Object, Seen};

/// Nanoseconds since the run began. No two readings are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub(super) i64);

impl Time {
    const NEVER: Self = Self(i64::MAX);

    pub(super) fn plus(self, later: Duration) -> Self {
        Self(self.0 + later.as_nanos() as i64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NEVER { f.pad("unknown") } else { write!(f, "{:7.3}", self.0 as f64 / 1e9) }
    }
}

/// Every value that is written is unique, so whoever sees one knows which write it came from.
pub(super) type Value = u64;

/// One key of either map, or one item of the set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Register {
    Key(u32),
    SecondKey(u32),
    Item(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Access {
    Get,
    /// A get, by way of an index.
    Query,
    Set(Value),
    /// A set, under the key's lock.
    SetLocked(Value),
    Put(Value),
    PutIfAbsent(Value),
    CompareAndSet(Value, Value),
    Remove,
    /// A remove that does not say what was there.
    Delete,
    /// The key's part in a clear or a destroy of its map.
    Clear,
}

/// What an access showed of the value before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Saw {
    Nothing,
    Value(Option<Value>),
    Match(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Outcome<T> {
    Done(T, Time),
    NotApplied,
    /// Also while there is no answer yet, so that a crash of the caller leaves the truth behind.
    Unknown,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Call<A, T> {
    pub(super) asked: A,
    pub(super) at: Time,
    pub(super) outcome: Outcome<T>,
}

/// An entry that is written once, with a TTL.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct TimedEntry {
    pub(super) key: Value,
    pub(super) ttl: Duration,
}

/// One granted hold on a lock.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Hold {
    pub(super) lock: u32,
    pub(super) token: FencingToken,
    pub(super) lease: Duration,
    pub(super) asked: Time,
    pub(super) granted: Time,
    /// Its outcome is whether the lock was still held.
    pub(super) unlock: Option<Call<(), bool>>,
}

/// What a subscriber got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Heard {
    Change { key: u32, old: Option<Value>, new: Option<Value> },
    Message(Value),
    Gap,
}

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Stream {
    pub(super) of_topic: bool,
    pub(super) since: Time,
    pub(super) heard: Vec<(Time, Heard)>,
}

/// A loss that the cluster reported, at some moment between `since` and `until`.
#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Loss {
    pub(super) since: Time,
    pub(super) until: Time,
    pub(super) harm: Harm,
}

/// What a loss may have done to some partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Harm {
    /// They are empty.
    Empties,
    /// They are, but for the two maps and the set, which are whole.
    SparesRegisters,
    /// They are in some older state.
    Reverts,
    /// They are, but for the two maps and the set, which are whole.
    RevertsAllButRegisters,
}

impl Harm {
    pub(super) fn reverts(self) -> bool {
        matches!(self, Self::Reverts | Self::RevertsAllButRegisters)
    }
}

/// All that the clients of one run asked and were told.
#[derive(Clone, Debug, Default, Hash)]
pub struct Log {
    pub(super) accesses: Vec<Call<(Register, Access), Saw>>,
    pub(super) publications: Vec<Call<Value, ()>>,
    pub(super) deeds: Vec<Call<(Object, Deed), Seen>>,
    pub(super) holds: Vec<Hold>,
    pub(super) streams: Vec<Stream>,
    pub(super) timed_writes: Vec<Call<TimedEntry, ()>>,
    /// By key. The outcome is whether it was there.
    pub(super) timed_reads: Vec<Call<Value, bool>>,
    pub(super) losses: Vec<Loss>,
    /// When each restore from a backup began.
    pub(super) restores: Vec<Time>,
    /// The spans in which the cluster was safe, and nothing was done to it.
    pub(super) calms: Vec<Range<Time>>,
    /// Whether any member's wall clock has been set wrong.
    pub has_had_a_wrong_clock: bool,
    /// Since when the members have had no means to tell the true time.
    pub clocks_mostly_wrong: Option<Time>,
    /// Every error that a client was given.
    pub errors: Vec<(Time, String)>,
    last_time: Time,
    last_value: Value,
}

impl Log {
    /// How many map and set operations were answered.
    pub fn answered(&self) -> usize {
        self.accesses.iter().filter(|call| matches!(call.outcome, Outcome::Done(..))).count()
    }

    /// Whether a loss or a restore may have undone any write.
    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    /// How many gaps subscribers were told of.
    pub fn gaps(&self) -> usize {
        self.streams.iter().flat_map(|stream| &stream.heard).filter(|(_, heard)| *heard == Heard::Gap).count()
    }
}

/// A [`Log`] that many clients write, by one clock.
#[derive(Clone)]
pub struct History {
    log: Arc<Mutex<Log>>,
    elapsed: Arc<dyn Fn() -> Duration + Send + Sync>,
}

impl History {
    /// `elapsed` is the time since the run began.
    pub fn new(elapsed: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self { log: Arc::default(), elapsed: Arc::new(elapsed) }
    }

    /// Later than every earlier reading.
    pub fn now(&self) -> Time {
        let mut log = self.log.lock();
        log.last_time = Time::default().plus((self.elapsed)()).max(Time(log.last_time.0 + 1));
        log.last_time
    }

    /// A value that nobody has written.
    pub fn fresh_value(&self) -> u64 {
        let mut log = self.log.lock();
        log.last_value += 1;
        log.last_value
    }

    /// Notes that the cluster has just reported a loss, which cannot have come before `since`.
    pub fn loss(&self, since: Time, harm: Harm) {
        let until = self.now();
        self.log.lock().losses.push(Loss { since, until, harm });
    }

    /// Notes that a restore from a backup has just ended.
    pub fn restore(&self, began: Time) {
        self.loss(began, Harm::Reverts);
        self.log.lock().restores.push(began);
    }

    /// Notes that the cluster is safe and left alone from now on, or that this is over.
    pub fn set_calm(&self, is_calm: bool) {
        let now = self.now();
        let calms = &mut self.log.lock().calms;
        match calms.last_mut().filter(|calm| calm.end == Time::NEVER) {
            Some(calm) if !is_calm => calm.end = now,
            None if is_calm => calms.push(now..Time::NEVER),
            _ => {}
        }
    }

    /// The log so far.
    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock()
    }

    pub(super) fn outcome<T>(&self, result: filbert::Result<T>) -> Outcome<T> {
        let now = self.now();
        result.map(|value| Outcome::Done(value, now)).unwrap_or_else(|error| {
            self.log().errors.push((now, format!("{:?}: {error}", error.kind())));
            if error.kind() == ErrorKind::OutcomeUnknown { Outcome::Unknown } else { Outcome::NotApplied }
        })
    }
}
