//! Made-up records of a kilobyte, with ids of 45 bytes in no order.

pub(super) const RECORD_BYTES: u64 = 1000;
pub(super) const BATCH: usize = 900;
pub(super) const IN_FLIGHT: usize = 4;

pub(super) fn id(number: u64) -> String {
    format!("doi:10.5555/{:016x}.{number:016}", fastrand::Rng::with_seed(number).u64(..))
}

pub(super) fn record(number: u64, edition: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(number ^ edition.rotate_left(32));
    (0..RECORD_BYTES).map(|_| rng.alphanumeric()).collect()
}
