//! What a run asks of a cluster. The same struct is the flags of `filbert bench`.

use std::fmt;

use clap::{ValueEnum, value_parser};
use indicatif::HumanCount;

/// What to ask of a cluster, and how hard.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Workload {
    /// What each caller does, over and over
    #[arg(value_enum, default_value_t = Self::DEFAULT.operation)]
    pub operation: Operation,
    /// How many entries or locks there are
    #[arg(long, default_value_t = Self::DEFAULT.keys, value_parser = value_parser!(u32).range(1..))]
    pub keys: u32,
    /// How keys are chosen
    #[arg(long, value_enum, default_value_t = Self::DEFAULT.distribution)]
    pub distribution: Distribution,
    /// The length of a value or message
    #[arg(long, default_value_t = Self::DEFAULT.value_bytes, value_parser = value_parser!(u32).range(20..=16 << 20))]
    pub value_bytes: u32,
    /// How many callers there are, each with one operation at a time
    #[arg(long, default_value_t = Self::DEFAULT.in_flight, value_parser = value_parser!(u32).range(1..=16_384))]
    pub in_flight: u32,
    /// How many keys one get or put has
    #[arg(long, default_value_t = Self::DEFAULT.batch, value_parser = value_parser!(u32).range(1..=10_000))]
    pub batch: u32,
    /// How many clients subscribe to the topic
    #[arg(long, default_value_t = Self::DEFAULT.subscribers, value_parser = value_parser!(u32).range(1..=1000))]
    pub subscribers: u32,
    /// Offer this many operations a second, and time each from when it was due [default: all it can]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
}

/// What one operation is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Operation {
    /// Read a value, and check it
    Get,
    /// Store a value, without asking for the old one
    Put,
    /// Nine gets to each put
    Mix,
    /// Try a lock, and unlock it
    Lock,
    /// Publish a message, and wait until every subscriber has it
    Topic,
}

/// How keys are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Distribution {
    /// Each as often as any other
    Uniform,
    /// The nth about 1/n times as often as the first
    Zipfian,
}

impl Workload {
    /// What `filbert bench` runs without flags.
    pub const DEFAULT: Self = Self {
        operation: Operation::Mix,
        keys: 100_000,
        distribution: Distribution::Uniform,
        value_bytes: 100,
        in_flight: 256,
        batch: 1,
        subscribers: 10,
        rate: None,
    };

    pub(super) fn uses_map(&self) -> bool {
        matches!(self.operation, Operation::Get | Operation::Put | Operation::Mix)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { value_bytes, in_flight, batch, subscribers, .. } = *self;
        let keys = HumanCount(self.keys.into());
        let chosen = if self.distribution == Distribution::Uniform { "uniform" } else { "Zipfian" };
        match self.operation {
            Operation::Get => write!(f, "get: {keys} {chosen} keys, {value_bytes} B values"),
            Operation::Put => write!(f, "put: {keys} {chosen} keys, {value_bytes} B values"),
            Operation::Mix => write!(f, "90% get, 10% put: {keys} {chosen} keys, {value_bytes} B values"),
            Operation::Lock => write!(f, "try-lock and unlock: {keys} {chosen} locks"),
            Operation::Topic => write!(f, "topic: {subscribers} subscribers, {value_bytes} B messages"),
        }?;
        if batch > 1 && self.uses_map() {
            write!(f, ", batches of {batch}")?;
        }
        write!(f, ", {in_flight} in flight")?;
        self.rate.map_or(Ok(()), |rate| write!(f, ", {} a second", HumanCount(rate.into())))
    }
}
