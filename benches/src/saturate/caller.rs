//! One caller, with keys of its own, so that it knows what every answer must be.

use std::time::Instant;

use filbert::Map;
use hdrhistogram::{AdditionError, Histogram};

const KEYS: usize = 64;
pub(super) const VALUE_BYTES: usize = 100;

pub(super) struct Tally {
    /// The latency of each operation that was answered.
    pub(super) microseconds: Histogram<u64>,
    pub(super) errors: u64,
    pub(super) an_error: Option<String>,
    pub(super) wrong_values: u64,
}

impl Tally {
    pub(super) fn new() -> Self {
        let microseconds = Histogram::new(2).expect("two significant digits are allowed");
        Self { microseconds, errors: 0, an_error: None, wrong_values: 0 }
    }

    pub(super) fn add(&mut self, other: Self) -> Result<(), AdditionError> {
        self.errors += other.errors;
        self.an_error = self.an_error.take().or(other.an_error);
        self.wrong_values += other.wrong_values;
        self.microseconds.add(other.microseconds)
    }
}

#[derive(Clone)]
enum Expected {
    Exactly(Option<String>),
    /// A put failed, and may yet take effect.
    Anything,
}

/// Makes as many puts as gets until `end`. Both return the value before, which is checked.
pub(super) async fn run(map: Map<u64, String>, caller: u32, end: Instant) -> Tally {
    let (mut tally, mut expected) = (Tally::new(), vec![Expected::Exactly(None); KEYS]);
    while Instant::now() < end {
        let slot = fastrand::usize(..KEYS);
        let key = u64::from(caller) << 32 | slot as u64;
        let written = fastrand::bool().then(|| format!("{:0VALUE_BYTES$}", fastrand::u64(..)));
        let began = Instant::now();
        let answer = match &written {
            Some(value) => map.put(&key, value).await,
            None => map.get(&key).await,
        };
        match answer {
            Ok(found) => {
                tally.microseconds += began.elapsed().as_micros() as u64;
                if let Expected::Exactly(value) = &mut expected[slot] {
                    tally.wrong_values += u64::from(*value != found);
                    *value = written.or(found);
                }
            }
            Err(error) => {
                tally.errors += 1;
                tally.an_error.get_or_insert_with(|| error.to_string());
                if written.is_some() {
                    expected[slot] = Expected::Anything;
                }
            }
        }
    }
    tally
}
